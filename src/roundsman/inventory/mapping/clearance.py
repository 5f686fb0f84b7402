"""Clearance and traversal cost of cells and line segments."""

import math

from roundsman.core.jit import inline_kernel
from roundsman.inventory.mapping.costmap import CellFlag, Costmap, CostmapConfig, has_flag
from roundsman.inventory.mapping.costmap_tiles import update_tile_if_stale
from roundsman.inventory.mapping.grid import (
    FREE,
    TILE_SIZE,
    is_interior_cell,
    world_to_cell,
)


@inline_kernel
def get_clearance(costmap: Costmap, row: int, column: int) -> float:
    """Return the clearance in meters, at most `max_clearance`, or -inf if the cell is not free space."""
    maps = costmap.maps
    config = costmap.config
    if not is_interior_cell(maps, row, column) or maps.barriers[row, column]:
        return -math.inf
    if has_flag(costmap, row, column, CellFlag.BLOCKED):
        return -math.inf
    if maps.occupancy[row, column] > FREE and not has_flag(costmap, row, column, CellFlag.PREVIOUSLY_FREE):
        return -math.inf
    is_visited = has_flag(costmap, row, column, CellFlag.VISITED)
    update_tile_if_stale(costmap, row // TILE_SIZE, column // TILE_SIZE)
    clearance = float(costmap.clearance[row, column])
    if is_visited and clearance > config.min_clearance - 2 * config.clearance_tolerance:
        return max(clearance, config.min_clearance)  # map noise must not close a passage behind the robot
    return clearance


@inline_kernel
def get_clearance_at(costmap: Costmap, x: float, y: float) -> float:
    """Return `get_clearance` of the cell that contains (x, y)."""
    row, column = world_to_cell(costmap.maps, x, y)
    return get_clearance(costmap, row, column)


@inline_kernel
def compute_traversal_cost(clearance: float, config: CostmapConfig) -> float:
    """Return the cost per meter. It keeps paths mid-aisle, and makes narrow passages a last resort."""
    cost = 1.0 + config.clearance_cost_weight * (1.0 - clearance / config.max_clearance) ** 3
    return cost + (config.narrow_passage_cost if clearance < config.narrow_clearance else 0.0)


@inline_kernel
def compute_segment_cost(
    costmap: Costmap, start: tuple[float, float], end: tuple[float, float], min_clearance: float
) -> float:
    """Return a line segment's length times its mean traversal cost, or inf if it violates `min_clearance`."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    length = math.sqrt(dx * dx + dy * dy)
    sample_count = 1 + int(length / costmap.maps.resolution)
    cost_sum = 0.0
    for sample in range(sample_count):
        fraction = (sample + 0.5) / sample_count
        clearance = get_clearance_at(costmap, start[0] + fraction * dx, start[1] + fraction * dy)
        if clearance < min_clearance:
            return math.inf
        cost_sum += compute_traversal_cost(clearance, costmap.config)
    return length * cost_sum / sample_count
