"""Frontier detection: the boundary between free space and unknown space."""

from roundsman.core.jit import inline_kernel, kernel
from roundsman.inventory.mapping.costmap import CellFlag, Costmap, has_flag, is_adjacent_to_unknown
from roundsman.inventory.mapping.grid import UNKNOWN, get_neighborhood_ranges


@kernel
def is_frontier(costmap: Costmap, row: int, column: int) -> bool:
    """Return whether the cell borders an unknown region that is larger than a gap between lidar beams."""
    maps = costmap.maps
    if not is_adjacent_to_unknown(maps, row, column):
        return False
    unknown_count = 0
    rows, columns = get_neighborhood_ranges(maps, row, column, costmap.config.frontier_window_radius)
    for window_row in rows:
        for window_column in columns:
            unknown_count += maps.occupancy[window_row, window_column] == UNKNOWN
    return unknown_count >= costmap.config.min_frontier_unknown_count


@inline_kernel
def is_frontier_goal(costmap: Costmap, row: int, column: int) -> bool:
    """Return whether the cell is a frontier that has not been abandoned."""
    if has_flag(costmap, row, column, CellFlag.FRONTIER_ABANDONED):
        return False
    return is_frontier(costmap, row, column)
