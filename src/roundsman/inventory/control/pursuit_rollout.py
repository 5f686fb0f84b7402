"""A forward simulation of pure pursuit, which shows whether a polygon footprint can simply follow a path."""

import math

from roundsman.core.jit import kernel
from roundsman.core.typing import FloatArray
from roundsman.inventory.control.path_follower import PathFollowerConfig, compute_pursuit_velocity
from roundsman.inventory.geometry.footprint import advance_pose, is_pose_clear
from roundsman.inventory.geometry.transforms import wrap_angle
from roundsman.inventory.messages import Velocity
from roundsman.inventory.robot import KinematicLimits

SAMPLE_DISTANCE = 0.06  # meters that any point of the robot moves between two tested poses
MAX_SAMPLE_COUNT = 100
LOOKAHEAD_DISTANCE = 0.55  # meters
ARRIVAL_DISTANCE = 0.04  # meters
CLEARANCE_FRACTION = 0.6  # the argument of `compute_pursuit_velocity`


@kernel
def simulate_pursuit(
    points: FloatArray,
    limits: KinematicLimits,
    path: FloatArray,
    horizon: float,
    margin: float,
    dt: float,
    config: PathFollowerConfig,
) -> tuple[bool, Velocity]:
    """Return whether pursuit keeps `margin` from `points` for `horizon` meters, and its first velocity.

    `points` and `path` have shape (n, 2), and are in the robot's frame.
    """
    pose = (0.0, 0.0, 0.0)
    first_velocity = (0.0, 0.0)
    index = 0
    for sample in range(MAX_SAMPLE_COUNT):
        while True:
            dx, dy = path[index, 0] - pose[0], path[index, 1] - pose[1]
            distance = math.sqrt(dx * dx + dy * dy)
            if distance >= LOOKAHEAD_DISTANCE or index == len(path) - 1:
                break
            index += 1
        if distance < ARRIVAL_DISTANCE or horizon <= 0.0:
            break
        bearing = wrap_angle(math.atan2(dy, dx) - pose[2])
        linear, angular = compute_pursuit_velocity(limits, bearing, distance, CLEARANCE_FRACTION, dt, config)
        if sample == 0:
            first_velocity = (linear, angular)
        duration = SAMPLE_DISTANCE / (linear + abs(angular) * limits.footprint.circumscribed_radius)
        pose = advance_pose(pose, linear * duration, angular * duration)
        horizon -= linear * duration
        if not is_pose_clear(limits.footprint, points, pose, margin):
            return False, first_velocity
    return True, first_velocity
