"""A ROS 2 robot: its sensor topics and their staleness checks, and its command topic."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np
from nav_msgs.msg import OccupancyGrid, Odometry
from sensor_msgs.msg import BatteryState, LaserScan, PointCloud2
from tf2_msgs.msg import TFMessage

from roundsman.inventory.adapters.base import (
    BaseUnavailableError,
    BatteryReading,
    SensorReading,
    SensorUnavailableError,
)
from roundsman.inventory.adapters.ros.battery_source import BatterySource
from roundsman.inventory.adapters.ros.config import HardwareConfig
from roundsman.inventory.adapters.ros.keep_out_source import KeepOutMaskSource
from roundsman.inventory.adapters.ros.node import RosNode, create_best_effort_qos, create_latched_qos
from roundsman.inventory.adapters.ros.obstacle_sources import (
    ExtraScanSource,
    PointCloudSource,
    create_extra_scan_sources,
)
from roundsman.inventory.adapters.ros.pose_source import PoseSource, PoseSourceConfig
from roundsman.inventory.adapters.ros.scan_source import ScanSource, ScanSourceConfig
from roundsman.inventory.adapters.ros.switch_monitor import SwitchMonitor
from roundsman.inventory.adapters.ros.velocity_publisher import CommandTopic, TwistType, VelocityPublisher
from roundsman.inventory.adapters.ros.velocity_watchdog import VelocityWatchdog, WatchdogConfig
from roundsman.inventory.localization.frame_anchors import FrameAnchors

MIN_WALL_CLOCK_STAMP = 1e9  # s; a simulator's clock starts at 0


class RosRobotConfig(NamedTuple):
    sensor_timeout: float = 0.25  # s without a new scan or odometry sample
    pose_source: PoseSourceConfig = PoseSourceConfig()
    scan_source: ScanSourceConfig = ScanSourceConfig()
    watchdog: WatchdogConfig = WatchdogConfig()


class RosRobot:
    """A `RobotInterface` over ROS 2 topics. It publishes velocities only inside `enable_base`.

    The topic names in `settings` must have been resolved by `node`.
    """

    def __init__(
        self, node: RosNode, settings: HardwareConfig, config: RosRobotConfig = RosRobotConfig()
    ) -> None:
        self._node = node
        self._topics = settings.ros
        self._config = config
        self.pose_source = PoseSource(settings.ros, config.pose_source)
        self.scan_source = ScanSource(
            settings.ros.scan, settings.lidar, settings.robot, self.pose_source, config.scan_source
        )
        self.extra_scan_sources = create_extra_scan_sources(settings, self.pose_source)
        self.cloud_sources = [
            PointCloudSource(cloud, settings.robot, self.pose_source)
            for cloud in settings.sensors.point_clouds
        ]
        self.switch_monitor = SwitchMonitor(node, settings.sensors)
        self.battery_source: BatterySource | None = None
        self.mask_source: KeepOutMaskSource | None = None
        self._watchdog: VelocityWatchdog | None = None
        self._taken_scan_count = 0
        self._clock_offset = time.time() - time.monotonic()  # ROS time minus monotonic time
        self._subscribe_to_sensors()
        self._subscribe_to_optional_topics(settings)

    def _subscribe_to_sensors(self) -> None:
        topics = self._topics
        subscribe = self._node.subscribe
        on_static_transforms = partial(self.pose_source.on_transforms, is_static=True)
        subscribe(LaserScan, topics.scan, self.scan_source.on_scan, create_best_effort_qos(1))
        subscribe(Odometry, topics.odometry, self.pose_source.on_odometry, create_best_effort_qos(5))
        subscribe(TFMessage, topics.tf, self.pose_source.on_transforms, create_best_effort_qos(50))
        subscribe(TFMessage, topics.tf_static, on_static_transforms, create_latched_qos(100))
        for lidar in self.extra_scan_sources:
            subscribe(LaserScan, lidar.topic, lidar.on_message, create_best_effort_qos(1))
        for cloud in self.cloud_sources:
            subscribe(PointCloud2, cloud.topic, cloud.on_message, create_best_effort_qos(1))

    def _subscribe_to_optional_topics(self, settings: HardwareConfig) -> None:
        if topic := settings.battery.topic:
            self.battery_source = BatterySource(topic)
            self._node.subscribe(
                BatteryState, topic, self.battery_source.on_message, create_best_effort_qos(1)
            )
        if topic := settings.ros.keep_out_mask:
            self.mask_source = KeepOutMaskSource(topic, settings.ros.frame or "")
            self._node.subscribe(OccupancyGrid, topic, self.mask_source.on_message, create_latched_qos(1))

    def get_ros_time(self) -> float:
        """Return the current time on the clock of the robot's stamps."""
        return time.monotonic() + self._clock_offset

    def poll(self, timeout: float) -> None:
        self._node.spin(timeout)

    def check_sensors(self) -> float:
        odometry = self.pose_source.get_odometry_times()
        deadline = min(
            self.check_scans(),
            self.check_odometry(),
            *map(self.check_source, self.extra_scan_sources),
            *map(self.check_source, self.cloud_sources),
        )
        self._clock_offset = odometry.stamp - self._node.convert_to_monotonic(odometry.received_at)
        self.check_battery()
        if self.mask_source:
            self.mask_source.get_mask()
        return deadline

    def check_source(self, source: ExtraScanSource | PointCloudSource) -> float:
        """Return the time at which its latest message becomes stale, or raise `SensorUnavailableError`."""
        return self._check_age(
            source.received_at, source.timeout, f"no new message has arrived on {source.topic}"
        )

    def check_battery(self) -> None:
        """Raise `SensorUnavailableError` if a configured battery does not report its charge."""
        if source := self.battery_source:
            if source.reading is None and not self._node.handle.count_publishers(source.topic):
                raise SensorUnavailableError(f"nothing publishes on {source.topic}")
            source.check_messages(self._node.get_time())

    def is_scan_timing_known(self) -> bool:
        sources = [self.scan_source, *(lidar.scan_source for lidar in self.extra_scan_sources)]
        return all(source.is_timing_known() for source in sources)

    def get_battery(self) -> BatteryReading | None:
        return self.battery_source.reading if self.battery_source else None

    def take_contacts(self) -> list[float | None]:
        return self.switch_monitor.take_contacts()

    def check_scans(self) -> float:
        """Return the time at which the latest scan becomes stale, or raise `SensorUnavailableError`."""
        # A congested link delays scans and odometry equally, so their stamps still agree.
        if self.scan_source.is_delayed and not self._uses_simulated_time():
            raise SensorUnavailableError(
                f"the scan latency has grown by {self.scan_source.excess_latency:.1f} s"
            )
        return self._check_age(
            self.scan_source.received_at,
            self._config.sensor_timeout,
            f"no new scan has arrived on {self._topics.scan}",
        )

    def check_odometry(self) -> float:
        """Return the time at which the odometry becomes stale, or raise `SensorUnavailableError`."""
        received_at = self.pose_source.get_odometry_times().received_at
        return self._check_age(
            received_at,
            self._config.sensor_timeout,
            f"the odometry of {self.pose_source.base_frame} has stopped",
        )

    def _check_age(self, received_at: float, timeout: float, fault: str) -> float:
        self._node.check_clock()
        if received_at + timeout <= self._node.get_time():
            raise SensorUnavailableError(fault)
        return self._node.convert_to_monotonic(received_at + timeout)

    def _uses_simulated_time(self) -> bool:
        """Simulated time may run slower than real time, which is not latency."""
        stamp = self.pose_source.get_odometry_times().stamp
        return stamp <= MIN_WALL_CLOCK_STAMP or bool(self._node.handle.count_publishers("/clock"))

    def take_reading(self) -> SensorReading | None:
        if self.scan_source.scan_count == self._taken_scan_count:
            return None
        reading = self.scan_source.get_reading()
        stamp = self.scan_source.get_scan().stamp
        clouds = [source.get_points(stamp) for source in self.cloud_sources]
        extra_scans = [source.get_scan(stamp) for source in self.extra_scan_sources]
        self._taken_scan_count = self.scan_source.scan_count
        return reading._replace(
            received_at=self._node.convert_to_monotonic(reading.received_at),
            obstacles=np.concatenate(clouds) if clouds else None,
            extra_scans=extra_scans,
        )

    def get_frame_anchors(self) -> FrameAnchors:
        return self.pose_source.get_frame_anchors()

    def detect_twist_type(self) -> TwistType:
        """Return the one message type to which the base subscribes, or raise `BaseUnavailableError`."""
        topic = self._topics.command
        allowed_types = list(TwistType)
        if self._topics.stamped is not None:
            allowed_types = [TwistType.STAMPED if self._topics.stamped else TwistType.UNSTAMPED]
        subscribed_names = self._node.get_subscribed_types(topic)
        matches = [name for name in allowed_types if f"geometry_msgs/msg/{name}" in subscribed_names]
        if not matches:
            raise BaseUnavailableError(f"nothing subscribes to {' or '.join(allowed_types)} on {topic}")
        if len(matches) > 1:
            raise BaseUnavailableError(
                f"{topic} has subscribers for both Twist and TwistStamped; set stamped under [ros]"
            )
        return matches[0]

    @contextmanager
    def enable_base(self) -> Iterator[None]:
        """Run the velocity watchdog, and stop the robot on exit. Scans received earlier are discarded."""
        topic = CommandTopic(self._topics.command, self.detect_twist_type(), self.pose_source.base_frame)
        self._taken_scan_count = self.scan_source.scan_count
        publisher = VelocityPublisher(self._node, topic)
        node_name = self._node.handle.get_fully_qualified_name()
        self._watchdog = VelocityWatchdog(publisher, topic, node_name, self._config.watchdog)
        with closing(self._watchdog):
            yield

    def check_base(self) -> None:
        assert self._watchdog
        if self._watchdog.exit_status is not None:  # `find_base_failure` reports it
            return
        if not self._watchdog.is_ready:
            raise BaseUnavailableError("the base has not yet discovered the velocity publisher")
        if self._watchdog.is_stalled():
            raise BaseUnavailableError("the velocity publisher process is not responding")
        self.switch_monitor.check_all_switches()

    def find_base_failure(self) -> str | None:
        assert self._watchdog
        exit_status = self._watchdog.exit_status
        if exit_status is None:
            return None
        return f"the velocity publisher process exited with status {exit_status}"

    def send_velocity(self, velocity: tuple[float, float] | None, deadline: float) -> None:
        assert self._watchdog
        self._watchdog.send_command(velocity, deadline, self._clock_offset)

    def release_base(self) -> None:
        assert self._watchdog
        self._watchdog.send_command((0.0, 0.0), 0.0, self._clock_offset, is_released=True)
