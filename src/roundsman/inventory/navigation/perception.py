"""The pilot's input stage: validates each step's readings, and updates the maps and the read statistics."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from roundsman.core.typing import FloatArray
from roundsman.errors import RoundsmanError
from roundsman.inventory.geometry.footprint import is_polygon
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.localization.initial_alignment import InitialAlignmentConfig, is_scan_consistent
from roundsman.inventory.localization.jump_detector import JumpToleranceConfig, has_pose_jumped
from roundsman.inventory.localization.localizer import Localizer, LocalizerConfig, LocalizerState
from roundsman.inventory.localization.motion_monitor import MotionMonitor, MotionMonitorConfig
from roundsman.inventory.mapping.grid import MAP_RESOLUTION, CellSlices, MapLayers, get_square_slices
from roundsman.inventory.mapping.keepout import KeepOut
from roundsman.inventory.mapping.mapper import Mapper, MapperConfig
from roundsman.inventory.mapping.obstacle_layer import ObstacleLayer, ObstacleLayerConfig
from roundsman.inventory.messages import (
    NO_USABLE_RANGES,
    Read,
    Scan,
    convert_obstacle_points,
    find_scan_fault,
    mask_self_hits,
)
from roundsman.inventory.rfid.read_statistics import ReadStatistics, ReadStatisticsConfig
from roundsman.inventory.rfid.speed_limiter import ReadRateSpeedLimiter, SpeedLimiterConfig
from roundsman.inventory.robot import REACTION_TIME, Robot
from roundsman.inventory.status import StopReason


class PerceptionConfig(NamedTuple):
    localizer: LocalizerConfig = LocalizerConfig()
    mapper: MapperConfig = MapperConfig()
    obstacle_layer: ObstacleLayerConfig = ObstacleLayerConfig()
    read_statistics: ReadStatisticsConfig = ReadStatisticsConfig()
    speed_limiter: SpeedLimiterConfig = SpeedLimiterConfig()
    motion_monitor: MotionMonitorConfig = MotionMonitorConfig()
    alignment: InitialAlignmentConfig = InitialAlignmentConfig()
    jump_tolerance: JumpToleranceConfig = JumpToleranceConfig()
    jump_clear_radius: float = 4.0  # meters of the map that are observed again after a pose jump
    max_dt: float = 0.25  # seconds; a longer interval neither allows more acceleration nor counts as reading


class SensorFaultError(RoundsmanError):
    """The readings cannot be driven on. With a `stop_reason`, they never will be again."""

    def __init__(self, message: str, stop_reason: StopReason | None = None) -> None:
        super().__init__(message)
        self.stop_reason = stop_reason


class SensorFrame(NamedTuple):
    """One step's readings, and what has been derived from them."""

    t: float
    interval: float  # seconds since the previous step; NaN on the first
    dt: float  # `interval`, limited to the range from 0 to `max_dt`
    pose: Pose2D  # the localizer's estimate
    scan: Scan
    reads: list[Read]
    new_tag_count: int
    maps: MapLayers
    cleared_cells: CellSlices | None = None  # the occupancy that a pose jump has just invalidated
    obstacle_points: FloatArray = np.empty((0, 2))  # all that the collision monitor avoids
    obstacles: FloatArray | None = None  # from the sensors besides lidars, in the robot's frame
    extra_scans: tuple[Scan, ...] = ()


class Perception:
    """Call `read_sensors`, `validate` and `update_maps` in this order on each step."""

    def __init__(
        self, robot: Robot, keep_out: KeepOut, config: PerceptionConfig = PerceptionConfig()
    ) -> None:
        self._limits = robot.limits
        self._keep_out = keep_out
        self._config = config
        self._previous_time = math.nan
        self._mapped_pose: Pose2D | None = None
        self._mapped_time = math.nan
        self._needs_frame_check = False
        self.obstacle_layer = ObstacleLayer(self._limits.footprint, config.obstacle_layer)
        self.mapper = Mapper(robot, MAP_RESOLUTION, keep_out=keep_out, config=config.mapper)
        self.read_statistics = ReadStatistics(config.read_statistics)
        self.speed_limiter = ReadRateSpeedLimiter(config.speed_limiter)
        self.motion_monitor = MotionMonitor(config.motion_monitor)
        self.localizer = Localizer(robot.limits, config.localizer)

    def restore_maps(self, maps: MapLayers, localizer_state: LocalizerState) -> None:
        """Continue with saved maps. The next scan must match them."""
        self.localizer.resume(maps, localizer_state)
        self.mapper.set_maps(maps)
        self._needs_frame_check = True

    def read_sensors(
        self,
        t: float,
        pose: Sequence[float],
        scan: Scan,
        reads: Iterable[Read],
        obstacles: ArrayLike | None = None,
        extra_scans: Iterable[Scan] = (),
    ) -> SensorFrame:
        """Convert the readings to the types that the kernels take, and record the reads."""
        points = None if obstacles is None else convert_obstacle_points(obstacles)
        t = float(t)
        interval = t - self._previous_time
        self._previous_time = t
        dt = min(interval, self._config.max_dt) if interval > 0 else 0.0
        x, y, yaw = map(float, pose)
        scan = self._convert_scan(scan)
        corrected_pose = self.localizer.update(t, (x, y, yaw), scan)
        reads = list(reads)
        new_tag_count = self.read_statistics.record_reads(reads, *corrected_pose[:2])
        self.speed_limiter.update(len(reads), new_tag_count, dt, self.read_statistics.effort)
        return SensorFrame(
            t,
            interval,
            dt,
            corrected_pose,
            scan,
            reads,
            new_tag_count,
            self.mapper.maps,
            obstacles=points,
            extra_scans=tuple(map(self._convert_scan, extra_scans)),
        )

    def validate(self, frame: SensorFrame) -> None:
        """Raise `SensorFaultError` unless the robot can drive on `frame`."""
        if not math.isfinite(frame.t) or frame.interval < 0:
            raise SensorFaultError("the time is not finite, or ran backwards")
        if frame.interval > REACTION_TIME:
            raise SensorFaultError("steps come too slowly to brake in time; call at 5 Hz or more")
        if not math.isfinite(sum(frame.pose)):
            raise SensorFaultError("the pose is not finite")
        for scan in (frame.scan, *frame.extra_scans):
            if fault := find_scan_fault(scan):
                raise SensorFaultError(fault)
        if not self.mapper.accept_scan(frame.scan):
            raise SensorFaultError(NO_USABLE_RANGES)
        if self._keep_out and self._keep_out.contains(*frame.pose[:2]):
            raise SensorFaultError("the robot is inside a keep-out zone")

    def update_maps(self, frame: SensorFrame) -> SensorFrame:
        """Integrate the scan. Return `frame` with the new maps and the scan's missing returns classified."""
        config = self._config
        maps = self.mapper.maps
        if self._needs_frame_check and not is_scan_consistent(
            maps, frame.pose, frame.scan, self._limits.footprint.inscribed_radius, config.alignment
        ):
            raise SensorFaultError(StopReason.WRONG_FRAME, StopReason.WRONG_FRAME)
        if self._keep_out and self.localizer.has_frame_conflict:  # either pose may misplace the zones
            raise SensorFaultError(StopReason.LOST, StopReason.LOST)
        has_jumped = self._has_jumped(frame)
        if has_jumped:
            # The map no longer shows what is in the lidar's blind spots.
            self.mapper.clear_occupancy(*frame.pose[:2], config.jump_clear_radius)
            self.motion_monitor.reset()
        scan = self.mapper.update(frame.pose, frame.scan)
        if scan is None:
            raise SensorFaultError("the pose is too far from the rest of the map")
        for extra_scan in frame.extra_scans:
            self.mapper.insert_extra_scan(frame.pose, extra_scan)
        if is_polygon(self._limits.footprint) and (has_jumped or self._mapped_pose is None):
            self.mapper.clear_footprint(frame.pose)
        if frame.obstacles is not None:
            self.obstacle_layer.update(self.mapper.maps, frame.pose, scan, frame.obstacles, frame.dt)
        self._mapped_pose = frame.pose
        self._mapped_time = frame.t
        self._needs_frame_check = False
        maps = self.mapper.maps
        cleared_cells = (
            get_square_slices(maps, *frame.pose[:2], config.jump_clear_radius) if has_jumped else None
        )
        return frame._replace(scan=scan, maps=maps, cleared_cells=cleared_cells)

    def _convert_scan(self, scan: Scan) -> Scan:
        scan = Scan(np.array(scan.ranges, np.float64).ravel(), *map(float, scan[1:]))
        if is_polygon(self._limits.footprint):
            mask_self_hits(scan, self._limits.footprint)
        return scan

    def _has_jumped(self, frame: SensorFrame) -> bool:
        if self._mapped_pose is None:
            return False
        elapsed_time = abs(frame.t - self._mapped_time)  # the robot also moves during a sensor outage
        max_distance = self._limits.max_speed * elapsed_time
        max_angle = self._limits.max_turn * elapsed_time
        return has_pose_jumped(
            self._mapped_pose, frame.pose, max_distance, max_angle, self._config.jump_tolerance
        )
