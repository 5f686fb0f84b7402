"""The collision monitor's velocity filter for a polygon footprint, whose corners swing out as it turns."""

import math

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.footprint import advance_pose, is_pose_clear
from roundsman.inventory.messages import Scan, Velocity, is_valid_range
from roundsman.inventory.robot import REACTION_TIME, KinematicLimits, limit_change

MAX_SAMPLE_DISTANCE = 0.03  # meters that any point of the robot moves between two tested poses
CANDIDATE_COUNT = 6
REAR_HALF_ANGLE = 0.5  # radians; half of the sector that a lidar must cover to see behind the robot


@kernel
def has_rear_view(scan: Scan) -> bool:
    """Return whether most beams toward the rear exist and are not blocked by the robot."""
    beam_count = 0
    for beam in range(len(scan.ranges)):
        angle = (scan.angle_min + beam * scan.angle_increment) % math.tau
        beam_count += abs(angle - math.pi) < REAR_HALF_ANGLE and is_valid_range(scan, scan.ranges[beam])
    return beam_count * abs(scan.angle_increment) > 1.5 * REAR_HALF_ANGLE


@kernel
def filter_polygon_velocity(
    points: FloatArray,
    limits: KinematicLimits,
    current: Velocity,
    requested: Velocity,
    dt: float,
    margins: tuple[float, float],
    braking_fraction: float,
) -> Velocity:
    """Search the dynamic window, from `requested` toward full braking.

    Both components are scaled together, which preserves the curvature. `margins` holds the margin in meters,
    and its increase for each m/s.
    """
    limited = (
        limit_change(0.0, requested[0], limits.max_speed),
        limit_change(0.0, requested[1], limits.max_turn),
    )
    target = _accelerate(limits, current, limited, dt)
    braking = _accelerate(limits, current, (0.0, 0.0), dt)
    for index in range(CANDIDATE_COUNT - 1):
        fraction = index / (CANDIDATE_COUNT - 1)
        linear = target[0] + fraction * (braking[0] - target[0])
        angular = target[1] + fraction * (braking[1] - target[1])
        margin = margins[0] + margins[1] * abs(linear)
        if _can_stop(points, limits, (linear, angular), margin, braking_fraction):
            return linear, angular
    # Brake along the arc that the previous step verified, unless an obstacle has appeared on it since.
    braking_times = abs(current[0]) / limits.max_accel, abs(current[1]) / limits.max_turn_accel
    stop_time = max(braking_times[0], braking_times[1])
    if _is_sweep_clear(points, limits, current, dt, (stop_time, stop_time), margins[0] / 2):
        return braking
    if not _is_sweep_clear(points, limits, current, dt, braking_times, 0.0):
        return braking
    return (
        limit_change(current[0], 0.0, limits.max_accel * dt),
        limit_change(current[1], 0.0, limits.max_turn_accel * dt),
    )


@inline_kernel
def _accelerate(limits: KinematicLimits, current: Velocity, target: Velocity, dt: float) -> Velocity:
    """Return the reachable velocity that is farthest along the line from `current` to `target`."""
    linear_change, angular_change = target[0] - current[0], target[1] - current[1]
    duration = max(abs(linear_change) / limits.max_accel, abs(angular_change) / limits.max_turn_accel)
    if duration <= dt:
        return target
    return current[0] + linear_change * dt / duration, current[1] + angular_change * dt / duration


@inline_kernel
def _can_stop(
    points: FloatArray, limits: KinematicLimits, velocity: Velocity, margin: float, braking_fraction: float
) -> bool:
    """A braking base may hold its curve, or stop each component as fast as it can."""
    linear_time = abs(velocity[0]) / (braking_fraction * limits.max_accel)
    angular_time = abs(velocity[1]) / (braking_fraction * limits.max_turn_accel)
    longest_time = max(linear_time, angular_time)
    if not _is_sweep_clear(points, limits, velocity, REACTION_TIME, (longest_time, longest_time), margin):
        return False
    is_arc = linear_time > 0.0 and angular_time > 0.0
    return not is_arc or _is_sweep_clear(
        points, limits, velocity, REACTION_TIME, (linear_time, angular_time), margin
    )


@inline_kernel
def _is_sweep_clear(
    points: FloatArray,
    limits: KinematicLimits,
    velocity: Velocity,
    hold_time: float,
    braking_times: tuple[float, float],
    margin: float,
) -> bool:
    """Whether the robot can hold `velocity` for `hold_time`, and then stop in `braking_times`."""
    footprint = limits.footprint
    duration = hold_time + max(braking_times[0], braking_times[1])
    corner_speed = abs(velocity[0]) + abs(velocity[1]) * footprint.circumscribed_radius
    sample_count = 1 + int(duration * corner_speed / MAX_SAMPLE_DISTANCE)
    dt = duration / sample_count
    pose = (0.0, 0.0, 0.0)
    for sample in range(sample_count):
        braked_time = max((sample + 0.5) * dt - hold_time, 0.0)
        distance = velocity[0] * dt * max(1.0 - braked_time / (braking_times[0] + 1e-9), 0.0)
        angle = velocity[1] * dt * max(1.0 - braked_time / (braking_times[1] + 1e-9), 0.0)
        pose = advance_pose(pose, distance, angle)
        if not is_pose_clear(footprint, points, pose, margin):
            return False
    return True
