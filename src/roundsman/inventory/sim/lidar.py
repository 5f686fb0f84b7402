"""2D lidar model. Each shape is rasterized onto the beams that it spans, as in a depth buffer."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.geometry.transforms import Pose2D, transform_point
from roundsman.inventory.messages import Scan
from roundsman.inventory.sim.config import LidarConfig
from roundsman.inventory.sim.rng import sample_normal, sample_uniform
from roundsman.inventory.sim.shapes import (
    CIRCLE_VISIBILITY,
    OPAQUE,
    SEGMENT_VISIBILITY,
    Shapes,
    get_circle,
    get_segment,
    is_segment_beyond,
)

RANGE_MIN = 0.05  # m


class Lidar(NamedTuple):
    """A simulated lidar and its latest scan."""

    scan: Scan  # `update_scan` overwrites its ranges
    beam_cos: FloatArray  # (beam_count,)
    beam_sin: FloatArray  # (beam_count,)
    noise_std: float  # m
    dropout_probability: float  # per beam


def create_lidar(config: LidarConfig) -> Lidar:
    """Return a lidar whose field of view is centered on the robot's heading."""
    angle_increment = min(config.field_of_view, math.tau) / config.beams
    angles = (np.arange(config.beams) - config.beams // 2) * angle_increment
    scan = Scan(
        ranges=np.zeros(config.beams),
        angle_min=float(angles[0]),
        angle_increment=angle_increment,
        range_min=RANGE_MIN,
        range_max=config.range,
        x=config.x,
        y=config.y,
    )
    return Lidar(scan, np.cos(angles), np.sin(angles), config.noise, config.dropout)


@inline_kernel
def update_scan(
    lidar: Lidar, shapes: Shapes, pose: Pose2D, rng_state: IntArray, min_visibility: float = OPAQUE
) -> None:
    """Measure `lidar.scan.ranges` at the robot's `pose`: +inf for no return, and NaN for a dropped beam."""
    ranges = lidar.scan.ranges
    range_max = lidar.scan.range_max
    segments, circles = shapes
    x, y = transform_point(pose, lidar.scan.x, lidar.scan.y)
    world_to_lidar_rotation = (0.0, 0.0, -pose[2])
    for beam in range(len(ranges)):
        ranges[beam] = math.inf
    for index in range(len(segments)):
        if segments[index, SEGMENT_VISIBILITY] >= min_visibility and not is_segment_beyond(
            segments, index, x, y, range_max
        ):
            x1, y1, x2, y2 = get_segment(segments, index)
            x1, y1 = transform_point(world_to_lidar_rotation, x1 - x, y1 - y)
            x2, y2 = transform_point(world_to_lidar_rotation, x2 - x, y2 - y)
            _rasterize_segment(lidar, x1, y1, x2, y2)
    for index in range(len(circles)):
        center_x, center_y, radius = get_circle(circles, index)
        center_x, center_y = transform_point(world_to_lidar_rotation, center_x - x, center_y - y)
        if (
            circles[index, CIRCLE_VISIBILITY] >= min_visibility
            and center_x**2 + center_y**2 < (range_max + radius) ** 2
        ):
            _rasterize_circle(lidar, center_x, center_y, radius)
    _add_noise(lidar, rng_state)


@inline_kernel
def _add_noise(lidar: Lidar, rng_state: IntArray) -> None:
    ranges = lidar.scan.ranges
    range_max = lidar.scan.range_max
    for beam in range(len(ranges)):
        if ranges[beam] < range_max:
            ranges[beam] += lidar.noise_std * sample_normal(rng_state)
        if ranges[beam] > range_max:
            ranges[beam] = math.inf
        if sample_uniform(rng_state) < lidar.dropout_probability:
            ranges[beam] = math.nan


@inline_kernel
def _get_beam_range(scan: Scan, start_angle: float, end_angle: float) -> range:
    """Return the indices of the beams from `start_angle` to `end_angle`, inclusive."""
    # The tolerance keeps a beam from passing through the joint between two segments.
    first_beam = math.ceil((start_angle - scan.angle_min) / scan.angle_increment - 1e-9)
    last_beam = math.floor((end_angle - scan.angle_min) / scan.angle_increment + 1e-9)
    return range(max(first_beam, 0), min(last_beam + 1, len(scan.ranges)))


@inline_kernel
def _rasterize_segment(lidar: Lidar, x1: float, y1: float, x2: float, y2: float) -> None:
    """Shorten each beam that hits a segment given in the lidar frame (ray-line intersection)."""
    cross_product = x1 * y2 - y1 * x2
    if abs(cross_product) < 1e-9:
        return
    if cross_product < 0.0:  # order the endpoints counterclockwise
        x1, x2 = x2, x1
        y1, y2 = y2, y1
        cross_product = -cross_product
    start_angle = math.atan2(y1, x1)
    end_angle = math.atan2(y2, x2)
    if end_angle < start_angle:
        end_angle += math.tau
    ranges = lidar.scan.ranges
    for wrap_offset in (0.0, math.tau):
        for beam in _get_beam_range(lidar.scan, start_angle - wrap_offset, end_angle - wrap_offset):
            distance = cross_product / (lidar.beam_cos[beam] * (y2 - y1) - lidar.beam_sin[beam] * (x2 - x1))
            if 0.0 < distance < ranges[beam]:
                ranges[beam] = distance


@inline_kernel
def _rasterize_circle(lidar: Lidar, x: float, y: float, radius: float) -> None:
    """Shorten each beam that hits a circle given in the lidar frame (ray-circle intersection)."""
    bearing = math.atan2(y, x)
    half_angle = math.asin(min(radius / math.sqrt(x * x + y * y), 1.0))
    start_angle = bearing - half_angle
    end_angle = bearing + half_angle
    ranges = lidar.scan.ranges
    for wrap_offset in (-math.tau, 0.0, math.tau):
        for beam in _get_beam_range(lidar.scan, start_angle + wrap_offset, end_angle + wrap_offset):
            axial_distance = x * lidar.beam_cos[beam] + y * lidar.beam_sin[beam]
            lateral_distance = y * lidar.beam_cos[beam] - x * lidar.beam_sin[beam]
            half_chord = math.sqrt(max(radius**2 - lateral_distance**2, 0.0))
            ranges[beam] = min(ranges[beam], axial_distance - half_chord)
