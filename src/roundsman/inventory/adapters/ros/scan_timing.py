"""Estimates when a lidar really measures its beams, by comparing its scans with the odometry.

A wrong time displaces a scan in proportion to the turn rate. Two scans that were taken at different turn
rates therefore agree only under the right stamp offset and sweep direction.
"""

import math
from collections import deque
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.inventory.adapters.ros.config import MAX_STAMP_OFFSET, LidarGeometryConfig
from roundsman.inventory.adapters.ros.deskew import compute_beam_angles, compute_beam_times, find_returns
from roundsman.inventory.adapters.ros.odometry_track import OdometryTrack
from roundsman.inventory.messages import Scan


class ScanTimingConfig(NamedTuple):
    """Times are in seconds and distances in meters."""

    offset_step: float = 0.01
    max_positive_offset: float = 0.1  # drivers stamp late rather than early
    pair_interval: float = 0.35  # between the two scans that are compared
    max_pair_interval: float = 0.8
    min_turn_rate_change: float = 0.4  # rad/s between them
    turn_rate_window: float = 0.2
    point_count: int = 48
    min_point_range: float = 0.8
    max_residual: float = 0.15  # a greater one is an occlusion or a person
    min_pair_count: int = 8
    sufficient_pair_count: int = 14  # for a count to begin
    max_pair_count: int = 60  # after which the estimate is final
    min_t_statistic: float = 4.0  # of the improvement, for the estimate to change


class ScanTiming(NamedTuple):
    stamp_offset: float  # s to add to a stamp, to get the time at which the sweep began
    is_reversed: bool  # whether the last beam is measured first


class TimedScan(NamedTuple):
    """`stamp` is the middle of the sweep and `beam_interval` its time increment, both as the driver says."""

    stamp: float
    beam_interval: float
    scan: Scan
    is_self_return: BoolArray


class ScanTimingEstimator:
    """`timing` starts as the message states it, and changes on significant evidence unless it is set."""

    def __init__(self, settings: LidarGeometryConfig, config: ScanTimingConfig = ScanTimingConfig()) -> None:
        self._config = config
        offsets = [settings.stamp_offset]
        if settings.stamp_offset is None:
            steps = np.arange(-MAX_STAMP_OFFSET, config.max_positive_offset + 1e-9, config.offset_step)
            offsets = (steps.round(3) + 0.0).tolist()
        directions = [False, True] if settings.reversed is None else [settings.reversed]
        self._candidates = [ScanTiming(offset or 0.0, flag) for flag in directions for offset in offsets]
        self._offsets = np.array([[offset] for offset, _ in self._candidates])
        self._signs = np.array([[-1.0 if is_reversed else 1.0] for _, is_reversed in self._candidates])
        self._scans: deque[TimedScan] = deque()
        self._costs: list[FloatArray] = []  # for each pair of scans, by candidate
        self.timing = ScanTiming(settings.stamp_offset or 0.0, bool(settings.reversed))

    @property
    def is_final(self) -> bool:
        return self._has_pairs(self._config.max_pair_count)

    @property
    def is_sufficient(self) -> bool:
        return self._has_pairs(self._config.sufficient_pair_count)

    def _has_pairs(self, min_count: int) -> bool:
        return len(self._candidates) == 1 or len(self._costs) >= min_count

    def add_scan(self, scan: TimedScan, track: OdometryTrack) -> None:
        """Compare at most one pair of earlier scans: those whose sweeps `track` covers under every offset."""
        config = self._config
        scans = self._scans
        if scans and scan.stamp <= scans[-1].stamp:  # the clock has restarted
            scans.clear()
        scans.append(scan)
        margin = config.turn_rate_window + abs(scan.beam_interval) * len(scan.scan.ranges) / 2
        while scans and scans[0].stamp - MAX_STAMP_OFFSET - margin < track.stamps[0]:
            scans.popleft()
        second = next(
            (other for other in scans if other.stamp >= scans[0].stamp + config.pair_interval), None
        )
        if second is None or second.stamp + config.max_positive_offset + margin > track.stamps[-1]:
            return
        first = scans.popleft()
        turn_rate_change = self._get_turn_rate(second, track) - self._get_turn_rate(first, track)
        is_informative = abs(turn_rate_change) >= config.min_turn_rate_change
        if not is_informative or second.stamp - first.stamp > config.max_pair_interval:
            return
        while scans[0] is not second:  # overlapping pairs would not be independent samples
            scans.popleft()
        costs = self._compute_costs(first, second, track)
        if costs is not None:
            self._costs.append(costs)
            self._update_timing()

    def _get_turn_rate(self, scan: TimedScan, track: OdometryTrack) -> float:
        window = self._config.turn_rate_window
        start = scan.stamp + self.timing.stamp_offset - window / 2
        return track.get_motion(start, start + window)[2] / window

    def _compute_costs(self, first: TimedScan, second: TimedScan, track: OdometryTrack) -> FloatArray | None:
        """Return, for each candidate, how far the returns of `second` lie from the surfaces of `first`."""
        config = self._config
        scan = second.scan
        is_usable = find_returns(scan) & ~second.is_self_return & (scan.ranges > config.min_point_range)
        beams = np.flatnonzero(is_usable)
        if len(beams) < config.point_count:
            return None
        beams = beams[np.linspace(0, len(beams) - 1, config.point_count).astype(int)]
        lidar_track = track.attach_frame((scan.x, scan.y, 0.0))
        beam_times = compute_beam_times(len(scan.ranges), second.beam_interval)[beams]
        x, y, yaw = lidar_track.interpolate(second.stamp + self._offsets + self._signs * beam_times)
        directions = yaw + compute_beam_angles(scan)[beams]
        point_x = x + scan.ranges[beams] * np.cos(directions)
        point_y = y + scan.ranges[beams] * np.sin(directions)

        # The beam of `first` that points at a position depends on the time of that beam, so iterate.
        scan = first.scan
        middle_index = (len(scan.ranges) - 1) / 2
        middle_angle = scan.angle_min + middle_index * scan.angle_increment
        index_offsets = np.zeros((len(self._candidates), 1))
        for _ in range(3):
            times = first.stamp + self._offsets + self._signs * first.beam_interval * index_offsets
            x, y, yaw = lidar_track.interpolate(times)
            bearings = np.arctan2(point_y - y, point_x - x) - yaw - middle_angle
            index_offsets = ((bearings + math.pi) % math.tau - math.pi) / scan.angle_increment
        ranges = np.where(find_returns(scan) & ~first.is_self_return, scan.ranges, np.nan)
        beam_indices = np.arange(len(ranges))
        measured = np.interp(index_offsets + middle_index, beam_indices, ranges, left=np.nan, right=np.nan)
        residuals = np.abs(np.hypot(point_x - x, point_y - y) - measured)
        return np.asarray(np.fmin(residuals, config.max_residual).mean(axis=1))

    def _update_timing(self) -> None:
        costs = np.array(self._costs)
        if len(costs) < self._config.min_pair_count:
            return
        best_index = int(costs.mean(axis=0).argmin())
        gains = costs[:, self._candidates.index(self.timing)] - costs[:, best_index]
        if gains.mean() > self._config.min_t_statistic * gains.std(ddof=1) / math.sqrt(len(gains)):
            self.timing = self._candidates[best_index]
