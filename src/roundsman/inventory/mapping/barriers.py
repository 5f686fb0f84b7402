"""The writer of the barrier layer: cells that the robot must avoid although the lidar detects nothing there.

`kind` is one of the `*_BARRIER` values of `grid`. A barrier never overwrites one with a higher value.
"""

import numpy as np

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.inventory.mapping.grid import NO_BARRIER, MapLayers, rasterize_points


def draw_barrier(maps: MapLayers, points: FloatArray, kind: int) -> None:
    """Mark the cells that contain `points`, shape (n, 2). Points off the map are ignored."""
    cells = rasterize_points(maps, points)
    maps.barriers[cells] = np.maximum(maps.barriers[cells], kind)


def fill_barrier(maps: MapLayers, mask: BoolArray, kind: int) -> None:
    """Mark the cells where `mask`, which has the shape of the map, is true."""
    maps.barriers[mask] = np.maximum(maps.barriers[mask], kind)


def erase_barriers(maps: MapLayers, kind: int) -> None:
    """Remove every barrier of one `kind`."""
    maps.barriers[maps.barriers == kind] = NO_BARRIER
