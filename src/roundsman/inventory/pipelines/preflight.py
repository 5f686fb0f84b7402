"""Checks whether each component of a robot is ready for a count. Nothing here moves the robot."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from roundsman.inventory.adapters.base import DeviceUnavailableError, SensorUnavailableError
from roundsman.inventory.adapters.drive_status import CheckResult
from roundsman.inventory.adapters.reader_group import ReaderGroup
from roundsman.inventory.adapters.ros.obstacle_sources import ExtraScanSource, PointCloudSource
from roundsman.inventory.adapters.ros.switches import Switch
from roundsman.inventory.mapping.keepout import KeepOut, Polygon
from roundsman.inventory.mapping.keepout_mask import create_mask_zone
from roundsman.inventory.pipelines.config import RobotRunConfig
from roundsman.inventory.rfid.shelf_heights import describe_unreadable_heights

if TYPE_CHECKING:
    from roundsman.inventory.adapters.ros.robot import RosRobot

MAX_REPORTED_SCAN_AGE = 1e6  # s; a greater age means that the stamps are not wall-clock time


class PreflightConfig(NamedTuple):
    stable_duration: float = 2.0  # s for which every check must pass; a localizer may be discovered late
    timeout: float = 10.0  # s
    poll_period: float = 0.02  # s
    required_scan_rate: float = 5.0  # Hz
    scan_rate_tolerance: float = 0.5  # Hz


class Preflight:
    """Each `_check_` method describes its component, or raises `DeviceUnavailableError`.

    `zones` are the keep-out zones. A mask from `ros.keep_out_mask` is added to them when it arrives.
    """

    def __init__(
        self,
        robot: "RosRobot",
        readers: ReaderGroup,
        settings: RobotRunConfig,
        zones: list[Polygon],
        config: PreflightConfig = PreflightConfig(),
    ) -> None:
        self._robot = robot
        self._readers = readers
        self._settings = settings
        self._config = config
        self._keep_out = KeepOut(zones, settings.run.boundary)
        self._has_mask = False
        self.zones = zones

    def run(self) -> list[CheckResult]:
        """Repeat the checks until all have passed for `stable_duration`, or until `timeout`."""
        config = self._config
        start_time = time.monotonic()
        last_failure_time = start_time
        while True:
            self._robot.poll(config.poll_period)
            results = self._run_all_checks()
            now = time.monotonic()
            if not all(result.is_ready for result in results):
                last_failure_time = now
            if now - last_failure_time >= config.stable_duration or now - start_time >= config.timeout:
                return results

    def check_components(self) -> list[CheckResult]:
        """Check what can fail during a drive."""
        robot = self._robot
        switches = robot.switch_monitor
        checks: dict[str, Callable[[], str]] = {"scans": self._check_scans, "odometry": self._check_odometry}
        for lidar in robot.extra_scan_sources:
            checks[f"scans {lidar.topic}"] = partial(self._check_extra_scans, lidar)
        for cloud in robot.cloud_sources:
            checks[f"point cloud {cloud.topic}"] = partial(self._check_cloud, cloud)
        for index, (link, *_) in enumerate(self._settings.reader.assignments):
            checks[f"reader {link.source}" if index else "reader"] = partial(self._check_reader, index)
        checks["base"] = self._check_base
        for name, group in (("bumper", switches.bumpers), ("emergency stop", switches.emergency_stops)):
            for switch in group:
                field_suffix = "" if switch.settings.field == "data" else f" {switch.settings.field}"
                checks[f"{name} {switch.settings.topic}{field_suffix}"] = partial(self._check_switch, switch)
        if robot.battery_source:
            checks["battery"] = self._check_battery
        if robot.mask_source:
            checks["keep-out mask"] = self._check_mask
        return [_run_check(component, check) for component, check in checks.items()]

    def _run_all_checks(self) -> list[CheckResult]:
        scans, odometry, *others = self.check_components()
        pose = _run_check("pose", self._check_pose)
        return [scans, odometry, pose, _run_check("antennas", self._check_antennas), *others]

    def _check_scans(self) -> str:
        topic = self._settings.ros.scan
        required_rate = self._config.required_scan_rate
        rate = self._robot.scan_source.rate
        if 0 < rate < required_rate - self._config.scan_rate_tolerance:
            raise SensorUnavailableError(
                f"scans arrive on {topic} at {rate:.1f} Hz, and {required_rate:g} Hz is required"
            )
        self._robot.check_scans()
        stamp_offset, is_reversed = self._robot.scan_source.timing
        timing = f", with stamp_offset = {stamp_offset:g}, reversed = {str(is_reversed).lower()}"
        return f"{rate:.0f} Hz on {topic}{timing if stamp_offset or is_reversed else ''}"

    def _check_extra_scans(self, source: ExtraScanSource) -> str:
        self._robot.check_source(source)
        scan = source.get_scan(self._robot.pose_source.get_odometry_times().stamp)
        return f"the lidar is at {scan.x:.1f}, {scan.y:.1f} on the robot"

    def _check_cloud(self, source: PointCloudSource) -> str:
        self._robot.check_source(source)
        points = source.get_points(self._robot.pose_source.get_odometry_times().stamp)
        if not len(points):
            return "no obstacles"
        x, y = points[(points**2).sum(axis=1).argmin()]
        return f"{len(points)} points; the nearest is at {x:.2f}, {y:.2f} from the robot"

    def _check_switch(self, switch: Switch) -> str:
        self._robot.switch_monitor.check_switch(switch)
        return "released" if switch.pressed_at is None else "pressed"

    def _check_battery(self) -> str:
        self._robot.check_battery()
        battery = self._robot.get_battery()
        return f"{battery.charge:.0%}" if battery else "no charge has been reported yet"

    def _check_mask(self) -> str:
        source = self._robot.mask_source
        assert source
        mask = source.fix_mask()
        if not self._has_mask:
            self._has_mask = True
            self.zones = [*self.zones, create_mask_zone(mask, source.topic)]
            self._keep_out = KeepOut(self.zones, self._settings.run.boundary)
        return f"on {source.topic}"

    def _check_odometry(self) -> str:
        self._robot.check_odometry()
        return f"of {self._robot.pose_source.base_frame}"

    def _check_pose(self) -> str:
        stamp, (x, y, yaw), scan, received_at, *_ = self._robot.scan_source.get_reading()
        if self._keep_out.contains(x, y):
            raise SensorUnavailableError(
                f"the robot, at {x:.2f}, {y:.2f}, is inside a keep-out zone or outside the boundary"
            )
        description = (
            f"{x:.2f}, {y:.2f}, {yaw:.2f} in {self._robot.pose_source.run_frame}; "
            f"the lidar is at {scan.x:.2f}, {scan.y:.2f} on the robot"
        )
        arrival_wall_time = time.time() - (time.monotonic() - received_at)
        scan_age = arrival_wall_time - stamp
        if abs(scan_age) < MAX_REPORTED_SCAN_AGE:
            description += f", and by this computer's clock its scans arrive {scan_age:.2f} s old"
        return description

    def _check_antennas(self) -> str:
        robot = self._robot.pose_source.resolve_antenna_frames(self._settings.robot)
        descriptions = []
        antennas = zip(robot.ports, robot.antenna_mounts, robot.antenna_elevations, strict=True)
        for port, (x, y, yaw, beamwidth), (z, pitch) in antennas:
            pattern = f"facing {yaw:.2f} with pitch {pitch:.2f}" if beamwidth else "omnidirectional"
            descriptions.append(f"port {port} at {x:.2f}, {y:.2f}, {z:.2f}, {pattern}")
        return ". ".join(filter(None, ["; ".join(descriptions), describe_unreadable_heights(robot)]))

    def _check_reader(self, index: int) -> str:
        self._readers.check_reader(index)
        source = self._settings.reader.assignments[index].link.source
        return f"{source}, {self._readers.get_read_count(index):,} reads"

    def _check_base(self) -> str:
        return f"subscribes to {self._robot.detect_twist_type()} on {self._settings.ros.command}"


def _run_check(component: str, check: Callable[[], str]) -> CheckResult:
    try:
        return CheckResult(component=component, is_ready=True, message=check())
    except DeviceUnavailableError as fault:
        return CheckResult(component=component, is_ready=False, message=str(fault))
