"""The motion prior: the change of the reported pose, less its jumps and its systematic drift."""

import math
from typing import NamedTuple

from roundsman.inventory.geometry.transforms import (
    IDENTITY,
    Pose2D,
    compose_poses,
    compute_relative_pose,
    wrap_angle,
)
from roundsman.inventory.localization.scan_matcher import PosePrior
from roundsman.inventory.robot import KinematicLimits


class MotionModelConfig(NamedTuple):
    """Distances are in meters and angles in radians."""

    min_position_std: float = 0.005  # per step
    min_yaw_std: float = 0.01
    relative_std: float = 0.2  # of the step's translation and rotation
    position_tolerance: float = 0.06  # beyond the possible acceleration, before a step may be a jump
    yaw_tolerance: float = 0.06
    calibration_distance: float = 100.0  # time constant of the drift estimates
    calibration_prior_distance: float = 2.0  # weight of the assumption that there is no drift
    segment_length: float = 1.0  # over which the drift is measured
    max_step_error: float = 0.04  # a larger one is slip or a correction, and restarts the segment


class MotionPrediction(NamedTuple):
    reported: PosePrior
    extrapolated: PosePrior | None  # at constant velocity; only if the reported motion may be a jump


class MotionModel:
    """Call `predict` and then `update` on each step."""

    def __init__(self, limits: KinematicLimits, config: MotionModelConfig = MotionModelConfig()) -> None:
        self._limits = limits
        self._config = config
        self._velocity = IDENTITY  # per second, in the robot's frame
        self._reported_velocity = IDENTITY
        self._motion = IDENTITY  # the last reported one
        self._predicted_segment = IDENTITY
        self._estimated_segment = IDENTITY
        self._calibration_weight = config.calibration_prior_distance
        self.scale_error = 0.0
        """The true distance over the reported one, minus 1."""
        self.yaw_error = 0.0
        """The true rotation minus the reported one, in radians per meter driven forward."""

    def predict(self, pose: Pose2D, reported_motion: Pose2D, dt: float) -> MotionPrediction:
        """Return the priors for `dt` seconds after `pose`. `reported_motion` is in the frame of `pose`."""
        config = self._config
        x, y, yaw = reported_motion
        scale = 1.0 + self.scale_error
        self._motion = (scale * x, scale * y, wrap_angle(yaw) + self.yaw_error * x)
        max_position_change = self._limits.max_accel * dt**2 + config.position_tolerance
        max_yaw_change = self._limits.max_turn_accel * dt**2 + config.yaw_tolerance
        extrapolated_motion = _scale_motion(self._velocity, dt)
        position_change, yaw_change = _compare_motions(self._motion, extrapolated_motion)
        position_std = (
            config.min_position_std
            + config.relative_std * math.hypot(*self._motion[:2])
            + min(position_change, max_position_change)
        )
        yaw_std = (
            config.min_yaw_std + config.relative_std * abs(self._motion[2]) + min(yaw_change, max_yaw_change)
        )
        reported = PosePrior(compose_poses(pose, self._motion), position_std, yaw_std)
        # A jump lasts one step. Reported motion that repeats itself is real, however abruptly it began.
        repeat_errors = _compare_motions(self._motion, _scale_motion(self._reported_velocity, dt))
        if any(
            position_error <= max_position_change and yaw_error <= max_yaw_change
            for position_error, yaw_error in ((position_change, yaw_change), repeat_errors)
        ):
            return MotionPrediction(reported, None)
        extrapolated = PosePrior(
            compose_poses(pose, extrapolated_motion), max_position_change, max_yaw_change
        )
        return MotionPrediction(reported, extrapolated)

    def update(self, previous_pose: Pose2D, pose: Pose2D, dt: float, is_constrained: bool) -> None:
        """Learn from the estimated motion. `is_constrained` is whether the scan determined all of it."""
        config = self._config
        x, y, yaw = compute_relative_pose(previous_pose, pose)
        if dt > 0:
            self._velocity = _scale_motion((x, y, yaw), 1 / dt)
            self._reported_velocity = _scale_motion(self._motion, 1 / dt)
        is_slip_free = math.dist((x, y), self._motion[:2]) < config.max_step_error
        if not (is_constrained and is_slip_free):
            self._predicted_segment = self._estimated_segment = IDENTITY
            return
        self._predicted_segment = compose_poses(self._predicted_segment, self._motion)
        self._estimated_segment = compose_poses(self._estimated_segment, (x, y, yaw))
        if math.hypot(*self._predicted_segment[:2]) >= config.segment_length:
            self._calibrate(self._predicted_segment, self._estimated_segment)
            self._predicted_segment = self._estimated_segment = IDENTITY

    def _calibrate(self, predicted: Pose2D, estimated: Pose2D) -> None:
        """Update the drift estimates from one segment. Single steps are too short for the poses' noise."""
        distance = math.hypot(*predicted[:2])
        self._calibration_weight = min(self._calibration_weight + distance, self._config.calibration_distance)
        self.scale_error += (math.hypot(*estimated[:2]) - distance) / self._calibration_weight
        yaw_difference = estimated[2] - predicted[2]
        self.yaw_error += yaw_difference / math.copysign(self._calibration_weight, predicted[0])


def _scale_motion(motion: Pose2D, factor: float) -> Pose2D:
    return motion[0] * factor, motion[1] * factor, motion[2] * factor


def _compare_motions(motion: Pose2D, other: Pose2D) -> tuple[float, float]:
    """Return the differences in translation and in rotation."""
    return math.dist(motion[:2], other[:2]), abs(motion[2] - other[2])
