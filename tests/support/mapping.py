"""Noise-free scans, and maps built from them."""

import math

import numpy as np

from roundsman.inventory import Robot, Scan
from roundsman.inventory.mapping.grid import MAP_RESOLUTION, world_to_cell
from roundsman.inventory.mapping.mapper import Mapper
from support.reference_simulator import cast_rays

ROBOT = Robot()
ORIGIN = (0.0, 0.0, 0.0)
RANGE_MAX = 10.0


def create_scan(ranges):
    """Return a full-circle scan whose first beam points forward."""
    return Scan(np.array(ranges, np.float64), 0.0, math.tau / len(ranges), 0.05, RANGE_MAX)


def simulate_scan(walls, pose, beam_count=720):
    ranges = cast_rays(walls, np.array(pose[:2]), pose[2] + np.arange(beam_count) * math.tau / beam_count)
    return create_scan(np.where(ranges < RANGE_MAX, ranges, np.inf))


def build_mapper(walls, poses, resolution=MAP_RESOLUTION, robot=ROBOT, **mapper_options):
    """Return a mapper that has integrated one scan from each of `poses`."""
    mapper = Mapper(robot, resolution, **mapper_options)
    for pose in poses:
        assert mapper.update(pose, simulate_scan(walls, pose)) is not None
    return mapper


def get_occupancy(maps, x, y):
    return maps.occupancy[world_to_cell(maps, x, y)]


def get_proximity(maps, x, y):
    return maps.antenna_proximity[world_to_cell(maps, x, y)]
