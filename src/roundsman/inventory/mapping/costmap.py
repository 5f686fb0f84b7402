"""The costmap and its cell flags. `clearance`, `coverage_demand` and `costmap_tiles` derive its layers."""

from enum import IntFlag
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.inventory.mapping.coverage import CoverageStencil
from roundsman.inventory.mapping.grid import (
    TILE_SIZE,
    MapLayers,
    allocate_grid,
    get_neighborhood_ranges,
    get_square_slices,
    is_free,
    is_interior_cell,
    pad_layer,
    world_to_cell,
)


class CostmapConfig(NamedTuple):
    """Clearance is the distance from the robot's edge to the nearest obstacle."""

    min_clearance: float = 0.05  # m; a cell with less is not traversable
    narrow_clearance: float = 0.09  # m; a cell with less costs `narrow_passage_cost` more
    max_clearance: float = 0.35  # m; clearance saturates here, where the traversal cost is 1
    clearance_tolerance: float = 0.04  # m; allowance for map noise on visited cells and on the current path
    clearance_cost_weight: float = 2.0  # added to the traversal cost at zero clearance
    narrow_passage_cost: float = 20.0  # added to the traversal cost below `narrow_clearance`
    visited_margin: float = 0.25  # m beyond the robot's edge in which free cells become NEAR_VISITED
    coverage_band_offset: float = 0.08  # m from a surface to its coverage band
    coverage_band_depth: float = 1.2  # cells
    min_surface_length: float = 0.5  # m; a shorter surface may be a mapping artifact
    uncovered_ratio: float = 1.4  # multiple of the coverage distance beyond which a cell is UNCOVERED
    fallback_distance_ratio: float = 1.7  # multiple of the coverage distance used to read UNCOVERED cells
    frontier_window_radius: int = 2  # cells
    min_frontier_unknown_count: int = 10  # unknown cells in that window; fewer are gaps between beams


class CellFlag(IntFlag):
    """Bits of `Costmap.cell_flags`. Kernels take the `value` of a member."""

    VISITED = 1  # the robot's center has been on the cell
    BLOCKED = 2  # the robot stalled here, so paths avoid the cell
    SURFACE_ABANDONED = 4  # the cell has no coverage demand
    FRONTIER_ABANDONED = 8  # the cell is not a frontier goal
    DEFERRED = 16  # coverage is postponed to the next coverage pass
    PASSAGE_INSPECTED = 32  # a narrow passage that was re-observed, or a space behind one that is too small
    NEAR_VISITED = 64  # observed free, next to the robot's trajectory
    OBSERVED_CLEAR = 128  # observed free, at `max_clearance` from all obstacles
    PREVIOUSLY_FREE = NEAR_VISITED | OBSERVED_CLEAR  # an obstacle on such a cell is dynamic


ALL_FLAGS = ~CellFlag(0)
ALL_CELLS = (slice(None), slice(None))


class Costmap(NamedTuple):
    """Grids are indexed [row, column]. Read `clearance` and `coverage_demand` through their getters."""

    maps: MapLayers
    stencil: CoverageStencil
    robot_radius: float  # m
    config: CostmapConfig
    cell_flags: IntArray  # CellFlag
    clearance: FloatArray  # m
    coverage_demand: IntArray  # CoverageDemand
    coverage_threshold: FloatArray  # [1]: the coverage distance divided by the reliable read distance
    tile_max_demand: IntArray  # [tile row, tile column]
    tile_epoch: IntArray  # [tile row, tile column]: the `epoch` at which the tile was computed
    epoch: IntArray  # [1]


def create_costmap(
    maps: MapLayers,
    stencil: CoverageStencil,
    robot_radius: float,
    cell_flags: IntArray | None = None,
    config: CostmapConfig = CostmapConfig(),
) -> Costmap:
    """Return a costmap over `maps`. `cell_flags` is used without a copy; by default, no flag is set."""
    shape = maps.occupancy.shape
    tile_shape = (shape[0] // TILE_SIZE, shape[1] // TILE_SIZE)
    return Costmap(
        maps,
        stencil,
        robot_radius,
        config,
        cell_flags=np.zeros(shape, np.uint8) if cell_flags is None else cell_flags,
        clearance=allocate_grid(shape, np.float32),
        coverage_demand=allocate_grid(shape, np.uint8),
        coverage_threshold=np.ones(1),
        tile_max_demand=np.empty(tile_shape, np.uint8),
        tile_epoch=np.zeros(tile_shape, np.int32),
        epoch=np.ones(1, np.int32),
    )


def resize_costmap(costmap: Costmap, grown_maps: MapLayers) -> Costmap:
    """Return a costmap over `grown_maps` with the flags, coverage threshold and config of `costmap`."""
    cell_flags = pad_layer(costmap.cell_flags, costmap.maps, grown_maps)
    resized = create_costmap(grown_maps, costmap.stencil, costmap.robot_radius, cell_flags, costmap.config)
    set_coverage_threshold(resized, costmap.coverage_threshold[0])
    return resized


def invalidate_costmap(costmap: Costmap) -> None:
    """Mark every tile as stale. Changes to the maps, flags or threshold reach a tile only after this."""
    costmap.epoch[0] += 1


def set_coverage_threshold(costmap: Costmap, threshold: float) -> None:
    """Count a cell as covered once the antenna has been within `threshold` reliable read distances."""
    costmap.coverage_threshold[0] = threshold


@inline_kernel
def has_flag(costmap: Costmap, row: int, column: int, flag: CellFlag) -> bool:
    """Return whether the cell has any bit of `flag`."""
    return bool(costmap.cell_flags[row, column] & flag.value)


@inline_kernel
def set_flag(costmap: Costmap, row: int, column: int, flag: CellFlag) -> None:
    costmap.cell_flags[row, column] |= flag.value


def set_flags(costmap: Costmap, flags: CellFlag, cells: tuple[slice, slice] | BoolArray = ALL_CELLS) -> None:
    costmap.cell_flags[cells] |= np.uint8(flags)


def clear_flags(
    costmap: Costmap, flags: CellFlag, cells: tuple[slice, slice] | BoolArray = ALL_CELLS
) -> None:
    costmap.cell_flags[cells] &= ~np.uint8(flags)


@kernel
def set_flag_in_disk(costmap: Costmap, x: float, y: float, radius: float, flag: CellFlag) -> None:
    """Set `flag` within `radius` meters of (x, y). Only for Python callers, whose `flag` becomes an int."""
    center_row, center_column = world_to_cell(costmap.maps, x, y)
    cell_radius = int(radius / costmap.maps.resolution)
    rows, columns = get_neighborhood_ranges(costmap.maps, center_row, center_column, cell_radius)
    for row in rows:
        for column in columns:
            if (row - center_row) ** 2 + (column - center_column) ** 2 <= cell_radius * (cell_radius + 1):
                costmap.cell_flags[row, column] |= flag


@kernel
def mark_visited(costmap: Costmap, x: float, y: float) -> None:
    """Set VISITED at the robot's position, and NEAR_VISITED on the observed free cells around it."""
    maps = costmap.maps
    robot_row, robot_column = world_to_cell(maps, x, y)
    set_flag(costmap, robot_row, robot_column, CellFlag.VISITED)
    cell_radius = int((costmap.robot_radius + costmap.config.visited_margin) / maps.resolution)
    rows, columns = get_neighborhood_ranges(maps, robot_row, robot_column, cell_radius)
    for row in rows:
        for column in columns:
            if is_observed_free(maps, row, column):
                set_flag(costmap, row, column, CellFlag.NEAR_VISITED)


def is_near_visited_cell(costmap: Costmap, x: float, y: float) -> bool:
    """Return whether the cell at (x, y) or one of its eight neighbors is VISITED."""
    row, column = world_to_cell(costmap.maps, x, y)
    neighborhood = costmap.cell_flags[row - 1 : row + 2, column - 1 : column + 2]
    return bool((neighborhood & CellFlag.VISITED.value).any())


def is_near_dynamic_obstacle(costmap: Costmap, x: float, y: float, radius: float) -> bool:
    """Return whether the square that extends `radius` meters from (x, y) has a freestanding dynamic obstacle.

    One that touches a static obstacle is more likely range noise.
    """
    cells = get_square_slices(costmap.maps, x, y, radius)
    is_occupied = costmap.maps.occupancy[cells] > 0
    was_free = costmap.cell_flags[cells] & CellFlag.PREVIOUSLY_FREE.value > 0
    return bool((is_occupied & was_free & ~ndimage.maximum_filter(is_occupied & ~was_free, 5)).any())


@kernel
def reclassify_dynamic_obstacles(costmap: Costmap, min_evidence: int) -> None:
    """Make the obstacles with `min_evidence` on OBSERVED_CLEAR cells static, such as thin table legs."""
    for row in range(costmap.cell_flags.shape[0]):
        for column in range(costmap.cell_flags.shape[1]):
            if costmap.maps.occupancy[row, column] >= min_evidence:
                costmap.cell_flags[row, column] &= 0xFF ^ CellFlag.OBSERVED_CLEAR.value


@inline_kernel
def is_adjacent_to_unknown(maps: MapLayers, row: int, column: int) -> bool:
    """Return whether the cell is on the map's border or has a 4-connected neighbor that is UNKNOWN."""
    return not (
        is_interior_cell(maps, row, column) and has_four_nonzero_neighbors(maps.occupancy, row, column)
    )


@inline_kernel
def is_observed_free(maps: MapLayers, row: int, column: int) -> bool:
    return bool(is_free(maps.occupancy[row, column]) and not is_adjacent_to_unknown(maps, row, column))


@inline_kernel
def has_four_nonzero_neighbors(grid: IntArray, row: int, column: int) -> bool:
    return bool(
        grid[row - 1, column] and grid[row + 1, column] and grid[row, column - 1] and grid[row, column + 1]
    )
