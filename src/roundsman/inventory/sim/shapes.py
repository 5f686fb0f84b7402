"""The exact geometry of a store, as line segments and circles, and queries on it. Lengths are in meters."""

import math
from typing import NamedTuple, Self

import numpy as np

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.geometry.footprint import Footprint, compute_signed_distance, get_edge, is_polygon
from roundsman.inventory.geometry.transforms import Pose2D, transform_point_by_axis

# Columns of `Shapes.segments`, after x1, y1, x2 and y2.
SEGMENT_LOSS = 4  # one-way RF loss, dB per crossing
SEGMENT_VISIBILITY = 5
SEGMENT_COLUMN_COUNT = 6

# Columns of `Shapes.circles`, after the x and y of the center.
CIRCLE_RADIUS = 2
CIRCLE_LOSS = 3  # one-way RF loss, dB/m
CIRCLE_VISIBILITY = 4
CIRCLE_COLUMN_COUNT = 5

# Values of the visibility columns. A shape with 0 is invisible to every sensor.
OVERHANG = 0.5  # above the scan plane, so only a depth camera sees it
OPAQUE = 1.0


class Shapes(NamedTuple):
    """Obstacles. Every shape blocks the robot; only opaque shapes return lidar beams."""

    segments: FloatArray  # (segment_count, SEGMENT_COLUMN_COUNT)
    circles: FloatArray  # (circle_count, CIRCLE_COLUMN_COUNT)

    @property
    def has_overhangs(self) -> bool:
        return (
            OVERHANG in self.segments[:, SEGMENT_VISIBILITY] or OVERHANG in self.circles[:, CIRCLE_VISIBILITY]
        )

    def with_circles(self, centers: FloatArray, radius: float, loss: float, is_opaque: bool) -> Self:
        """Return these shapes followed by a circle at each of `centers` (n, 2). `loss` is in dB/m."""
        properties = np.tile((radius, loss, is_opaque), (len(centers), 1))
        return self._replace(circles=np.vstack([self.circles, np.column_stack([centers, properties])]))


@inline_kernel
def get_segment(segments: FloatArray, index: int) -> tuple[float, float, float, float]:
    """Return x1, y1, x2 and y2."""
    return segments[index, 0], segments[index, 1], segments[index, 2], segments[index, 3]


@inline_kernel
def get_circle(circles: FloatArray, index: int) -> tuple[float, float, float]:
    """Return the x and y of the center, and the radius."""
    return circles[index, 0], circles[index, 1], circles[index, CIRCLE_RADIUS]


@inline_kernel
def is_segment_beyond(segments: FloatArray, index: int, x: float, y: float, radius: float) -> bool:
    """Bounding-box test that is true only if the segment is farther than `radius` from (x, y)."""
    x1, y1, x2, y2 = get_segment(segments, index)
    return max(min(x1, x2) - x, x - max(x1, x2), min(y1, y2) - y, y - max(y1, y2)) > radius


@inline_kernel
def compute_segment_distance(segments: FloatArray, index: int, x: float, y: float) -> float:
    """Return the distance from (x, y) to the nearest point of the segment."""
    x1, y1, x2, y2 = get_segment(segments, index)
    start_x, start_y = x1 - x, y1 - y
    dx, dy = x2 - x1, y2 - y1
    fraction = min(max(-(start_x * dx + start_y * dy) / (dx * dx + dy * dy), 0.0), 1.0)
    return math.sqrt((start_x + fraction * dx) ** 2 + (start_y + fraction * dy) ** 2)


@kernel
def is_colliding(shapes: Shapes, x: float, y: float, radius: float) -> bool:
    """Return whether the disk of `radius` at (x, y) overlaps any shape."""
    segments, circles = shapes
    for index in range(len(segments)):
        if is_segment_beyond(segments, index, x, y, radius):
            continue
        if compute_segment_distance(segments, index, x, y) < radius:
            return True
    for index in range(len(circles)):
        center_x, center_y, circle_radius = get_circle(circles, index)
        if (center_x - x) ** 2 + (center_y - y) ** 2 < (circle_radius + radius) ** 2:
            return True
    return False


@kernel
def is_footprint_colliding(shapes: Shapes, footprint: Footprint, pose: Pose2D) -> bool:
    """Return whether `footprint` at `pose` overlaps any shape."""
    x, y, yaw = pose
    if not is_colliding(shapes, x, y, footprint.circumscribed_radius):
        return False
    if not is_polygon(footprint):
        return True
    segments, circles = shapes
    cos, sin = math.cos(yaw), math.sin(yaw)
    for index in range(len(segments)):
        if is_segment_beyond(segments, index, x, y, footprint.circumscribed_radius):
            continue
        x1, y1, x2, y2 = get_segment(segments, index)
        x1, y1 = transform_point_by_axis(0.0, 0.0, cos, -sin, x1 - x, y1 - y)
        x2, y2 = transform_point_by_axis(0.0, 0.0, cos, -sin, x2 - x, y2 - y)
        if compute_signed_distance(footprint, x1, y1) < 0.0:
            return True
        for edge in range(len(footprint.vertices)):
            start_x, start_y, end_x, end_y = get_edge(footprint, edge)
            if _is_segment_crossed(start_x - x1, start_y - y1, end_x - x1, end_y - y1, x2 - x1, y2 - y1):
                return True
    for index in range(len(circles)):
        center_x, center_y, radius = get_circle(circles, index)
        center_x, center_y = transform_point_by_axis(0.0, 0.0, cos, -sin, center_x - x, center_y - y)
        if compute_signed_distance(footprint, center_x, center_y) < radius:
            return True
    return False


@inline_kernel
def find_nearby_segments(shapes: Shapes, x: float, y: float, radius: float, indices: IntArray) -> int:
    """List the segments that may be within `radius` of (x, y) in `indices`, and return their number."""
    count = 0
    for index in range(len(shapes.segments)):
        if not is_segment_beyond(shapes.segments, index, x, y, radius):
            indices[count] = index
            count += 1
    return count


@inline_kernel
def compute_obstacle_loss(
    shapes: Shapes, segment_indices: IntArray, x: float, y: float, tag_x: float, tag_y: float
) -> float:
    """Return the one-way RF loss in dB from (x, y) to a tag, through the listed segments and all circles."""
    segments, circles = shapes
    dx, dy = tag_x - x, tag_y - y
    loss = 0.0
    for index in segment_indices:
        x1, y1, x2, y2 = get_segment(segments, index)
        if _is_segment_crossed(x1 - x, y1 - y, x2 - x, y2 - y, dx, dy):
            loss += segments[index, SEGMENT_LOSS]
    path_length = max(math.sqrt(dx * dx + dy * dy), 1e-9)
    for index in range(len(circles)):
        center_x, center_y, radius = get_circle(circles, index)
        center_x, center_y = center_x - x, center_y - y
        squared_half_chord = radius**2 - ((center_x * dy - center_y * dx) / path_length) ** 2
        if squared_half_chord > 0.0:
            half_chord = math.sqrt(squared_half_chord)
            chord_midpoint = (center_x * dx + center_y * dy) / path_length
            entry_distance = max(chord_midpoint - half_chord, 0.0)
            exit_distance = min(chord_midpoint + half_chord, path_length)
            loss += circles[index, CIRCLE_LOSS] * max(exit_distance - entry_distance, 0.0)
    return loss


@inline_kernel
def _is_segment_crossed(x1: float, y1: float, x2: float, y2: float, end_x: float, end_y: float) -> bool:
    """Orientation test: whether the path from the origin to (end_x, end_y) crosses the segment."""
    if (end_x * y1 > end_y * x1) == (end_x * y2 > end_y * x2):
        return False
    origin_side = x1 * y2 - y1 * x2
    end_side = (x1 - end_x) * (y2 - end_y) - (y1 - end_y) * (x2 - end_x)
    return origin_side * end_side < 0.0
