"""Determines which cells of a ROS map are the floor of the store."""

import logging
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from roundsman.core.typing import BoolArray
from roundsman.inventory.mapping.map_io import FREE, UNKNOWN, RosMap

logger = logging.getLogger(__name__)


class MapInteriorConfig(NamedTuple):
    """Thresholds for maps that show the building's exterior as free."""

    min_free_border_fraction: float = 0.5  # of the image border, for the exterior to count as free
    max_door_width: float = 2.5  # m; a wider gap in a wall is part of the exterior
    min_dominant_fraction: float = 0.7  # of all structures, for the building; the rest may be a legend
    max_open_fraction: float = 0.15  # of the building's perimeter
    min_free_fraction: float = 0.3  # of the building's area
    min_swapped_area_fraction: float = 0.1  # of the image, for an unknown region to be the floor
    min_swapped_border_fraction: float = 0.99  # of the image border, which must then be free


def find_map_interior(
    ros_map: RosMap, path: Path, config: MapInteriorConfig = MapInteriorConfig()
) -> BoolArray:
    """Return the mask of the floor: the free cells, without the exterior if the map shows that as free.

    If free cells surround one large unknown region, return the unknown cells and log a warning about `path`.
    """
    is_free: BoolArray = ros_map.cells == FREE
    is_unknown: BoolArray = ros_map.cells == UNKNOWN
    free_border_fraction = np.concatenate([is_free[0], is_free[-1], is_free[:, 0], is_free[:, -1]]).mean()
    if free_border_fraction < config.min_free_border_fraction:
        return is_free
    is_building = _find_building(is_free, ros_map.resolution, config)
    if np.count_nonzero(is_building & is_free) > config.min_free_fraction * np.count_nonzero(is_building):
        return is_building & is_free
    unknown_area_fraction = _find_dominant_region(is_unknown, config.min_dominant_fraction).mean()
    if (
        unknown_area_fraction > config.min_swapped_area_fraction
        and free_border_fraction > config.min_swapped_border_fraction
    ):
        _warn_swapped_colors(path)
        return is_unknown
    return is_free


def _find_building(is_free: BoolArray, resolution: float, config: MapInteriorConfig) -> BoolArray:
    """Return the mask of the one enclosed structure in the map. It is empty for a hall with no outer wall.

    The exterior is the part of the free space's morphological opening, by a square of `max_door_width`, that
    is connected to the outside of the image.
    """
    size = 2 * round(config.max_door_width / resolution / 2) + 1
    is_free = np.pad(is_free, size, constant_values=True)
    labels, _ = ndimage.label(ndimage.minimum_filter(is_free, size))
    is_exterior = ndimage.maximum_filter(labels == labels[0, 0], size)
    is_building = _find_dominant_region(~is_exterior, config.min_dominant_fraction)
    is_perimeter = is_building & ~ndimage.binary_erosion(is_building)
    open_cell_count = np.count_nonzero(is_free & is_perimeter)
    is_enclosed = open_cell_count < config.max_open_fraction * np.count_nonzero(is_perimeter)
    return np.asarray(is_building[size:-size, size:-size] & is_enclosed)


def _find_dominant_region(mask: BoolArray, min_fraction: float) -> BoolArray:
    """Return the connected region that holds more than `min_fraction` of `mask`, or an empty mask."""
    labels, _ = ndimage.label(mask)
    areas = np.bincount(labels[mask], minlength=1)
    return np.asarray((areas > min_fraction * areas.sum())[labels] & mask)


@lru_cache  # one warning per path, however many stores are built from it
def _warn_swapped_colors(path: Path) -> None:
    logger.warning(
        "%s: the free space surrounds an unknown region, which is used as the floor. To confirm that "
        "the map's two colors are swapped, set swap_free_and_unknown = true under [store] in the settings.",
        path,
    )
