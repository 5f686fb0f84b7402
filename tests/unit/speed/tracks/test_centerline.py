import numpy as np
import pytest
from support.centerlines import ELLIPSE, ELLIPSE_CSV, ELLIPSE_ROWS, load_track_text

from roundsman.errors import InputError


@pytest.mark.parametrize(
    "text",
    [f"{ELLIPSE_CSV}\n{ELLIPSE_ROWS[0]}", "\n".join(f"{x},{y}\n{x + 1e-6},{y}" for x, y in ELLIPSE)],
    ids=["first_point_repeated", "every_point_repeated"],
)
def test_duplicate_points_do_not_change_track(tmp_path, text):
    expected = load_track_text(tmp_path, ELLIPSE_CSV).points
    np.testing.assert_allclose(load_track_text(tmp_path, text).points, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "at least two"),
        ("1,1\n1,1\n1,1", "at least two"),
        ("0,0\n1,1", "at least three"),
        ("\n".join(ELLIPSE_ROWS[:60]), "--open or --closed"),
    ],
    ids=["empty", "one_point", "two_points", "half_ellipse"],
)
def test_points_that_are_not_a_loop_are_rejected(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        load_track_text(tmp_path, text)


def test_markers_bound_segment_lengths(tmp_path):
    track = load_track_text(tmp_path, ELLIPSE_CSV)
    segment_lengths = np.diff([*track.markers, track.length])
    assert track.markers[0] == 0
    assert segment_lengths.min() >= track.length / 61
    assert segment_lengths.max() <= track.length / 7
