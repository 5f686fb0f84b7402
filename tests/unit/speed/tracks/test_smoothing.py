import math

import numpy as np
import pytest
from support.centerlines import ANGLES, format_csv, load_track_text

from roundsman.speed.velocity_profile import compute_velocity_profile

STADIUM_LENGTH = 4 + math.pi
STADIUM_LAP_TIME = 3.55  # s, under the limits of `compute_lap_time`


def create_stadium_points(spacing, rotation):
    """Return a loop of two 2 m straights and two curves of radius 0.5 m."""
    distances = np.arange(0, STADIUM_LENGTH - spacing / 2, spacing)
    half_lap_distances = distances % (STADIUM_LENGTH / 2)
    curve_angles = 2 * (half_lap_distances - 2).clip(0)
    points = np.minimum(half_lap_distances, 2) - 1 - 0.5j * np.exp(1j * curve_angles)
    points *= np.where(distances < STADIUM_LENGTH / 2, 1, -1) * np.exp(1j * rotation)
    return np.column_stack([points.real, points.imag])


def compute_lap_time(track):
    return compute_velocity_profile(track, 5, 5, 8).lap_time


@pytest.mark.parametrize("rotation", [0.0, 0.02, 1.1])
@pytest.mark.parametrize(("spacing", "quantum"), [(0.003, 0.001), (0.01, 0.001), (0.03, 0.005), (0.1, 1e-6)])
def test_rounding_does_not_become_curvature(tmp_path, spacing, quantum, rotation):
    rounded_points = (create_stadium_points(spacing, rotation) / quantum).round() * quantum
    track = load_track_text(tmp_path, format_csv(rounded_points))
    assert track.length == pytest.approx(STADIUM_LENGTH, rel=0.005)
    assert compute_lap_time(track) == pytest.approx(STADIUM_LAP_TIME, rel=0.03)
    np.testing.assert_allclose(track.points[0], track.points[-1], atol=1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_measurement_noise_does_not_become_curvature_on_open_path(tmp_path, seed):
    points = create_stadium_points(0.02, 0.4)[:250]
    noisy_points = points + np.random.default_rng(seed).normal(0, 0.0005, points.shape)
    exact_track = load_track_text(tmp_path, format_csv(points), closed=False)
    noisy_track = load_track_text(tmp_path, format_csv(noisy_points), closed=False)
    assert compute_lap_time(noisy_track) == pytest.approx(compute_lap_time(exact_track), rel=0.04)


def test_unevenly_spaced_exact_points_are_not_smoothed(tmp_path):
    angles = ANGLES + np.random.default_rng(0).uniform(-0.02, 0.02, len(ANGLES))
    track = load_track_text(tmp_path, format_csv(40 * np.cos(angles), 15 * np.sin(angles)))
    assert track.curvature.max() == pytest.approx(40 / 15**2, rel=0.02)
