"""A lidar that measures one beam at a time on a moving robot, with its driver's messages and the odometry."""

import math

import numpy as np

from roundsman.inventory.adapters.ros.config import HardwareConfig
from roundsman.inventory.adapters.ros.pose_source import PoseSource
from roundsman.inventory.adapters.ros.scan_source import ScanSource
from roundsman.inventory.messages import Scan
from support.bag_writer import create_scan_message, create_tf_message

BEAM_COUNT = 360
LIDAR_X = 0.12  # m
ROOM_HALF_SIZE = np.array([7.0, 5.0])  # m
MAX_RANGE = 12.0  # m
TRAJECTORY_PERIOD = 0.005  # s
ODOMETRY_STRIDE = 10  # trajectory samples


class SweepingLidar:
    """A robot that turns at random in a room with pillars. Its odometry has scale errors and drifts."""

    def __init__(self, seed, duration, range_std=0.01, odometry_error=0.03):
        self._rng = np.random.default_rng(seed)
        self._range_std = range_std
        self._duration = duration
        self.times = np.arange(-1.0, duration + 1.0, TRAJECTORY_PERIOD)
        knots = np.arange(-1.0, duration + 2.0, 0.8)
        turn_rates = np.interp(self.times, knots, self._rng.uniform(-1.0, 1.5, len(knots)))
        speeds = 0.5 * np.cos(0.25 * self.times)
        self._poses = _integrate_velocities(speeds, turn_rates)
        self._odometry = _integrate_velocities(
            speeds * (1 + odometry_error), turn_rates * (1 - odometry_error) + odometry_error * speeds
        )
        bearings = self._rng.uniform(0, math.tau, 10)
        self._pillars = np.column_stack([6 * np.cos(bearings), 4.3 * np.sin(bearings)])

    def get_poses(self, times):
        return [np.interp(times, self.times, column) for column in self._poses]

    def cast_beams(self, times, angles):
        """Return the true ranges of beams at `angles` in the robot's frame, each at its own time."""
        x, y, yaw = self.get_poses(times + np.zeros(len(angles)))
        origins = np.column_stack([x + LIDAR_X * np.cos(yaw), y + LIDAR_X * np.sin(yaw)])
        directions = np.column_stack([np.cos(yaw + angles), np.sin(yaw + angles)])
        ranges = ((np.sign(directions) * ROOM_HALF_SIZE - origins) / directions).min(axis=1)
        for center in self._pillars:
            along = ((center - origins) * directions).sum(axis=1)
            depth = 0.3**2 - ((center - origins) ** 2).sum(axis=1) + along**2
            hit_ranges = np.where((depth > 0) & (along > 0), along - np.sqrt(np.abs(depth)), np.inf)
            ranges = np.minimum(ranges, hit_ranges)
        return ranges

    def iter_scans(self, period, stamp_delay, is_reversed, lidar_table, failure_rate=0.0):
        """Yield the middle of each sweep, and a `ScanSource` that has just received its message."""
        settings = HardwareConfig.model_validate(
            {"robot": {}, "lidar": {"mount": [LIDAR_X, 0, 0]} | lidar_table}
        )
        pose_source = PoseSource(settings.ros)
        scan_source = ScanSource("/scan", settings.lidar, settings.robot, pose_source)
        angles = -math.pi + math.tau / BEAM_COUNT * np.arange(BEAM_COUNT)
        delays = (np.arange(BEAM_COUNT) + 0.5)[:: -1 if is_reversed else 1] * period / BEAM_COUNT
        index = 0
        for start in np.arange(0.0, self._duration, period):
            while self.times[index] <= start + period:
                pose = [column[index] for column in self._odometry]
                pose_source.on_transforms(
                    create_tf_message(100 + self.times[index], "odom", "base_link", pose), 0
                )
                index += ODOMETRY_STRIDE
            ranges = self.cast_beams(start + delays, angles) + self._rng.normal(
                0, self._range_std, BEAM_COUNT
            )
            ranges[self._rng.random(BEAM_COUNT) < failure_rate] = math.inf
            scan = Scan(ranges, angles[0], math.tau / BEAM_COUNT, 0.1, MAX_RANGE)
            scan_source.on_scan(
                create_scan_message(100 + start + stamp_delay, "laser", scan, period / BEAM_COUNT), 0
            )
            yield start + period / 2, scan_source


def _integrate_velocities(speeds, turn_rates):
    yaw = np.cumsum(turn_rates) * TRAJECTORY_PERIOD
    return (
        np.cumsum(speeds * np.cos(yaw)) * TRAJECTORY_PERIOD,
        np.cumsum(speeds * np.sin(yaw)) * TRAJECTORY_PERIOD,
        yaw,
    )
