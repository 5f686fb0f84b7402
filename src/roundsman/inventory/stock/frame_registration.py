"""Finds the transform between the frames of two counts, from the positions of the tags that both read."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import IDENTITY, Pose2D, transform_points


class RegistrationConfig(NamedTuple):
    """A residual is the distance between a tag's two positions, over their combined RMS error."""

    min_tag_count: int = 20  # with fewer, the frames are assumed to be equal
    max_tag_count: int = 5000
    min_error: float = 0.3  # m, combined
    iteration_count: int = 20
    max_median_residual: float = 1.5  # above it, the positions contradict each other
    # Tags that were read from one spot share one bias, which a transform would fit.
    min_spread: float = 2.0  # median errors from their center, below which the tags are such a cluster
    max_cluster_residual: float = 2.5  # median; up to it, a cluster is in the same frame
    max_residual_ratio: float = 0.7  # of the fit's median residual to that of equal frames, to use the fit


def register_frames(
    positions: FloatArray,
    reference_positions: FloatArray,
    is_overlap_partial: bool = False,
    config: RegistrationConfig = RegistrationConfig(),
) -> Pose2D | None:
    """Return the transform from the frame of `positions` to the reference's, or None if no transform fits.

    Both have a row of x, y and error, or of NaN, for each tag. The result is `IDENTITY` unless a transform
    fits clearly better. With `is_overlap_partial`, one count may have read these tags only from afar, which
    biases their positions, so it is also `IDENTITY` unless the positions contradict that.
    """
    rows = np.flatnonzero(np.isfinite(positions[:, 0] + reference_positions[:, 0]))
    if len(rows) < config.min_tag_count:
        return IDENTITY
    rows = rows[:: 1 + len(rows) // config.max_tag_count]
    points, reference_points = positions[rows, :2], reference_positions[rows, :2]
    errors = np.maximum(np.hypot(positions[rows, 2], reference_positions[rows, 2]), config.min_error)

    def compute_residuals(pose: Pose2D) -> FloatArray:
        return np.asarray(np.hypot(*(transform_points(points, pose) - reference_points).T) / errors)

    identity_residual = np.median(compute_residuals(IDENTITY))
    spread = min(
        np.median(np.hypot(*(each - np.median(each, axis=0)).T)) for each in (points, reference_points)
    )
    if spread < config.min_spread * np.median(errors) and identity_residual <= config.max_cluster_residual:
        return IDENTITY

    # Iteratively reweighted least squares with a Cauchy loss, so that moved items have no influence.
    pose = _fit_rigid_transform(points, reference_points, errors**-2)
    for _ in range(config.iteration_count):
        weights = errors**-2 / (1 + compute_residuals(pose) ** 2)
        pose = _fit_rigid_transform(points, reference_points, weights)

    fit_residual = np.median(compute_residuals(pose))
    is_fit_better = fit_residual < config.max_residual_ratio * identity_residual
    if identity_residual <= config.max_median_residual and (is_overlap_partial or not is_fit_better):
        return IDENTITY
    return pose if fit_residual <= config.max_median_residual else None


def transform_positions(positions: FloatArray, pose: Pose2D) -> FloatArray:
    """Return rows of x, y and error in the parent frame of `pose`."""
    if pose == IDENTITY:
        return positions
    return np.column_stack([transform_points(positions[:, :2], pose), positions[:, 2]])


def _fit_rigid_transform(points: FloatArray, reference_points: FloatArray, weights: FloatArray) -> Pose2D:
    """Solve the weighted orthogonal Procrustes problem, with the points as complex numbers."""
    source, target = points @ (1, 1j), reference_points @ (1, 1j)
    source_mean, target_mean = np.average(source, weights=weights), np.average(target, weights=weights)
    yaw = float(np.angle(np.sum(weights * (target - target_mean) * (source - source_mean).conj())))
    translation = target_mean - source_mean * complex(math.cos(yaw), math.sin(yaw))
    return float(translation.real), float(translation.imag), yaw
