"""Laps, localization and learning on vehicles that vibrate or have no markers."""

import numpy as np
import pytest
from support.speed_sessions import evaluate_learner, iter_learning_laps, run_session, take_laps
from support.vehicle_models import (
    StictionVehicle,
    build_symmetric_track,
    create_curve,
    create_random_vehicle,
    create_straight,
    create_switch,
    create_vehicle,
    jam_vehicle,
    move_off_start,
    update_vehicle_config,
)
from support.vibrating_vehicles import TRACK_FACTORIES, create_vibrating_vehicle, get_track_shape

from roundsman.speed.controllers.fixed_speed import FixedSpeedController
from roundsman.speed.controllers.model_based.learner import ModelBasedLearner
from roundsman.speed.estimation.track_localizer import wrap_position
from roundsman.speed.lap import LapStart
from roundsman.speed.sim.config import VehicleConfig
from roundsman.speed.tracks.piece_format import build_track

SEEDS = range(5100, 5100 + len(TRACK_FACTORIES))  # one of each shape


@pytest.mark.parametrize("seed", SEEDS, ids=get_track_shape)
def test_lap_without_markers_is_one_whole_lap_of_the_track(seed):
    vehicle = create_vibrating_vehicle(seed, markers=False)
    controller = FixedSpeedController(vehicle.handshake)
    laps = take_laps(iter_learning_laps(vehicle, controller), 2)
    assert all(lap.is_valid for lap in laps)
    assert laps[1].t[0] == laps[0].t[-1]
    turning = np.abs(laps[1].yaw_rate[1:]) @ np.diff(laps[1].t)
    expected_turning = np.degrees(np.abs(vehicle.curvature).mean() * vehicle.track.length)
    assert turning == pytest.approx(expected_turning, rel=0.25)
    assert abs(wrap_position(vehicle.position / vehicle.track.length)) < 0.2


@pytest.mark.parametrize("has_markers", [True, False])
def test_learner_with_vibration_approaches_optimum_without_flips(has_markers):
    results = [evaluate_learner(create_vibrating_vehicle(seed, markers=has_markers), 7) for seed in SEEDS]
    assert [(result.lap_count, result.flip_count) for result in results] == [(7, 0)] * len(SEEDS)
    assert np.median([result.strict_gap for result in results]) < 0.12


@pytest.mark.parametrize(("vibration", "max_gap"), [(0.0, 0.12), (1.5, 0.6)])
def test_learner_without_yaw_rate_does_not_flip(vibration, max_gap):
    vehicle = create_random_vehicle(5102)
    update_vehicle_config(vehicle, yaw_sensor=False, vibration=vibration)
    result = evaluate_learner(vehicle, 8)
    assert (result.lap_count, result.flip_count) == (8, 0)
    assert result.gap < max_gap


def test_session_without_markers_localizes_from_unknown_position_with_another_battery():
    learned = run_session(create_vehicle(markers=False, vibration=1.5), 6)
    for options in ({"profile": learned.profile}, {"history": learned.laps}):
        vehicle = create_vehicle(markers=False, vibration=1.5, voltage_scale=1.2)
        move_off_start(vehicle, 3.0)
        result = run_session(vehicle, 3, **options)
        assert result.laps[0].start == LapStart.APPROACH
        assert (result.flip_count, result.has_fault) == (0, False)
        assert result.gap < 0.2


def test_learner_without_markers_recovers_after_vehicle_is_held_on_straight():
    vehicle = create_vehicle(markers=False)
    laps = iter_learning_laps(vehicle)
    expected_duration = take_laps(laps, 6)[-1].duration
    jam_vehicle(vehicle, vehicle.t + 0.6, vehicle.t + 4.0)
    later_laps = take_laps(laps, 4)
    assert not any(lap.flipped for lap in later_laps)
    assert not later_laps[0].is_valid
    assert later_laps[-1].duration == pytest.approx(expected_duration, rel=0.1)


def test_profile_without_model_errors_or_map_is_driven_safely():
    """Profiles of release 0.3 have only the keys below."""
    profile = run_session(create_vehicle(yaw_sensor=False), 7).profile
    stored = profile.model_dump()
    keys = (
        "model",
        "supply",
        "markers",
        "limits",
        "gains",
        "noise",
        "gyro_lag",
        "most_throttle",
        "breakaway",
        "doubt",
    )
    result = run_session(
        create_vehicle(), 3, profile=profile.model_validate({key: stored[key] for key in keys})
    )
    assert (result.flip_count, result.has_fault) == (0, False)
    assert result.gap < 0.12


@pytest.mark.parametrize("vibration", [1.5, 3.0])
def test_strong_motor_reaches_first_curve_safely_after_long_straight(vibration):
    track = build_symmetric_track([create_straight(0.2, 15), create_curve(0.249, 180)])
    config = VehicleConfig(top_speed=2.0, lean=1.3, vibration=vibration)
    assert next(iter_learning_laps(StictionVehicle(track, config))).is_valid


def test_session_in_other_half_of_symmetric_track_slows_for_its_only_switch():
    straight, curve = create_straight(0.256, 5), create_curve(0.32, 180)
    track = build_track([straight, create_switch(), straight, curve, create_straight(0.256, 11), curve])
    config = {"markers": False, "vibration": 1.5, "top_speed": 1.8, "switch_roughness": 7.0}
    learned = run_session(create_vehicle(track, **config), 4)
    for lap_count, options in ((2, {"profile": learned.profile}), (5, {"history": learned.laps})):
        vehicle = create_vehicle(track, seed=1, **config)
        vehicle.position = track.length / 2
        result = run_session(vehicle, lap_count, **options)
        assert (result.flip_count, result.has_fault) == (0, False)
        assert vehicle.peak_roll < 6.5


def test_start_line_is_not_moved_past_wide_first_curve():
    """A moved start line had also caused a wrong match of the landmarks, and a false traction limit."""
    vehicle = create_vibrating_vehicle(7_620_048, markers=False)
    result = run_session(vehicle, 5)
    assert (result.flip_count, result.has_fault) == (0, False)
    assert abs(wrap_position(vehicle.position / vehicle.track.length)) < 0.02
    assert result.profile.model.max_acceleration > 2.0


def test_map_of_part_of_the_track_is_replaced():
    """Five of this track's seven curves close a loop, and the sixth resembles the first."""
    vehicle = create_vibrating_vehicle(7_820_031, vibration=1.5, markers=False)
    result = run_session(vehicle, 6)
    assert (result.flip_count, result.has_fault) == (0, False)
    assert np.mean(result.profile.track_map.curvature) == pytest.approx(-360, abs=20)


@pytest.mark.parametrize("seed", [7_840_402, 7_840_630], ids=["bump", "curve"])
def test_false_obstacle_in_the_fit_does_not_stall_the_vehicle(seed):
    """Its roll at the speed of the first laps would have flipped the vehicle several times over."""
    result = run_session(create_vibrating_vehicle(seed, vibration=3.0, markers=False), 4)
    assert min(result.profile.speed_limits) > 0.02
    assert (result.flip_count, result.has_fault) == (0, False)


def test_estimate_that_is_held_at_a_curves_entry_does_not_raise_the_throttle():
    vehicle = create_vibrating_vehicle(7_870_822, vibration=4.0, kind="slot_car", markers=False)
    result = run_session(vehicle, 7)
    assert (result.flip_count, result.has_fault) == (0, False)


def test_lap_without_the_maps_turns_contradicts_it():
    vehicle = create_vibrating_vehicle(7_840_630, markers=False)
    learner = ModelBasedLearner(vehicle.handshake)
    lap = take_laps(iter_learning_laps(vehicle, learner), 2)[-1]
    stalled_lap = lap.model_copy(update={"yaw_rate": [0.0] * len(lap.t)})
    assert not learner.virtual_markers.contradicts_track_map(lap)
    assert learner.virtual_markers.contradicts_track_map(stalled_lap)


@pytest.mark.parametrize("seed", [404, 7_660_064])
def test_learner_without_yaw_rate_allows_for_curve_hidden_by_bank_and_vibration(seed):
    vehicle = create_random_vehicle(seed)
    update_vehicle_config(vehicle, yaw_sensor=False, vibration=1.5)
    learner = ModelBasedLearner(vehicle.handshake)
    take_laps(iter_learning_laps(vehicle, learner), 6)
    assert vehicle.peak_roll < vehicle.config.critical_roll
    assert learner.profile.gyro_lag == pytest.approx(vehicle.config.gyro_lag, abs=0.025)


def test_vehicle_without_markers_restarts_if_lost_with_overestimated_voltage():
    vehicle = create_vehicle(markers=False, dead_band=150, top_speed=2.0)
    laps = iter_learning_laps(vehicle)
    take_laps(laps, 4)
    vehicle.voltage_scale *= 0.84
    assert not any(lap.flipped for lap in take_laps(laps, 2))
