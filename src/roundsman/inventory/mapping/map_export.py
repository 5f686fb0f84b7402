"""Converts the map layers to a ROS occupancy map, or to plain arrays."""

from typing import Any

import numpy as np

from roundsman.core.typing import BoolArray
from roundsman.inventory.mapping import map_io
from roundsman.inventory.mapping.grid import (
    COVERED_PROXIMITY,
    EXTERIOR_BARRIER,
    PRIOR_FREE,
    PRIOR_OCCUPIED,
    SHADOW,
    UNKNOWN,
    MapLayers,
)

BORDER_CELL_COUNT = 5


def create_ros_map(maps: MapLayers) -> tuple[map_io.RosMap, tuple[slice, slice]]:
    """Return the observed part of `maps` as a ROS map, and its row and column slices in `maps`."""
    rows = _find_nonzero_span(np.any(maps.occupancy, axis=1))
    columns = _find_nonzero_span(np.any(maps.occupancy, axis=0))
    # Indexed by the signed occupancy value: positive is occupied, negative is free.
    ros_values = np.full(256, map_io.FREE, np.int8)
    ros_values[1:128] = map_io.OCCUPIED
    ros_values[[UNKNOWN, SHADOW, PRIOR_FREE, PRIOR_OCCUPIED]] = map_io.UNKNOWN  # not observed in this run
    cells = ros_values[maps.occupancy[rows, columns]]
    barriers = maps.barriers[rows, columns]
    cells[(barriers > 0) & (cells == map_io.FREE)] = map_io.OCCUPIED
    cells[barriers == EXTERIOR_BARRIER] = map_io.UNKNOWN
    origin_x = round(maps.origin_x + columns.start * maps.resolution, 4)
    origin_y = round(maps.origin_y + rows.start * maps.resolution, 4)
    return map_io.RosMap(cells, maps.resolution, (origin_x, origin_y, 0.0)), (rows, columns)


def create_map_arrays(maps: MapLayers) -> dict[str, Any]:
    """Return a copy of `maps` for researchers' code. Occupancy is -1 if free, 0 if unknown, 1 if occupied."""
    return {
        "occupancy": np.sign(maps.occupancy),
        "covered": maps.antenna_proximity >= COVERED_PROXIMITY,
        "origin": (maps.origin_x, maps.origin_y),
        "resolution": maps.resolution,
    }


def _find_nonzero_span(mask: BoolArray) -> slice:
    """Return the slice that contains every true entry and a border, or all of `mask` if none is true."""
    indices = np.flatnonzero(mask).tolist()
    if not indices:
        return slice(0, len(mask))
    return slice(max(indices[0] - BORDER_CELL_COUNT, 0), indices[-1] + 1 + BORDER_CELL_COUNT)
