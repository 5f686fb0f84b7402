"""Turns the robot a little to each side before a count, so that the timing of its lidars can be estimated.

A map that is begun with wrongly timed scans stays distorted, so the estimate cannot wait for the count.
"""

import logging
import math
from typing import NamedTuple

import numpy as np

from roundsman.inventory.adapters.base import SensorReading
from roundsman.inventory.adapters.ros.deskew import compute_scan_points, find_returns
from roundsman.inventory.adapters.ros.self_filter import SelfFilter
from roundsman.inventory.messages import Velocity
from roundsman.inventory.robot import Robot


class TimingCalibrationConfig(NamedTuple):
    period: float = 1.6  # s of one oscillation
    max_turn_rate: float = 0.7  # rad/s
    margin: float = 0.05  # m from the outline to any obstacle, at every heading
    timeout: float = 16.0  # s; a multiple of half the period
    max_dt: float = 0.25  # s; a longer gap between scans was a fault or a pause


class TimingCalibration:
    """Call `compute_velocity` with each reading until it returns None."""

    def __init__(self, robot: Robot, config: TimingCalibrationConfig = TimingCalibrationConfig()) -> None:
        self._config = config
        self._frequency = math.tau / config.period  # rad/s
        self._peak_rate = min(config.max_turn_rate, robot.max_turn, robot.max_turn_accel / self._frequency)
        swept_distance = robot.radius * self._peak_rate / self._frequency if robot.footprint else 0.0
        self._robot_area = SelfFilter(robot)
        self._swept_area = SelfFilter(robot, swept_distance + config.margin)
        self._elapsed_time = 0.0
        self._stamp = math.inf
        self._end_time = config.timeout
        self.is_finished = False

    def compute_velocity(self, reading: SensorReading, is_timing_known: bool) -> Velocity | None:
        """Return None once the timing is known, or cannot be estimated here."""
        config = self._config
        self._elapsed_time += min(max(reading.stamp - self._stamp, 0.0), config.max_dt)
        self._stamp = reading.stamp
        half_period = config.period / 2
        if is_timing_known:
            swing_count = math.ceil(self._elapsed_time / half_period)
            self._end_time = min(self._end_time, half_period * (swing_count + 1) if swing_count else 0.0)
        if self._elapsed_time >= self._end_time or self._is_obstructed(reading):
            self.is_finished = True
            if not is_timing_known:
                logging.warning(
                    "The lidar's timing is unknown, so the map may be distorted. Start in a free space "
                    "with walls in view, or set stamp_offset and reversed under [lidar]."
                )
            return None
        # The first and last swings are half as wide, so that the robot ends at its initial heading.
        scale = 1.0 if half_period < self._elapsed_time < self._end_time - half_period else 0.5
        return 0.0, scale * self._peak_rate * math.sin(self._frequency * self._elapsed_time)

    def _is_obstructed(self, reading: SensorReading) -> bool:
        point_sets = [
            compute_scan_points(scan, find_returns(scan)) for scan in (reading.scan, *reading.extra_scans)
        ]
        points = np.concatenate(point_sets if reading.obstacles is None else [*point_sets, reading.obstacles])
        return bool(np.any(self._swept_area.contains(points) & ~self._robot_area.contains(points)))
