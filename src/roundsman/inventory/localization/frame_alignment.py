"""The transform from the scan tracker's frame to the user's frame, which the reported poses define.

The two coincide at the first pose. Odometry only drifts from there, so it never changes the transform. A
localizer's first pose may be wrong, and it reveals that in two ways: by correcting itself early in the run,
and by an error that stays bounded.
"""

import cmath
import math
from typing import NamedTuple

import numpy as np

from roundsman.inventory.geometry.transforms import (
    IDENTITY,
    Pose2D,
    compose_poses,
    compute_relative_pose,
    invert_pose,
    wrap_angle,
)
from roundsman.inventory.robot import KinematicLimits, limit_change


class FrameAlignmentConfig(NamedTuple):
    """Distances are in meters and angles in radians."""

    convergence_distance: float = 10.0  # driven, within which a localizer's corrections are adopted at once
    min_correction: float = 0.12
    max_disagreement_ratio: float = 2.5  # to the corrections
    sample_spacing: float = 1.5
    min_sample_count: int = 10
    lever_arm: float = 3.0  # converts a yaw error to a distance
    max_variance_ratio: float = 2.0  # about 1 for uncorrelated errors; a random walk's grows without bound
    min_error_reduction: float = 4.0  # by the fit; drift between loop closures has a mean, but a smaller one
    min_error_std: float = 0.02
    # Per meter driven, so that a change of the transform cannot smear the maps.
    max_position_rate: float = 0.005
    max_yaw_rate: float = 0.0005


class FrameAligner:
    """`transform` is the pose of the tracker's frame in the user's frame."""

    def __init__(
        self, limits: KinematicLimits, config: FrameAlignmentConfig = FrameAlignmentConfig()
    ) -> None:
        self._limits = limits
        self._correction_sum = 0j
        self._disagreement = 0.0
        self._config = config
        self._samples: list[tuple[complex, complex, complex]] = []  # two positions and their relative yaw
        self._next_sample_distance = config.convergence_distance / 2
        self._driven_distance = 0.0
        self._initial_transform = IDENTITY
        self._target_transform = IDENTITY
        self.transform = IDENTITY

    def follow_corrections(
        self, tracked_pose: Pose2D, reported_pose: Pose2D, reported_motion: Pose2D, dt: float
    ) -> None:
        """Adopt `reported_pose` if a localizer that is still converging has corrected it away from ours.

        A correction shows as motion that wheels cannot make: sideways, or too fast. Its sum is used,
        because noise cancels in it.
        """
        config = self._config
        if self._driven_distance >= config.convergence_distance:
            return
        forward, sideways, rotation = reported_motion
        max_sideways = abs(wrap_angle(rotation)) * (abs(forward) + self._limits.radius)
        excess_motion = complex(
            forward - limit_change(0.0, forward, 2 * self._limits.max_speed * dt),
            sideways - limit_change(0.0, sideways, max_sideways),
        )
        self._correction_sum += excess_motion * cmath.rect(1.0, reported_pose[2])
        x, y, yaw = compute_relative_pose(compose_poses(self.transform, tracked_pose), reported_pose)
        previous_disagreement = self._disagreement
        self._disagreement = math.hypot(x, y, config.lever_arm * wrap_angle(yaw))
        correction = abs(self._correction_sum)
        if correction < config.min_correction:
            return
        self._correction_sum = 0j
        # A loop closure reduces the disagreement, and drift is not explained by the corrections.
        if previous_disagreement < self._disagreement < config.max_disagreement_ratio * correction:
            self.transform = compose_poses(reported_pose, invert_pose(tracked_pose))
            self._initial_transform = self._target_transform = self.transform
            self._disagreement = 0.0
            self._samples.clear()

    def update(self, tracked_pose: Pose2D, reported_pose: Pose2D, driven_distance: float) -> None:
        """Move `transform` toward the best fit of the two trajectories, if their difference is bounded."""
        config = self._config
        distance = driven_distance - self._driven_distance
        self._driven_distance = driven_distance
        if driven_distance >= self._next_sample_distance:
            self._next_sample_distance = driven_distance + config.sample_spacing
            rotation = cmath.rect(1.0, reported_pose[2] - tracked_pose[2])
            self._samples.append((complex(*tracked_pose[:2]), complex(*reported_pose[:2]), rotation))
            self._target_transform = self._fit_transform() or self._initial_transform
        if distance == 0 or self.transform == self._target_transform:
            return
        x, y, yaw = compose_poses(self.transform, tracked_pose)
        target_x, target_y, target_yaw = compose_poses(self._target_transform, tracked_pose)
        pose = (
            limit_change(x, target_x, config.max_position_rate * distance),
            limit_change(y, target_y, config.max_position_rate * distance),
            limit_change(yaw, yaw + wrap_angle(target_yaw - yaw), config.max_yaw_rate * distance),
        )
        self.transform = compose_poses(pose, invert_pose(tracked_pose))

    def _fit_transform(self) -> Pose2D | None:
        """Return the least-squares transform, or None if the residuals grow or it explains little."""
        config = self._config
        if len(self._samples) < config.min_sample_count:
            return None
        tracked, reported, rotations = np.array(self._samples).T
        covariance = np.vdot(tracked - tracked.mean(), reported - reported.mean())
        yaw = cmath.phase(covariance + config.lever_arm**2 * rotations.sum())
        offsets = reported - cmath.rect(1.0, yaw) * tracked
        residuals = np.array([offsets, config.lever_arm * rotations])
        uncorrelated_variance = (np.abs(np.diff(residuals)) ** 2).mean(axis=1).sum() / 2
        max_variance = config.max_variance_ratio * uncorrelated_variance + config.min_error_std**2
        initial_x, initial_y, initial_yaw = self._initial_transform
        initial_offsets = reported - cmath.rect(1.0, initial_yaw) * tracked - complex(initial_x, initial_y)
        variance = residuals.var(axis=1).sum()
        if variance > min(max_variance, np.mean(np.abs(initial_offsets) ** 2) / config.min_error_reduction):
            return None
        translation = complex(offsets.mean())
        return translation.real, translation.imag, yaw
