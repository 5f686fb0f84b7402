import math

import pytest
from support.vehicle_models import create_ideal_vehicle

from roundsman.speed.sim.optimal_lap import compute_optimal_lap_time
from roundsman.speed.tracks.piece_format import TrackSegment, build_track

RADIUS = 0.5
CURVE_SPEED = math.sqrt(9.81 * math.tan(math.radians(6)) * RADIUS)
HALF_CIRCLE_TIME = math.pi * RADIUS / CURVE_SPEED


def test_optimal_lap_time_on_circle_matches_closed_form():
    vehicle = create_ideal_vehicle(build_track([TrackSegment(math.pi * RADIUS, -1 / RADIUS)] * 2))
    assert compute_optimal_lap_time(vehicle) == pytest.approx(2 * HALF_CIRCLE_TIME, rel=1e-3)


def test_optimal_lap_time_on_oval_matches_closed_form():
    oval = build_track([TrackSegment(5, 0), TrackSegment(math.pi * RADIUS, 1 / RADIUS)] * 2)
    vehicle = create_ideal_vehicle(oval, motor_lag=0.05)
    speed_change = 1.3 - CURVE_SPEED
    acceleration_loss = speed_change * 0.05 / 1.3
    coasting_loss = speed_change**2 / (2 * 0.6 * 1.3)
    straight_time = 5 / 1.3 + acceleration_loss + coasting_loss
    assert compute_optimal_lap_time(vehicle) == pytest.approx(
        2 * (straight_time + HALF_CIRCLE_TIME), rel=3e-3
    )
