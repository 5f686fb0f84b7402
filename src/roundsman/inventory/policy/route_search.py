"""The route search: for each bearing from the robot, the path distance to each kind of target.

Straight rays seed Dijkstra's algorithm, and every cell inherits the ray by which its shortest path leaves.
"""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.coverage import CoverageStencil, get_closest_pass_distance
from roundsman.inventory.mapping.grid import (
    MapLayers,
    allocate_grid,
    cell_to_world,
    is_interior_cell,
    world_to_cell,
)
from roundsman.inventory.policy.route_map import (
    FRONTIER,
    INFLATED,
    NARROW_STEP_COST,
    NOT_FREE,
    OBJECT_SURFACE,
    OPEN_STEP_COST,
    PLAIN,
    RouteMap,
    is_obstacle,
)

RAY_COUNT = 32
RAY_BEARINGS = np.fft.fftfreq(RAY_COUNT) * math.tau  # counterclockwise from the heading, in [-pi, pi)
RAY_DIRECTIONS = np.column_stack([np.cos(RAY_BEARINGS), np.sin(RAY_BEARINGS)])

# Columns of `RouteSearch.target_distances`. Covered surfaces are no targets.
FRONTIER_TARGET = 0
OBJECT_TARGET = 1
READ_WALL_TARGET = 2  # near a read
UNTESTED_WALL_TARGET = 3  # never within the coverage stencil
SILENT_WALL_TARGET = 4  # within the stencil, with no read
TARGET_KIND_COUNT = 5
_NO_TARGET = -1

# Columns of `RouteSearch.free_lengths`.
TIGHT = 0
WIDE = 1
FREE_MARGINS = (0.06, 0.2)  # m around the robot
MAX_FREE_LENGTH = 3.0  # m

SOFTMIN_LENGTH = 0.7  # m; e times as many targets count as this much nearer
SEARCH_MARGINS = (7.0, 4.0)  # m beyond the nearest frontier or the nearest object, at which a search ends
MAX_RAY_LENGTH = 15.0  # m
SWEEP_RADIUS = 2.0  # m beyond the pass distance, within which a surface counts for every ray that passes it
SWEEP_TOLERANCE = 0.12  # m; of the pass distance, for the grid's rounding
ATTEMPT_RADIUS = 0.6  # m beyond the pass distance
MAX_TARGET_ATTEMPTS = 24  # decisions near a target, after which it is taken for inaccessible
MAX_PASSAGE_ATTEMPTS = 40  # decisions near a narrow cell, after which it costs `_AVOIDED_STEP_COST`
MAX_ENTRY_COUNT = 200_000  # bounds the work of one search
MIN_DESCENT = 0.08  # m toward the obstacle, of each step between inflated cells

# A step's cost is its length times the cell's step cost. Grid steps are overpriced, so paths follow the rays.
_RAY_STEP_LENGTH = 10
_STRAIGHT_LENGTH = 11
_DIAGONAL_LENGTH = 15
_BUCKET_WIDTH = _RAY_STEP_LENGTH * OPEN_STEP_COST  # at most the cheapest step, so a bucket needs no order
_BUCKET_COUNT = 1600
_AVOIDED_STEP_COST = 200
_SETTLED = -1
_NEIGHBORS = np.array([(0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, 1), (-1, -1)])


class RouteSearch(NamedTuple):
    """The results of the latest search, and its work buffers."""

    target_distances: FloatArray  # [ray, target kind]: the soft minimum in meters, or inf
    free_lengths: FloatArray  # [ray, margin]: meters that the robot can drive straight
    path_costs: IntArray  # [flat cell]; 0 between searches
    cell_rays: IntArray  # [flat cell]
    # A bucket queue of linked lists. Entry 0 ends a list, and `entry_cells[0]` is the last entry's index.
    bucket_heads: IntArray
    entry_cells: IntArray
    entry_links: IntArray


def create_route_search(maps: MapLayers) -> RouteSearch:
    cell_count = maps.occupancy.size
    return RouteSearch(
        target_distances=np.full((RAY_COUNT, TARGET_KIND_COUNT), math.inf),
        free_lengths=np.zeros((RAY_COUNT, len(FREE_MARGINS))),
        path_costs=allocate_grid((cell_count,), np.int32),
        cell_rays=allocate_grid((cell_count,), np.uint8),
        bucket_heads=np.zeros(_BUCKET_COUNT, np.int32),
        entry_cells=np.empty(MAX_ENTRY_COUNT, np.int32),
        entry_links=np.empty(MAX_ENTRY_COUNT, np.int32),
    )


@kernel
def measure_free_lengths(free_lengths: FloatArray, points: FloatArray, robot_radius: float) -> None:
    """Sweep the robot along each ray among `points`, in its frame. It may move away from a nearer point."""
    for ray in range(RAY_COUNT):
        cos, sin = RAY_DIRECTIONS[ray, 0], RAY_DIRECTIONS[ray, 1]
        for column in range(len(FREE_MARGINS)):
            radius = robot_radius + FREE_MARGINS[column]
            length = MAX_FREE_LENGTH
            for index in range(len(points)):
                lateral = points[index, 1] * cos - points[index, 0] * sin
                if abs(lateral) < radius:
                    axial = points[index, 0] * cos + points[index, 1] * sin
                    if 0.0 < axial < length + radius:
                        length = min(length, axial - math.sqrt(radius**2 - lateral**2))
            free_lengths[ray, column] = max(length, 0.0)


@kernel
def search_routes(
    search: RouteSearch,
    route_map: RouteMap,
    maps: MapLayers,
    stencil: CoverageStencil,
    pose: Pose2D,
    pass_distance: float,
) -> None:
    """Fill `target_distances`, given `free_lengths`. A surface is covered within `pass_distance` meters."""
    weights = search.target_distances
    for ray in range(RAY_COUNT):
        for kind in range(TARGET_KIND_COUNT):
            weights[ray, kind] = 0.0
    search.entry_cells[0] = 0
    for ray in range(RAY_COUNT):
        _seed_ray(search, route_map, maps, pose, ray)
    column_count = np.uint32(maps.occupancy.shape[1])
    max_distance = math.inf
    for bucket in range(_BUCKET_COUNT):
        entry = search.bucket_heads[bucket]
        search.bucket_heads[bucket] = 0
        while entry and bucket * maps.resolution < max_distance:
            cell = np.uint32(search.entry_cells[entry])
            entry = search.entry_links[entry]
            cost = search.path_costs[cell]
            if cost == _SETTLED:
                continue
            search.path_costs[cell] = _SETTLED
            row: int = np.int64(cell // column_count)  # type: ignore[assignment]
            column: int = np.int64(cell % column_count)  # type: ignore[assignment]
            distance = cost * maps.resolution / _BUCKET_WIDTH
            if route_map.cell_kinds[row, column] != PLAIN:
                kind = _get_target_kind(route_map, maps, stencil, row, column, pass_distance)
                if kind != _NO_TARGET:
                    _add_target(search, route_map, maps, pose, row, column, kind, distance, pass_distance)
                if FRONTIER_TARGET <= kind <= OBJECT_TARGET:
                    max_distance = min(max_distance, distance + SEARCH_MARGINS[kind])
            elif distance < 1.5 and route_map.step_costs[row, column] == NARROW_STEP_COST:
                route_map.attempt_counts[row, column] += route_map.attempt_counts[row, column] < 255
            _expand_cell(search, route_map, row, column, cost)
    for entry in range(1, search.entry_cells[0] + 1):
        search.path_costs[search.entry_cells[entry]] = 0
    for ray in range(RAY_COUNT):
        for kind in range(TARGET_KIND_COUNT):
            weights[ray, kind] = -SOFTMIN_LENGTH * np.log(weights[ray, kind])


@inline_kernel
def _get_step_cost(route_map: RouteMap, row: int, column: int) -> int:
    cell = np.uint64(row), np.uint64(column)
    cost = np.int64(route_map.step_costs[cell])
    if cost == NARROW_STEP_COST and route_map.attempt_counts[cell] >= MAX_PASSAGE_ATTEMPTS:
        return _AVOIDED_STEP_COST
    return cost  # type: ignore[return-value]


@inline_kernel
def _seed_ray(search: RouteSearch, route_map: RouteMap, maps: MapLayers, pose: Pose2D, ray: int) -> None:
    """Queue the cells along a ray. Up to `MAX_FREE_LENGTH` the scan decides where it ends, not the grid."""
    cos, sin = math.cos(pose[2] + RAY_BEARINGS[ray]), math.sin(pose[2] + RAY_BEARINGS[ray])
    free_length = search.free_lengths[ray, TIGHT]
    max_length = free_length if free_length < MAX_FREE_LENGTH else MAX_RAY_LENGTH
    cost = 0
    for step in range(1, int(max_length / maps.resolution) + 1):
        length = step * maps.resolution
        x, y = pose[0] + length * cos, pose[1] + length * sin
        row, column = world_to_cell(maps, x, y)
        step_cost = (
            _get_step_cost(route_map, row, column) if is_interior_cell(maps, row, column) else NOT_FREE
        )
        if step_cost == NOT_FREE or (step_cost == INFLATED and length > MAX_FREE_LENGTH):
            return
        cost += _RAY_STEP_LENGTH * (NARROW_STEP_COST if step_cost == INFLATED else step_cost)
        if step_cost != INFLATED:
            center_x, center_y = cell_to_world(maps, row, column)
            dx, dy = center_x - x, center_y - y
            offset = dx * cos + dy * sin + 0.5 * abs(dy * cos - dx * sin)
            cell = row * maps.occupancy.shape[1] + column
            _relax_cell(search, cell, cost + int(offset / maps.resolution * _BUCKET_WIDTH), ray)


@inline_kernel
def _expand_cell(search: RouteSearch, route_map: RouteMap, row: int, column: int, cost: int) -> None:
    """Paths enter inflated cells only toward the obstacle, to reach its surface."""
    column_count = route_map.step_costs.shape[1]
    ray = search.cell_rays[np.uint64(row * column_count + column)]
    is_inflated = route_map.step_costs[np.uint64(row), np.uint64(column)] == INFLATED
    for direction in range(4 if is_inflated else 8):
        next_row, next_column = row + _NEIGHBORS[direction, 0], column + _NEIGHBORS[direction, 1]
        cell = next_row * column_count + next_column
        if search.path_costs[np.uint64(cell)] == _SETTLED:
            continue
        step_cost = _get_step_cost(route_map, next_row, next_column)
        if step_cost == INFLATED:
            distances = route_map.obstacle_distances
            descent = distances[row, column] - distances[next_row, next_column]
            if direction < 4 and (descent > MIN_DESCENT or not is_inflated):
                _relax_cell(search, cell, cost + _STRAIGHT_LENGTH * OPEN_STEP_COST, ray)
        elif step_cost != NOT_FREE and not is_inflated:
            length = _STRAIGHT_LENGTH if direction < 4 else _DIAGONAL_LENGTH
            _relax_cell(search, cell, cost + length * step_cost, ray)


@inline_kernel
def _relax_cell(search: RouteSearch, cell: int, cost: int, ray: int) -> None:
    index = np.uint64(cell)
    previous_cost = search.path_costs[index]
    if previous_cost != 0 and cost >= previous_cost:
        return
    bucket = np.uint32(cost) // np.uint32(_BUCKET_WIDTH)
    entry = search.entry_cells[0] + 1
    if bucket < _BUCKET_COUNT and entry < MAX_ENTRY_COUNT:
        search.path_costs[index] = cost
        search.cell_rays[index] = ray
        search.entry_cells[0] = entry
        search.entry_cells[entry] = cell
        search.entry_links[entry] = search.bucket_heads[bucket]
        search.bucket_heads[bucket] = entry


@inline_kernel
def _get_target_kind(
    route_map: RouteMap,
    maps: MapLayers,
    stencil: CoverageStencil,
    row: int,
    column: int,
    pass_distance: float,
) -> int:
    if route_map.attempt_counts[row, column] >= MAX_TARGET_ATTEMPTS:
        return _NO_TARGET
    if route_map.cell_kinds[row, column] == FRONTIER:
        return FRONTIER_TARGET
    closest_distance = stencil.reliable_read_distance * get_closest_pass_distance(maps, row, column)
    is_requested = route_map.is_requested[row, column]
    if (closest_distance <= pass_distance or route_map.is_dismissed[row, column]) and not is_requested:
        return _NO_TARGET
    if route_map.cell_kinds[row, column] == OBJECT_SURFACE:
        return OBJECT_TARGET
    if route_map.is_near_read[row, column] or is_requested:
        return READ_WALL_TARGET
    return UNTESTED_WALL_TARGET if closest_distance == math.inf else SILENT_WALL_TARGET


@inline_kernel
def _add_target(
    search: RouteSearch,
    route_map: RouteMap,
    maps: MapLayers,
    pose: Pose2D,
    row: int,
    column: int,
    kind: int,
    path_distance: float,
    pass_distance: float,
) -> None:
    """Add a target's weight to its path's ray or, if there are any, to the rays that would cover it."""
    x, y = cell_to_world(maps, row, column)
    dx, dy = x - pose[0], y - pose[1]
    distance = math.sqrt(dx**2 + dy**2)
    is_swept = False
    if distance < pass_distance + SWEEP_RADIUS and _is_visible(maps, pose, dx, dy, distance):
        path_distance = min(path_distance, distance + pass_distance)
        route_map.attempt_counts[row, column] += distance < pass_distance + ATTEMPT_RADIUS
        route_map.is_requested[row, column] &= distance > pass_distance
        radius = pass_distance - SWEEP_TOLERANCE
        cos, sin = math.cos(pose[2]), math.sin(pose[2])
        forward, left = dx * cos + dy * sin, dy * cos - dx * sin
        weight = math.exp(-distance / SOFTMIN_LENGTH)
        for ray in range(RAY_COUNT if kind != FRONTIER_TARGET and distance > radius else 0):
            axial = forward * RAY_DIRECTIONS[ray, 0] + left * RAY_DIRECTIONS[ray, 1]
            squared_half_chord = radius**2 - (distance**2 - axial**2)
            if (
                axial > 0.0
                and squared_half_chord > 0.0
                and axial - 0.5 * math.sqrt(squared_half_chord) < search.free_lengths[ray, WIDE]
            ):
                search.target_distances[ray, kind] += weight
                is_swept = True
    elif path_distance < pass_distance + ATTEMPT_RADIUS:
        route_map.attempt_counts[row, column] += 1
    if not is_swept:
        ray = search.cell_rays[row * maps.occupancy.shape[1] + column]
        search.target_distances[ray, kind] += math.exp(-path_distance / SOFTMIN_LENGTH)


@inline_kernel
def _is_visible(maps: MapLayers, pose: Pose2D, dx: float, dy: float, distance: float) -> bool:
    """Return whether no obstacle lies between `pose` and the point at the offset (`dx`, `dy`) from it."""
    sample_count = int(2 * distance / maps.resolution)
    for sample in range(1, sample_count):
        fraction = sample / sample_count
        row, column = world_to_cell(maps, pose[0] + fraction * dx, pose[1] + fraction * dy)
        if is_obstacle(maps, row, column):
            return False
    return True
