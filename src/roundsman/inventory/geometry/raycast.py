"""Line of sight on a grid."""

import numpy as np

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import IntArray


@inline_kernel
def has_line_of_sight(
    occupancy: IntArray, barriers: IntArray, row: int, column: int, end_row: int, end_column: int
) -> bool:
    """Return whether every cell after (`row`, `column`), up to and including the end cell, is transparent.

    A cell is transparent if its `occupancy` is negative and its `barriers` value is zero. Both grids are
    indexed [row, column] and must contain both cells. The traversal is the 4-connected variant of Bresenham's
    algorithm, so a line cannot pass between two diagonally adjacent opaque cells.
    """
    row_distance = abs(end_row - row)
    column_distance = abs(end_column - column)
    row_step = 1 if end_row > row else -1
    column_step = 1 if end_column > column else -1
    error = column_distance - row_distance
    for _ in range(row_distance + column_distance):
        if error > 0:
            column += column_step
            error -= 2 * row_distance
        else:
            row += row_step
            error += 2 * column_distance
        cell = np.uint64(row), np.uint64(column)  # unsigned indices skip Numba's wraparound check
        if occupancy[cell] >= 0 or barriers[cell]:
            return False
    return True
