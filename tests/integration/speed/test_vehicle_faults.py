"""The learner's response to miscounted markers, corrupt readings, stalls and a frozen gyro."""

import math

import pytest
from support.speed_sessions import iter_learning_laps, run_session, take_laps
from support.vehicle_models import create_vehicle, jam_vehicle

from roundsman.speed.controllers.model_based.learner import ModelBasedLearner
from roundsman.speed.controllers.throttle_table import ThrottleTableController
from roundsman.speed.estimation.gyro_monitor import FrozenGyroError
from roundsman.speed.lap import find_best_lap
from roundsman.speed.lap_runner import drive_laps
from roundsman.speed.protocol import VehicleError
from roundsman.speed.sim.optimal_lap import compute_optimal_lap_time
from roundsman.speed.tracks.piece_format import TrackSegment, build_track

QUARTER_CIRCLE_LENGTH = 0.4 * math.pi / 2
LONG_OVAL = build_track([TrackSegment(1.5, 0.0, 4), TrackSegment(QUARTER_CIRCLE_LENGTH, 1 / 0.4, 2)] * 2)
CIRCLE = build_track([TrackSegment(QUARTER_CIRCLE_LENGTH, 1 / 0.4, 1)] * 4)


class MarkerCountingLink:
    """Firmware that counts markers. Past the last segment, its index either wraps or saturates."""

    def __init__(self, vehicle, is_wrapping):
        self.handshake = vehicle.handshake
        self.send_throttle = vehicle.send_throttle
        self._vehicle = vehicle
        self._is_wrapping = is_wrapping
        self._true_segment = 0
        self._marker_count = 0
        self._count_errors = {}

    def schedule_miscount(self, segment, count_error):
        """Add `count_error` to the count once, when `segment` is next entered."""
        self._count_errors[segment] = count_error

    def receive_reading(self):
        reading = self._vehicle.receive_reading()
        if reading.segment != self._true_segment:
            self._true_segment = reading.segment
            self._marker_count = self._marker_count + 1 if reading.segment else 0
            self._marker_count += self._count_errors.pop(reading.segment, 0)
        segment_count = self.handshake.segment_count
        if self._is_wrapping:
            return reading._replace(segment=self._marker_count % segment_count)
        return reading._replace(segment=min(max(self._marker_count, 0), segment_count - 1))


def corrupt_readings(vehicle, start_time, end_time, corrupt_reading):
    """Pass the readings between the two times through `corrupt_reading`."""
    receive_reading = vehicle.receive_reading

    def receive_corrupt_reading():
        reading = receive_reading()
        return corrupt_reading(reading) if start_time < vehicle.t < end_time else reading

    vehicle.receive_reading = receive_corrupt_reading


@pytest.fixture(scope="module")
def learned_profile():
    return run_session(create_vehicle(), 6).profile


@pytest.mark.parametrize("count_error", [-1, 1])
@pytest.mark.parametrize(
    ("lap_index", "segment", "is_wrapping"),
    [(0, 3, False), (0, 3, True), (1, 2, True), (5, 1, False), (5, 2, True), (5, 3, False), (5, 10, True)],
)
def test_miscounted_marker_invalidates_lap_without_flip(lap_index, segment, is_wrapping, count_error):
    vehicle = create_vehicle()
    link = MarkerCountingLink(vehicle, is_wrapping)
    lap_iterator = iter_learning_laps(link)
    laps = take_laps(lap_iterator, lap_index)
    link.schedule_miscount(segment, count_error)
    laps += take_laps(lap_iterator, 10 - lap_index)
    assert not any(lap.flipped for lap in laps)
    assert not all(lap.is_valid for lap in laps[lap_index : lap_index + 2])
    optimal_time = compute_optimal_lap_time(vehicle)
    assert 0.99 * optimal_time < find_best_lap(laps).duration <= laps[-1].duration < 1.06 * optimal_time


@pytest.mark.parametrize(
    "corrupt_reading",
    [lambda reading: reading._replace(flipped=True), lambda reading: reading._replace(t=reading.t + 0.7)],
    ids=["false_flip", "time_jump"],
)
def test_single_corrupt_reading_is_rejected(corrupt_reading):
    vehicle = create_vehicle()
    laps = iter_learning_laps(vehicle)
    take_laps(laps, 6)
    corrupt_readings(vehicle, vehicle.t + 2.99, vehicle.t + 3.01, corrupt_reading)
    assert all(lap.is_valid for lap in take_laps(laps, 2))


@pytest.mark.parametrize("lap_count", [0, 1, 6])
def test_stalled_vehicle_raises_error(lap_count):
    vehicle = create_vehicle()
    laps = iter_learning_laps(vehicle)
    take_laps(laps, lap_count)
    jam_vehicle(vehicle, vehicle.t)
    with pytest.raises(VehicleError, match="stalled"):
        next(laps)


def test_temporary_jam_on_first_lap_causes_no_throttle_windup():
    vehicle = create_vehicle()
    jam_vehicle(vehicle, 35, 130)
    assert next(iter_learning_laps(vehicle)).is_valid


@pytest.mark.parametrize("gyro_noise", [0.0, 0.1])
@pytest.mark.parametrize("frozen_roll", [None, 0.0, -5.8, 45.0])
@pytest.mark.parametrize("freeze_time", [0.0, 31.0])
def test_frozen_gyro_stops_profile_without_flip(learned_profile, freeze_time, frozen_roll, gyro_noise):
    vehicle = create_vehicle(
        gyro_freeze_time=freeze_time, gyro_frozen_roll=frozen_roll, gyro_noise=gyro_noise
    )
    laps = drive_laps(vehicle, ModelBasedLearner(vehicle.handshake, learned_profile))
    with pytest.raises(FrozenGyroError, match="the gyro is frozen"):
        take_laps(laps, 5)
    assert vehicle.speed == 0
    assert vehicle.peak_roll < vehicle.config.flip_roll


def test_flip_with_unchanged_reading_is_gyro_fault():
    vehicle = create_vehicle(gyro_freeze_time=0)
    controller = ThrottleTableController(vehicle.handshake, [255] * vehicle.handshake.segment_count)
    laps = drive_laps(vehicle, controller)
    assert next(laps).flipped
    with pytest.raises(FrozenGyroError, match="flipped"):
        next(laps)


@pytest.mark.parametrize(
    ("track", "gyro_noise", "gyro_resolution", "gyro_bias"),
    [(LONG_OVAL, 0, 0.01, 0), (LONG_OVAL, 0.03, 0.5, 0.25), (LONG_OVAL, 0.1, 1, 0), (CIRCLE, 0, 0.5, 0)],
)
def test_quiet_or_quantized_gyro_is_no_fault(track, gyro_noise, gyro_resolution, gyro_bias):
    vehicle = create_vehicle(
        track, gyro_noise=gyro_noise, gyro_resolution=gyro_resolution, gyro_bias=gyro_bias, joint_roughness=0
    )
    result = run_session(vehicle, 7)
    assert (result.flip_count, result.has_fault) == (0, False)
    assert not any(lap.gyro_fault for lap in result.laps)


def test_gyro_that_recovers_during_confirmation_is_no_fault(learned_profile):
    vehicle = create_vehicle()
    corrupt_readings(vehicle, 31, 32, lambda reading: reading._replace(roll=0.2))
    result = run_session(vehicle, 4, profile=learned_profile)
    assert (result.flip_count, result.has_fault) == (0, False)
