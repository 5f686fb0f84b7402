import numpy as np
import pytest

from roundsman.speed.estimation.track_map import find_symmetry_shifts


@pytest.mark.parametrize(
    ("curvatures", "lengths", "expected"),
    [
        ([0, 1, 0, 1], [300, 200, 300, 200], [0, 0.5]),
        ([0, 1, 0, 1], [308, 200, 292, 200], [0, 0.5]),
        ([0, 1] * 4, [150, 100] * 4, [0, 0.25, 0.5, 0.75]),
        ([0, 1, 0, -1], [300, 200, 300, 200], [0]),
        ([0, 1, 0, 2], [300, 260, 310, 130], [0]),
    ],
    ids=["oval", "oval_with_map_error", "square", "figure_eight", "unequal_curves"],
)
def test_symmetry_shifts(curvatures, lengths, expected):
    assert find_symmetry_shifts(np.repeat(1.0 * np.array(curvatures), lengths)) == pytest.approx(
        expected, abs=0.01
    )
