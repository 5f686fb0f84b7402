"""The policy's observation: egocentric map views at four scales, lidar sectors and the last action.

The constants define the format of policy files. Changing one requires a new `OBSERVATION_VERSION`.
"""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import Pose2D, transform_point_by_axis
from roundsman.inventory.mapping.grid import (
    COVERED_COUNT,
    OBSERVED_COUNT,
    OCCUPIED_COUNT,
    UNCOVERED_OBSTACLE_COUNT,
    MapLayers,
)
from roundsman.inventory.messages import Scan, compute_beam_point, is_outside_footprint
from roundsman.inventory.policy.route_observer import ROUTES_SHAPE
from roundsman.inventory.robot import KinematicLimits

OBSERVATION_VERSION = 1
ROUTES_OBSERVATION_VERSION = 2  # adds `routes`
DECISION_PERIOD = 0.5  # seconds
OBSERVATION_RESOLUTION = 0.25  # meters per cell
BLOCK_SIZES = np.array([2, 5, 12, 24])  # cells per block side, at each scale
PIXEL_SCALE = 0.8  # pixel size over block size; below 1, so that a rotated view rarely skips a block
VIEW_SIZE = 16  # pixels per side
SECTOR_COUNT = 64
OBSERVATION_SHAPES: dict[str, tuple[int, ...]] = {
    "occupancy": (2 * len(BLOCK_SIZES), VIEW_SIZE, VIEW_SIZE),
    "radio": (2 * len(BLOCK_SIZES), VIEW_SIZE, VIEW_SIZE),
    "sensors": (SECTOR_COUNT + 3,),
}


class Observation(NamedTuple):
    """A batch of observations in [0, 1], as float32 arrays of shape (batch size, *OBSERVATION_SHAPES[name]).

    In each view, the column index increases forward and the row index increases to the left.
    """

    occupancy: FloatArray  # two channels per scale: observed fraction, obstacles
    radio: FloatArray  # two channels per scale: covered fraction, uncovered obstacles
    sensors: FloatArray  # obstacle proximity per sector, linear action, angular action, new tags
    routes: FloatArray  # see `route_observer`; empty unless it is requested

    def to_dict(self) -> dict[str, FloatArray]:
        """Return the arrays by name, as in a Gymnasium environment."""
        return {name: array for name, array in zip(self._fields, self, strict=True) if array.size}


def get_observation_shapes(has_routes: bool) -> dict[str, tuple[int, ...]]:
    return OBSERVATION_SHAPES | {"routes": ROUTES_SHAPE} if has_routes else OBSERVATION_SHAPES


def allocate_observation(batch_size: int, has_routes: bool = False) -> Observation:
    """Return an uninitialized batch."""
    # With two allocations, the allocator releases the pages and faults them in again at each step.
    views = np.empty((2, batch_size, *OBSERVATION_SHAPES["occupancy"]), np.float32)
    sensors = np.empty((batch_size, *OBSERVATION_SHAPES["sensors"]), np.float32)
    routes = np.empty((batch_size, *(ROUTES_SHAPE if has_routes else (0, 0))), np.float32)
    return Observation(views[0], views[1], sensors, routes)


@kernel
def encode_observation(
    batch: Observation,
    index: int,
    maps: MapLayers,
    pose: Pose2D,
    scan: Scan,
    limits: KinematicLimits,
    action: tuple[float, float],
    new_tag_count: int,
) -> None:
    """Write one robot's observation to row `index` of `batch`.

    `maps` must have `OBSERVATION_RESOLUTION` and `BLOCK_SIZES`. Both components of `action` are in [-1, 1].
    """
    for level in range(len(maps.block_sizes)):
        _encode_views(batch.occupancy[index], batch.radio[index], maps, level, pose)
    sensors = batch.sensors[index]
    _encode_sectors(sensors, scan, limits.radius)
    sensors[SECTOR_COUNT] = 0.5 + 0.5 * action[0]
    sensors[SECTOR_COUNT + 1] = 0.5 + 0.5 * action[1]
    sensors[SECTOR_COUNT + 2] = new_tag_count / (new_tag_count + 2.0)


@inline_kernel
def _encode_views(
    occupancy: FloatArray, coverage: FloatArray, maps: MapLayers, level: int, pose: Pose2D
) -> None:
    """Fill the channels of one scale by nearest-neighbor sampling of the block counts."""
    block_size = maps.block_sizes[level]
    block_counts = maps.block_counts[level]
    # Lengths are in blocks from here on.
    height = maps.occupancy.shape[0] / block_size
    width = maps.occupancy.shape[1] / block_size
    robot_x = (pose[0] - maps.origin_x) / (block_size * maps.resolution)
    robot_y = (pose[1] - maps.origin_y) / (block_size * maps.resolution)
    scaled_cos = PIXEL_SCALE * math.cos(pose[2])
    scaled_sin = PIXEL_SCALE * math.sin(pose[2])
    area_weight = np.float32(1.0 / block_size**2)
    obstacle_weight = np.float32(1.0 / math.sqrt(block_size) / 2.0)  # keeps small obstacles visible
    area_channel = 2 * level
    obstacle_channel = 2 * level + 1
    for row in range(VIEW_SIZE):
        left = row - (VIEW_SIZE - 1) / 2
        for column in range(VIEW_SIZE):
            forward = column - (VIEW_SIZE - 1) / 2
            x, y = transform_point_by_axis(robot_x, robot_y, scaled_cos, scaled_sin, forward, left)
            area_pixel = (area_channel, row, column)
            obstacle_pixel = (obstacle_channel, row, column)
            if 0.0 <= y < height and 0.0 <= x < width:
                counts = block_counts[np.uint32(y), np.uint32(x)]
                occupancy[area_pixel] = _normalize_count(counts[OBSERVED_COUNT], area_weight)
                occupancy[obstacle_pixel] = _normalize_count(counts[OCCUPIED_COUNT], obstacle_weight)
                coverage[area_pixel] = _normalize_count(counts[COVERED_COUNT], area_weight)
                coverage[obstacle_pixel] = _normalize_count(counts[UNCOVERED_OBSTACLE_COUNT], obstacle_weight)
            else:
                occupancy[area_pixel] = 0.0
                occupancy[obstacle_pixel] = 0.0
                coverage[area_pixel] = 0.0
                coverage[obstacle_pixel] = 0.0


@inline_kernel
def _normalize_count(cell_count: int, weight: np.float32) -> np.float32:
    return min(np.float32(cell_count) * weight, np.float32(1.0))


@inline_kernel
def _encode_sectors(sensors: FloatArray, scan: Scan, robot_radius: float) -> None:
    """Write 1 / (1 + clearance) of each sector's nearest return, or 0. Sector 0 is centered forward."""
    for sector in range(SECTOR_COUNT):
        sensors[sector] = 0.0
    for beam in range(len(scan.ranges)):
        distance = scan.ranges[beam]
        if distance < math.inf and is_outside_footprint(scan, beam, distance, robot_radius):
            bearing = scan.angle_min + beam * scan.angle_increment
            if scan.x or scan.y:
                x, y = compute_beam_point(scan, beam, distance)
                bearing = math.atan2(y, x)
                distance = math.hypot(x, y)
            # The offset exceeds 0.5 so that rounding error cannot move a beam on a sector boundary.
            sector = math.floor(bearing * (SECTOR_COUNT / math.tau) + 0.501) % SECTOR_COUNT
            sensors[sector] = max(sensors[sector], 1.0 / (1.0 + distance - robot_radius))
