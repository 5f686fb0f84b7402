import io
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.centerlines import ANGLES, ELLIPSE_CSV, format_csv, load_track_text

from roundsman.speed.tracks.piece_format import TrackSegment, build_track
from roundsman.speed.velocity_profile import compute_velocity_profile


def compute_reference_speed(track, max_lateral, max_longitudinal, max_speed):
    """Integrate forward and backward in Python. A closed track is the middle one of three laps."""
    lap_count = 3 if track.closed else 1
    curvature = np.append(np.tile(track.curvature[:-1], lap_count), track.curvature[-1])
    step_lengths = np.tile(np.diff(track.distance), lap_count)
    squared_speed = np.minimum(max_speed**2, max_lateral / np.maximum(np.abs(curvature), 1e-12))
    squared_speed[[0, -1]] = squared_speed.min() if track.closed else 0
    for direction in (1, -1):
        values = squared_speed[::direction]
        curvatures = curvature[::direction]
        for index, step_length in enumerate(step_lengths[::direction]):
            grip_fraction = math.sqrt(max(1 - (values[index] * curvatures[index] / max_lateral) ** 2, 0))
            reachable = values[index] + 2 * max_longitudinal * grip_fraction * step_length
            values[index + 1] = min(values[index + 1], reachable)
    first_index = len(track.distance) - 1 if track.closed else 0
    return np.sqrt(squared_speed[first_index : first_index + len(track.distance)])


@pytest.mark.parametrize(
    ("max_speed", "expected_speed"), [(99, 5), (2, 2)], ids=["grip_limit", "speed_limit"]
)
def test_circle_lap_time_matches_closed_form(tmp_path, max_speed, expected_speed):
    circle = load_track_text(tmp_path, format_csv(10 * np.cos(ANGLES), 10 * np.sin(ANGLES)))
    lap_time = compute_velocity_profile(circle, 2.5, 1, max_speed).lap_time
    assert lap_time == pytest.approx(math.tau * 10 / expected_speed, rel=1e-3)


def test_open_straight_time_matches_closed_form(tmp_path):
    straight = load_track_text(tmp_path, "0,0\n50,0\n100,0", closed=False)
    assert compute_velocity_profile(straight, 1, 2, 10).lap_time == pytest.approx(15, rel=1e-3)


@given(seed=st.integers(0, 2**32 - 1), closed=st.booleans())
def test_profile_respects_friction_ellipse_and_matches_reference(seed, closed):
    rng = np.random.default_rng(seed)
    segments = [TrackSegment(rng.uniform(0.05, 0.2), rng.choice([0, rng.normal(0, 9)])) for _ in range(5)]
    track = build_track(segments)._replace(closed=closed)
    max_lateral, max_longitudinal, max_speed = rng.uniform(0.5, 3, 3).tolist()
    speed = compute_velocity_profile(track, max_lateral, max_longitudinal, max_speed).speed
    assert speed.max() <= max_speed + 1e-9
    assert speed[0] == speed[-1]

    lateral_fraction = speed**2 * np.abs(track.curvature) / max_lateral
    longitudinal_fraction = np.diff(speed**2) / 2 / np.diff(track.distance) / max_longitudinal
    step_lateral_fraction = np.minimum(lateral_fraction[1:], lateral_fraction[:-1])
    assert np.hypot(longitudinal_fraction, step_lateral_fraction).max() < 1.001

    expected = compute_reference_speed(track, max_lateral, max_longitudinal, max_speed)
    np.testing.assert_allclose(speed, expected, rtol=0.01, atol=1e-9)


def test_tum_headings_are_measured_from_y_axis(tmp_path):
    raceline = compute_velocity_profile(load_track_text(tmp_path, ELLIPSE_CSV), 8, 5, 20)
    table = np.loadtxt(io.StringIO(raceline.to_csv(north_is_zero=True)), delimiter=";")
    assert table[0, 3] == pytest.approx(0, abs=1e-3)
