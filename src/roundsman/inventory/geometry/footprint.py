"""The robot's outline about its turning point, and its distance to points. Lengths are in meters."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import Pose2D, transform_point_by_axis


class Footprint(NamedTuple):
    """A simple polygon or, without `vertices`, a disk. Both radii are about the turning point."""

    vertices: FloatArray  # (n, 2)
    inscribed_radius: float
    circumscribed_radius: float
    min_x: float
    min_y: float
    max_x: float
    max_y: float


def create_disk_footprint(radius: float) -> Footprint:
    return Footprint(np.empty((0, 2)), radius, radius, -radius, -radius, radius, radius)


def create_polygon_footprint(vertices: Sequence[Sequence[float]]) -> Footprint:
    """`inscribed_radius` is 0 if the turning point is outside. Raise `ValueError` for an invalid polygon."""
    polygon = shapely.Polygon(vertices)
    if not polygon.is_valid:
        raise ValueError(
            "footprint crosses itself or has no area. List its corners in order around the robot"
        )
    origin = shapely.Point(0.0, 0.0)
    inscribed_radius = polygon.exterior.distance(origin) if polygon.contains(origin) else 0.0
    points = np.array(shapely.remove_repeated_points(polygon).exterior.coords[:-1], np.float64)
    return Footprint(points, inscribed_radius, float(np.hypot(*points.T).max()), *polygon.bounds)


@inline_kernel
def is_polygon(footprint: Footprint) -> bool:
    return len(footprint.vertices) > 0


@inline_kernel
def get_edge(footprint: Footprint, index: int) -> tuple[float, float, float, float]:
    """Return x1, y1, x2 and y2 of the polygon's edge that ends at vertex `index`."""
    vertices = footprint.vertices
    return vertices[index - 1, 0], vertices[index - 1, 1], vertices[index, 0], vertices[index, 1]


@inline_kernel
def compute_signed_distance(footprint: Footprint, x: float, y: float) -> float:
    """Return the distance from a point in the robot's frame to the outline. It is negative inside."""
    if not is_polygon(footprint):
        return math.sqrt(x * x + y * y) - footprint.circumscribed_radius
    min_squared_distance = math.inf
    is_inside = False
    for index in range(len(footprint.vertices)):
        x1, y1, x2, y2 = get_edge(footprint, index)
        dx, dy = x2 - x1, y2 - y1
        fraction = min(max(((x - x1) * dx + (y - y1) * dy) / (dx * dx + dy * dy), 0.0), 1.0)
        squared_distance = (x1 + fraction * dx - x) ** 2 + (y1 + fraction * dy - y) ** 2
        min_squared_distance = min(min_squared_distance, squared_distance)
        if (y1 > y) != (y2 > y) and x < x1 + (y - y1) * dx / dy:  # the even-odd rule
            is_inside = not is_inside
    distance = math.sqrt(min_squared_distance)
    return -distance if is_inside else distance


@kernel
def compute_pose_clearance(
    footprint: Footprint, points: FloatArray, pose: Pose2D, margin: float, max_clearance: float
) -> float:
    """Return the clearance at `pose`, limited to the range from `margin` to `max_clearance`, or -inf.

    `points` (n, 2) and `pose` are in the frame of the robot's present pose. The result is -inf if a point is
    within `margin`, unless it is no closer than at present: a robot can always move away.
    """
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    clearance = max_clearance
    for index in range(len(points)):
        point_x, point_y = points[index, 0], points[index, 1]
        x, y = transform_point_by_axis(0.0, 0.0, cos, -sin, point_x - pose[0], point_y - pose[1])
        box_distance = max(footprint.min_x - x, x - footprint.max_x, footprint.min_y - y, y - footprint.max_y)
        if box_distance < clearance:
            distance = compute_signed_distance(footprint, x, y)
            if distance < margin and distance < compute_signed_distance(footprint, point_x, point_y) - 1e-9:
                return -math.inf
            clearance = max(min(clearance, distance), margin)
    return clearance


@inline_kernel
def is_pose_clear(footprint: Footprint, points: FloatArray, pose: Pose2D, margin: float) -> bool:
    """Return whether `compute_pose_clearance` accepts `pose`."""
    return compute_pose_clearance(footprint, points, pose, margin, margin) >= margin


@inline_kernel
def advance_pose(pose: Pose2D, distance: float, angle: float) -> Pose2D:
    """Return `pose` after a short arc, by the midpoint method."""
    heading = pose[2] + 0.5 * angle
    return pose[0] + distance * math.cos(heading), pose[1] + distance * math.sin(heading), pose[2] + angle


def compute_outline_range(footprint: Footprint, bearing: float) -> float:
    """Return the distance from the turning point to the outermost point of the outline at `bearing`."""
    radius = footprint.circumscribed_radius
    if not is_polygon(footprint):
        return radius
    ray = shapely.LineString([(0.0, 0.0), (radius * math.cos(bearing), radius * math.sin(bearing))])
    section = shapely.get_coordinates(ray.intersection(shapely.Polygon(footprint.vertices)))
    return float(np.hypot(*section.T).max())
