"""The robot's pose in the run frame, which stays fixed across odometry resets and late localizers."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

from roundsman.core.typing import FloatArray
from roundsman.inventory.adapters.base import SensorUnavailableError
from roundsman.inventory.adapters.ros.config import RosConfig
from roundsman.inventory.adapters.ros.odometry_track import OdometryTrack
from roundsman.inventory.adapters.ros.tf_buffer import (
    LATEST_STAMP,
    STATIC_STAMP,
    TransformBuffer,
    TransformBufferConfig,
    project_to_plane,
    stamp_to_seconds,
)
from roundsman.inventory.geometry.transforms import Pose2D, compose_poses, invert_pose
from roundsman.inventory.localization.frame_anchors import FrameAnchors
from roundsman.inventory.localization.jump_detector import has_pose_jumped
from roundsman.inventory.robot import Antenna, Robot

DEFAULT_BASE_FRAME = "base_link"
FLOOR_FRAME = "base_footprint"  # REP 120
MAX_ANTENNA_OFFSET = 1.5  # m from the base, along x and y
MAX_ANTENNA_HEIGHT = 6.0  # m


class PoseSourceConfig(NamedTuple):
    # Odometry has been reset if it returns to its origin in one sample.
    reset_origin_tolerance: float = 0.02  # m from the origin, after the reset
    min_reset_distance: float = 0.3  # m from the origin, before the reset
    max_velocity: float = 5.0  # m/s and rad/s; the robot of a bag may exceed the configured limits
    track_duration: float = 2.0  # s of odometry that scans are deskewed and timed with
    buffer: TransformBufferConfig = TransformBufferConfig()


class OdometryTimes(NamedTuple):
    stamp: float  # on the robot's clock
    received_at: float  # on the receiver's clock


class PoseSource:
    """Looks up poses from transform and odometry messages.

    A pose is looked up in a reference frame of the tree, and composed with the anchor: the pose of that
    frame in the run frame. The anchor absorbs odometry resets and changes of the reference frame.
    """

    def __init__(self, settings: RosConfig, config: PoseSourceConfig = PoseSourceConfig()) -> None:
        self._settings = settings
        self._config = config
        self._buffer = TransformBuffer(config.buffer)
        self._received_at: dict[str, float] = {}  # by child frame
        self._tf_children: set[str] = set()
        self._odometry_message_child = ""
        self._initial_frame = ""
        self._reference_frame = ""
        self._anchor: Pose2D = (0.0, 0.0, 0.0)

    @property
    def base_frame(self) -> str:
        if self._settings.base_frame:
            return self._settings.base_frame
        if DEFAULT_BASE_FRAME in self._buffer.histories:
            return DEFAULT_BASE_FRAME
        return self._odometry_message_child or DEFAULT_BASE_FRAME

    @property
    def run_frame(self) -> str:
        """The name of the poses' frame: `ros.frame`, or else the root of the tree when the run began."""
        root_frame = self._buffer.get_path_to_root(self.base_frame)[-1]
        return self._settings.frame or self._initial_frame or root_frame

    @property
    def reference_frame(self) -> str:
        """The frame of the tree in which poses are looked up."""
        return self._reference_frame or self.run_frame

    @property
    def has_localizer(self) -> bool:
        return len(self._buffer.find_moving_frames(self.base_frame)) > 1

    def locate_map_frame(self, pose_correction: Pose2D) -> Pose2D:
        """Return the pose of the pilot's maps in `reference_frame`, given `Pilot.pose_correction`.

        The pilot aligns its maps to a localizer's frame. An odometry frame drifts away from them.
        """
        run_frame_pose = invert_pose(self._anchor)
        frames_above = self._buffer.find_moving_frames(self.reference_frame)
        if len(self._buffer.find_moving_frames(self.base_frame)) - len(frames_above) > 1:
            return run_frame_pose
        return compose_poses(run_frame_pose, invert_pose(pose_correction))

    def on_transforms(self, message: Any, received_at: float, is_static: bool = False) -> None:
        """Process a `TFMessage`."""
        for stamped in message.transforms:
            child = stamped.child_frame_id.lstrip("/")
            self._tf_children.add(child)
            transform = stamped.transform
            if self._add_sample(stamped.header, child, transform.translation, transform.rotation, is_static):
                self._received_at[child] = received_at

    def on_odometry(self, message: Any, received_at: float) -> None:
        """Process an `Odometry` message, unless /tf also carries the transform of its child frame."""
        child = message.child_frame_id.lstrip("/") or self._settings.base_frame or DEFAULT_BASE_FRAME
        self._odometry_message_child = child
        if child in self._tf_children:
            return
        pose = message.pose.pose
        if self._add_sample(message.header, child, pose.position, pose.orientation, is_static=False):
            self._received_at[child] = received_at

    def _add_sample(self, header: Any, child: str, translation: Any, rotation: Any, is_static: bool) -> bool:
        """Add a transform to the buffer, and return whether it is new."""
        parent = header.frame_id.lstrip("/")
        stamp = stamp_to_seconds(header.stamp)
        previous = self._get_latest_sample(child) if self._is_uncorrected_odometry(parent, child) else None
        buffer_stamp = STATIC_STAMP if is_static else stamp
        is_new = self._buffer.add_transform(parent, child, buffer_stamp, translation, rotation)
        if is_new and previous:
            previous_stamp, previous_pose = previous
            self._compensate_odometry_reset(child, previous_pose, max(stamp - previous_stamp, 0.0))
        return is_new

    def _is_uncorrected_odometry(self, parent: str, child: str) -> bool:
        """Whether the transform is odometry, with no localizer above it to correct a reset."""
        return (
            parent == self._reference_frame
            and "odom" in parent
            and child == self._buffer.find_odometry_child(self.base_frame)
        )

    def _get_latest_sample(self, child: str) -> tuple[float, Pose2D]:
        history = self._buffer.histories[child]
        return history.stamps[-1], project_to_plane(history.interpolate(LATEST_STAMP))

    def _compensate_odometry_reset(self, child: str, previous_pose: Pose2D, dt: float) -> None:
        """Odometry jumps only when it is reset, so move the anchor to keep the robot's pose unchanged."""
        _, pose = self._get_latest_sample(child)
        has_returned_to_origin = (
            math.hypot(*pose[:2]) < self._config.reset_origin_tolerance
            and math.hypot(*previous_pose[:2]) > self._config.min_reset_distance
        )
        max_motion = self._config.max_velocity * dt
        if has_returned_to_origin or has_pose_jumped(previous_pose, pose, max_motion, max_motion):
            self._anchor = compose_poses(compose_poses(self._anchor, previous_pose), invert_pose(pose))
            self._buffer.histories[child].discard_before(-1)

    def fix_run_frame(self, saved_anchors: FrameAnchors | None = None) -> None:
        """Fix the run frame: to that of `saved_anchors` if one of their frames exists, else as it is now."""
        self._initial_frame = self.run_frame
        self._reference_frame = self._initial_frame
        if saved_anchors is None:
            return
        connected_frames = self._buffer.get_path_to_root(self.base_frame)
        for frame, anchor in saved_anchors.anchors.items():
            if frame in connected_frames:
                self._initial_frame = saved_anchors.first_root
                self._reference_frame = frame
                self._anchor = anchor
                return

    def get_frame_anchors(self) -> FrameAnchors:
        """Include the odometry frame: on a resume, a localizer may not publish until the robot moves."""
        anchors = {self._reference_frame: self._anchor}
        child = self._buffer.find_odometry_child(self.base_frame)
        if child:
            odometry_frame = self._buffer.histories[child].parent
            correction = self._buffer.lookup_transform(self._reference_frame, odometry_frame, LATEST_STAMP)
            if correction is not None:
                anchors[odometry_frame] = compose_poses(self._anchor, project_to_plane(correction))
        return FrameAnchors(first_root=self._initial_frame, anchors=anchors)

    def lookup_pose(self, stamp: float) -> Pose2D:
        """Return the pose of the base in the run frame at `stamp`."""
        self._adopt_new_root(stamp)
        transform = self._buffer.lookup_transform(self.reference_frame, self.base_frame, stamp)
        if transform is None:
            raise SensorUnavailableError(
                f"there is no transform from {self.run_frame} to {self.base_frame}; "
                "give the localizer its initial pose, or move the robot a little by hand"
            )
        return compose_poses(self._anchor, project_to_plane(transform))

    def _adopt_new_root(self, stamp: float) -> None:
        """Switch to a late localizer's frame. Its first transform moves nothing; later corrections apply."""
        root_frame = self._buffer.get_path_to_root(self._reference_frame)[-1]
        if root_frame == self._reference_frame or self._settings.frame:
            return
        transform = self._buffer.lookup_transform(self._reference_frame, root_frame, stamp)
        if transform is not None:
            self._anchor = compose_poses(self._anchor, project_to_plane(transform))
            self._reference_frame = root_frame

    def _get_odometry_child(self) -> str:
        child = self._buffer.find_odometry_child(self.base_frame)
        if child is None:
            raise SensorUnavailableError(
                f"{self.base_frame} has no odometry on {self._settings.tf} or {self._settings.odometry}"
            )
        return child

    def get_odometry_times(self) -> OdometryTimes:
        """Return the times of the latest odometry sample."""
        child = self._get_odometry_child()
        return OdometryTimes(self._buffer.histories[child].stamps[-1], self._received_at[child])

    def check_stamp(self, stamp: float, max_lag: float, description: str) -> None:
        """Raise `SensorUnavailableError` if `stamp` is over `max_lag` seconds from the latest odometry's."""
        lag = self.get_odometry_times().stamp - stamp
        if abs(lag) > max_lag:
            raise SensorUnavailableError(
                f"the stamps of the {description if lag > 0 else 'odometry'} are {abs(lag):.1f} s behind; "
                f"check that the {description} and the odometry use the same clock"
            )

    def get_odometry_track(self) -> OdometryTrack:
        """Return the recent poses of the base in the odometry frame, extrapolated a little."""
        child = self._get_odometry_child()
        track = self._buffer.histories[child].get_track(self._config.track_duration)
        if child != self.base_frame:
            child_pose = project_to_plane(self.lookup_mount(child, LATEST_STAMP, "set ros.base_frame"))
            track = track.attach_frame(invert_pose(child_pose))
        return track.extrapolate(self._config.buffer.max_extrapolation)

    def get_base_height(self) -> float:
        """Return the height of the base frame above `FLOOR_FRAME` in meters, or 0 if there is none."""
        transform = self._buffer.lookup_transform(FLOOR_FRAME, self.base_frame, LATEST_STAMP)
        return 0.0 if transform is None else float(transform[2, 3])

    def lookup_mount(self, frame: str, stamp: float, hint: str) -> FloatArray:
        """Return the (4, 4) pose of `frame` on the base. `hint` names the setting that can replace it."""
        mount = self._buffer.lookup_transform(self.base_frame, frame, stamp)
        if mount is None:
            raise SensorUnavailableError(
                f"there is no transform from {self.base_frame} to {frame}; publish one, or {hint}"
            )
        return mount

    def resolve_antenna_frames(self, robot: Robot) -> Robot:
        """Return `robot` with each antenna that names a frame located there, facing along its x axis."""
        return replace(robot, antennas=tuple(map(self._resolve_antenna_frame, robot.antennas)))

    def _resolve_antenna_frame(self, antenna: Antenna) -> Antenna:
        if not antenna.frame:
            return antenna
        mount = self.lookup_mount(antenna.frame, LATEST_STAMP, "set the antenna's x, y, z and yaw")
        x, y, yaw = (round(value, 3) for value in project_to_plane(mount))
        if max(abs(x), abs(y)) > MAX_ANTENNA_OFFSET:
            raise SensorUnavailableError(
                f"antenna frame {antenna.frame} is more than {MAX_ANTENNA_OFFSET} m from {self.base_frame}"
            )
        z = round(max(float(mount[2, 3]) + self.get_base_height(), 0.0), 3)
        if z > MAX_ANTENNA_HEIGHT:
            raise SensorUnavailableError(f"antenna frame {antenna.frame} is over {MAX_ANTENNA_HEIGHT} m high")
        pitch = round(math.atan2(-mount[2, 0], math.hypot(mount[0, 0], mount[1, 0])), 3)
        return replace(antenna, x=x, y=y, z=z, yaw=yaw, pitch=pitch)
