"""Which shelf heights a robot's antennas can read, from their heights, pitches and patterns."""

import itertools
import math

import numpy as np

from roundsman.inventory.rfid.antenna import compute_off_axis_range_factor
from roundsman.inventory.robot import MIN_PASSAGE_CLEARANCE, Robot

HEIGHT_STEP = 0.1  # m
MAX_RANGE_FRACTION = 0.7  # of the read range; beyond it, about one tag in six is missed
STANDOFFS = (0.15, 0.4, 0.7, 1.0)  # m from the robot's passage to a tag, at which an aisle lets it read


def find_unreadable_heights(robot: Robot) -> list[tuple[float, float]]:
    """Return the intervals of `robot.shelf_heights`, in meters, that no antenna reads reliably."""
    lowest, highest = sorted(robot.shelf_heights)
    heights = np.linspace(lowest, highest, round((highest - lowest) / HEIGHT_STEP) + 1).round(2).tolist()
    max_distance = MAX_RANGE_FRACTION * robot.read_range
    groups = itertools.groupby(heights, lambda height: _compute_min_distance(robot, height) > max_distance)
    runs = [list(group) for is_unreadable, group in groups if is_unreadable]
    return [(run[0], run[-1]) for run in runs]


def describe_unreadable_heights(robot: Robot) -> str:
    """Return a sentence about the unreadable heights, or an empty string if there are none."""
    intervals = " and ".join(f"{start:.1f} to {end:.1f} m" for start, end in find_unreadable_heights(robot))
    if not intervals:
        return ""
    return (
        f"The antennas cannot reliably read stock at heights of {intervals}. "
        "Add or tilt an antenna, or set robot.shelf_heights if no stock is there."
    )


def _compute_min_distance(robot: Robot, height: float) -> float:
    """Return the least on-axis distance with the same loss as a tag at `height` that an antenna faces."""
    distances = []
    for (z, pitch), beamwidth in zip(robot.antenna_elevations, robot.antenna_mounts[:, 3], strict=True):
        for standoff in STANDOFFS:
            horizontal_distance = robot.half_width + MIN_PASSAGE_CLEARANCE + standoff
            off_axis_angle = math.atan2(z - height, horizontal_distance) - pitch
            range_factor = compute_off_axis_range_factor(off_axis_angle, beamwidth)
            distances.append(math.hypot(horizontal_distance, z - height) * range_factor)
    return min(distances)
