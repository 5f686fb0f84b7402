import numpy as np
import pytest

from roundsman.speed.estimation.dynamics import (
    POSITION,
    SPEED,
    VehicleModel,
    compute_steady_speed,
    create_command_history,
)
from roundsman.speed.estimation.kalman_filter import (
    ESTIMATED_COUNT,
    VOLTAGE_SCALE,
    KalmanFilterConfig,
    ProcessModel,
    create_filter_state,
    predict_state,
    update_state,
)
from roundsman.speed.estimation.parameter_priors import PARAMETER_COUNT, TOP_SPEED, ModelPriors
from roundsman.speed.estimation.turn_measurement import (
    TurnMeasurementConfig,
    TurnModel,
    update_from_turn_signal,
)

MODEL = VehicleModel(*(prior.mean for prior in ModelPriors()))._replace(
    top_speed=0.2, dead_band=40.0, deceleration_ratio=1.0
)
THROTTLE = 150
STEADY_SPEED = compute_steady_speed(MODEL, float(THROTTLE))
CONFIG = KalmanFilterConfig()
CURVATURE = 1000.0  # degrees per lap, in the second half of the lap
TURN = TurnModel(np.repeat([0.0, CURVATURE], 500), 1.0, 2.0, 0.0, CURVATURE, True)


def create_state(duration, top_speed_error=0.0):
    """Return a filter's state after `duration` seconds at a steady speed."""
    errors = np.zeros((1, PARAMETER_COUNT + 1))
    errors[0, TOP_SPEED] = top_speed_error * MODEL.top_speed
    process = ProcessModel(MODEL, errors, 0.0, 0.02)
    state = create_filter_state(
        process, np.array([0.0, STEADY_SPEED, 1.0, 0.0, 0.0]), (1e-3, 1e-4, 1e-4), CONFIG
    )
    predict_state(state, process, create_command_history(THROTTLE), 0.0, duration, CONFIG)
    return state


def test_prediction_at_steady_speed_advances_position_and_its_uncertainty():
    state = create_state(1.0)
    assert state.mean[[POSITION, SPEED]] == pytest.approx([STEADY_SPEED, STEADY_SPEED])
    assert state.covariance[POSITION, POSITION] > 1e-6
    assert np.linalg.eigvalsh(state.covariance).min() > -1e-15


def test_model_error_becomes_speed_uncertainty():
    state = create_state(3.0, top_speed_error=0.1)
    assert np.sqrt(state.covariance[SPEED, SPEED]) == pytest.approx(0.1 * STEADY_SPEED, rel=0.02)


@pytest.mark.parametrize("index", [POSITION, SPEED])
def test_update_matches_joseph_form_with_no_gain_for_consider_states(index):
    state = create_state(1.0, top_speed_error=0.1)
    innovation, variance = 1e-4, 1e-6
    mean, covariance = state.mean.copy(), state.covariance.copy()
    precision = 1 / (covariance[index, index] + variance)
    gain = covariance[index] * precision * (np.arange(len(covariance)) < ESTIMATED_COUNT)
    update_state(state, index, innovation * precision, precision, CONFIG)
    assert (state.mean - mean)[:ESTIMATED_COUNT] == pytest.approx(gain[:ESTIMATED_COUNT] * innovation)
    transition = np.eye(len(gain)) - np.outer(gain, np.eye(len(gain))[index])
    assert state.covariance == pytest.approx(
        transition @ covariance @ transition.T + variance * np.outer(gain, gain)
    )


def test_measurement_that_matches_step_hypothesis_raises_voltage():
    state = create_state(0.0)
    state.step_errors[0] = (0.0, 0.01, 0.05, 0.0)
    precision = 1 / 0.001**2
    assert update_state(state, SPEED, 0.01 * precision, precision, CONFIG)
    assert state.mean[VOLTAGE_SCALE] == pytest.approx(1.05, abs=0.001)


def update_near_entry(state, yaw_rate, previous_yaw_rate):
    update_from_turn_signal(state, TURN, yaw_rate, previous_yaw_rate, 0.02, TurnMeasurementConfig(), CONFIG)


def test_late_curve_delays_position_without_false_certainty_until_it_begins():
    state = create_state(0.0)
    state.mean[POSITION] = 0.5
    state.covariance[POSITION, POSITION] = 0.01**2
    for _ in range(20):
        state.mean[POSITION] += 0.02 * STEADY_SPEED
        update_near_entry(state, 0.0, 0.0)
    assert 0.48 < state.mean[POSITION] < 0.5
    assert state.covariance[POSITION, POSITION] == pytest.approx(0.01**2)
    update_near_entry(state, CURVATURE * STEADY_SPEED, 0.0)
    assert state.mean[POSITION] == pytest.approx(0.501, abs=0.003)
    assert state.covariance[POSITION, POSITION] < 0.004**2


@pytest.mark.parametrize("relative_precision", [0.0, -4.0])
def test_position_bound_does_not_amplify_step_hypothesis(relative_precision):
    """`relative_precision` is the update's precision times the position's variance."""
    state = create_state(1.0)
    variance = state.covariance[POSITION, POSITION]
    shift = 2 * np.sqrt(variance)
    state.step_errors[0] = (3 * shift, 0.005, 0.05, 0.0)
    assert not update_state(state, POSITION, shift / variance, relative_precision / variance, CONFIG)
    assert state.step_errors[0, POSITION] == pytest.approx(2 * shift)
    assert state.step_log_ratios[0] == pytest.approx(0.5 * shift**2 / variance)
