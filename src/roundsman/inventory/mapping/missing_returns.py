"""Interpretation of lidar beams without a return.

Drivers report +inf, 0, NaN or `range_max` both for "nothing in range" and for a beam that failed, as on a
dark surface. Such a beam therefore never marks a cell `FREE`. A sector of consecutive missing returns marks
cells `ASSUMED_FREE` only if its neighbors, earlier scans or the map show that it is open. Otherwise it
revokes that assumption near the robot, and marks the unknown space that it meets as a `SHADOW` obstacle.
"""

import math

import numpy as np

from roundsman.core.jit import inline_kernel, kernel
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.grid import (
    MapLayers,
    OccupancyConfig,
)
from roundsman.inventory.mapping.missing_sectors import (
    FilterState,
    MissingReturnConfig,
    create_sector,
    is_near_horizon,
    is_sector_open,
)
from roundsman.inventory.mapping.occupancy import get_mapping_range
from roundsman.inventory.mapping.sector_insertion import insert_sector
from roundsman.inventory.messages import MAX_RANGE_FRACTION, Scan, is_outside_footprint

_BEARING_BIN_COUNT = 72


class MissingReturnFilter:
    """Separates a scan's returns from its missing returns, and maps the open space that those show."""

    def __init__(self, robot_radius: float, config: MissingReturnConfig = MissingReturnConfig()) -> None:
        self._robot_radius = robot_radius
        self._config = config
        self._longest_return = 0.0
        self._return_angle: float | None = None  # the total angle of the last accepted scan's returns
        self._start_pose: Pose2D | None = None
        self._is_at_start = True
        self._horizon_position = (math.inf, math.inf)
        self._missing_bearings = np.zeros(_BEARING_BIN_COUNT, np.bool_)

    def accept_scan(self, scan: Scan) -> bool:
        """Record `scan`, or return False if it shows that the lidar has failed.

        A scan without any return is plausible only if the returns before it faded out. Until the first
        return, it must also report +inf or `range_max`, because a stopped lidar reports 0 or NaN.
        """
        return_count, missing_count, max_range_count, longest_return = _count_beams(scan, self._robot_radius)
        if not return_count and not self._is_empty_scan_plausible(missing_count, max_range_count):
            return False
        self._return_angle = return_count * abs(scan.angle_increment)
        self._longest_return = max(self._longest_return, longest_return)
        return True

    def update(self, maps: MapLayers, pose: Pose2D, scan: Scan, occupancy_config: OccupancyConfig) -> None:
        """Update the `ASSUMED_FREE` and `SHADOW` cells from an accepted `scan` whose returns are mapped.

        `scan` must come from `remove_missing_returns`. The ranges of open sectors are set to +inf in place.
        """
        config = self._config
        self._start_pose = self._start_pose or pose
        self._is_at_start &= math.dist(pose[:2], self._start_pose[:2]) <= config.initial_radius
        rated_range = get_mapping_range(scan)
        longest_return = min(self._longest_return, rated_range)
        distance_since_horizon = math.dist(pose[:2], self._horizon_position)
        state = FilterState(
            config=config,
            occupancy_config=occupancy_config,
            robot_radius=self._robot_radius,
            rated_range=rated_range,
            longest_return=longest_return,
            horizon=max(longest_return, config.min_horizon_fraction * rated_range),
            is_at_start=self._is_at_start,
            has_recent_horizon=distance_since_horizon <= config.horizon_memory * rated_range,
            missing_bearings=self._missing_bearings,
        )
        has_horizon = _insert_sectors(maps, pose, scan, state)
        if has_horizon:
            self._horizon_position = pose[:2]

    def _is_empty_scan_plausible(self, missing_count: int, max_range_count: int) -> bool:
        if self._return_angle is None:
            return max_range_count > 0 or (self._config.assume_open and missing_count > 0)
        return missing_count > 0 and self._return_angle <= self._config.max_vanishing_angle


def remove_missing_returns(scan: Scan) -> Scan:
    """Return a copy of `scan` with NaN for every missing return."""
    is_missing = (scan.ranges == 0.0) | (scan.ranges >= MAX_RANGE_FRACTION * scan.range_max)
    return scan._replace(ranges=np.where(is_missing, math.nan, scan.ranges))


@inline_kernel
def _is_missing_return(scan: Scan, beam: int) -> bool:
    distance = scan.ranges[beam]
    return bool(distance == 0.0 or not distance < MAX_RANGE_FRACTION * scan.range_max)


@kernel
def _count_beams(scan: Scan, robot_radius: float) -> tuple[int, int, int, float]:
    """Count returns, missing returns, and those of them at the range limit; also return the longest range."""
    return_count = 0
    missing_count = 0
    max_range_count = 0
    longest_return = 0.0
    for beam in range(len(scan.ranges)):
        distance = scan.ranges[beam]
        if _is_missing_return(scan, beam):
            missing_count += 1
            max_range_count += distance > 0.0
        elif is_outside_footprint(scan, beam, distance, robot_radius):
            return_count += 1
            longest_return = max(longest_return, distance)
    return return_count, missing_count, max_range_count, longest_return


@kernel
def _insert_sectors(maps: MapLayers, pose: Pose2D, scan: Scan, state: FilterState) -> bool:
    """Classify each sector of missing returns, and apply it to the map and to `scan`.

    Return whether the scan shows the horizon: a surface that recedes out of range, or mostly no returns.
    """
    beam_count = len(scan.ranges)
    is_full_circle = (beam_count + 1.5) * abs(scan.angle_increment) >= math.tau
    start = 0
    while is_full_circle and start < beam_count and _is_missing_return(scan, start):
        start += 1  # begin at a return, so that the wraparound does not split a sector
    end = start + beam_count
    is_hall = _update_missing_bearings(pose, scan, state) >= state.config.hall_fraction * _BEARING_BIN_COUNT
    has_horizon = is_hall
    while start < end:
        stop = start
        while stop < end and _is_missing_return(scan, stop % beam_count):
            stop += 1
        if stop - start >= state.config.min_sector_beam_count:
            sector = create_sector(scan, start, stop, is_full_circle, state.config)
            is_open = is_sector_open(maps, pose, scan, sector, is_hall, state)
            has_horizon |= is_near_horizon(sector, state)
            insert_sector(maps, pose, sector, is_open, scan, state)
        start = stop + 1
    return has_horizon


@inline_kernel
def _update_missing_bearings(pose: Pose2D, scan: Scan, state: FilterState) -> int:
    """Update the bearing bins in the field of view, and return how many of all bins have no return."""
    bearings = state.missing_bearings
    bins_per_beam = min(
        math.ceil(abs(scan.angle_increment) * _BEARING_BIN_COUNT / math.tau), _BEARING_BIN_COUNT
    )
    for is_missing in (True, False):  # any return in a bin overrides its missing beams
        for beam in range(len(scan.ranges)):
            if _is_missing_return(scan, beam) == is_missing:
                angle = pose[2] + scan.angle_min + beam * scan.angle_increment
                first_bin = math.floor(angle / math.tau * _BEARING_BIN_COUNT)
                for index in range(first_bin, first_bin + bins_per_beam):
                    bearings[index % _BEARING_BIN_COUNT] = is_missing
    missing_count = 0
    for index in range(_BEARING_BIN_COUNT):
        missing_count += bearings[index]
    return missing_count
