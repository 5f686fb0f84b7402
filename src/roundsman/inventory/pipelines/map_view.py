"""Builds the maps that a drive displays, and measures its progress on them."""

from typing import NamedTuple

import numpy as np

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.inventory.adapters.drive_status import MapView
from roundsman.inventory.mapping import map_io
from roundsman.inventory.mapping.grid import COVERED_PROXIMITY, PRIOR_FREE, PRIOR_OCCUPIED, MapLayers
from roundsman.inventory.mapping.map_export import create_ros_map

COVERED_VALUE = 100


class MapViewConfig(NamedTuple):
    min_passed_proximity: int = COVERED_PROXIMITY - 20  # 1.2 reliable read distances
    passable_fraction: float = 0.85  # of the surfaces; the others are out of reach, or bare
    frontier_surface_ratio: float = 2.0  # meters of unobserved surface for each meter of frontier


def create_map_view(
    maps: MapLayers, tag_positions: FloatArray, config: MapViewConfig = MapViewConfig()
) -> MapView:
    """This reads whole layers, and tolerates another thread's updates to them."""
    occupancy, window = create_ros_map(maps)
    proximity = maps.antenna_proximity[window]
    is_free = occupancy.cells == map_io.FREE
    coverage = np.where(
        is_free, np.int8(COVERED_VALUE) * (proximity >= COVERED_PROXIMITY), np.int8(map_io.UNKNOWN)
    )
    raw_cells = maps.occupancy[window]
    is_floor = is_free | (raw_cells == PRIOR_FREE)
    is_obstacle = (occupancy.cells == map_io.OCCUPIED) | (raw_cells == PRIOR_OCCUPIED)
    is_surface = is_floor & _is_adjacent(is_obstacle)
    is_known = is_floor | is_obstacle
    is_wide_unknown = _is_adjacent(~is_known & ~_is_adjacent(is_known))  # without the gaps between beams
    surface_count = np.count_nonzero(is_surface)
    frontier_count = np.count_nonzero(is_floor & _is_adjacent(is_wide_unknown))
    passed_count = np.count_nonzero(proximity[is_surface] >= config.min_passed_proximity)
    expected_count = config.passable_fraction * surface_count + config.frontier_surface_ratio * frontier_count
    return MapView(
        occupancy,
        occupancy._replace(cells=coverage),
        tag_positions,
        passed_length=float(passed_count * maps.resolution),
        expected_length=float(expected_count * maps.resolution),
    )


def _is_adjacent(mask: BoolArray) -> BoolArray:
    """Return which cells have a true cell among their four neighbors."""
    padded = np.pad(mask, 1)
    return padded[:-2, 1:-1] | padded[2:, 1:-1] | padded[1:-1, :-2] | padded[1:-1, 2:]
