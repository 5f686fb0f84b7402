"""A store from a researcher's own walls and tags."""

import numpy as np
from numpy.typing import ArrayLike

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.inventory.sim.shapes import CIRCLE_COLUMN_COUNT, Shapes
from roundsman.inventory.sim.stores.fixtures import WALL_LOSS
from roundsman.inventory.sim.stores.paper import RACK_HEIGHT
from roundsman.inventory.sim.stores.store import TAG_HEIGHT, Store, create_tags


def create_store(walls: ArrayLike, tags: ArrayLike, start: ArrayLike) -> Store:
    """Return a store of `walls` (x1, y1, x2, y2) and typical `tags` (x, y), with the robot at `start`.

    Lengths are in meters, and `start` is x, y and yaw. The walls must enclose the robot.
    """
    segments = _convert_rows("walls", walls, 4)
    segments = segments[(segments[:, :2] != segments[:, 2:]).any(axis=1)]
    positions = _convert_rows("tags", tags, 2)
    x, y, yaw = _convert_rows("start", [start], 3)[0].tolist()
    properties = np.tile((WALL_LOSS, 1.0), (len(segments), 1))
    shapes = Shapes(np.hstack([segments, properties]), np.empty((0, CIRCLE_COLUMN_COUNT)))
    tag_rows = create_tags(positions, np.zeros(len(positions)))
    tag_rows[:, TAG_HEIGHT] = RACK_HEIGHT
    return Store(shapes, tag_rows, (x, y, yaw), np.array([[x, y]]))


def _convert_rows(name: str, values: object, column_count: int) -> FloatArray:
    try:
        rows = np.array(values, np.float64)
    except (TypeError, ValueError):
        rows = np.empty(0)
    if rows.ndim != 2 or rows.shape[1] != column_count or not len(rows) or not np.isfinite(rows).all():
        raise InputError(f"{name} must have rows of {column_count} finite numbers, and at least one row.")
    return rows
