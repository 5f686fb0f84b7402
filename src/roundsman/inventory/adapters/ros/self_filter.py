"""Recognizes the points at which a sensor sees the robot itself."""

import numpy as np
import shapely

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.inventory.robot import Robot


class SelfFilter:
    """`padding` is the distance in meters around the footprint that also counts as the robot."""

    def __init__(self, robot: Robot, padding: float = 0.0) -> None:
        self._radius = robot.radius + padding
        self._polygon = shapely.Polygon(robot.footprint).buffer(padding) if robot.footprint else None
        shapely.prepare(self._polygon)

    def contains(self, points: FloatArray) -> BoolArray:
        """Return which of the (n, 2) `points`, in the robot's frame, are on the robot."""
        is_inside = np.asarray(points[:, 0] ** 2 + points[:, 1] ** 2 <= self._radius**2)
        if self._polygon is not None:
            is_inside[is_inside] = shapely.intersects_xy(self._polygon, points[is_inside])
        return is_inside
