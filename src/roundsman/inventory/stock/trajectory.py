"""Antenna poses over time, and line of sight from them on the run's map."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import allocating_kernel, kernel
from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.inventory.mapping.map_io import FREE, RosMap
from roundsman.inventory.rfid.antenna import compute_off_axis_range_factor
from roundsman.inventory.robot import Robot

MAX_POSE_AGE = 0.5  # s between a read and the nearest recorded pose
PORT_COUNT = 256  # antenna port numbers are below this
INTERPOLATION_BATCH_SIZE = 32_768  # few enough to stay in the processor's cache


class CoverageCheckConfig(NamedTuple):
    """Decides whether a listed position was covered."""

    range_fraction: float = 2 / 3  # of the read range; about 90% of tags respond at this distance
    max_stock_depth: float = 0.6  # m behind a surface
    pose_bins_per_meter: float = 5.0  # one antenna pose is checked per bin
    pose_bins_per_radian: float = 3.0


class Trajectory(NamedTuple):
    """The recorded poses of a run, with its robot and its map. Times `t` are seconds since its start."""

    robot: Robot
    timed_poses: FloatArray  # (n, 4): t, x, y, yaw
    stamps: FloatArray  # (n,): the robot's clock at each pose; NaN in a simulated run
    occupancy_map: RosMap  # with an origin yaw of 0
    is_coverage_complete: bool  # the run covered everything that it observed
    position_error: float = 0.0  # m RMS in the pose of a read, from localization or an unknown clock offset
    boundary: Sequence[tuple[float, float]] | None = None  # the polygon that the robot stayed inside

    def interpolate_antenna_poses(self, t: FloatArray, antenna_indices: IntArray) -> FloatArray:
        """Return x, y, yaw and beamwidth of each antenna at its time in `t`, with shape (len(t), 4).

        `antenna_indices` index `robot.antenna_mounts`. A row is NaN if no pose is within `MAX_POSE_AGE`.
        """
        pose_times, xs, ys, yaws = np.ascontiguousarray(self.timed_poses.T)
        yaws = np.unwrap(yaws)
        mounts = self.robot.antenna_mounts.T
        poses = np.empty((4, len(t)))
        for start in range(0, len(t), INTERPOLATION_BATCH_SIZE):
            rows = slice(start, start + INTERPOLATION_BATCH_SIZE)
            x, y, yaw = (np.interp(t[rows], pose_times, values) for values in (xs, ys, yaws))
            mount_x, mount_y, mount_yaw, beamwidth = mounts.take(antenna_indices[rows], axis=1)
            cos_yaw, sin_yaw = compute_cos_sin(yaw)
            antenna_x = x + mount_x * cos_yaw - mount_y * sin_yaw
            antenna_y = y + mount_x * sin_yaw + mount_y * cos_yaw
            poses[:, rows] = antenna_x, antenna_y, yaw + mount_yaw, beamwidth
        poses[:, ~has_pose_at(t, pose_times)] = math.nan
        return poses.T

    def interpolate_port_poses(self, t: FloatArray, ports: IntArray) -> FloatArray:
        """As `interpolate_antenna_poses`, with the antennas given by port number.

        An unknown port is the robot's only antenna or, with several, an omnidirectional one at its center.
        """
        antenna_count = len(self.robot.ports)
        indices_by_port = np.full(PORT_COUNT, -1 if antenna_count > 1 else 0)
        indices_by_port[self.robot.ports] = range(antenna_count)
        antenna_indices = indices_by_port[ports]
        poses = self.interpolate_antenna_poses(t, antenna_indices)
        unknown_rows = np.flatnonzero(antenna_indices < 0)
        if len(unknown_rows):
            centered = self._replace(robot=Robot())
            poses[unknown_rows] = centered.interpolate_antenna_poses(
                t[unknown_rows], np.zeros_like(unknown_rows)
            )
        return poses

    def compute_covered_mask(
        self, positions: FloatArray, config: CoverageCheckConfig = CoverageCheckConfig()
    ) -> BoolArray:
        """Return whether an antenna had each of `positions` (n, 2) in line of sight and well within range."""
        pose_times = self.timed_poses[:, 0]
        poses = np.concatenate(
            [
                self.interpolate_antenna_poses(pose_times, np.full(len(pose_times), antenna_index))
                for antenna_index in range(len(self.robot.ports))
            ]
        )
        bin_scales = (config.pose_bins_per_meter, config.pose_bins_per_meter, config.pose_bins_per_radian, 1)
        _, distinct_rows = np.unique((poses * bin_scales).round(), axis=0, return_index=True)
        poses = np.ascontiguousarray(poses[distinct_rows[np.argsort(poses[distinct_rows, 0])]])
        radius = config.range_fraction * self.robot.read_range
        covered_mask = np.zeros(len(positions), np.bool_)
        _mark_covered_positions(
            covered_mask, self.occupancy_map, poses, positions, radius, config.max_stock_depth
        )
        return covered_mask


def compute_cos_sin(angles: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return both in single precision, which NumPy vectorizes."""
    wrapped_angles = (angles - math.tau * np.rint(angles / math.tau)).astype(np.float32)
    return np.cos(wrapped_angles), np.sin(wrapped_angles)


def has_pose_at(t: FloatArray, pose_times: FloatArray) -> BoolArray:
    """Return whether each of `t` is within `MAX_POSE_AGE` of one of the sorted `pose_times`."""
    pose_times = pose_times[np.isfinite(pose_times)]
    is_gap = np.diff(pose_times, prepend=-math.inf, append=math.inf) > 2 * MAX_POSE_AGE
    start_times = pose_times[is_gap[:-1]] - MAX_POSE_AGE
    end_times = pose_times[is_gap[1:]] + MAX_POSE_AGE
    return np.searchsorted(start_times, t, side="right") > np.searchsorted(end_times, t)


@allocating_kernel
def _mark_covered_positions(
    covered_mask: BoolArray,
    occupancy_map: RosMap,
    antenna_poses: FloatArray,
    positions: FloatArray,
    radius: float,
    max_depth: float,
) -> None:
    """Range search by bisection over `antenna_poses`, which are sorted by x."""
    for index in range(len(positions)):
        x, y = positions[index, 0], positions[index, 1]
        first_row = np.searchsorted(antenna_poses[:, 0], x - radius)
        end_row = np.searchsorted(antenna_poses[:, 0], x + radius)
        for row in range(first_row, end_row):
            if abs(antenna_poses[row, 1] - y) > radius:
                continue
            if (
                compute_effective_distance(occupancy_map, antenna_poses[row : row + 1], x, y, max_depth)
                <= radius
            ):
                covered_mask[index] = True
                break


@kernel
def compute_effective_distance(
    occupancy_map: RosMap, antenna_poses: FloatArray, x: float, y: float, max_depth: float
) -> float:
    """Return the smallest distance to (x, y), scaled by off-axis loss, from an antenna with line of sight.

    `antenna_poses` has rows of x, y, yaw and beamwidth. Line of sight is tested by ray marching in steps of
    half a cell, and ignores the last `max_depth` meters. Returns infinity if no antenna has it.
    """
    row_count, column_count = occupancy_map.cells.shape
    origin_x, origin_y, _ = occupancy_map.origin
    resolution = occupancy_map.resolution
    min_effective_distance = math.inf
    for index in range(len(antenna_poses)):
        antenna_x, antenna_y = antenna_poses[index, 0], antenna_poses[index, 1]
        dx, dy = x - antenna_x, y - antenna_y
        distance = math.hypot(dx, dy)
        off_axis_angle = math.atan2(dy, dx) - antenna_poses[index, 2]
        effective_distance = distance * compute_off_axis_range_factor(off_axis_angle, antenna_poses[index, 3])
        ray_length = 0.0
        while effective_distance < min_effective_distance and ray_length < distance - max_depth:
            row = math.floor((antenna_y + dy * ray_length / distance - origin_y) / resolution)
            column = math.floor((antenna_x + dx * ray_length / distance - origin_x) / resolution)
            is_on_map = 0 <= row < row_count and 0 <= column < column_count
            if not is_on_map or occupancy_map.cells[row, column] != FREE:
                effective_distance = math.inf
            ray_length += resolution / 2
        min_effective_distance = min(min_effective_distance, effective_distance)
    return min_effective_distance
