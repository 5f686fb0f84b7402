"""Odometry drift, and the loop closures with which a SLAM node removes it."""

import math

import numpy as np

from roundsman.inventory.geometry.transforms import Pose2D, compose_poses, compute_relative_pose, wrap_angle
from roundsman.inventory.sim.config import PoseNoiseConfig, RandomStream


class DriftingOdometry:
    """Integrates the true motion with errors in distance and heading.

    Each error has a systematic part of the configured size per meter, whose sign depends on `seed`, and a
    random walk that reaches the same size after one meter.
    """

    def __init__(self, config: PoseNoiseConfig, start_pose: Pose2D, seed: int) -> None:
        self._config = config
        self._rng = np.random.default_rng([seed, RandomStream.ODOMETRY])
        self._distance_sign, self._heading_sign = self._rng.choice([-1.0, 1.0], 2).tolist()
        self._true_pose = start_pose
        self.pose = start_pose

    def update(self, true_pose: Pose2D, slip_distance: float) -> None:
        """Advance `pose`. `slip_distance` is the wheel travel in meters that did not move the robot."""
        config = self._config
        forward, sideways, rotation = compute_relative_pose(self._true_pose, true_pose)
        self._true_pose = true_pose
        forward += slip_distance
        distance_noise, heading_noise = self._rng.normal(0.0, math.sqrt(abs(forward)), 2).tolist()
        motion = (
            forward + config.distance_drift * (self._distance_sign * forward + distance_noise),
            sideways,
            wrap_angle(rotation) + config.heading_drift * (self._heading_sign * forward + heading_noise),
        )
        self.pose = compose_poses(self.pose, motion)
        if config.loop_closure and math.dist(self.pose[:2], true_pose[:2]) > config.loop_closure:
            self.pose = true_pose
