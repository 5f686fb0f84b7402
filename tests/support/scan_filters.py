"""Scan filters for `ReferenceSimulator.run` that remove returns."""

import math

import numpy as np


def create_dark_region_filter(simulator, contains, value=math.inf):
    """Return a filter that reports `value` for each beam whose end point satisfies `contains(x, y)`."""

    def filter_scan(scan):
        angles = simulator.yaw + scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        ranges = np.minimum(scan.ranges, 1000.0)
        x = simulator.position[0] + ranges * np.cos(angles)
        y = simulator.position[1] + ranges * np.sin(angles)
        return scan._replace(ranges=np.where(contains(x, y), value, scan.ranges))

    return filter_scan


def create_sentinel_filter(value):
    """Return a filter that reports `value` instead of +inf."""
    return lambda scan: scan._replace(ranges=np.where(np.isinf(scan.ranges), value, scan.ranges))


def create_outage_filter(value):
    """Return a filter that reports `value` for every beam."""
    return lambda scan: scan._replace(ranges=np.full(len(scan.ranges), value))
