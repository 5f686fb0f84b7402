"""Scans of a sweeping lidar against those of an instantaneous one, and the estimate of their timing."""

import math

import numpy as np
import pytest
from support.sweeping_lidar import SweepingLidar

from roundsman.inventory.adapters.ros.deskew import (
    SELF_RETURN_RANGE,
    compute_beam_angles,
    compute_scan_points,
    deskew_scan,
    find_returns,
)
from roundsman.inventory.adapters.ros.odometry_track import OdometryTrack
from roundsman.inventory.messages import Scan

# The sweep's period, the stamp's delay after its start, and whether the last beam is measured first.
DRIVERS = {"standard": (0.1, 0.0, False), "ld19": (0.1, 0.1, True), "rplidar": (0.18, 0.0, True)}
STRAIGHT_TRACK = OdometryTrack(np.array([-1.0, 1.0]), (np.array([-1.0, 1.0]), np.zeros(2), np.zeros(2)))


@pytest.mark.parametrize("driver", DRIVERS)
def test_deskewed_scan_is_that_of_the_middle_of_the_sweep(driver):
    period, delay, is_reversed = DRIVERS[driver]
    lidar = SweepingLidar(seed=10, duration=4, range_std=0.0, odometry_error=0.0)
    errors = []
    table = {"stamp_offset": -delay, "reversed": is_reversed}
    for t, source in lidar.iter_scans(period, delay, is_reversed, table):
        stamp, pose, scan, *_ = source.get_reading()
        assert stamp == pytest.approx(100 + t, abs=1e-6)
        assert pose[:2] == pytest.approx(lidar.get_poses(t)[:2], abs=0.002)
        errors.append(np.abs(scan.ranges - lidar.cast_beams(t, compute_beam_angles(scan))))
    assert np.mean(np.concatenate(errors) < 0.02) > 0.9


@pytest.mark.parametrize("driver", DRIVERS)
def test_timing_is_estimated_without_turning_the_stamps_back(driver):
    period, delay, is_reversed = DRIVERS[driver]
    stamps = []
    for _, source in SweepingLidar(seed=11, duration=25).iter_scans(period, delay, is_reversed, {}, 0.2):
        stamps.append(source.get_reading().stamp)
    assert source.timing == (pytest.approx(-delay, abs=0.021), is_reversed)
    assert np.diff(stamps) == pytest.approx(period, abs=1e-6)


def test_deskewing_keeps_a_thin_post_missing_returns_and_self_returns():
    ranges = np.full(360, 5.0)
    ranges[90] = 0.5  # at the left, measured 0.05 s before the middle of the sweep, so 5 cm farther back
    ranges[200:210] = math.inf
    ranges[300:310] = 0.24
    scan = Scan(ranges, 0.0, math.tau / 360, 0.1, 10.0)
    deskewed = deskew_scan(scan, ranges == 0.24, 0.0, 0.2 / 360, STRAIGHT_TRACK)
    near_points = compute_scan_points(deskewed, find_returns(deskewed) & (deskewed.ranges < 4))
    assert 1 <= len(near_points) <= 2
    assert np.abs(near_points - (-0.05, 0.5)).max() < 0.01
    assert np.isinf(deskewed.ranges[201:209]).all()
    assert (deskewed.ranges[301:309] == SELF_RETURN_RANGE).all()
