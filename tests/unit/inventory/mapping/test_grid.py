import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.mapping import build_mapper, get_proximity
from support.reference_simulator import create_box_walls

from roundsman.inventory.mapping import grid
from roundsman.inventory.policy.observation import BLOCK_SIZES, OBSERVATION_RESOLUTION

POSES = st.tuples(st.floats(-60, 60), st.floats(-60, 60), st.floats(-4, 4))


@given(st.lists(POSES, min_size=2, max_size=6))
def test_growth_preserves_layers_and_block_counts(poses):
    walls = [wall for x, y, _ in poses for wall in create_box_walls(x + 0.6, y - 1, x + 1.5, y + 1)]
    maps = build_mapper(walls, poses, OBSERVATION_RESOLUTION, block_sizes=BLOCK_SIZES).maps
    assert all(get_proximity(maps, x, y) >= grid.COVERED_PROXIMITY for x, y, _ in poses)
    is_occupied = maps.occupancy > 0
    is_covered = maps.antenna_proximity >= grid.COVERED_PROXIMITY
    masks = {
        grid.OBSERVED_COUNT: maps.occupancy != grid.UNKNOWN,
        grid.OCCUPIED_COUNT: is_occupied,
        grid.COVERED_COUNT: is_covered,
        grid.UNCOVERED_OBSTACLE_COUNT: is_occupied & ~is_covered,
    }
    for count_index, mask in masks.items():
        cells = np.argwhere(mask).T
        for level, block_size in enumerate(BLOCK_SIZES):
            expected = np.zeros(maps.block_counts.shape[1:3], int)
            np.add.at(expected, tuple(cells // block_size), 1)
            np.testing.assert_array_equal(maps.block_counts[level, :, :, count_index], expected)


@pytest.mark.parametrize("distance", [1000.0, 1e308])
def test_growth_past_cell_limit_returns_none(distance):
    maps = grid.create_maps(0.1, (0.0, 0.0), (4.0, 4.0))
    assert grid.grow_maps(maps, distance, distance, 1.0) is None
