"""Removes the distortion of a scan that was swept while the robot moved."""

from typing import NamedTuple

import numpy as np

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.inventory.adapters.ros.odometry_track import OdometryTrack
from roundsman.inventory.messages import MAX_RANGE_FRACTION, Scan

SELF_RETURN_RANGE = 1e-3  # m; neither an obstacle nor a missing return


class DeskewConfig(NamedTuple):
    max_surface_step: float = 0.1  # relative change of range between neighboring beams on one surface
    max_beam_gap: float = 1.0  # beams from the nearest measurement, beyond which a direction is unobserved


def find_returns(scan: Scan) -> BoolArray:
    """Return which beams ended on a surface."""
    ranges = scan.ranges
    return np.asarray(
        (ranges > 0) & (ranges >= scan.range_min) & (ranges < MAX_RANGE_FRACTION * scan.range_max)
    )


def compute_beam_angles(scan: Scan) -> FloatArray:
    return np.asarray(scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges)))


def compute_scan_points(scan: Scan, is_selected: BoolArray) -> FloatArray:
    """Return the (n, 2) ends of the selected beams, in the robot's frame."""
    angles = compute_beam_angles(scan)[is_selected]
    ranges = scan.ranges[is_selected]
    return np.column_stack([scan.x + ranges * np.cos(angles), scan.y + ranges * np.sin(angles)])


def compute_beam_times(beam_count: int, beam_interval: float) -> FloatArray:
    """Return each beam's time in seconds after the middle of the sweep."""
    return (np.arange(beam_count) - (beam_count - 1) / 2) * beam_interval


def deskew_scan(
    scan: Scan,
    is_self_return: BoolArray,
    stamp: float,
    beam_interval: float,
    track: OdometryTrack,
    config: DeskewConfig = DeskewConfig(),
) -> Scan:
    """Return `scan` as if all its beams had been measured at `stamp`, the middle of the sweep.

    `beam_interval` is the time from each beam to the one with the next index, and may be negative. A turn
    stretches or compresses the field of view, so the angles change as well as the ranges.
    """
    lidar_track = track.attach_frame((scan.x, scan.y, 0.0))
    beam_count = len(scan.ranges)
    x, y, yaw = lidar_track.interpolate(stamp + compute_beam_times(beam_count, beam_interval))
    center_x, center_y, center_yaw = lidar_track.interpolate(np.array(stamp))
    directions = compute_beam_angles(scan) + yaw
    angle_increment = float(directions[-1] - directions[0]) / max(beam_count - 1, 1)
    is_stationary = not (np.ptp(x) or np.ptp(y) or np.ptp(yaw))
    if is_stationary or angle_increment * scan.angle_increment <= 0:
        return scan

    # Returns from the robot itself move with the lidar, and must not be displaced into free space.
    is_return = find_returns(scan) & ~is_self_return
    ranges = np.where(is_self_return, SELF_RETURN_RANGE, scan.ranges)
    cos, sin = np.cos(directions), np.sin(directions)
    along = ranges + (x - center_x) * cos + (y - center_y) * sin
    across = (y - center_y) * cos - (x - center_x) * sin
    parallax = np.where(is_return, np.arctan2(across, along), 0.0)
    max_range = np.nextafter(MAX_RANGE_FRACTION * scan.range_max, 0)
    ranges = np.where(is_return, np.clip(np.hypot(along, across), scan.range_min, max_range), ranges)
    indices = (directions + parallax - directions[0]) / angle_increment
    return scan._replace(
        ranges=_resample_ranges(indices, ranges, is_return, config),
        angle_min=float(directions[0] - center_yaw),
        angle_increment=angle_increment,
    )


def _resample_ranges(
    indices: FloatArray, ranges: FloatArray, is_return: BoolArray, config: DeskewConfig
) -> FloatArray:
    """Return the range at each integer beam index, given `ranges` at the fractional `indices`."""
    order = np.argsort(indices, kind="stable")
    indices, ranges, is_return = indices[order], ranges[order], is_return[order]
    beams = np.arange(len(ranges))
    after = np.clip(np.searchsorted(indices, beams), 1, len(beams) - 1)
    before = after - 1
    nearest = np.where(beams - indices[before] < indices[after] - beams, before, after)
    resampled = np.where(np.abs(indices[nearest] - beams) <= config.max_beam_gap, ranges[nearest], np.nan)

    # The inverse range of a straight surface is nearly linear in the angle, even at a grazing one.
    inverse = 1 / np.where(is_return, ranges, np.nan)
    is_surface = np.abs(inverse[after] - inverse[before]) < config.max_surface_step * inverse[after]
    is_surface &= (beams >= indices[0]) & (beams <= indices[-1])
    resampled[is_surface] = 1 / np.interp(beams[is_surface], indices, inverse)

    # A thin object that parallax has moved in front of the background keeps a beam.
    return_beams = np.rint(indices[is_return]).astype(int).clip(0, len(beams) - 1)
    min_ranges = np.full(len(beams), np.inf)
    np.minimum.at(min_ranges, return_beams, ranges[is_return])
    is_explained = (resampled > 0) & (resampled <= (1 + config.max_surface_step) * min_ranges)
    return np.where(np.isfinite(min_ranges) & ~is_explained, min_ranges, resampled)
