"""The Pilot's input and output messages, and scan validation.

Units are SI. Angles are in radians, counterclockwise from the robot's forward x axis.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.inventory.geometry.footprint import Footprint, compute_signed_distance

type Velocity = tuple[float, float]
"""Linear speed in m/s and angular speed in rad/s."""

ZERO_VELOCITY: Velocity = (0.0, 0.0)
"""Linear and angular velocity of a stopped robot."""

NO_USABLE_RANGES = "the scan has no usable ranges"
UNUSABLE_ANGLES = "the scan's angles are unusable"

MAX_OBSTACLE_POINT_COUNT = 100_000

MAX_RANGE_FRACTION = 0.99
"""A range above this fraction of `range_max` is no hit: some drivers report no return as a noisy maximum."""


class Scan(NamedTuple):
    """One lidar scan with the fields of a ROS `LaserScan`, from a lidar at (`x`, `y`) in the robot's frame.

    `ranges` is a sequence of distances in meters. Angles are relative to the robot's heading, so add the
    lidar's mounting yaw to `angle_min`.
    """

    ranges: Any
    angle_min: float
    angle_increment: float
    range_min: float
    range_max: float
    x: float = 0.0
    y: float = 0.0


class Read(NamedTuple):
    """One tag read. `rssi` is in dBm, and `antenna` is the reader's port number, or 0 if unknown."""

    epc: str
    rssi: float = math.nan
    antenna: int = 0


class Command(NamedTuple):
    """The velocity to hold until the next step: `linear` in m/s and `angular` in rad/s.

    `done` is true once the run has ended. `reason` is the stop reason or the current fault, or is empty.
    """

    linear: float
    angular: float
    done: bool = False
    reason: str = ""


def convert_obstacle_points(obstacles: ArrayLike) -> FloatArray:
    """Return `obstacles` as a new float array of shape (n, 2). Raise `InputError` if it is not one."""
    expected = "obstacles must be an array of x, y rows in meters"
    try:
        points = np.array(obstacles, np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise InputError(f"{expected}: {error}") from None
    if points.shape == (0,):
        return points.reshape(0, 2)
    if points.ndim != 2 or points.shape[1] != 2:
        raise InputError(f"{expected}, with shape (n, 2); got shape {points.shape}.")
    if len(points) > MAX_OBSTACLE_POINT_COUNT:
        raise InputError(
            f"obstacles has {len(points):,} rows; the limit is {MAX_OBSTACLE_POINT_COUNT:,}. Downsample it."
        )
    return points


def find_scan_fault(scan: Scan) -> str:
    """Return why the header or the length of `scan` is invalid, or an empty string if both are valid."""
    is_geometry_finite = math.isfinite(scan.angle_min + scan.angle_increment + scan.x + scan.y)
    if not is_geometry_finite or scan.angle_increment == 0:
        return UNUSABLE_ANGLES
    if not scan.range_max > scan.range_min or len(scan.ranges) == 0:
        return NO_USABLE_RANGES
    return ""


@inline_kernel
def is_valid_range(scan: Scan, distance: float) -> bool:
    """Return whether `distance` is positive and within the lidar's limits, or +inf (no obstacle in range)."""
    return distance == math.inf or (distance > 0.0 and scan.range_min <= distance <= scan.range_max)


@inline_kernel
def compute_beam_point(scan: Scan, beam: int, distance: float) -> tuple[float, float]:
    """Return the point at `distance` along the beam with index `beam`, in the robot's frame."""
    angle = scan.angle_min + beam * scan.angle_increment
    return scan.x + distance * math.cos(angle), scan.y + distance * math.sin(angle)


@inline_kernel
def is_outside_footprint(scan: Scan, beam: int, distance: float, robot_radius: float) -> bool:
    """Return whether `distance` is a valid range that does not end on the robot itself."""
    if not is_valid_range(scan, distance):
        return False
    if distance > robot_radius + abs(scan.x) + abs(scan.y):
        return True
    x, y = compute_beam_point(scan, beam, distance)
    return x * x + y * y > robot_radius**2 + 1e-9


@kernel
def mask_self_hits(scan: Scan, footprint: Footprint) -> None:
    """Set the ranges that end inside `footprint` to -inf, "too close to measure", which maps nothing."""
    max_range = footprint.circumscribed_radius + abs(scan.x) + abs(scan.y)
    for beam in range(len(scan.ranges)):
        distance = scan.ranges[beam]
        if distance <= max_range and is_valid_range(scan, distance):
            x, y = compute_beam_point(scan, beam, distance)
            if compute_signed_distance(footprint, x, y) <= 0.0:
                scan.ranges[beam] = -math.inf
