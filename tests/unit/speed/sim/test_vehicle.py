import math

import numpy as np
import pytest
from support.vehicle_models import create_ideal_vehicle
from support.vibrating_vehicles import create_vibrating_vehicle

from roundsman.speed.protocol import READING_PERIOD
from roundsman.speed.sim.config import VehicleConfig
from roundsman.speed.tracks.piece_format import TrackSegment, build_track

STRAIGHT = build_track([TrackSegment(50, 0), TrackSegment(50, 0)])
RIGHT_CIRCLE = build_track([TrackSegment(math.pi * 0.5, -2)] * 2)


def hold_throttle(vehicle, throttle, duration):
    for _ in range(round(duration / READING_PERIOD)):
        vehicle.send_throttle(throttle)
    return vehicle.receive_reading()


def test_speed_follows_dead_band_delay_lag_and_friction():
    vehicle = create_ideal_vehicle(STRAIGHT, delay=0.1)
    hold_throttle(vehicle, 45, 2)
    hold_throttle(vehicle, 255, 0.1)
    assert vehicle.position == 0
    hold_throttle(vehicle, 255, 0.4)
    assert vehicle.speed == pytest.approx(1.3 * (1 - 1 / math.e), rel=0.01)
    hold_throttle(vehicle, 255, 5)
    hold_throttle(vehicle, 0, 1.1)
    assert vehicle.speed == pytest.approx(1.3 - 0.6, abs=0.005)


def test_voltage_sag_lowers_top_speed_exponentially():
    vehicle = create_ideal_vehicle(STRAIGHT, sag=0.1)
    hold_throttle(vehicle, 255, 60)
    assert vehicle.speed == pytest.approx(1.3 * (255 * math.exp(-0.1) - 45) / 210, rel=0.005)


def test_roll_in_curve_equals_apparent_tilt():
    reading = hold_throttle(create_ideal_vehicle(RIGHT_CIRCLE), 150, 5)
    assert reading.roll == pytest.approx(-math.degrees(math.atan(0.65**2 * 2 / 9.81)), abs=0.01)


def test_flipped_vehicle_is_reset_to_start():
    vehicle = create_ideal_vehicle(RIGHT_CIRCLE)
    hold_throttle(vehicle, 150, 5)
    assert hold_throttle(vehicle, 255, 1).flipped
    reading = hold_throttle(vehicle, 0, 2)
    assert (reading.segment, reading.roll, reading.flipped) == (0, 0, False)


def record_readings(vehicle, throttle, count):
    readings = []
    for _ in range(count):
        vehicle.send_throttle(throttle)
        readings.append(vehicle.receive_reading())
    return readings


def test_yaw_rate_has_bias_and_scale_error():
    vehicle = create_ideal_vehicle(RIGHT_CIRCLE, yaw_bias=1.5, yaw_scale_error=0.02)
    assert vehicle.receive_reading().yaw_rate == 1.5
    reading = hold_throttle(vehicle, 150, 5)
    assert reading.yaw_rate == pytest.approx(-1.02 * math.degrees(0.65 * 2) + 1.5, abs=0.02)
    assert create_ideal_vehicle(RIGHT_CIRCLE, yaw_sensor=False).receive_reading().yaw_rate is None


@pytest.mark.parametrize(("throttle", "speed"), [(150, 0.65), (255, 1.3)])
def test_vibration_is_proportional_to_speed_and_colored(throttle, speed):
    vehicle = create_ideal_vehicle(STRAIGHT, vibration=3)
    readings = record_readings(vehicle, throttle, 10_000)[200:]
    roll, yaw_rate = np.array([(reading.roll, reading.yaw_rate) for reading in readings]).T
    assert roll.std() == pytest.approx(3 * speed, rel=0.05)
    assert yaw_rate.std() == pytest.approx(1.8 * 3 * speed, rel=0.05)
    assert np.corrcoef(roll[1:], roll[:-1])[0, 1] == pytest.approx(0.36, abs=0.04)
    assert np.corrcoef(yaw_rate[2:], yaw_rate[:-2])[0, 1] == pytest.approx(-0.42, abs=0.04)
    assert vehicle.peak_roll == 0


def test_uneven_intervals_and_gaps_leave_the_motion_unchanged():
    vehicle = create_ideal_vehicle(STRAIGHT, sample_jitter=0.008, gap_rate=0.5, delay=0)
    intervals = np.diff([reading.t for reading in record_readings(vehicle, 150, 3000)])
    assert intervals[intervals < 0.08].std() == pytest.approx(0.008, rel=0.1)
    assert 15 < np.count_nonzero(intervals >= 0.08) < 50
    assert vehicle.position == pytest.approx(0.65 * (vehicle.t - 0.4), abs=0.01)


def test_lap_variation_is_the_deviation_of_the_steady_speed():
    vehicle = create_ideal_vehicle(STRAIGHT, lap_variation=0.02)
    speeds = []
    for _ in range(150):
        hold_throttle(vehicle, 150, 3)
        speeds.append(vehicle.speed)
    assert np.std(speeds) / 0.65 == pytest.approx(0.02, rel=0.3)


def test_kind_selects_defaults_and_keys_override_them():
    config = VehicleConfig(kind="slot_car", flip_roll=60)
    assert (config.vibration, config.critical_roll, config.flip_roll) == (4, 45, 60)


@pytest.mark.parametrize("seed", range(8))
def test_random_tracks_close_and_have_no_markers_on_request(seed):
    vehicle = create_vibrating_vehicle(seed, markers=False)
    assert math.dist(vehicle.track.points[0], vehicle.track.points[-1]) < 1e-3
    assert math.remainder(vehicle.track.heading[-1], math.tau) == pytest.approx(0, abs=1e-6)
    assert vehicle.handshake.segment_count == 0
    assert {reading.segment for reading in record_readings(vehicle, 200, 150)} == {0}
