"""Random closed tracks of four shapes, and vehicles with vibration, gyro errors and uneven readings."""

import math

import numpy as np

from roundsman.speed.sim.config import VehicleConfig
from roundsman.speed.tracks.piece_format import TrackSegment, build_track
from support.vehicle_models import (
    VEHICLE_CLASSES,
    build_symmetric_track,
    create_curve,
    create_random_track,
    create_random_vehicle,
    create_straight,
)

RADII = (0.249, 0.282, 0.315, 0.348, 0.45, 0.7)  # m
MIN_STRAIGHT_LENGTH = 0.15  # m
MAX_STRAIGHT_LENGTH = 3.0
PIECE_LENGTH = 0.2


def create_divided_straight(length):
    piece_count = math.ceil(length / PIECE_LENGTH)
    return create_straight(length / piece_count, piece_count)


def create_oval(rng):
    """Return an oval whose two halves are identical, driven in either direction."""
    curve = create_curve(rng.choice(RADII), int(rng.choice([-180, 180])))
    return build_symmetric_track([create_divided_straight(rng.uniform(0.5, 2.4)), curve])


def create_figure_eight(rng):
    """Return two mirrored loops, whose heading changes sum to zero."""
    radius = rng.choice(RADII)
    half_angle = math.radians(rng.uniform(20, 45))  # between a straight and the long axis
    straight = create_divided_straight(2 * radius / math.tan(half_angle))
    curve = TrackSegment(radius * (math.pi + 2 * half_angle) / 6, rng.choice([-1, 1]) / radius, 6)
    return build_track([straight, curve, straight, curve._replace(curvature=-curve.curvature)])


def create_irregular_track(rng):
    """Return 4 to 8 unrelated curves that sum to -1, 0 or 1 turn. The straights' lengths close the loop."""
    total_degrees = rng.choice([-360, 0, 360], p=[0.4, 0.2, 0.4])
    while True:
        turns = rng.choice([-180, -135, -90, -45, 45, 90, 135, 180], rng.integers(4, 9))
        if turns.sum() != total_degrees:
            continue
        radii = rng.choice(RADII, len(turns))
        directions = np.exp(1j * np.radians(np.cumsum(turns) - turns))  # of the straight before each curve
        chords = directions * np.sign(turns) * radii * (np.exp(1j * np.radians(turns)) - 1) / 1j
        lengths = rng.uniform(0.3, 2.0, len(turns))
        end_point = chords.sum() + lengths @ directions
        lengths -= np.linalg.pinv([directions.real, directions.imag]) @ [end_point.real, end_point.imag]
        is_closed = abs(chords.sum() + lengths @ directions) < 1e-6
        if is_closed and lengths.min() >= MIN_STRAIGHT_LENGTH and lengths.max() <= MAX_STRAIGHT_LENGTH:
            break
    segments = []
    for length, radius, degrees in zip(lengths, radii, turns.tolist(), strict=True):
        segments += [create_divided_straight(length), create_curve(radius, degrees)]
    return build_track(segments)


TRACK_FACTORIES = {
    "symmetric": create_random_track,
    "oval": create_oval,
    "figure_eight": create_figure_eight,
    "irregular": create_irregular_track,
}


def get_track_shape(seed):
    return list(TRACK_FACTORIES)[seed % len(TRACK_FACTORIES)]


def create_vibrating_vehicle(seed, vibration=1.5, kind="train", **config):
    """Return a random vehicle on a random track. `vibration` is in degrees per m/s, and `config` overrides.

    Twenty consecutive seeds give each pair of a track shape and a class in `VEHICLE_CLASSES`.
    """
    rng = np.random.default_rng([seed, 1])
    track = TRACK_FACTORIES[get_track_shape(seed)](rng)
    values = create_random_vehicle(seed).config.model_dump() | {
        "kind": kind,
        "vibration": vibration,
        "yaw_noise": rng.uniform(0.05, 0.3),
        "yaw_bias": rng.uniform(-2.0, 2.0),
        "yaw_scale_error": rng.uniform(-0.03, 0.03),
        "sample_jitter": rng.uniform(0.002, 0.009),
        "gap_rate": rng.uniform(0.0, 0.06),
        "lap_variation": rng.uniform(0.0, 0.02),
    }
    if kind == "slot_car":
        critical_roll = rng.uniform(35, 50)
        values |= {
            "top_speed": rng.uniform(3.0, 5.0),
            "dead_band": rng.uniform(20, 60),
            "motor_lag": rng.uniform(0.2, 0.5),
            "friction": rng.uniform(1.5, 3.0),
            "drag": rng.uniform(0.8, 2.0),
            "lean": rng.uniform(0.95, 1.1),
            "slip": rng.uniform(5, 20),
            "critical_roll": critical_roll,
            "flip_roll": critical_roll * 7 / 6,
        }
    return VEHICLE_CLASSES[seed % len(VEHICLE_CLASSES)](track, VehicleConfig(**values | config), seed)
