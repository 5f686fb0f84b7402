"""The recent poses of the base in the odometry frame, which a localizer's corrections do not disturb."""

from typing import NamedTuple, Self

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import Pose2D, compute_relative_pose

VELOCITY_WINDOW = 0.04  # s; long enough that the jitter of a fast odometry's stamps does not matter

type PoseArrays = tuple[FloatArray, FloatArray, FloatArray]
"""x, y and yaw, as arrays that broadcast together."""


def compose_pose_arrays(outer: PoseArrays, inner: Pose2D) -> PoseArrays:
    """`compose_poses` for each element of `outer`."""
    x, y, yaw = outer
    cos_yaw, sin_yaw = np.cos(yaw), np.sin(yaw)
    return (
        x + inner[0] * cos_yaw - inner[1] * sin_yaw,
        y + inner[0] * sin_yaw + inner[1] * cos_yaw,
        yaw + inner[2],
    )


class OdometryTrack(NamedTuple):
    """`stamps` increase, and the yaw in `poses` is unwrapped. Beyond both ends the pose is constant."""

    stamps: FloatArray
    poses: PoseArrays

    def interpolate(self, stamps: FloatArray) -> PoseArrays:
        x, y, yaw = (np.interp(stamps, self.stamps, column) for column in self.poses)
        return x, y, yaw

    def get_motion(self, from_stamp: float, to_stamp: float) -> Pose2D:
        """Return the pose at `to_stamp` in the local frame of the pose at `from_stamp`."""
        start, end = np.column_stack(self.interpolate(np.array([from_stamp, to_stamp]))).tolist()
        return compute_relative_pose(tuple(start), tuple(end))

    def attach_frame(self, mount: Pose2D) -> Self:
        """Return the track of a frame that is fixed at `mount`."""
        return self._replace(poses=compose_pose_arrays(self.poses, mount))

    def extrapolate(self, duration: float) -> Self:
        """Return a track that continues for `duration` seconds at its last velocity."""
        end = self.stamps[-1]
        earlier = self.interpolate(end - VELOCITY_WINDOW)
        x, y, yaw = (
            np.append(column, column[-1] + (column[-1] - value) * duration / VELOCITY_WINDOW)
            for column, value in zip(self.poses, earlier, strict=True)
        )
        return self._replace(stamps=np.append(self.stamps, end + duration), poses=(x, y, yaw))
