"""Integration of lidar scans into the occupancy layer, by ray tracing with integer evidence counts."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import IntArray
from roundsman.inventory.geometry.transforms import Pose2D, transform_point, transform_point_by_axis
from roundsman.inventory.mapping.grid import (
    ASSUMED_FREE,
    COVERED_PROXIMITY,
    FREE,
    HIT_OFFSET_SCALE,
    OBSERVED_COUNT,
    OCCUPIED_COUNT,
    PRIOR_FREE,
    SHADOW,
    UNCOVERED_OBSTACLE_COUNT,
    UNKNOWN,
    MapLayers,
    OccupancyConfig,
    cell_to_world,
    get_hit_position,
    get_neighborhood_ranges,
    is_interior_cell,
    update_block_counts,
    world_to_cell,
)
from roundsman.inventory.messages import MAX_RANGE_FRACTION, Scan, is_outside_footprint, is_valid_range

MAX_MAPPING_RANGE = 15.0  # meters; longer beams are truncated

_FRACTION_BITS = 20  # of the fixed-point cell coordinates in ray tracing
_MAX_HIT_OFFSET = 127  # the int8 limit
_CELL_DIAGONAL = 1.5  # cells, rounded up
_MIN_WINDOW_DISTANCE = 0.1  # meters; with the next limit, bounds the number of beams in a clearing window
_MAX_WINDOW_BEAM_COUNT = 100.0


class Ray(NamedTuple):
    """A lidar beam in the map frame."""

    x: float  # the lidar's position
    y: float
    cos: float  # the unit direction
    sin: float
    beam: int  # index into `Scan.ranges`


@inline_kernel
def get_mapping_range(scan: Scan) -> float:
    """Return the distance in meters below which a range is mapped as a hit."""
    return min(MAX_MAPPING_RANGE, MAX_RANGE_FRACTION * scan.range_max)


@inline_kernel
def insert_scan(
    maps: MapLayers, pose: Pose2D, scan: Scan, robot_radius: float, config: OccupancyConfig
) -> None:
    """Clear the cells under the robot and along each valid beam, and add evidence where a beam hits."""
    lidar_x, lidar_y = transform_point(pose, scan.x, scan.y)
    if not is_interior_cell(maps, *world_to_cell(maps, lidar_x, lidar_y)):
        return
    _clear_footprint(maps, pose[0], pose[1], robot_radius)
    mapping_range = get_mapping_range(scan)
    cos = math.cos(pose[2] + scan.angle_min)
    sin = math.sin(pose[2] + scan.angle_min)
    cos_increment = math.cos(scan.angle_increment)
    sin_increment = math.sin(scan.angle_increment)
    for beam in range(len(scan.ranges)):
        distance = scan.ranges[beam]
        if is_outside_footprint(scan, beam, distance, robot_radius):
            length = min(distance, mapping_range)
            end_x, end_y = lidar_x + length * cos, lidar_y + length * sin
            if is_interior_cell(maps, *world_to_cell(maps, end_x, end_y)):
                _clear_ray(maps, Ray(lidar_x, lidar_y, cos, sin, beam), length, scan, config)
                if distance < mapping_range:
                    _insert_hit(maps, end_x, end_y, config)
        # Rotating the direction is faster than evaluating a cosine and a sine per beam.
        cos, sin = transform_point_by_axis(0.0, 0.0, cos_increment, sin_increment, cos, sin)


@inline_kernel
def _clear_footprint(maps: MapLayers, x: float, y: float, robot_radius: float) -> None:
    """Mark the cells under the robot `FREE`, except those with obstacle evidence."""
    center_row, center_column = world_to_cell(maps, x, y)
    cell_radius = int(robot_radius / maps.resolution) + 1
    rows, columns = get_neighborhood_ranges(maps, center_row, center_column, cell_radius)
    for row in rows:
        for column in columns:
            if maps.occupancy[row, column] in (UNKNOWN, PRIOR_FREE, ASSUMED_FREE, SHADOW):
                cell_x, cell_y = cell_to_world(maps, row, column)
                if (cell_x - x) ** 2 + (cell_y - y) ** 2 <= robot_radius**2:
                    _set_occupancy(maps, row, column, FREE)


@inline_kernel
def _clear_ray(maps: MapLayers, ray: Ray, length: float, scan: Scan, config: OccupancyConfig) -> None:
    """Clear the cells along `length` meters of `ray`, with a fixed-point digital differential analyzer."""
    scale = 1 << _FRACTION_BITS
    major_component = max(abs(ray.cos), abs(ray.sin))
    start = (
        int((ray.y - maps.origin_y) / maps.resolution * scale),
        int((ray.x - maps.origin_x) / maps.resolution * scale),
    )
    increment = (int(ray.sin / major_component * scale), int(ray.cos / major_component * scale))
    step_count = int(length * major_component / maps.resolution + 0.5)
    step = _skip_free_cells(maps.occupancy, start, increment, 0, step_count)
    while step < step_count:
        row = (start[0] + step * increment[0]) >> _FRACTION_BITS
        column = (start[1] + step * increment[1]) >> _FRACTION_BITS
        value = maps.occupancy[row, column]
        if value <= UNKNOWN or value == SHADOW:
            maps.occupancy[row, column] = FREE
            update_block_counts(maps, row, column, OBSERVED_COUNT, 1)
        elif is_surface_refuted(maps, row, column, ray, scan, config):
            _set_occupancy(maps, row, column, value - 1 if value > 1 else FREE)
        step = _skip_free_cells(maps.occupancy, start, increment, step + 1, step_count)


@inline_kernel
def _skip_free_cells(
    occupancy: IntArray, start: tuple[int, int], increment: tuple[int, int], step: int, step_count: int
) -> int:
    """Return the first step from `step` on whose cell is not `FREE`. This is the hot loop of mapping.

    `start` and `increment` are fixed-point (row, column) pairs.
    """
    row = start[0] + step * increment[0]
    column = start[1] + step * increment[1]
    while (
        step < step_count
        and occupancy[np.uint64(row >> _FRACTION_BITS), np.uint64(column >> _FRACTION_BITS)] == FREE
    ):
        row += increment[0]
        column += increment[1]
        step += 1
    return step


@inline_kernel
def is_surface_refuted(
    maps: MapLayers, row: int, column: int, ray: Ray, scan: Scan, config: OccupancyConfig
) -> bool:
    """Return whether `ray` and its neighboring beams all pass through an occupied cell's hit position.

    Crossing the cell is not sufficient: beams do that beside every thin leg, corner and grazed wall.
    """
    hit_x, hit_y = get_hit_position(maps, row, column)
    hit_distance, lateral_offset = transform_point_by_axis(
        0.0, 0.0, ray.cos, -ray.sin, hit_x - ray.x, hit_y - ray.y
    )
    # A moving obstacle can drag the hit position out of its cell, away from every beam that crosses the cell.
    max_offset = max(abs(maps.hit_offset[row, column, 0]), abs(maps.hit_offset[row, column, 1]))
    drift = max(max_offset / HIT_OFFSET_SCALE - 0.5, 0.0) * maps.resolution * _CELL_DIAGONAL
    if abs(lateral_offset) > config.clearing_half_width + drift:
        return False
    if hit_distance > config.max_clearing_range and maps.occupancy[row, column] == config.max_evidence:
        return False
    beam_spacing = max(hit_distance, _MIN_WINDOW_DISTANCE) * abs(scan.angle_increment)
    half_window = 1 + int(min((config.clearing_window + drift) / beam_spacing, _MAX_WINDOW_BEAM_COUNT))
    for beam in range(max(ray.beam - half_window, 0), min(ray.beam + half_window + 1, len(scan.ranges))):
        distance = scan.ranges[beam]
        if is_valid_range(scan, distance):
            if distance < hit_distance + config.clearing_depth:
                return False
        elif hit_distance < scan.range_min + config.clearing_depth:  # the surface may be too near to measure
            return False
    return True


@inline_kernel
def _insert_hit(maps: MapLayers, x: float, y: float, config: OccupancyConfig) -> None:
    """Add evidence for a hit at (`x`, `y`), and update the exponential moving average of the hit position."""
    row, column = world_to_cell(maps, x, y)
    if maps.occupancy[row, column] == SHADOW:
        maps.occupancy[row, column] = UNKNOWN
    if maps.occupancy[row, column] <= 0:
        row, column = _associate_hit(maps, row, column, x, y, config)
    evidence = max(maps.occupancy[row, column], 0)
    if evidence > 0:
        mean_x, mean_y = get_hit_position(maps, row, column)
        x = mean_x + config.hit_smoothing * (x - mean_x)
        y = mean_y + config.hit_smoothing * (y - mean_y)
    cell_x, cell_y = cell_to_world(maps, row, column)
    maps.hit_offset[row, column, 0] = _quantize_hit_offset(x - cell_x, maps.resolution)
    maps.hit_offset[row, column, 1] = _quantize_hit_offset(y - cell_y, maps.resolution)
    _set_occupancy(maps, row, column, min(evidence + config.hit_evidence, config.max_evidence))


@inline_kernel
def _quantize_hit_offset(offset: float, resolution: float) -> int:
    rounded = math.floor(offset * (HIT_OFFSET_SCALE / resolution) + 0.5)
    return min(max(rounded, -_MAX_HIT_OFFSET), _MAX_HIT_OFFSET)


@inline_kernel
def _associate_hit(
    maps: MapLayers, row: int, column: int, x: float, y: float, config: OccupancyConfig
) -> tuple[int, int]:
    """Return the neighbor with the nearest hit position within `hit_merge_distance`, or (`row`, `column`)."""
    nearest_cell = (row, column)
    min_squared_distance = config.hit_merge_distance**2
    for neighbor_row in range(row - 1, row + 2):
        for neighbor_column in range(column - 1, column + 2):
            if 0 < maps.occupancy[neighbor_row, neighbor_column] < SHADOW:
                hit_x, hit_y = get_hit_position(maps, neighbor_row, neighbor_column)
                squared_distance = (hit_x - x) ** 2 + (hit_y - y) ** 2
                if squared_distance < min_squared_distance:
                    nearest_cell = (neighbor_row, neighbor_column)
                    min_squared_distance = squared_distance
    return nearest_cell


@inline_kernel
def _set_occupancy(maps: MapLayers, row: int, column: int, value: int) -> None:
    """Set a cell's occupancy value, and update the block counts."""
    previous_value = maps.occupancy[row, column]
    maps.occupancy[row, column] = value
    if previous_value == UNKNOWN:
        update_block_counts(maps, row, column, OBSERVED_COUNT, 1)
    if (previous_value > 0) != (value > 0):
        change = 1 if value > 0 else -1
        update_block_counts(maps, row, column, OCCUPIED_COUNT, change)
        if maps.antenna_proximity[row, column] < COVERED_PROXIMITY:
            update_block_counts(maps, row, column, UNCOVERED_OBSTACLE_COUNT, change)
