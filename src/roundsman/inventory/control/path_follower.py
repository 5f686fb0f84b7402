"""Pure pursuit, with a lookahead that adapts to the clearance and a local search for a free bearing."""

import math
from typing import NamedTuple

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray
from roundsman.inventory.control.collision_monitor import is_arc_clear
from roundsman.inventory.geometry.transforms import Pose2D, wrap_angle
from roundsman.inventory.mapping.clearance import get_clearance_at
from roundsman.inventory.mapping.costmap import Costmap
from roundsman.inventory.messages import Velocity
from roundsman.inventory.robot import KinematicLimits

NOT_BLOCKED = -1


class PathFollowerConfig(NamedTuple):
    """Lookaheads are in path points, which are one cell apart. Distances are in meters."""

    min_lookahead: int = 3
    max_lookahead: int = 40
    projection_hysteresis: float = 0.25  # square meters by which the path may recede before the search stops
    shortcut_tolerance: float = 0.03  # clearance that a straight line may give up
    probe_lengths: tuple[float, float] = (0.3, 0.1)
    bearing_step: float = 0.1  # radians
    bearing_candidate_count: int = 31
    heading_gain: float = 0.7  # fraction of the heading error corrected in one control period
    min_control_period: float = 0.25  # seconds
    min_heading_tolerance: float = 0.5  # radians of heading error at which the robot stops, with no clearance
    heading_tolerance_range: float = 0.7  # added at full clearance


class PathProjection(NamedTuple):
    """Indices into a path, as seen from the robot's pose."""

    nearest_index: int
    lookahead_index: int  # the farthest point that a straight line reaches without losing clearance
    clearance: float  # along that line, in meters
    blocked_index: int  # the first point ahead that is no longer traversable, or `NOT_BLOCKED`


@kernel
def project_onto_path(
    costmap: Costmap,
    path: FloatArray,
    start_index: int,
    pose: Pose2D,
    lookahead: int,
    config: PathFollowerConfig,
) -> PathProjection:
    """Locate the robot on `path`, shape (N, 2), at or after `start_index`, and choose the lookahead point."""
    x, y, _ = pose
    min_clearance = costmap.config.min_clearance
    nearest_index = _find_nearest_index(path, start_index, x, y, config)
    last_index = min(nearest_index + lookahead, len(path) - 1)
    lookahead_index = min(nearest_index + config.min_lookahead, last_index)
    lookahead_clearance = 0.0
    clearance = max(get_clearance_at(costmap, x, y), min_clearance)
    for index in range(nearest_index + config.min_lookahead, last_index + 1):
        clearance = min(clearance, get_clearance_at(costmap, path[index, 0], path[index, 1]))
        if clearance < min_clearance - costmap.config.clearance_tolerance:
            return PathProjection(nearest_index, lookahead_index, lookahead_clearance, index)
        required_clearance = max(clearance - config.shortcut_tolerance, min_clearance)
        if _has_line_clearance(costmap, x, y, path[index, 0], path[index, 1], required_clearance):
            lookahead_index = index
            lookahead_clearance = clearance
    return PathProjection(nearest_index, lookahead_index, lookahead_clearance, NOT_BLOCKED)


@inline_kernel
def _find_nearest_index(
    path: FloatArray, start_index: int, x: float, y: float, config: PathFollowerConfig
) -> int:
    nearest_index = start_index
    min_squared_distance = math.inf
    for index in range(start_index, min(start_index + config.max_lookahead, len(path))):
        squared_distance = (path[index, 0] - x) ** 2 + (path[index, 1] - y) ** 2
        if squared_distance < min_squared_distance:
            min_squared_distance = squared_distance
            nearest_index = index
        elif squared_distance > min_squared_distance + config.projection_hysteresis:
            break  # a later bend may pass nearer, on the other side of a wall
    return nearest_index


@inline_kernel
def _has_line_clearance(
    costmap: Costmap, x: float, y: float, end_x: float, end_y: float, clearance: float
) -> bool:
    sample_count = int(math.hypot(end_x - x, end_y - y) / costmap.maps.resolution) + 1
    for sample in range(sample_count - 1, 0, -1):
        sample_x = x + (end_x - x) * sample / sample_count
        sample_y = y + (end_y - y) * sample / sample_count
        if get_clearance_at(costmap, sample_x, sample_y) < clearance:
            return False
    return True


@kernel
def find_free_bearing(
    obstacle_points: FloatArray,
    min_distance: float,
    bearing: float,
    distance: float,
    config: PathFollowerConfig,
) -> float:
    """Return the bearing nearest to `bearing` that keeps `min_distance` from the obstacles, or NaN.

    The path comes from the map, which is offset from the live scan by the pose error.
    """
    for probe_length in config.probe_lengths:
        for candidate in range(config.bearing_candidate_count):
            sign = 1 if (candidate % 2 == 1) == (bearing < 0.0) else -1  # toward the robot's heading first
            offset = config.bearing_step * ((candidate + 1) // 2) * sign
            if is_arc_clear(
                obstacle_points, min_distance, min(distance, probe_length), bearing + offset, 0.0
            ):
                return wrap_angle(bearing + offset)
    return math.nan


@inline_kernel
def compute_turn_rate(
    limits: KinematicLimits, bearing: float, dt: float, config: PathFollowerConfig
) -> float:
    """Return the angular velocity that turns the robot by `bearing` without overshoot."""
    error = abs(bearing)
    gain = config.heading_gain / max(dt, config.min_control_period)
    return math.copysign(
        min(gain * error, math.sqrt(limits.max_turn_accel * error), limits.max_turn), bearing
    )


@inline_kernel
def compute_pursuit_velocity(
    limits: KinematicLimits,
    bearing: float,
    distance: float,
    clearance_fraction: float,
    dt: float,
    config: PathFollowerConfig,
) -> Velocity:
    """Return the velocity toward a point. With more clearance, the robot slows less for a heading error."""
    error = abs(bearing)
    tolerance = config.min_heading_tolerance + config.heading_tolerance_range * clearance_fraction
    heading_limit = limits.max_speed * max(1.0 - (error / tolerance) ** 4, 0.0)
    curvature_limit = limits.max_turn * distance / (2.0 * math.sin(min(error, 1.5)) + 1e-6)
    braking_limit = math.sqrt(2.0 * limits.max_accel * distance)
    return min(heading_limit, curvature_limit, braking_limit), compute_turn_rate(limits, bearing, dt, config)
