"""The layers that the route search reads, derived from a policy's maps."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.mapping.costmap import is_adjacent_to_unknown
from roundsman.inventory.mapping.grid import (
    FREE,
    UNKNOWN,
    MapLayers,
    allocate_grid,
    cell_to_world,
    get_hit_position,
    get_neighborhood_ranges,
    get_sensed_position,
    world_to_cell,
)

# Values of `RouteMap.step_costs`. Those in between are multiples of the cost of open space.
NOT_FREE = 0
OPEN_STEP_COST = 4
NARROW_STEP_COST = 20
INFLATED = 255  # free, but too near an obstacle for the robot's center

# Values of `RouteMap.cell_kinds`. A surface is a free cell next to an obstacle.
PLAIN = 0
FRONTIER = 1
OBJECT_SURFACE = 2
WALL_SURFACE = 3

# Values of `RouteMap.obstacle_kinds`.
_FRAGMENT = 0
_OBJECT = 1
_WALL = 2  # permanent, because obstacles only grow
_QUEUED = 3

MIN_CLEARANCE = 0.03  # m; the narrowest passage must leave a chain of cells
NARROW_CLEARANCE = 0.1  # m
MAX_CLEARANCE = 0.4  # m
MAX_OBJECT_EXTENT = 10  # cells along each axis
MIN_OBJECT_CELL_COUNT = 4  # a wall at a grazing angle appears as smaller fragments
MIN_FRONTIER_UNKNOWN_COUNT = 10  # of the 5 x 5 cells around it; fewer are gaps between beams


class RouteMap(NamedTuple):
    """Grids that are aligned with the maps. Cells on the border stay `NOT_FREE`."""

    obstacle_distances: FloatArray  # m
    step_costs: IntArray
    cell_kinds: IntArray
    obstacle_kinds: IntArray
    is_near_read: IntArray  # whether a new tag has been read nearby
    is_requested: IntArray  # whether the cell needs a pass, however it has been covered
    is_dismissed: IntArray  # whether the surface needs no pass, unless one is requested
    is_closed: IntArray  # whether the cell is part of a passage at which the robot has stalled
    attempt_counts: IntArray  # decisions for which the cell was a target or a narrow passage near the robot


def create_route_map(maps: MapLayers) -> RouteMap:
    shape = maps.occupancy.shape
    return RouteMap(allocate_grid(shape, np.float32), *(allocate_grid(shape, np.uint8) for _ in range(8)))


@kernel
def update_route_map(
    route_map: RouteMap,
    maps: MapLayers,
    x: float,
    y: float,
    radius: float,
    robot_radius: float,
    queue: IntArray,
) -> None:
    """Recompute the square that extends `radius` meters from (`x`, `y`). `queue` is a work buffer."""
    center_row, center_column = world_to_cell(maps, x, y)
    cell_radius = int(radius / maps.resolution)
    max_distance = robot_radius + MAX_CLEARANCE
    margin = int(max_distance / maps.resolution + 0.5)
    rows, columns = get_neighborhood_ranges(maps, center_row, center_column, cell_radius)
    for row in rows:
        for column in columns:
            cell = np.uint64(row), np.uint64(column)
            route_map.obstacle_distances[cell] = max_distance
            if route_map.obstacle_kinds[cell] == _OBJECT:
                route_map.obstacle_kinds[cell] = _FRAGMENT
    outer_rows, outer_columns = get_neighborhood_ranges(maps, center_row, center_column, cell_radius + margin)
    for row in outer_rows:
        for column in outer_columns:
            if is_obstacle(maps, row, column):
                _add_obstacle(route_map, maps, row, column, margin)
                if route_map.obstacle_kinds[row, column] == _FRAGMENT:
                    _classify_obstacle(route_map.obstacle_kinds, maps, row, column, queue)
    for row in rows:
        for column in columns:
            _classify_cell(route_map, maps, row, column, robot_radius)


@kernel
def mark_reads(route_map: RouteMap, maps: MapLayers, x: float, y: float, radius: float) -> float:
    """Set `is_near_read` within `radius` meters of (`x`, `y`). Return the meters of wall that it adds."""
    center_row, center_column = world_to_cell(maps, x, y)
    cell_radius = radius / maps.resolution
    rows, columns = get_neighborhood_ranges(maps, center_row, center_column, int(cell_radius))
    wall_length = 0.0
    for row in rows:
        for column in columns:
            if (row - center_row) ** 2 + (column - center_column) ** 2 <= cell_radius**2:
                if (
                    route_map.cell_kinds[row, column] == WALL_SURFACE
                    and not route_map.is_near_read[row, column]
                ):
                    wall_length += maps.resolution
                route_map.is_near_read[row, column] = 1
    return wall_length


@inline_kernel
def is_obstacle(maps: MapLayers, row: int, column: int) -> bool:
    cell = np.uint64(row), np.uint64(column)  # unsigned indices skip Numba's check for negative ones
    return bool(maps.occupancy[cell] > 0 or maps.sensed_obstacles[cell] > 0)


@inline_kernel
def _add_obstacle(route_map: RouteMap, maps: MapLayers, row: int, column: int, margin: int) -> None:
    if maps.occupancy[row, column] > 0:
        obstacle_x, obstacle_y = get_hit_position(maps, row, column)
    else:
        obstacle_x, obstacle_y = get_sensed_position(maps, row, column)
    rows, columns = get_neighborhood_ranges(maps, row, column, margin)
    for near_row in rows:
        for near_column in columns:
            x, y = cell_to_world(maps, near_row, near_column)
            cell = np.uint64(near_row), np.uint64(near_column)
            squared_distance = (x - obstacle_x) ** 2 + (y - obstacle_y) ** 2
            if squared_distance < route_map.obstacle_distances[cell] ** 2:
                route_map.obstacle_distances[cell] = math.sqrt(squared_distance)


@inline_kernel
def _classify_obstacle(kinds: IntArray, maps: MapLayers, row: int, column: int, queue: IntArray) -> None:
    """Flood fill across gaps of one cell, until the obstacle is known to be too long for an object."""
    column_count = kinds.shape[1]
    queue[0] = row * column_count + column
    kinds[row, column] = _QUEUED
    visited_count, queued_count = 0, 1
    min_row, max_row, min_column, max_column = row, row, column, column
    is_wall = False
    while visited_count < queued_count and not is_wall:
        current_row, current_column = divmod(np.int64(queue[visited_count]), column_count)
        visited_count += 1
        min_row, max_row = min(min_row, current_row), max(max_row, current_row)
        min_column, max_column = min(min_column, current_column), max(max_column, current_column)
        is_wall = max(max_row - min_row, max_column - min_column) > MAX_OBJECT_EXTENT
        rows, columns = get_neighborhood_ranges(maps, current_row, current_column, 2)
        for near_row in rows:
            for near_column in columns:
                if is_obstacle(maps, near_row, near_column):
                    if kinds[near_row, near_column] == _WALL:
                        is_wall = True
                    elif kinds[near_row, near_column] != _QUEUED:
                        kinds[near_row, near_column] = _QUEUED
                        queue[queued_count] = near_row * column_count + near_column
                        queued_count += 1
    kind = _WALL if is_wall else _OBJECT if queued_count >= MIN_OBJECT_CELL_COUNT else _FRAGMENT
    for index in range(queued_count):
        kinds[divmod(np.int64(queue[index]), column_count)] = kind


@inline_kernel
def _classify_cell(route_map: RouteMap, maps: MapLayers, row: int, column: int, robot_radius: float) -> None:
    cell = np.uint64(row), np.uint64(column)
    route_map.cell_kinds[cell] = PLAIN
    if maps.occupancy[cell] > FREE or maps.sensed_obstacles[cell]:
        route_map.step_costs[cell] = NOT_FREE
        return
    distance = route_map.obstacle_distances[cell]
    clearance = distance - robot_radius
    if clearance < MIN_CLEARANCE or route_map.is_closed[cell]:
        route_map.step_costs[cell] = INFLATED
    elif clearance < NARROW_CLEARANCE:
        route_map.step_costs[cell] = NARROW_STEP_COST
    else:
        route_map.step_costs[cell] = int(OPEN_STEP_COST * (1.1 + 3 * (1 - clearance / MAX_CLEARANCE) ** 2))
    if is_adjacent_to_unknown(maps, row, column):
        if (
            clearance >= MIN_CLEARANCE
            and _count_unknown_cells(maps, row, column) >= MIN_FRONTIER_UNKNOWN_COUNT
        ):
            route_map.cell_kinds[cell] = FRONTIER
    elif distance < 1.6 * maps.resolution:
        for neighbor in ((row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)):
            if is_obstacle(maps, neighbor[0], neighbor[1]):
                is_object = route_map.obstacle_kinds[neighbor] == _OBJECT
                route_map.cell_kinds[cell] = OBJECT_SURFACE if is_object else WALL_SURFACE


@inline_kernel
def _count_unknown_cells(maps: MapLayers, row: int, column: int) -> int:
    unknown_count = 0
    rows, columns = get_neighborhood_ranges(maps, row, column, 2)
    for near_row in rows:
        for near_column in columns:
            unknown_count += maps.occupancy[np.uint64(near_row), np.uint64(near_column)] == UNKNOWN
    return unknown_count
