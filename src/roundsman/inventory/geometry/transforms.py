"""SE(2) poses and transforms, in meters and radians. Yaw is counterclockwise from the x axis."""

import math

import numpy as np

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import FloatArray

type Pose2D = tuple[float, float, float]
"""(x, y, yaw) of a local frame in its parent frame; also the transform from the local to the parent frame."""

IDENTITY: Pose2D = (0.0, 0.0, 0.0)
MAX_COORDINATE = 1e8  # meters; beyond any map projection


@inline_kernel
def wrap_angle(angle: float) -> float:
    """Return the equivalent angle in [-pi, pi)."""
    return (angle + math.pi) % math.tau - math.pi


@inline_kernel
def transform_point(pose: Pose2D, x: float, y: float) -> tuple[float, float]:
    """Transform the point (`x`, `y`) from the local frame of `pose` to its parent frame."""
    return transform_point_by_axis(pose[0], pose[1], math.cos(pose[2]), math.sin(pose[2]), x, y)


@inline_kernel
def transform_point_by_axis(
    origin_x: float, origin_y: float, cos_yaw: float, sin_yaw: float, x: float, y: float
) -> tuple[float, float]:
    """`transform_point` for loops that compute the cosine and sine of the yaw only once."""
    return origin_x + x * cos_yaw - y * sin_yaw, origin_y + x * sin_yaw + y * cos_yaw


def transform_points(points: FloatArray, pose: Pose2D) -> FloatArray:
    """Transform `points`, of shape (n, 2), from the local frame of `pose` to its parent frame."""
    transposed_rotation = compute_rotation_matrix(-pose[2])  # the points are row vectors
    return np.asarray(points @ transposed_rotation + pose[:2])


def compute_rotation_matrix(yaw: float) -> FloatArray:
    """Return the (2, 2) matrix that rotates a column vector counterclockwise by `yaw`."""
    cos_yaw = math.cos(yaw)
    sin_yaw = math.sin(yaw)
    return np.array([[cos_yaw, -sin_yaw], [sin_yaw, cos_yaw]])


def compose_poses(outer: Pose2D, inner: Pose2D) -> Pose2D:
    """Transform `inner` from the local frame of `outer` to its parent frame. The yaw is not wrapped."""
    x, y = transform_point(outer, inner[0], inner[1])
    return x, y, outer[2] + inner[2]


def invert_pose(pose: Pose2D) -> Pose2D:
    """Return the pose of the parent frame in the local frame of `pose`."""
    return compose_poses((0.0, 0.0, -pose[2]), (-pose[0], -pose[1], 0.0))


def compute_relative_pose(origin: Pose2D, pose: Pose2D) -> Pose2D:
    """Return `pose` in the local frame of `origin`. Both are given in the same parent frame."""
    return compose_poses(invert_pose(origin), pose)
