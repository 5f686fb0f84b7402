"""Converts `LaserScan` messages, live or recorded, to deskewed scans, and estimates their latency."""

import math
from collections import deque
from typing import Any, NamedTuple

import numpy as np

from roundsman.inventory.adapters.base import SensorReading, SensorUnavailableError
from roundsman.inventory.adapters.ros.config import LidarGeometryConfig
from roundsman.inventory.adapters.ros.deskew import compute_scan_points, deskew_scan, find_returns
from roundsman.inventory.adapters.ros.pose_source import PoseSource
from roundsman.inventory.adapters.ros.scan_timing import (
    ScanTiming,
    ScanTimingConfig,
    ScanTimingEstimator,
    TimedScan,
)
from roundsman.inventory.adapters.ros.self_filter import SelfFilter
from roundsman.inventory.adapters.ros.tf_buffer import is_repeated_stamp, project_to_plane, stamp_to_seconds
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.messages import Scan, find_scan_fault
from roundsman.inventory.robot import Robot


class ScanSourceConfig(NamedTuple):
    max_odometry_lag: float = 0.3  # s between the stamps of a scan and of the latest odometry
    max_sweep_duration: float = 0.6  # s; a longer one means that `time_increment` is wrong
    max_lidar_tilt: float = math.radians(10)  # rad
    max_excess_latency: float = 0.2  # s
    max_clock_drift: float = 0.01  # s/s by which the minimum latency may grow
    max_drift_interval: float = 1.0  # s of a gap between scans for which drift is allowed
    clock_change_threshold: float = 3600.0  # s between stamps, above which the latency estimate restarts
    rate_sample_count: int = 20  # scans over which the rate is measured
    max_rate_interval: float = 1.0  # s; after a longer gap the measurement restarts
    timing: ScanTimingConfig = ScanTimingConfig()


class StampedScan(NamedTuple):
    stamp: float  # the middle of the sweep, on the odometry's clock
    scan: Scan


class ScanSource:
    """Holds the latest scan on `topic`. `received_at` is its arrival time on the receiver's clock."""

    def __init__(
        self,
        topic: str,
        settings: LidarGeometryConfig,
        robot: Robot,
        pose_source: PoseSource,
        config: ScanSourceConfig = ScanSourceConfig(),
    ) -> None:
        self._topic = topic
        self._settings = settings
        self._pose_source = pose_source
        self._config = config
        self._self_filter = SelfFilter(robot)
        self._timing_estimator = ScanTimingEstimator(settings, config.timing)
        self._message: Any = None
        self._stamp = -math.inf
        self._deskewed_scan: StampedScan | None = None
        self._min_latency = math.inf  # includes the offset between the two clocks
        self._arrival_times: deque[float] = deque(maxlen=config.rate_sample_count)
        self.received_at = -math.inf
        self.scan_count = 0

    @property
    def timing(self) -> ScanTiming:
        """The configured or estimated timing of the sweep."""
        return self._timing_estimator.timing

    def is_timing_known(self, require_final: bool = False) -> bool:
        """Whether enough scans have been compared. Without a sweep, as in a simulator, none are awaited."""
        estimator = self._timing_estimator
        has_sweep = self._message is None or bool(self._message.time_increment)
        return estimator.is_final if require_final else estimator.is_sufficient or not has_sweep

    @property
    def rate(self) -> float:
        """The recent rate of new scans in Hz, or 0 until there are two."""
        times = self._arrival_times
        return (len(times) - 1) / max(times[-1] - times[0], 1e-3) if times else 0.0

    @property
    def excess_latency(self) -> float:
        """Seconds by which the latest scan's latency exceeds the minimum. The clocks need not agree."""
        if self._message is None:
            return 0.0
        return self.received_at - self._stamp - self._min_latency

    @property
    def is_delayed(self) -> bool:
        return self.excess_latency > self._config.max_excess_latency

    def on_scan(self, message: Any, received_at: float) -> bool:
        """Store a `LaserScan`, and return whether it is new."""
        stamp = stamp_to_seconds(message.header.stamp)
        if is_repeated_stamp(stamp, self._stamp):
            return False
        self._update_min_latency(stamp, received_at)
        self._message = message
        self._stamp = stamp
        self._deskewed_scan = None
        self.scan_count += 1
        if received_at - self.received_at > self._config.max_rate_interval:
            self._arrival_times.clear()
        self._arrival_times.append(received_at)
        self.received_at = received_at
        return True

    def _update_min_latency(self, stamp: float, received_at: float) -> None:
        config = self._config
        latency = received_at - stamp
        if abs(stamp - self._stamp) > config.clock_change_threshold:
            self._min_latency = latency
            return
        interval = min(received_at - self.received_at, config.max_drift_interval)
        drift = 0.0 if self.is_delayed else config.max_clock_drift * interval
        self._min_latency = min(self._min_latency + drift, latency)

    def get_reading(self) -> SensorReading:
        """Return the latest scan with its pose, or raise `SensorUnavailableError`."""
        stamp, scan = self.get_scan()
        pose = self._pose_source.lookup_pose(stamp)
        # A change of the estimated offset must not make the run's time go backwards.
        estimated_offset = self.timing.stamp_offset - (self._settings.stamp_offset or 0.0)
        return SensorReading(stamp - estimated_offset, pose, scan, self.received_at)

    def get_scan(self) -> StampedScan:
        """Return the latest scan, deskewed and in the base frame, or raise `SensorUnavailableError`."""
        message = self._message
        if message is None:
            raise SensorUnavailableError(f"no scan has arrived on {self._topic}")
        beam_interval = float(message.time_increment)
        if not abs(beam_interval) * len(message.ranges) < self._config.max_sweep_duration:
            beam_interval = 0.0
        stamp = self._stamp + beam_interval * len(message.ranges) / 2
        self._pose_source.check_stamp(
            stamp + self.timing.stamp_offset, self._config.max_odometry_lag, f"scans on {self._topic}"
        )
        if self._deskewed_scan is None:
            scan = self._convert_scan(message, stamp)
            if fault := find_scan_fault(scan):
                raise SensorUnavailableError(fault)
            self._deskewed_scan = self._deskew(stamp, beam_interval, scan)
        return self._deskewed_scan

    def _deskew(self, stamp: float, beam_interval: float, scan: Scan) -> StampedScan:
        estimator = self._timing_estimator
        if beam_interval or not estimator.is_final:
            is_self_return = find_returns(scan)
            is_self_return[is_self_return] = self._self_filter.contains(
                compute_scan_points(scan, is_self_return)
            )
            track = self._pose_source.get_odometry_track()
            if not estimator.is_final:
                estimator.add_scan(TimedScan(stamp, beam_interval, scan, is_self_return), track)
        stamp += self.timing.stamp_offset
        if beam_interval:
            beam_interval *= -1 if self.timing.is_reversed else 1
            scan = deskew_scan(scan, is_self_return, stamp, beam_interval, track)
        return StampedScan(stamp, scan)

    def _convert_scan(self, message: Any, stamp: float) -> Scan:
        """Return the scan with its angles and origin in the base frame."""
        (x, y, yaw), is_upside_down = self._lookup_lidar_mount(message.header.frame_id.lstrip("/"), stamp)
        direction = -1.0 if is_upside_down else 1.0
        return Scan(
            ranges=np.array(message.ranges, np.float64),
            angle_min=yaw + direction * float(message.angle_min),
            angle_increment=direction * float(message.angle_increment),
            range_min=float(message.range_min),
            range_max=float(message.range_max),
            x=x,
            y=y,
        )

    def _lookup_lidar_mount(self, frame: str, stamp: float) -> tuple[Pose2D, bool]:
        """Return the lidar's pose on the base, and whether it is upside down."""
        lidar = self._settings
        if lidar.mount:
            return lidar.mount, lidar.upside_down
        mount = self._pose_source.lookup_mount(frame, stamp, f"set the mount of the lidar on {self._topic}")
        tilt_cosine = float(mount[2, 2])
        if abs(tilt_cosine) < math.cos(self._config.max_lidar_tilt):
            raise SensorUnavailableError(f"the lidar frame {frame} is not level")
        return project_to_plane(mount), tilt_cosine < 0
