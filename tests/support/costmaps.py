"""Small costmaps and roadmaps for the planning tests, built without a Pilot."""

import math

import numpy as np

from roundsman.inventory import Robot, Scan
from roundsman.inventory.mapping.costmap import CostmapConfig, create_costmap, invalidate_costmap
from roundsman.inventory.mapping.coverage import create_coverage_stencil
from roundsman.inventory.mapping.grid import FREE, NO_BLOCKS, create_maps
from roundsman.inventory.mapping.mapper import Mapper
from roundsman.inventory.planning.roadmap import invalidate_changed_tiles, update_stale_tiles
from support.reference_simulator import cast_rays, create_box_walls

ROBOT = Robot()
RESOLUTION = 0.1
OCCUPIED = 20
BEAM_COUNT = 720
# Walls lie on cell centers here, so the default band would end exactly on its second cell.
ONE_CELL_BAND_CONFIG = CostmapConfig(coverage_band_depth=1.0)
SHELF_ROOM_WALLS = create_box_walls(-3, -2, 4, 3) + create_box_walls(0.8, -1, 1.3, 1.8)
SHELF_ROOM_POSES = [(0.0, 0.0, 0.0), (3.0, 0.0, 0.0), (1.0, 2.4, 0.0), (1.0, -1.5, 0.0)]


def create_room_costmap(config=CostmapConfig()):
    """Return an 8 m square map with an empty, uncovered room: walls in rows and columns 10 and 69."""
    maps = create_maps(RESOLUTION, (0.0, 0.0), (8.0, 8.0))
    maps.occupancy[10:70, 10:70] = OCCUPIED
    maps.occupancy[11:69, 11:69] = FREE
    return create_costmap(maps, create_coverage_stencil(ROBOT, RESOLUTION), ROBOT.radius, config=config)


def create_scan(walls, pose, range_noise=0.0):
    """Return a full-circle scan of `walls` from `pose`. `range_noise` is added to the ranges."""
    increment = math.tau / BEAM_COUNT
    ranges = cast_rays(walls, np.array(pose[:2]), pose[2] + increment * np.arange(BEAM_COUNT))
    return Scan(ranges + range_noise, 0.0, increment, 0.1, 8.0)


def create_mapper():
    return Mapper(ROBOT, RESOLUTION, NO_BLOCKS)


def create_shelf_room_costmap():
    """Return the costmap of a room with one shelf, scanned from all four sides of the shelf."""
    mapper = create_mapper()
    for pose in SHELF_ROOM_POSES:
        assert mapper.update(pose, create_scan(SHELF_ROOM_WALLS, pose))
    return create_costmap(mapper.maps, mapper.stencil, ROBOT.radius)


def update_roadmap(roadmap):
    """Bring `roadmap` up to date, and return the number of tile updates."""
    invalidate_costmap(roadmap.costmap)
    invalidate_changed_tiles(roadmap)
    return update_stale_tiles(roadmap, 10**9)
