import numpy as np
import pytest
from support.costmaps import create_room_costmap

from roundsman.inventory.planning.path_smoother import resample_path, smooth_path, truncate_at_sharp_turn
from roundsman.inventory.planning.viewpoints import CoverageTargets


def create_surface_targets(cells):
    count = len(cells)
    cells = np.array(cells, np.int64).reshape(-1, 2)
    return CoverageTargets(
        cells, np.full(count, 0.4), np.full(count, 2.0), np.zeros(count, bool), np.ones(count)
    )


def test_path_without_targets_is_straightened_between_fixed_ends():
    points = resample_path(np.array([(3.0, 4.0), (4.0, 4.5), (5.0, 4.0)]), 0.4)
    smooth_path(create_room_costmap(), points, create_surface_targets([]))
    np.testing.assert_array_equal(points[[0, -1]], [(3.0, 4.0), (5.0, 4.0)])
    np.testing.assert_allclose(points[:, 1], 4.0, atol=0.1)


def test_path_bends_toward_uncovered_surface():
    points = resample_path(np.array([(2.0, 2.5), (6.0, 2.5)]), 0.4)
    targets = create_surface_targets([(11, column) for column in range(32, 50, 4)])
    smooth_path(create_room_costmap(), points, targets)
    assert 1.4 < points[:, 1].min() < 2.1


@pytest.mark.parametrize(("end", "expected_end"), [((0.0, 0.1), (2.0, 0.0)), ((2.0, 2.0), (2.0, 2.0))])
def test_path_is_truncated_at_reversal_but_not_at_right_angle(end, expected_end):
    path = truncate_at_sharp_turn(np.array([(0.0, 0.0), (2.0, 0.0), end]))
    np.testing.assert_allclose(path[-1], expected_end, atol=0.15)
