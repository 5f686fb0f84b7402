"""Injection of device faults: outages, missing lidar returns, wheel slip and odometry drift."""

import math
from collections.abc import Iterable

import numpy as np

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.inventory.geometry.transforms import Pose2D, transform_point, wrap_angle
from roundsman.inventory.messages import Scan
from roundsman.inventory.robot import limit_change
from roundsman.inventory.sim.config import Outage, ScenarioConfig
from roundsman.inventory.sim.odometry import DriftingOdometry
from roundsman.inventory.sim.stores.fault_obstacles import DARK_FIXTURE_RADIUS
from roundsman.inventory.sim.world import World, step_world


class FaultInjector:
    """Applies `scenario.faults` to the readings and commands that pass between a `World` and a pilot.

    `dark_fixture_centers` has shape (n, 2); these fixtures absorb lidar beams.
    """

    def __init__(
        self, scenario: ScenarioConfig, world: World, dark_fixture_centers: FloatArray, seed: int
    ) -> None:
        self._config = scenario.faults
        self._ports = scenario.robot.ports
        self._world = world
        self._state = world.state[0]
        self._dark_fixture_centers = dark_fixture_centers
        self._odometry = DriftingOdometry(scenario.pose_noise, self._get_true_pose(), seed)
        self._wheel_speed = 0.0  # m/s

    def get_pose(self) -> Pose2D:
        """Return the reported pose: the odometry, plus the world's bounded pose error."""
        x, y, yaw = self._odometry.pose
        state = self._state
        return x + state["error_x"], y + state["error_y"], wrap_angle(yaw) + state["error_yaw"]

    def get_scan(self) -> Scan:
        """Return the latest scan with the lidar faults applied."""
        scan = self._world.lidar.scan
        if self._has_active_outage(self._config.scan_outages):
            return scan._replace(ranges=np.full_like(scan.ranges, math.nan))
        if len(self._dark_fixture_centers):
            scan = scan._replace(ranges=np.where(self._find_absorbed_beams(scan), math.inf, scan.ranges))
        if self._config.missing_return:
            encodings = {"inf": math.inf, "nan": math.nan, "zero": 0.0, "range_max": scan.range_max}
            missing_range = encodings[self._config.missing_return]
            scan = scan._replace(ranges=np.where(np.isfinite(scan.ranges), scan.ranges, missing_range))
        return scan

    def apply_command(self, linear: float, angular: float, dt: float) -> None:
        """Step the world by `dt` seconds with the reader and base faults applied."""
        if self._config.reader_outages:
            self._update_enabled_antennas()
        if self._has_active_outage(self._config.base_outages):
            linear = 0.0
            angular = 0.0
        previous_position = (self._state["x"], self._state["y"])
        step_world(self._world, linear, angular, dt)
        slip_distance = self._measure_slip(previous_position, linear, dt) if self._config.wheel_slip else 0.0
        self._odometry.update(self._get_true_pose(), slip_distance)

    def _get_true_pose(self) -> Pose2D:
        return float(self._state["x"]), float(self._state["y"]), float(self._state["yaw"])

    def _has_active_outage(self, outages: Iterable[Outage]) -> bool:
        return any(outage.is_active(self._state["t"]) for outage in outages)

    def _update_enabled_antennas(self) -> None:
        for antenna, port in enumerate(self._ports):
            outages = (outage for outage in self._config.reader_outages if outage.port in (None, port))
            self._world.reader.is_antenna_enabled[antenna] = not self._has_active_outage(outages)

    def _measure_slip(self, previous_position: tuple[float, float], linear: float, dt: float) -> float:
        """Return the wheel travel that did not move the robot. The wheels keep turning in a collision."""
        self._wheel_speed = limit_change(self._wheel_speed, linear, self._world.limits.max_accel * dt)
        if abs(self._state["linear"] - self._wheel_speed) <= 1e-6:
            return 0.0
        x, y, yaw = self._get_true_pose()
        forward_distance, _ = transform_point(
            (0.0, 0.0, -yaw), x - previous_position[0], y - previous_position[1]
        )
        return self._wheel_speed * dt - forward_distance

    def _find_absorbed_beams(self, scan: Scan) -> BoolArray:
        """Return the mask (beam_count,) of the beams that hit a dark fixture before any opaque shape."""
        pose = self._get_true_pose()
        angles = pose[2] + scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        offsets = self._dark_fixture_centers - transform_point(pose, scan.x, scan.y)
        axial_distances = offsets @ np.array([np.cos(angles), np.sin(angles)])
        squared_lateral_distances = (offsets**2).sum(axis=1)[:, None] - axial_distances**2
        is_on_beam = (axial_distances > 0) & (squared_lateral_distances < DARK_FIXTURE_RADIUS**2)
        is_occluded = axial_distances > scan.ranges
        return np.asarray((is_on_beam & ~is_occluded).any(axis=0))
