"""Detection of discontinuities in the reported pose."""

import math
from typing import NamedTuple

from roundsman.inventory.geometry.transforms import Pose2D, wrap_angle


class JumpToleranceConfig(NamedTuple):
    """The pose noise that is tolerated in addition to the robot's possible motion."""

    position_tolerance: float = 0.25  # meters
    yaw_tolerance: float = 0.15  # radians


def has_pose_jumped(
    previous_pose: Pose2D,
    pose: Pose2D,
    max_distance: float,
    max_angle: float,
    config: JumpToleranceConfig = JumpToleranceConfig(),
) -> bool:
    """Return whether the pose changed by more than `max_distance` or `max_angle`, plus the tolerance."""
    distance = math.dist(previous_pose[:2], pose[:2])
    angle = abs(wrap_angle(pose[2] - previous_pose[2]))
    return distance > max_distance + config.position_tolerance or angle > max_angle + config.yaw_tolerance
