"""The spaces that narrow or closed passages separate from the robot."""

import numpy as np
from scipy import ndimage

from roundsman.core.typing import BoolArray
from roundsman.inventory.mapping.costmap import CellFlag, Costmap, clear_flags, set_flags
from roundsman.inventory.mapping.costmap_tiles import update_all_tiles
from roundsman.inventory.mapping.grid import UNKNOWN, is_free

MIN_CUT_OFF_CELL_COUNT = 10  # visited cells; fewer are where the robot squeezed past an obstacle


def flag_small_spaces(costmap: Costmap, min_area: float, keep_frontiers: bool) -> None:
    """Set PASSAGE_INSPECTED on the connected traversable regions under `min_area` square meters.

    With `keep_frontiers`, a region that borders unknown space counts as large. The flag is cleared on the
    large ones, which may have grown.
    """
    is_traversable = _find_free_cells(costmap, costmap.config.min_clearance)
    labels, _ = ndimage.label(is_traversable)
    is_small = np.bincount(labels.ravel()) * costmap.maps.resolution**2 < min_area
    if keep_frontiers:
        is_small[labels[ndimage.binary_dilation(costmap.maps.occupancy == UNKNOWN)]] = False
    clear_flags(costmap, CellFlag.PASSAGE_INSPECTED, is_traversable)
    set_flags(costmap, CellFlag.PASSAGE_INSPECTED, is_traversable & is_small[labels])


def abandon_small_spaces(costmap: Costmap, is_reached: BoolArray, min_area: float, margin: float) -> None:
    """Abandon all targets but those within `margin` meters of unreached floor of `min_area` square meters."""
    resolution = costmap.maps.resolution
    is_unreached = _find_free_cells(costmap, costmap.config.min_clearance) & ~is_reached
    labels, _ = ndimage.label(is_unreached)
    is_large = np.bincount(labels.ravel()) * resolution**2 >= min_area
    is_kept = ndimage.maximum_filter(is_unreached & is_large[labels], 2 * round(margin / resolution) + 1)
    set_flags(costmap, CellFlag.SURFACE_ABANDONED | CellFlag.FRONTIER_ABANDONED, ~is_kept)


def has_closed_passage(costmap: Costmap) -> bool:
    """Return whether an obstacle now separates two parts of the robot's own trajectory."""
    config = costmap.config
    is_open = _find_free_cells(costmap, config.min_clearance - 2 * config.clearance_tolerance)
    labels, _ = ndimage.label(is_open, np.ones((3, 3)))
    visited_counts = np.bincount(labels[is_open & (costmap.cell_flags & CellFlag.VISITED.value > 0)])
    return int(np.count_nonzero(visited_counts >= MIN_CUT_OFF_CELL_COUNT)) > 1


def _find_free_cells(costmap: Costmap, min_clearance: float) -> BoolArray:
    update_all_tiles(costmap)
    return np.asarray(is_free(costmap.maps.occupancy) & (costmap.clearance >= min_clearance))
