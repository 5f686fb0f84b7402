"""Coverage gain: the length of surface that the antenna would cover from a cell."""

from roundsman.core.jit import kernel
from roundsman.inventory.mapping.costmap import CellFlag, Costmap, set_flag
from roundsman.inventory.mapping.costmap_tiles import has_demand_nearby
from roundsman.inventory.mapping.coverage import compute_visibility
from roundsman.inventory.mapping.coverage_demand import CoverageDemand, get_coverage_distance, is_covered


def compute_coverage_gain(costmap: Costmap, row: int, column: int, demand: CoverageDemand) -> float:
    """Return the meters of surface with at least `demand` that a robot on the cell would cover."""
    return sum_visible_demand(costmap, row, column, int(demand), False)


def abandon_visible_surfaces(costmap: Costmap, row: int, column: int, demand: CoverageDemand) -> None:
    """Set SURFACE_ABANDONED on the cells that `compute_coverage_gain` counts."""
    sum_visible_demand(costmap, row, column, int(demand), True)


@kernel
def sum_visible_demand(costmap: Costmap, row: int, column: int, demand: int, abandon: bool) -> float:
    """Cast rays from a cell, and sum the lengths of the visible cells with at least `demand`.

    Beyond the reliable read distance, a cell's weight falls with the cube of its distance.
    If `abandon` is true, each of the cells gets SURFACE_ABANDONED.
    """
    if not has_demand_nearby(costmap, row, column, demand):
        return 0.0
    stencil = costmap.stencil
    cell_count = compute_visibility(
        costmap.maps, stencil, row, column, get_coverage_distance(costmap, demand)
    )
    gain = 0.0
    for index in range(cell_count):
        band_row = row + stencil.offsets[index, 0]
        band_column = column + stencil.offsets[index, 1]
        if (
            stencil.visible_mask[index]
            and costmap.coverage_demand[band_row, band_column] >= demand
            and not is_covered(costmap, band_row, band_column)
        ):
            weight = min(stencil.reliable_read_distance / stencil.distances[index], 1.0) ** 3
            gain += costmap.maps.resolution * weight
            if abandon:
                set_flag(costmap, band_row, band_column, CellFlag.SURFACE_ABANDONED)
    return gain
