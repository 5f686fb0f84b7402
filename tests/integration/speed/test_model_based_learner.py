"""Convergence of `ModelBasedLearner` on simulated vehicles."""

import numpy as np
import pytest
from support.speed_sessions import evaluate_learner, iter_learning_laps, run_session, take_laps
from support.vehicle_models import (
    BankedTrackVehicle,
    build_symmetric_track,
    create_curve,
    create_random_vehicle,
    create_straight,
    create_vehicle,
    move_off_start,
    update_vehicle_config,
)
from support.vehicle_scenarios import create_scenario_vehicle

from roundsman.speed.controllers.model_based.learner import ModelBasedLearner
from roundsman.speed.lap import LapStart
from roundsman.speed.sim.optimal_lap import compute_optimal_lap_time

VOLTAGE_STEP_GAP = 0.02  # the optimum keeps no margin for a rise in supply voltage; the learner does


@pytest.mark.parametrize("seed", range(5000, 5010))
def test_learner_on_random_vehicle_approaches_optimum_without_flips(seed):
    result = evaluate_learner(create_random_vehicle(seed), 7)
    assert (result.lap_count, result.flip_count) == (7, 0)
    assert 0 < result.gap < 0.07 + VOLTAGE_STEP_GAP


@pytest.mark.parametrize(
    "scenario",
    [
        "fast_air_drag_with_even_markers",
        "stiction_with_switch_and_slow_gyro",
        "stiction_with_low_dead_band_and_noisy_gyro",
        "suspension_with_quick_motor",
        "banked_with_high_friction_and_long_delay",
        "banked_with_high_dead_band_and_noisy_gyro",
        "banked_with_almost_no_straight",
    ],
)
def test_learner_on_poorly_identifiable_vehicle_does_not_flip(scenario):
    laps = take_laps(iter_learning_laps(create_scenario_vehicle(scenario)), 8)
    assert not any(lap.flipped for lap in laps)


@pytest.mark.parametrize(
    "scenario",
    [
        "banked_with_long_wide_curve",
        "banked_with_low_dead_band",
        "banked_with_one_piece_first_straight",
        "banked_with_low_lean",
    ],
)
def test_learner_starting_on_banked_curve_keeps_tracking_and_gains_speed(scenario):
    laps = take_laps(iter_learning_laps(create_scenario_vehicle(scenario)), 5)
    assert all(lap.is_valid for lap in laps)
    assert laps[-1].duration < 0.6 * laps[1].duration


def test_traction_limit_is_identified_on_first_lap_that_reaches_it():
    vehicle = create_random_vehicle(227)  # a `StictionVehicle`, limited to 1.2 m/s²
    model = run_session(vehicle, 4).profile.model
    assert model.max_acceleration * model.top_speed * vehicle.track.length == pytest.approx(1.2, rel=0.15)


def test_first_lap_that_is_mostly_ramp_leaves_later_laps_valid():
    short_oval = build_symmetric_track([create_straight(0.248, 3), create_curve(0.249, 180)])
    config = create_scenario_vehicle("banked_with_high_dead_band").config
    laps = take_laps(iter_learning_laps(BankedTrackVehicle(short_oval, config, seed=14)), 6)
    assert all(lap.is_valid for lap in laps)


def test_model_is_retained_when_old_laps_leave_the_fit():
    vehicle = create_scenario_vehicle("suspension_with_slow_motor")
    learner = ModelBasedLearner(vehicle.handshake)
    laps = iter_learning_laps(vehicle, learner)
    take_laps(laps, 10)
    response_rate = learner.profile.model.response_rate
    assert not any(lap.flipped for lap in take_laps(laps, 4))
    assert learner.profile.model.response_rate == pytest.approx(response_rate, rel=0.15)


def test_resumed_long_run_recovers_its_profile():
    vehicle = create_vehicle(sag=0.03)
    learner = ModelBasedLearner(vehicle.handshake)
    laps = take_laps(iter_learning_laps(vehicle, learner), 14)
    expected = learner.profile

    resumed = ModelBasedLearner(vehicle.handshake)
    resumed.resume_from_laps(laps)
    assert resumed.profile.uncertainty_scale == pytest.approx(expected.uncertainty_scale, abs=0.3)
    assert np.mean(resumed.profile.speed_limits) == pytest.approx(np.mean(expected.speed_limits), rel=0.03)

    for lap in laps[-2:]:
        lap.marker_fault = True
    resumed = ModelBasedLearner(vehicle.handshake)
    resumed.resume_from_laps(laps)
    assert resumed.profile.voltage_scale == pytest.approx(expected.voltage_scale, rel=0.02)


def test_learner_with_high_dead_band_uses_full_throttle_and_coasts_before_curves():
    vehicle = create_vehicle(dead_band=140)
    lap = take_laps(iter_learning_laps(vehicle), 7)[-1]
    segment_throttles = lap.split_by_segment(lap.throttle)
    assert (segment_throttles[0][2:12] == 255).all()
    assert np.count_nonzero(segment_throttles[1] == 0) >= 12
    assert lap.duration < (1.05 + VOLTAGE_STEP_GAP) * compute_optimal_lap_time(vehicle)


@pytest.mark.parametrize(
    ("parameter", "factor"),
    [("top_speed", 1.1), ("lean", 1.12), ("lean", 1.15), ("friction", 0.8), ("top_speed", 0.8)],
)
def test_learner_adapts_to_drifting_parameter_without_flips(parameter, factor):
    vehicle = create_vehicle()
    lap_iterator = iter_learning_laps(vehicle)
    laps = take_laps(lap_iterator, 6)
    for _ in range(4):
        update_vehicle_config(vehicle, **{parameter: getattr(vehicle.config, parameter) * factor**0.25})
        laps.append(next(lap_iterator))
    laps += take_laps(lap_iterator, 3)
    peak_rolls = []  # a single lap's peak scatters by 0.1 degrees even without drift
    for _ in range(5):
        vehicle.peak_roll = 0.0
        laps.append(next(lap_iterator))
        peak_rolls.append(vehicle.peak_roll)
    assert laps[-1].duration < 1.06 * compute_optimal_lap_time(vehicle)
    assert np.median(peak_rolls) < 6.15
    assert not any(lap.flipped for lap in laps)


def test_vehicle_off_start_approaches_start_marker_before_learning():
    vehicle = create_vehicle()
    move_off_start(vehicle, 0.5)
    laps = take_laps(iter_learning_laps(vehicle), 6)
    assert laps[0].start == LapStart.APPROACH
    assert laps[0].t[0] > 20
    assert all(lap.is_valid for lap in laps)
    assert laps[-1].duration < 1.06 * compute_optimal_lap_time(vehicle)


def test_learner_after_flip_continues_with_wider_margins():
    vehicle = create_vehicle()
    laps = iter_learning_laps(vehicle)
    lap_before_flip = take_laps(laps, 6)[-1]
    vehicle.flip_time = vehicle.t
    flipped_lap, restart_lap, flying_lap = take_laps(laps, 3)
    assert (flipped_lap.flipped, restart_lap.start) == (True, LapStart.STANDING)
    assert restart_lap.is_valid
    assert 1.01 * lap_before_flip.duration < flying_lap.duration < 1.3 * lap_before_flip.duration
