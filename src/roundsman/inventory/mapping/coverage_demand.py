"""Coverage demand: which cells still need a pass, and from how far.

Coverage is tracked on the coverage band, the free cells in front of a surface, so that the two sides of a
wall are separate surfaces. `costmap_tiles` caches the demand.
"""

from enum import IntEnum

from roundsman.core.jit import inline_kernel
from roundsman.inventory.mapping.costmap import CellFlag, Costmap, has_flag, is_adjacent_to_unknown
from roundsman.inventory.mapping.coverage import get_closest_pass_distance
from roundsman.inventory.mapping.grid import (
    FREE,
)


class CoverageDemand(IntEnum):
    """Values of `Costmap.coverage_demand`, in increasing order of priority."""

    NONE = 0
    UNDERCOVERED = 1  # passed beyond the coverage distance; most tags have been read
    UNCOVERED = 2  # not passed within `uncovered_ratio` times the coverage distance


@inline_kernel
def is_covered(costmap: Costmap, row: int, column: int) -> bool:
    """Return whether the antenna has been within the coverage distance of the cell."""
    return bool(get_closest_pass_distance(costmap.maps, row, column) <= costmap.coverage_threshold[0] + 1e-6)


@inline_kernel
def get_coverage_distance(costmap: Costmap, demand: int) -> float:
    """Return the distance in meters from which to read cells with `demand`.

    It is longer for UNCOVERED cells, because no free space may lie within the coverage distance of them.
    """
    distance = costmap.stencil.reliable_read_distance * costmap.coverage_threshold[0]
    if demand == CoverageDemand.UNDERCOVERED:
        return float(distance)
    return float(min(costmap.config.fallback_distance_ratio * distance, costmap.stencil.radius))


@inline_kernel
def is_in_coverage_band(costmap: Costmap, row: int, column: int, obstacle_distance: float) -> bool:
    maps = costmap.maps
    band_start = costmap.config.coverage_band_offset
    band_end = band_start + costmap.config.coverage_band_depth * maps.resolution
    return bool(
        band_start <= obstacle_distance < band_end
        and maps.occupancy[row, column] <= FREE
        and not maps.barriers[row, column]
        and not is_adjacent_to_unknown(maps, row, column)  # range noise frees isolated cells behind a surface
    )


@inline_kernel
def compute_coverage_demand(costmap: Costmap, row: int, column: int) -> int:
    if is_covered(costmap, row, column) or has_flag(costmap, row, column, CellFlag.SURFACE_ABANDONED):
        return CoverageDemand.NONE.value
    pass_distance = get_closest_pass_distance(costmap.maps, row, column)
    if pass_distance > costmap.config.uncovered_ratio * costmap.coverage_threshold[0]:
        return CoverageDemand.UNCOVERED.value
    if has_flag(costmap, row, column, CellFlag.DEFERRED):
        return CoverageDemand.NONE.value
    return CoverageDemand.UNDERCOVERED.value
