"""The readings of point clouds and further lidars, moved to the time of the mapping lidar's scan."""

import math
from typing import Any

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.adapters.base import SensorUnavailableError
from roundsman.inventory.adapters.ros.config import ExtraLidarConfig, HardwareConfig, PointCloudConfig
from roundsman.inventory.adapters.ros.point_cloud import CloudFilterConfig, extract_obstacles
from roundsman.inventory.adapters.ros.pose_source import PoseSource
from roundsman.inventory.adapters.ros.scan_source import ScanSource, ScanSourceConfig
from roundsman.inventory.adapters.ros.self_filter import SelfFilter
from roundsman.inventory.adapters.ros.tf_buffer import is_repeated_stamp, stamp_to_seconds
from roundsman.inventory.geometry.transforms import compose_poses, transform_points
from roundsman.inventory.messages import Scan
from roundsman.inventory.robot import Robot

MAX_LATENCY = 0.3  # s from a message's stamp to its arrival


class ExtraScanSource:
    """A lidar under `[sensors]`. Its latest scan is stale `timeout` seconds after `received_at`."""

    timeout = 0.25

    def __init__(self, lidar: ExtraLidarConfig, robot: Robot, pose_source: PoseSource) -> None:
        self.topic = lidar.topic
        config = ScanSourceConfig(max_odometry_lag=self.timeout + MAX_LATENCY)
        self.scan_source = ScanSource(lidar.topic, lidar, robot, pose_source, config)
        self._pose_source = pose_source

    @property
    def received_at(self) -> float:
        return self.scan_source.received_at

    def on_message(self, message: Any, received_at: float) -> None:
        self.scan_source.on_scan(message, received_at)

    def get_scan(self, stamp: float) -> Scan:
        """Return the latest scan in the robot's frame at `stamp`, or raise `SensorUnavailableError`."""
        scan_stamp, scan = self.scan_source.get_scan()
        if not np.any(np.abs(scan.ranges) > 0):  # a stopped lidar reports 0 or NaN
            raise SensorUnavailableError(f"the scan on {self.topic} has no usable ranges")
        motion = self._pose_source.get_odometry_track().get_motion(stamp, scan_stamp)
        x, y, angle_min = compose_poses(motion, (scan.x, scan.y, scan.angle_min))
        return scan._replace(x=x, y=y, angle_min=angle_min)


class PointCloudSource:
    """A cloud is converted when it is first used, so one that a later cloud replaces costs nothing."""

    def __init__(
        self,
        settings: PointCloudConfig,
        robot: Robot,
        pose_source: PoseSource,
        config: CloudFilterConfig = CloudFilterConfig(),
    ) -> None:
        self.topic = settings.topic
        self.timeout = settings.timeout
        self.received_at = -math.inf
        self._settings = settings
        self._pose_source = pose_source
        self._config = config
        self._self_filter = SelfFilter(robot, config.self_padding)
        self._message: Any = None
        self._stamp = -math.inf
        self._points: FloatArray | None = None

    def on_message(self, message: Any, received_at: float) -> None:
        stamp = stamp_to_seconds(message.header.stamp)
        if not is_repeated_stamp(stamp, self._stamp):
            self._message = message
            self._stamp = stamp
            self._points = None
            self.received_at = received_at

    def get_points(self, stamp: float) -> FloatArray:
        """Return the (n, 2) obstacles in the robot's frame at `stamp`, or raise `SensorUnavailableError`."""
        if self._message is None:
            raise SensorUnavailableError(f"no point cloud has arrived on {self.topic}")
        self._pose_source.check_stamp(self._stamp, self.timeout + MAX_LATENCY, f"clouds on {self.topic}")
        if self._points is None:
            frame = self._message.header.frame_id.lstrip("/")
            mount = self._pose_source.lookup_mount(frame, self._stamp, f"remove {self.topic} from [sensors]")
            mount[2, 3] += self._pose_source.get_base_height()
            self._points = extract_obstacles(
                self._message, mount, self._settings, self._self_filter, self._config
            )
        return transform_points(
            self._points, self._pose_source.get_odometry_track().get_motion(stamp, self._stamp)
        )


def create_extra_scan_sources(settings: HardwareConfig, pose_source: PoseSource) -> list[ExtraScanSource]:
    return [ExtraScanSource(lidar, settings.robot, pose_source) for lidar in settings.sensors.lidars]
