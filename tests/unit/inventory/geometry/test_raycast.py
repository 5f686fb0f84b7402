import numpy as np
import pytest

from roundsman.inventory.geometry.raycast import has_line_of_sight

FREE_GRID = np.full((6, 6), -1, np.int8)
NO_BARRIERS = np.zeros((6, 6), np.uint8)


def copy_with_value(grid, cell, value):
    copy = grid.copy()
    copy[cell] = value
    return copy


@pytest.mark.parametrize("value", [0, 20])
@pytest.mark.parametrize(
    ("cell", "expected"), [((2, 0), True), ((2, 3), False), ((2, 5), False), ((3, 3), True)]
)
def test_unknown_or_occupied_cell_blocks_line_after_start_cell(cell, expected, value):
    assert has_line_of_sight(copy_with_value(FREE_GRID, cell, value), NO_BARRIERS, 2, 0, 2, 5) == expected


def test_barrier_blocks_line():
    assert not has_line_of_sight(FREE_GRID, copy_with_value(NO_BARRIERS, (2, 3), 1), 2, 0, 2, 5)


def test_diagonal_wall_blocks_every_line_across_it():
    occupancy = np.where(np.eye(6), 1, FREE_GRID)
    for row, column in np.argwhere(np.tri(6, k=-1)).tolist():
        for end_column, end_row in np.argwhere(np.tri(6, k=-1)).tolist():
            assert has_line_of_sight(FREE_GRID, NO_BARRIERS, row, column, end_row, end_column)
            assert not has_line_of_sight(occupancy, NO_BARRIERS, row, column, end_row, end_column)
