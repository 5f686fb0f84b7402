"""Lazy computation of the costmap's clearance and coverage demand.

Tiles are recomputed on access and invalidated together, so a search pays only for the tiles that it reads.
"""

import math

import numpy as np

from roundsman.core.jit import inline_kernel, kernel, outlined_kernel
from roundsman.inventory.mapping.costmap import (
    CellFlag,
    Costmap,
    has_flag,
    has_four_nonzero_neighbors,
    is_observed_free,
    set_flag,
)
from roundsman.inventory.mapping.coverage_demand import (
    CoverageDemand,
    compute_coverage_demand,
    get_coverage_distance,
    is_in_coverage_band,
)
from roundsman.inventory.mapping.grid import (
    TILE_SIZE,
    MapLayers,
    cell_to_world,
    get_hit_position,
    get_neighborhood_ranges,
    get_sensed_position,
)

SATURATION_FRACTION = 0.99  # an obstacle distance above this fraction of its maximum counts as saturated


@inline_kernel
def get_coverage_demand(costmap: Costmap, row: int, column: int) -> int:
    """Return the cell's `CoverageDemand` value."""
    update_tile_if_stale(costmap, row // TILE_SIZE, column // TILE_SIZE)
    return int(costmap.coverage_demand[row, column])


@inline_kernel
def has_demand_nearby(costmap: Costmap, row: int, column: int, demand: int) -> bool:
    """Update the tiles within the coverage distance, and return whether any has at least `demand`."""
    cell_radius = int(get_coverage_distance(costmap, demand) / costmap.maps.resolution) + 1
    rows, columns = get_neighborhood_ranges(costmap.maps, row, column, cell_radius)
    max_demand = 0
    for tile_row in range(rows.start // TILE_SIZE, (rows.stop - 1) // TILE_SIZE + 1):
        for tile_column in range(columns.start // TILE_SIZE, (columns.stop - 1) // TILE_SIZE + 1):
            update_tile_if_stale(costmap, tile_row, tile_column)
            max_demand = max(max_demand, costmap.tile_max_demand[tile_row, tile_column])
    return max_demand >= demand


@kernel
def update_all_tiles(costmap: Costmap) -> None:
    for tile_row in range(costmap.tile_epoch.shape[0]):
        for tile_column in range(costmap.tile_epoch.shape[1]):
            _update_tile(costmap, tile_row, tile_column)


@inline_kernel
def update_tile_if_stale(costmap: Costmap, tile_row: int, tile_column: int) -> None:
    if costmap.tile_epoch[tile_row, tile_column] != costmap.epoch[0]:
        _update_tile(costmap, tile_row, tile_column)


@outlined_kernel
def _update_tile(costmap: Costmap, tile_row: int, tile_column: int) -> None:
    """Compute a tile by a brute-force, truncated Euclidean distance transform.

    `clearance` holds squared obstacle distances until the last step. Dynamic obstacles are added after the
    coverage demand is computed, because they have no surface to cover.
    """
    first_row = tile_row * TILE_SIZE
    first_column = tile_column * TILE_SIZE
    max_distance = costmap.robot_radius + costmap.config.max_clearance
    for row in range(first_row, first_row + TILE_SIZE):
        for column in range(first_column, first_column + TILE_SIZE):
            costmap.clearance[row, column] = max_distance**2
    has_dynamic_obstacles = _add_obstacles(costmap, first_row, first_column, False)

    saturated_distance = SATURATION_FRACTION * max_distance
    max_demand = 0
    for row in range(first_row, first_row + TILE_SIZE):
        for column in range(first_column, first_column + TILE_SIZE):
            distance = math.sqrt(costmap.clearance[row, column])
            if distance > saturated_distance and is_observed_free(costmap.maps, row, column):
                set_flag(costmap, row, column, CellFlag.OBSERVED_CLEAR)
            demand = CoverageDemand.NONE.value
            if distance < saturated_distance and is_in_coverage_band(costmap, row, column, distance):
                demand = compute_coverage_demand(costmap, row, column)
            costmap.coverage_demand[row, column] = demand
            max_demand = max(max_demand, demand)

    if has_dynamic_obstacles:
        _add_obstacles(costmap, first_row, first_column, True)
    for row in range(first_row, first_row + TILE_SIZE):
        for column in range(first_column, first_column + TILE_SIZE):
            costmap.clearance[row, column] = math.sqrt(costmap.clearance[row, column]) - costmap.robot_radius
    costmap.tile_max_demand[tile_row, tile_column] = max_demand
    costmap.tile_epoch[tile_row, tile_column] = costmap.epoch[0]


@inline_kernel
def _add_obstacles(costmap: Costmap, first_row: int, first_column: int, select_dynamic: bool) -> bool:
    """Lower a tile's squared distances by the dynamic or the static obstacles. Return whether any is skipped.

    A dynamic obstacle leaves just over `min_clearance`: it makes a path expensive, but does not block it.
    """
    maps = costmap.maps
    config = costmap.config
    min_distance = costmap.robot_radius + 1.01 * config.min_clearance if select_dynamic else 0.0
    min_squared_distance = np.float32(min_distance**2)
    first_x, first_y = cell_to_world(maps, first_row, first_column)
    half_tile = TILE_SIZE // 2
    cell_radius = half_tile + int((costmap.robot_radius + config.max_clearance) / maps.resolution) + 1
    rows, columns = get_neighborhood_ranges(
        maps, first_row + half_tile, first_column + half_tile, cell_radius
    )
    has_skipped = False
    for row in rows:
        for column in columns:
            if _is_barrier_edge(maps, row, column):
                is_dynamic = False
                obstacle_x, obstacle_y = cell_to_world(maps, row, column)
            elif maps.sensed_obstacles[row, column]:
                is_dynamic = False  # the lidar has seen the cell free, which says nothing about this obstacle
                obstacle_x, obstacle_y = get_sensed_position(maps, row, column)
            elif maps.occupancy[row, column] > 0:
                is_dynamic = has_flag(costmap, row, column, CellFlag.PREVIOUSLY_FREE)
                obstacle_x, obstacle_y = get_hit_position(maps, row, column)
            else:
                continue
            if is_dynamic != select_dynamic:
                has_skipped = True
                continue
            for i in range(TILE_SIZE):
                for j in range(TILE_SIZE):
                    dx = first_x + j * maps.resolution - obstacle_x
                    dy = first_y + i * maps.resolution - obstacle_y
                    squared_distance = max(np.float32(dx**2 + dy**2), min_squared_distance)
                    # Unsigned indices skip Numba's check for negative ones, so that the loop vectorizes.
                    cell = np.uint64(first_row + i), np.uint64(first_column + j)
                    costmap.clearance[cell] = min(costmap.clearance[cell], squared_distance)
    return has_skipped


@inline_kernel
def _is_barrier_edge(maps: MapLayers, row: int, column: int) -> bool:
    return bool(maps.barriers[row, column] and not has_four_nonzero_neighbors(maps.barriers, row, column))
