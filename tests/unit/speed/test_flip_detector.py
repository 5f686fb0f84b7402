import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from support.vehicle_models import create_ideal_vehicle, create_vehicle

from roundsman.speed.adapters.flip_monitor import FlipMonitor
from roundsman.speed.flip_detector import FlipDetector
from roundsman.speed.protocol import Handshake, Reading, VehicleError
from roundsman.speed.tracks.piece_format import TrackSegment, build_track

CIRCLE = build_track([TrackSegment(np.pi, 1)] * 2)


def find_first_detection(vehicle, throttles):
    """Return the time of the first detection, or None."""
    detector = FlipDetector(vehicle.config.flip_roll)
    for throttle in throttles:
        vehicle.send_throttle(throttle)
        reading = vehicle.receive_reading()
        if detector.update(reading.roll, reading.yaw_rate, throttle):
            return reading.t
    return None


@pytest.mark.parametrize("seed", range(3))
def test_vibration_just_under_flip_roll_is_no_flip(seed):
    vehicle = create_ideal_vehicle(CIRCLE, seed=seed, vibration=3, gyro_noise=0.1, top_speed=1.08)
    stop_and_go = itertools.cycle([255] * 400 + [0] * 40 + [255] * 100 + [40] * 150)
    assert find_first_detection(vehicle, itertools.islice(stop_and_go, 7000)) is None
    assert 6.7 < vehicle.peak_roll < 7


@pytest.mark.parametrize("vibration", [0, 3])
def test_tipping_over_is_detected_promptly(vibration):
    vehicle = create_vehicle(CIRCLE, vibration=vibration)
    detection_time = find_first_detection(vehicle, [255] * 500)
    assert 0 < detection_time - vehicle.flip_time < 0.13


def test_quiet_roll_slightly_over_limit_is_a_flip_but_one_jolt_is_not():
    noise = np.random.default_rng(0).normal(0, 0.1, 200)
    detector = FlipDetector(7)
    rolls = noise + np.concatenate([[5] * 100, [90] * 2, [5] * 88, [8] * 10])
    detections = [detector.update(roll, None, 100) for roll in rolls]
    assert 190 < detections.index(True) < 198


@pytest.mark.parametrize("yaw_sensor", [True, False])
def test_upright_standstill_under_power_is_a_flip(yaw_sensor):
    vehicle = create_vehicle(CIRCLE, kind="slot_car", gap_rate=0, yaw_sensor=yaw_sensor)

    def iter_throttles():
        while vehicle.t < 12:
            if vehicle.t > 10:
                vehicle.speed = 0.0
                vehicle.voltage_scale = 0.0
            yield 120

    assert 10 < find_first_detection(vehicle, iter_throttles()) < 10.35


def create_monitor(rolls, flipped_from=None):
    readings = (
        Reading(0.02 * index, 0, roll, flipped_from is not None and index >= flipped_from)
        for index, roll in enumerate(rolls)
    )
    return FlipMonitor(
        SimpleNamespace(handshake=Handshake(segment_count=2), receive_reading=readings.__next__)
    )


LYING_ROLLS = [0.0, 0.1] * 10 + [88.0, 88.1] * 50


def test_host_reports_flip_that_vehicle_misses_and_then_stops():
    monitor = create_monitor(LYING_ROLLS)
    assert [monitor.receive_reading().flipped for _ in range(60)].index(True) == 29
    with pytest.raises(VehicleError, match="vehicle has not reported"):
        list(iter(monitor.receive_reading, None))


def test_host_defers_to_vehicle_that_reports_flip_late():
    monitor = create_monitor(LYING_ROLLS, flipped_from=40)
    assert [monitor.receive_reading().flipped for _ in LYING_ROLLS] == [False] * 29 + [True] * 91


def test_host_does_not_take_frozen_gyro_for_flip():
    monitor = create_monitor([30.0] * 100)
    assert not any(monitor.receive_reading().flipped for _ in range(100))
