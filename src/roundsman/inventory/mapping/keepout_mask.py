"""Converts the mask of Nav2's keep-out filter to a keep-out zone."""

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from roundsman.errors import InputError
from roundsman.inventory.geometry.transforms import transform_points
from roundsman.inventory.mapping.map_io import RosMap

MIN_FORBIDDEN_VALUE = 99  # Nav2 scales 99 to its inscribed cost, and 100 to its lethal cost
MAX_RUN_COUNT = 50_000
MAX_VERTEX_COUNT = 20_000


def create_mask_zone(mask: RosMap, source: str) -> BaseGeometry:
    """Return the forbidden cells of `mask` as polygons, which may have holes. `source` names it in errors."""
    is_forbidden = np.pad(mask.cells >= MIN_FORBIDDEN_VALUE, ((0, 0), (1, 1)))
    rows, edges = np.nonzero(is_forbidden[:, 1:] != is_forbidden[:, :-1])  # each run's start, then its end
    error = InputError(
        f"{source}: the keep-out mask has too much detail. Draw a few zones on a blank copy of the map."
    )
    if len(rows) > 2 * MAX_RUN_COUNT:
        raise error
    runs = shapely.box(edges[::2], rows[::2], edges[1::2], rows[::2] + 1)
    zone = shapely.simplify(shapely.union_all(runs), 0)  # removes only collinear vertices
    if shapely.get_num_coordinates(zone) > MAX_VERTEX_COUNT:
        raise error
    return shapely.transform(
        zone, lambda cells: transform_points(cells * mask.resolution, mask.origin).astype(np.float64)
    )
