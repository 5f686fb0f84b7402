"""A buffer of the transform tree, as published on /tf. It needs no ROS installation."""

import bisect
import math
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from roundsman.core.typing import FloatArray
from roundsman.inventory.adapters.ros.odometry_track import OdometryTrack
from roundsman.inventory.geometry.transforms import Pose2D

STATIC_STAMP = math.nan
LATEST_STAMP = math.inf
MAX_TREE_DEPTH = 50  # bounds the walk up a tree that contains a cycle


class TransformBufferConfig(NamedTuple):
    cache_duration: float = 5.0  # s
    max_extrapolation: float = 0.1  # s past the latest odometry sample
    clock_reset_threshold: float = 1.5  # s by which stamps must go back for a clock to count as restarted


def stamp_to_seconds(stamp: Any) -> float:
    """Convert a `builtin_interfaces/Time` message."""
    return float(stamp.sec + 1e-9 * stamp.nanosec)


def is_repeated_stamp(stamp: float, latest_stamp: float) -> bool:
    """Whether a message is no newer than the latest one: a hung driver may repeat its last."""
    return latest_stamp - TransformBufferConfig().clock_reset_threshold < stamp <= latest_stamp


def project_to_plane(transform: FloatArray) -> Pose2D:
    """Return x, y and yaw of a (4, 4) homogeneous transform."""
    return float(transform[0, 3]), float(transform[1, 3]), math.atan2(transform[1, 0], transform[0, 0])


class TransformHistory(NamedTuple):
    """Samples of a frame's pose in `parent`. A static transform has one sample, at `STATIC_STAMP`."""

    parent: str
    stamps: list[float]
    samples: list[tuple[float, ...]]  # x, y, z, and the unit quaternion's x, y, z, w

    @property
    def is_static(self) -> bool:
        return math.isnan(self.stamps[0])

    def interpolate(self, stamp: float, max_extrapolation: float = 0.0) -> FloatArray:
        """Return the (4, 4) transform at `stamp`. The rotation is interpolated by normalized lerp.

        Extrapolation is limited to `max_extrapolation` seconds and to two sample intervals.
        """
        index = min(max(bisect.bisect(self.stamps, stamp), 1), len(self.stamps) - 1)
        sample = np.array(self.samples[index])
        if index > 0:
            previous = np.array(self.samples[index - 1])
            previous[3:] *= math.copysign(1.0, previous[3:] @ sample[3:])  # take the shorter arc
            start, end = self.stamps[index - 1 : index + 1]
            max_stamp = end + min(max_extrapolation, 2 * (end - start))
            elapsed = min(max(stamp, start), max_stamp) - start
            sample = previous + (sample - previous) * elapsed / (end - start)
        transform = np.eye(4)
        transform[:3, :3] = Rotation.from_quat(sample[3:]).as_matrix()
        transform[:3, 3] = sample[:3]
        return transform

    def get_track(self, duration: float) -> OdometryTrack:
        """Return the planar poses of the last `duration` seconds."""
        start = max(bisect.bisect(self.stamps, self.stamps[-1] - duration) - 1, 0)
        x, y, _, qx, qy, qz, qw = np.array(self.samples[start:]).T
        yaw = np.arctan2(2 * (qw * qz + qx * qy), 1 - 2 * (qy * qy + qz * qz))
        return OdometryTrack(np.array(self.stamps[start:]), (x, y, np.unwrap(yaw)))

    def discard_before(self, index: int) -> None:
        del self.stamps[:index]
        del self.samples[:index]


class TransformBuffer:
    """`histories` holds the recent transforms of each frame that has a parent."""

    def __init__(self, config: TransformBufferConfig = TransformBufferConfig()) -> None:
        self._config = config
        self.histories: dict[str, TransformHistory] = {}

    def add_transform(self, parent: str, child: str, stamp: float, translation: Any, rotation: Any) -> bool:
        """Store a `Vector3` and a `Quaternion`. Return False if they are invalid or not the latest."""
        position = (translation.x, translation.y, translation.z)
        quaternion = (rotation.x, rotation.y, rotation.z, rotation.w)
        norm = math.hypot(*quaternion)
        if not math.isfinite(sum(position) + norm) or norm == 0 or parent == child:
            return False
        sample = (*position, *(component / norm for component in quaternion))
        history = self.histories.get(child)
        if history is None or not self._is_continuation(history, parent, stamp):
            self.histories[child] = TransformHistory(parent, [stamp], [sample])
            return True
        if stamp <= history.stamps[-1]:
            return False
        history.stamps.append(stamp)
        history.samples.append(sample)
        expired_count = bisect.bisect(history.stamps, stamp - self._config.cache_duration)
        history.discard_before(max(expired_count - 1, 0))
        return True

    def _is_continuation(self, history: TransformHistory, parent: str, stamp: float) -> bool:
        """False for a new parent, a restarted clock, or a static transform, whose stamp is NaN."""
        return history.parent == parent and stamp > history.stamps[-1] - self._config.clock_reset_threshold

    def get_path_to_root(self, frame: str) -> list[str]:
        """Return `frame`, its parent, and so on up to the root of its tree."""
        path = [frame]
        while path[-1] in self.histories and len(path) < MAX_TREE_DEPTH:
            path.append(self.histories[path[-1]].parent)
        return path

    def find_moving_frames(self, frame: str) -> list[str]:
        """Return the frames from `frame` upwards whose transform to their parent is not static."""
        return [child for child in self.get_path_to_root(frame)[:-1] if not self.histories[child].is_static]

    def find_odometry_child(self, frame: str) -> str | None:
        """Return the lowest moving frame. Those above it are a localizer's, which may publish rarely."""
        return next(iter(self.find_moving_frames(frame)), None)

    def lookup_transform(self, target: str, source: str, stamp: float) -> FloatArray | None:
        """Return the (4, 4) pose of frame `source` in frame `target`, or None if they are not connected."""
        target_path = self.get_path_to_root(target)
        source_path = self.get_path_to_root(source)
        ancestor = next((frame for frame in source_path if frame in target_path), None)
        if ancestor is None:
            return None
        odometry_child = self.find_odometry_child(source)
        transform: FloatArray = np.eye(4)
        for frame in source_path[: source_path.index(ancestor)]:
            max_extrapolation = self._config.max_extrapolation if frame == odometry_child else 0.0
            transform = self.histories[frame].interpolate(stamp, max_extrapolation) @ transform
        for frame in reversed(target_path[: target_path.index(ancestor)]):
            transform = np.linalg.inv(self.histories[frame].interpolate(stamp)) @ transform
        return transform
