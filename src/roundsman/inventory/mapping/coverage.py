"""The writer of the RFID coverage layer: the closest approach of an antenna to each cell in line of sight."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.inventory.geometry.transforms import Pose2D, transform_point
from roundsman.inventory.mapping.grid import (
    COVERED_COUNT,
    COVERED_PROXIMITY,
    FREE,
    MAX_PROXIMITY,
    NO_PROXIMITY,
    UNCOVERED_OBSTACLE_COUNT,
    UNKNOWN,
    MapLayers,
    get_square_slices,
    is_interior_cell,
    update_block_counts,
    world_to_cell,
)
from roundsman.inventory.rfid.antenna import compute_off_axis_range_factor
from roundsman.inventory.robot import Robot

_PROXIMITY_SCALE = MAX_PROXIMITY - COVERED_PROXIMITY  # proximity units per reliable read distance
_CENTER_TOLERANCE = 0.05  # meters; an antenna this near the robot's center counts as centered


class CoverageConfig(NamedTuple):
    """The extent of the coverage that one antenna pose records."""

    # Of the read range. The weakest tags need half of it, and tags lie behind the surface.
    reliable_read_fraction: float = 0.32
    min_read_clearance: float = 0.1  # meters that the reliable read distance extends past the robot's edge
    stencil_radius_scale: float = 1.7  # reliable read distances


class CoverageStencil(NamedTuple):
    """The cells around an antenna, sorted by distance, and precomputed rays that reach all of them.

    Index `len(offsets)` is a sentinel at infinite distance, which terminates each ray.
    """

    reliable_read_distance: float  # meters within which a cell counts as covered
    radius: float  # meters within which proximity is recorded
    offsets: IntArray  # [index, (row, column)], relative to the antenna's cell
    distances: FloatArray  # [index], in meters
    proximities: IntArray  # [index]: the proximity that an omnidirectional antenna records
    rays: IntArray  # [ray, step]: indices
    visible_mask: BoolArray  # [index]: the output buffer of `compute_visibility`
    antenna_mounts: FloatArray  # as `Robot.antenna_mounts`


def create_coverage_stencil(
    robot: Robot, resolution: float, config: CoverageConfig = CoverageConfig()
) -> CoverageStencil:
    """Return the stencil of `robot` for maps with `resolution` meters per cell."""
    reliable_read_distance = max(
        config.reliable_read_fraction * robot.read_range, robot.half_width + config.min_read_clearance
    )
    radius = config.stencil_radius_scale * reliable_read_distance
    offsets, distances, rays = _precompute_rays(radius, resolution)
    proximities = np.floor(MAX_PROXIMITY - _PROXIMITY_SCALE * distances[:-1] / reliable_read_distance)
    return CoverageStencil(
        reliable_read_distance=reliable_read_distance,
        radius=radius,
        offsets=offsets,
        distances=distances,
        proximities=proximities.astype(np.uint8),
        rays=rays,
        visible_mask=np.zeros(len(distances), np.bool_),
        antenna_mounts=robot.antenna_mounts,
    )


@cache
def _precompute_rays(radius: float, resolution: float) -> tuple[IntArray, FloatArray, IntArray]:
    """Return the `offsets`, `distances` and `rays` of a stencil."""
    half_size = math.ceil(radius / resolution) + 1
    size = 2 * half_size + 1
    offsets = np.mgrid[-half_size : half_size + 1, -half_size : half_size + 1].reshape(2, -1).T
    distances = np.hypot(*offsets.T) * resolution
    cell_count = np.count_nonzero(distances <= radius)  # also the sentinel index
    order = np.argsort(distances, kind="stable")[:cell_count]
    stencil_indices = np.full(len(offsets), cell_count, np.int32)
    stencil_indices[order] = np.arange(cell_count)
    ray_count = 8 * half_size
    rays = np.full((ray_count, size), cell_count, np.int32)
    for ray_index in range(ray_count):
        cells = _trace_ray((ray_index + 0.5) * math.tau / ray_count, half_size) + half_size
        rays[ray_index, :-1] = stencil_indices[cells[:, 0] * size + cells[:, 1]]
    return np.ascontiguousarray(offsets[order]), np.append(distances[order], math.inf), rays


def _trace_ray(angle: float, half_size: int) -> IntArray:
    """Return the (row, column) offsets of 2 * `half_size` cells along a ray (Amanatides-Woo traversal).

    Each step changes either the row or the column, so the ray cannot pass between diagonal wall cells.
    """
    direction = np.array([math.sin(angle), math.cos(angle)])
    crossing_distances = (np.arange(half_size) + 0.5) / np.abs(direction)[:, None]  # [axis, grid line]
    step_axes = np.argsort(crossing_distances, axis=None) // half_size
    steps = np.eye(2, dtype=int)[step_axes] * np.sign(direction).astype(int)
    return np.asarray(np.cumsum(steps, axis=0))


def is_heading_dependent(stencil: CoverageStencil) -> bool:
    """Return whether rotating in place changes the coverage: no antenna is omnidirectional and centered."""
    x, y, _, beamwidth = stencil.antenna_mounts.T
    return not np.any((beamwidth == 0) & (np.hypot(x, y) < _CENTER_TOLERANCE))


@inline_kernel
def compute_visibility(
    maps: MapLayers, stencil: CoverageStencil, row: int, column: int, radius: float
) -> int:
    """Cast the stencil's rays from a cell, and set `visible_mask` for the cells within `radius` meters.

    Return the number of those cells, which are the first of the stencil. A ray continues through an
    obstacle's cells but never leaves it, because the far side is a separate surface.
    """
    cell_count = 0
    while stencil.distances[cell_count] <= radius:
        stencil.visible_mask[cell_count] = False
        cell_count += 1
    stencil.visible_mask[0] = is_interior_cell(maps, row, column)
    for ray in range(len(stencil.rays)):
        is_in_obstacle = False
        for step in range(stencil.rays.shape[1]):
            index = np.uint32(stencil.rays[ray, step])
            if index >= cell_count:
                break
            ray_row = row + stencil.offsets[index, 0]
            ray_column = column + stencil.offsets[index, 1]
            if not is_interior_cell(maps, ray_row, ray_column):
                break
            value = maps.occupancy[np.uint64(ray_row), np.uint64(ray_column)]
            if value == UNKNOWN or (is_in_obstacle and value <= FREE):
                break
            is_in_obstacle = value > 0
            stencil.visible_mask[index] = True
    return cell_count


@inline_kernel
def get_closest_pass_distance(maps: MapLayers, row: int, column: int) -> float:
    """Return the closest approach of an antenna to a cell, in reliable read distances, or infinity."""
    proximity = maps.antenna_proximity[row, column]
    return (MAX_PROXIMITY - proximity) / _PROXIMITY_SCALE if proximity != NO_PROXIMITY else math.inf


def convert_to_proximity(pass_distance: float) -> int:
    """Return the `antenna_proximity` of a pass at `pass_distance` reliable read distances."""
    return max(int(MAX_PROXIMITY - _PROXIMITY_SCALE * pass_distance), NO_PROXIMITY + 1)


def convert_to_pass_distances(proximities: IntArray) -> FloatArray:
    """Return `get_closest_pass_distance` for an array of `antenna_proximity` values."""
    return np.where(proximities == NO_PROXIMITY, math.inf, (MAX_PROXIMITY - proximities) / _PROXIMITY_SCALE)


@inline_kernel
def insert_coverage(maps: MapLayers, stencil: CoverageStencil, pose: Pose2D) -> None:
    """Record the coverage of every antenna, with the robot at `pose`."""
    mounts = stencil.antenna_mounts
    for antenna in range(len(mounts)):
        x, y = transform_point(pose, mounts[antenna, 0], mounts[antenna, 1])
        _insert_antenna_coverage(maps, stencil, (x, y, pose[2] + mounts[antenna, 2]), mounts[antenna, 3])


@inline_kernel
def _insert_antenna_coverage(
    maps: MapLayers, stencil: CoverageStencil, antenna_pose: Pose2D, beamwidth: float
) -> None:
    antenna_row, antenna_column = world_to_cell(maps, antenna_pose[0], antenna_pose[1])
    cell_count = compute_visibility(maps, stencil, antenna_row, antenna_column, stencil.radius)
    for index in range(cell_count):
        if not stencil.visible_mask[index]:
            continue
        row_offset = stencil.offsets[index, 0]
        column_offset = stencil.offsets[index, 1]
        proximity = stencil.proximities[index]
        if beamwidth:
            off_axis_angle = math.atan2(row_offset, column_offset) - antenna_pose[2]
            distance = stencil.distances[index] * compute_off_axis_range_factor(off_axis_angle, beamwidth)
            if distance > stencil.radius:
                continue
            proximity = np.uint8(MAX_PROXIMITY - _PROXIMITY_SCALE * distance / stencil.reliable_read_distance)
        _increase_proximity(maps, antenna_row + row_offset, antenna_column + column_offset, proximity)


@inline_kernel
def _increase_proximity(maps: MapLayers, row: int, column: int, proximity: int) -> None:
    """Raise a cell's proximity to at least `proximity`, and update the block counts."""
    previous_proximity = maps.antenna_proximity[row, column]
    maps.antenna_proximity[row, column] = max(previous_proximity, proximity)
    if previous_proximity < COVERED_PROXIMITY <= proximity:
        update_block_counts(maps, row, column, COVERED_COUNT, 1)
        if maps.occupancy[row, column] > 0:
            update_block_counts(maps, row, column, UNCOVERED_OBSTACLE_COUNT, -1)


def downgrade_coverage(maps: MapLayers, x: float, y: float, radius: float, min_pass_distance: float) -> None:
    """Within `radius` meters of (`x`, `y`), record no pass as closer than `min_pass_distance`.

    `min_pass_distance` is in reliable read distances. The block counts are not updated.
    """
    proximities = maps.antenna_proximity[get_square_slices(maps, x, y, radius)]
    np.minimum(proximities, convert_to_proximity(min_pass_distance), out=proximities)


def erase_coverage(maps: MapLayers, stencil: CoverageStencil, x: float, y: float) -> None:
    """Erase all coverage that the robot can have recorded at (`x`, `y`). The block counts are not updated."""
    max_antenna_offset = float(np.abs(stencil.antenna_mounts[:, :2]).max())
    maps.antenna_proximity[get_square_slices(maps, x, y, stencil.radius + max_antenna_offset)] = NO_PROXIMITY
