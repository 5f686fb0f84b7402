"""Estimation of the gyro's bias and lag while the learner drives."""

import copy
import functools
import itertools

import pytest
from support.speed_sessions import iter_learning_laps, run_session, take_laps
from support.vehicle_models import build_symmetric_track, create_curve, create_vehicle, move_off_start

from roundsman.speed.controllers.model_based.learner import ModelBasedLearner
from roundsman.speed.lap import LapStart
from roundsman.speed.sim.vehicle import load_simulator_track

TRACKS = {
    "simple": load_simulator_track("simple"),
    "circle": build_symmetric_track([create_curve(0.4, 90)] * 2),
}


@functools.cache
def learn_track(track_name):
    """Return six laps that tests share, and so must not modify."""
    return take_laps(iter_learning_laps(create_vehicle(TRACKS[track_name], gyro_bias=0)), 6)


@pytest.mark.parametrize("bias", [-3, 1, 4])
def test_run_that_began_with_approach_resumes_with_its_bias(bias):
    vehicle = create_vehicle(gyro_bias=bias)
    move_off_start(vehicle, 6.0)
    laps = take_laps(iter_learning_laps(vehicle), 4)
    assert (laps[0].start, laps[0].rest_roll) == (LapStart.APPROACH, pytest.approx(bias, abs=0.1))
    for stored_rest_roll in (laps[0].rest_roll, None):
        laps[0].rest_roll = stored_rest_roll
        resumed = ModelBasedLearner(vehicle.handshake)
        resumed.resume_from_laps(laps)
        assert resumed.profile.model.roll_bias == pytest.approx(bias, abs=0.1)


@pytest.mark.parametrize(
    ("track_name", "first_session_lap_count", "new_bias", "is_at_start"),
    [
        ("simple", 6, -0.7, True),
        ("simple", 2, 3.0, False),
        ("simple", 1, -1.5, True),
        ("circle", 6, -1.5, True),
        ("circle", 6, -3.0, False),
    ],
)
def test_bias_change_between_sessions_is_measured(track_name, first_session_lap_count, new_bias, is_at_start):
    track = TRACKS[track_name]
    history = learn_track(track_name)[:first_session_lap_count]
    vehicle = create_vehicle(track, gyro_bias=new_bias)
    if not is_at_start:
        move_off_start(vehicle, 0.7 * track.length)
    learner = ModelBasedLearner(vehicle.handshake)
    laps = take_laps(iter_learning_laps(vehicle, learner, history), 4)
    assert all(lap.is_valid for lap in laps)
    assert learner.profile.model.roll_bias == pytest.approx(new_bias, abs=0.12)
    assert vehicle.peak_roll < 6.3


def test_restart_after_marker_faults_measures_bias_again():
    history = copy.deepcopy(learn_track("simple"))
    for lap in history[-3:]:
        lap.marker_fault = True
    vehicle = create_vehicle(gyro_bias=-2.8)
    learner = ModelBasedLearner(vehicle.handshake)
    laps = take_laps(iter_learning_laps(vehicle, learner, history), 5)
    assert all(lap.is_valid for lap in laps)
    assert learner.profile.model.roll_bias == pytest.approx(-2.8, abs=0.1)


@pytest.mark.parametrize(
    ("radii", "config"),
    [
        ((0.4, 0.4), {"top_speed": 3, "dead_band": 130}),
        ((0.4, 0.4), {"top_speed": 2, "lean": 5}),
        ((0.7, 0.3), {"motor_lag": 0.7}),
    ],
)
def test_bias_is_measured_on_track_without_straights(radii, config):
    vehicle = create_vehicle(build_symmetric_track([create_curve(radius, 90) for radius in radii]), **config)
    learner = ModelBasedLearner(vehicle.handshake)
    for lap in itertools.islice(iter_learning_laps(vehicle, learner), 6):
        assert lap.is_valid
        assert not learner.profile or learner.profile.model.roll_bias == pytest.approx(0.2, abs=0.15)
    assert learner.profile


@pytest.mark.parametrize("lag", [0.0, 0.03, 0.06])
def test_gyro_lag_is_measured(lag):
    result = run_session(create_vehicle(gyro_lag=lag), 7)
    assert (result.flip_count, result.has_fault) == (0, False)
    assert result.profile.gyro_lag == pytest.approx(lag, abs=0.012)
