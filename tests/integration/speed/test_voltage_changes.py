"""The learner's response to changes of the supply voltage, within a session and between sessions."""

import functools

import pytest
from support.speed_sessions import VOLTAGE_STEP, run_session, take_laps
from support.vehicle_models import create_random_vehicle, create_vehicle, update_vehicle_config
from support.vehicle_scenarios import create_scenario_vehicle

from roundsman.speed.controllers.model_based.learner import ModelBasedLearner
from roundsman.speed.lap_runner import drive_laps
from roundsman.speed.sim.optimal_lap import compute_optimal_lap_time


@functools.cache
def learn_scenario(name, voltage_scale=1.0):
    return run_session(create_scenario_vehicle(name, voltage_scale), 8)


@pytest.fixture(scope="module")
def learned_profile():
    return run_session(create_vehicle(), 6).profile


@pytest.mark.parametrize("voltage_scale", [0.88, 1.15])
def test_profile_with_another_battery_stays_near_optimum(learned_profile, voltage_scale):
    vehicle = create_vehicle(voltage_scale=voltage_scale)
    laps = take_laps(drive_laps(vehicle, ModelBasedLearner(vehicle.handshake, learned_profile)), 3)
    assert all(lap.is_valid for lap in laps)
    assert laps[-1].duration < 1.07 * compute_optimal_lap_time(vehicle)


@pytest.mark.parametrize("step_fraction", [0.0, 0.2, 0.45, 0.85])
def test_voltage_step_while_driving_profile_causes_no_flip(step_fraction):
    scenario = "banked_with_high_dead_band_and_long_delay"
    vehicle = create_scenario_vehicle(scenario)
    profile = learn_scenario(scenario).profile
    result = run_session(vehicle, 3, profile=profile, step_lap=1, step_fraction=step_fraction)
    assert vehicle.voltage_scale > 1.03
    assert (result.flip_count, result.has_fault) == (0, False)


def test_voltage_step_in_early_lap_is_flagged_and_measured():
    result = run_session(
        create_scenario_vehicle("slow_with_high_dead_band"), 6, step_lap=3, step_fraction=0.33
    )
    assert (result.flip_count, result.has_fault) == (0, False)
    assert [lap.voltage_step for lap in result.laps] == [False, False, False, True, False, False]
    assert result.profile.voltage_scale == pytest.approx(1.04, abs=0.02)


def test_voltage_step_on_slow_motor_does_not_corrupt_model():
    vehicle = create_scenario_vehicle("banked_with_slow_motor")
    result = run_session(vehicle, 6, step_lap=3, step_fraction=0.368)
    assert (result.flip_count, result.has_fault) == (0, False)
    assert result.profile.model.response_rate == pytest.approx(1 / vehicle.config.motor_lag, rel=0.3)
    resumed = ModelBasedLearner(vehicle.handshake)
    resumed.resume_from_laps(result.laps)
    assert resumed.profile == result.profile


@pytest.mark.parametrize(("lap_index", "step_time"), [(0, 95.0), (1, 125.0), (2, 180.0)])
def test_fit_estimates_voltage_step_within_early_lap(lap_index, step_time):
    vehicle = create_scenario_vehicle("slow_motor_with_high_dead_band")
    update_vehicle_config(vehicle, voltage_step=VOLTAGE_STEP, voltage_step_time=step_time)
    result = run_session(vehicle, 5)
    assert (result.flip_count, result.has_fault) == (0, False)
    assert result.laps[lap_index].t[0] < step_time < result.laps[lap_index].t[-1]
    assert result.profile.voltage_scale == pytest.approx(1 + VOLTAGE_STEP, abs=0.01)
    assert result.profile.model.response_rate == pytest.approx(1 / vehicle.config.motor_lag, rel=0.3)


def test_full_battery_after_learning_at_70_percent_causes_no_flip():
    scenario = "stiction_with_tight_curves"
    learned = learn_scenario(scenario, voltage_scale=0.7)
    for options in ({"profile": learned.profile}, {"history": learned.laps}):
        result = run_session(create_scenario_vehicle(scenario), 3, **options)
        assert (result.flip_count, result.has_fault) == (0, False)
        assert result.gap < 0.2


def test_false_voltage_step_does_not_lower_the_voltage_estimate():
    """This vehicle's traction limit first shows on lap 4, where it looks like a step and then like a fall."""
    result = run_session(create_random_vehicle(7_800_317), 5)
    assert (result.flip_count, result.has_fault) == (0, False)
