"""The obstacles around the robot as points in its frame, from the live sensors and from the maps."""

import math

import numpy as np

from roundsman.core.jit import allocating_kernel, inline_kernel
from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.footprint import Footprint, compute_signed_distance, is_polygon
from roundsman.inventory.geometry.transforms import Pose2D, transform_point_by_axis
from roundsman.inventory.mapping.costmap import has_four_nonzero_neighbors
from roundsman.inventory.mapping.grid import (
    MapLayers,
    cell_to_world,
    get_hit_position,
    get_neighborhood_ranges,
    get_sensed_position,
    is_free,
    world_to_cell,
)
from roundsman.inventory.messages import Scan, compute_beam_point, is_valid_range

EDGE_SUBDIVISION_COUNT = 3
"""Parts of the line between adjacent cells, which are too short for a corner of a polygon to fit in."""

_MAX_POINTS_PER_CELL = 1 + 4 * (EDGE_SUBDIVISION_COUNT - 1)  # a cell is joined to four of its neighbors


@allocating_kernel
def collect_scan_points(scan: Scan, footprint: Footprint, radius: float) -> FloatArray:
    """Return the returns of `scan` that are outside `footprint` and about within `radius`, shape (n, 2)."""
    points = np.empty((len(scan.ranges), 2))
    point_count = 0
    max_range = radius + abs(scan.x) + abs(scan.y)
    for beam in range(len(scan.ranges)):
        distance = scan.ranges[beam]
        if distance == -math.inf:  # REP 117: an object is too close to measure
            distance = scan.range_min
        if distance < max_range and is_valid_range(scan, distance):
            x, y = compute_beam_point(scan, beam, distance)
            if compute_signed_distance(footprint, x, y) > 1e-9:
                points[point_count, 0], points[point_count, 1] = x, y
                point_count += 1
    return points[:point_count]


@allocating_kernel
def select_nearby_points(points: FloatArray, footprint: Footprint, radius: float) -> FloatArray:
    """Return the finite `points` (n, 2) that are outside `footprint` and within `radius`."""
    selected = np.empty_like(points)
    point_count = 0
    for index in range(len(points)):
        x, y = points[index, 0], points[index, 1]
        if x * x + y * y < radius**2 and compute_signed_distance(footprint, x, y) > 0.0:
            selected[point_count, 0], selected[point_count, 1] = x, y
            point_count += 1
    return selected[:point_count]


@allocating_kernel
def collect_map_points(maps: MapLayers, pose: Pose2D, footprint: Footprint, radius: float) -> FloatArray:
    """Return the mapped obstacles, barriers and edges of unknown space in a square of half-width `radius`."""
    robot_row, robot_column = world_to_cell(maps, pose[0], pose[1])
    rows, columns = get_neighborhood_ranges(maps, robot_row, robot_column, int(radius / maps.resolution) + 1)
    has_edges = is_polygon(footprint)
    # One more cell on each side holds NaN, so that every cell has neighbors.
    positions = np.full((2, len(rows) + 2, len(columns) + 2, 2), math.nan)
    cell_count = 0
    for row in rows:
        for column in columns:
            cell = positions[:, row - rows.start + 1, column - columns.start + 1]
            if maps.occupancy[row, column] > 0:
                cell[0, 0], cell[0, 1] = get_hit_position(maps, row, column)
                cell_count += 1
            elif maps.barriers[row, column] or _is_edge_of_unknown(maps, row, column):
                cell[0, 0], cell[0, 1] = cell_to_world(maps, row, column)
                cell_count += 1
            if maps.sensed_obstacles[row, column] and not has_four_nonzero_neighbors(
                maps.sensed_obstacles, row, column
            ):
                cell[1, 0], cell[1, 1] = get_sensed_position(maps, row, column)
                cell_count += 1
    points = np.empty((cell_count * (_MAX_POINTS_PER_CELL if has_edges else 1), 2))
    point_count = 0
    for layer in range(2):
        point_count = _append_layer_points(positions[layer], has_edges, points, point_count)
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    for index in range(point_count):
        dx, dy = points[index, 0] - pose[0], points[index, 1] - pose[1]
        points[index, 0], points[index, 1] = transform_point_by_axis(0.0, 0.0, cos, -sin, dx, dy)
    return points[:point_count]


@inline_kernel
def _append_layer_points(positions: FloatArray, has_edges: bool, points: FloatArray, point_count: int) -> int:
    """Append the finite `positions` [row, column, (x, y)] and, if `has_edges`, points between neighbors."""
    for row in range(1, positions.shape[0] - 1):
        for column in range(1, positions.shape[1] - 1):
            x, y = positions[row, column, 0], positions[row, column, 1]
            if math.isnan(x):
                continue
            points[point_count, 0], points[point_count, 1] = x, y
            point_count += 1
            if not has_edges:
                continue
            for row_offset, column_offset in ((0, 1), (1, -1), (1, 0), (1, 1)):
                neighbor = positions[row + row_offset, column + column_offset]
                if not math.isnan(neighbor[0]):
                    for part in range(1, EDGE_SUBDIVISION_COUNT):
                        points[point_count, 0] = x + (neighbor[0] - x) * part / EDGE_SUBDIVISION_COUNT
                        points[point_count, 1] = y + (neighbor[1] - y) * part / EDGE_SUBDIVISION_COUNT
                        point_count += 1
    return point_count


@inline_kernel
def _is_edge_of_unknown(maps: MapLayers, row: int, column: int) -> bool:
    """Whether a cell is not free but has a free neighbor."""
    grid = maps.occupancy
    return not is_free(grid[row, column]) and bool(
        is_free(grid[row - 1, column])
        | is_free(grid[row + 1, column])
        | is_free(grid[row, column - 1])
        | is_free(grid[row, column + 1])
    )
