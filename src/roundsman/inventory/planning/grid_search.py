"""Goal search on the costmap: Dijkstra's algorithm from the robot, until no farther cell can score better.

A search is incremental, so that each control step does a bounded amount of work. Start one, call
`advance_search` until it returns true, and read the outcome with `get_search_result`.
"""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import allocating_kernel, inline_kernel, kernel
from roundsman.core.typing import BoolArray, FloatArray, IntArray, RecordArray
from roundsman.inventory.geometry.transforms import Pose2D, wrap_angle
from roundsman.inventory.mapping.clearance import compute_traversal_cost, get_clearance
from roundsman.inventory.mapping.costmap import CellFlag, Costmap, has_flag
from roundsman.inventory.mapping.costmap_tiles import has_demand_nearby
from roundsman.inventory.mapping.coverage_demand import CoverageDemand
from roundsman.inventory.mapping.grid import (
    TILE_SIZE,
    allocate_grid,
    cell_to_world,
    is_interior_cell,
    world_to_cell,
)
from roundsman.inventory.planning.coverage_gain import sum_visible_demand
from roundsman.inventory.planning.frontiers import is_frontier_goal
from roundsman.inventory.planning.priority_queue import pack_entry, pop_entry, push_entry, unpack_entry

# Path costs are integers: millimeters, weighted by the traversal cost.
COST_PER_METER = 1000.0
INFINITE_COST = np.iinfo(np.int32).max

# The eight neighbors of a cell, by direction. The axis-aligned directions come first.
ROW_OFFSETS = np.array([0, 1, 0, -1, 1, 1, -1, -1])
COLUMN_OFFSETS = np.array([1, 0, -1, 0, 1, -1, 1, -1])
DIRECTION_COUNT = 8
AXIS_DIRECTION_COUNT = 4
NO_DIRECTION = DIRECTION_COUNT

COLUMN_BITS = 16  # a queue value is row << COLUMN_BITS | column
COLUMN_MASK = (1 << COLUMN_BITS) - 1
VIEWPOINT_STRIDE = 2  # cells; one viewpoint is evaluated in each square of this size, which divides a tile

_STATE_DTYPE = np.dtype(
    [
        # The request
        ("start_x", np.float64),
        ("start_y", np.float64),
        ("start_yaw", np.float64),
        ("target_x", np.float64),
        ("target_y", np.float64),
        ("turn_cost", np.float64),
        ("demand", np.int64),  # CoverageDemand.NONE in a position search
        ("allow_narrow_passages", np.int64),
        # Progress
        ("search_id", np.int64),
        ("queue_size", np.int64),
        ("expanded_count", np.int64),
        # The best goal so far
        ("goal_score", np.float64),
        ("goal_gain", np.float64),
        ("goal_row", np.int64),
        ("goal_column", np.int64),
    ]
)


class GoalScoreWeights(NamedTuple):
    """Terms added to a goal's path cost; the lowest score wins. With all weights 0, the nearest goal wins."""

    max_gain_detour: float = 5.0  # reliable read distances; the bonus of a viewpoint with unbounded gain
    frontier_penalty: float = 6.0  # m; surfaces come first, because covering them explores most of a store
    frontier_turn_weight: float = 3.0  # extra multiple of the turn cost, which favors the frontier ahead
    min_gain: float = 0.0  # m of surface that a viewpoint must exceed


class GridSearchConfig(NamedTuple):
    half_bonus_gain: float = 2.0  # reliable read distances of surface that earn half of `max_gain_detour`
    min_passage_half_width: float = (
        0.06  # m; a free cell closer to an obstacle may be a hole in a mapped wall
    )
    target_tolerance: float = 0.75  # cells from the target position within which a cell has no penalty
    target_distance_weight: float = 1e4  # score per meter from the target position
    ray_steps_per_iteration: int = 100  # ray casting steps that take as long as expanding one cell


class GridSearch(NamedTuple):
    """Buffers that successive searches reuse. The grids are reset one tile at a time, on first use."""

    weights: GoalScoreWeights
    config: GridSearchConfig
    state: RecordArray  # [1]
    path_costs: IntArray  # [row, column]
    arrival_directions: IntArray  # [row, column]: the direction from the cell's predecessor
    is_viewpoint_evaluated: BoolArray  # [row // VIEWPOINT_STRIDE, column // VIEWPOINT_STRIDE]
    tile_search_ids: IntArray  # [tile row, tile column]: the search that last reset the tile
    queue: IntArray


class SearchResult(NamedTuple):
    path: FloatArray | None  # [point, (x, y)]: cell centers from the start to the goal; None without a goal
    gain: float  # m of surface covered from the goal; 0 for a frontier, and 1 for a position
    demand: CoverageDemand  # NONE for a position search
    allows_narrow_passages: bool
    explored_area: float  # m² of expanded cells; the whole reachable area if there is no goal


def create_grid_search(
    costmap: Costmap,
    weights: GoalScoreWeights = GoalScoreWeights(),
    config: GridSearchConfig = GridSearchConfig(),
) -> GridSearch:
    """Allocate the buffers for searches on costmaps with the shape of `costmap`."""
    row_count, column_count = costmap.clearance.shape
    viewpoint_shape = (row_count // VIEWPOINT_STRIDE, column_count // VIEWPOINT_STRIDE)
    return GridSearch(
        weights,
        config,
        state=np.zeros(1, _STATE_DTYPE),
        path_costs=allocate_grid((row_count, column_count), np.int32),
        arrival_directions=allocate_grid((row_count, column_count), np.uint8),
        is_viewpoint_evaluated=allocate_grid(viewpoint_shape, np.bool_),
        tile_search_ids=np.zeros(costmap.tile_epoch.shape, np.int32),
        queue=allocate_grid((row_count * column_count,), np.int64),
    )


def start_coverage_search(
    search: GridSearch,
    costmap: Costmap,
    pose: Pose2D,
    demand: CoverageDemand,
    turn_cost: float,
    allow_narrow_passages: bool = False,
) -> None:
    """Start a search for a frontier, or for a viewpoint of a surface with at least `demand`.

    `turn_cost` is in meters per radian of the initial turn. With `allow_narrow_passages`, the search also
    crosses gaps below the minimum clearance, unless they are PASSAGE_INSPECTED.
    """
    _start_search(search, costmap, pose, int(demand), allow_narrow_passages, turn_cost)


def start_position_search(
    search: GridSearch, costmap: Costmap, pose: Pose2D, target: tuple[float, float]
) -> None:
    """Start a search for the reachable cell that is closest to `target`, an (x, y) position."""
    state = search.state[0]
    state["target_x"], state["target_y"] = target
    _start_search(search, costmap, pose, int(CoverageDemand.NONE), False, 0.0)


@kernel
def advance_search(search: GridSearch, costmap: Costmap, iteration_budget: int) -> bool:
    """Continue for the time of `iteration_budget` cell expansions. Return whether the search has ended."""
    state = search.state[0]
    max_bonus = search.weights.max_gain_detour * costmap.stencil.reliable_read_distance
    while state["queue_size"] > 0:
        if iteration_budget <= 0:
            return False
        entry, state["queue_size"] = pop_entry(search.queue, state["queue_size"])
        cost, packed_cell = unpack_entry(entry)
        row, column = packed_cell >> COLUMN_BITS, packed_cell & COLUMN_MASK
        if cost > search.path_costs[row, column]:
            continue  # a cheaper entry for this cell has been expanded
        distance = cost / COST_PER_METER
        if distance - max_bonus >= state["goal_score"]:
            break
        state["expanded_count"] += 1
        iteration_budget -= 1
        clearance = get_clearance(costmap, row, column)
        if clearance >= costmap.config.min_clearance:
            iteration_budget -= _evaluate_cell(search, costmap, row, column, distance)
        _expand_cell(search, costmap, row, column, cost, clearance)
    return True


def get_search_result(search: GridSearch, costmap: Costmap) -> SearchResult:
    """Return the outcome of a search that has ended."""
    state = search.state[0]
    return SearchResult(
        path=_extract_path(search, costmap) if state["goal_score"] < math.inf else None,
        gain=float(state["goal_gain"]),
        demand=CoverageDemand(int(state["demand"])),
        allows_narrow_passages=bool(state["allow_narrow_passages"]),
        explored_area=int(state["expanded_count"]) * costmap.maps.resolution**2,
    )


@kernel
def _start_search(
    search: GridSearch,
    costmap: Costmap,
    pose: Pose2D,
    demand: int,
    allow_narrow_passages: bool,
    turn_cost: float,
) -> None:
    state = search.state[0]
    state["start_x"], state["start_y"], state["start_yaw"] = pose
    state["turn_cost"] = turn_cost
    state["demand"] = demand
    state["allow_narrow_passages"] = allow_narrow_passages
    state["search_id"] += 1
    state["queue_size"] = 0
    state["expanded_count"] = 0
    state["goal_score"] = math.inf
    row, column = world_to_cell(costmap.maps, pose[0], pose[1])
    if is_interior_cell(costmap.maps, row, column):
        _relax_cell(search, row, column, 0, NO_DIRECTION)


@inline_kernel
def _expand_cell(
    search: GridSearch, costmap: Costmap, row: int, column: int, cost: int, clearance: float
) -> None:
    allow_narrow_passages = search.state[0]["allow_narrow_passages"]
    for direction in range(DIRECTION_COUNT):
        next_row = row + ROW_OFFSETS[direction]
        next_column = column + COLUMN_OFFSETS[direction]
        next_clearance = get_clearance(costmap, next_row, next_column)
        is_diagonal = direction >= AXIS_DIRECTION_COUNT
        if next_clearance >= costmap.config.min_clearance:
            is_traversable = True
        elif allow_narrow_passages:
            is_traversable = not is_diagonal and _is_uninspected_passage(
                search, costmap, next_row, next_column, next_clearance
            )
        else:
            is_traversable = next_clearance > clearance  # leads out of a start below the minimum clearance
        if is_traversable:
            length = costmap.maps.resolution * COST_PER_METER * (math.sqrt(2.0) if is_diagonal else 1.0)
            step_cost = int(length * compute_traversal_cost(next_clearance, costmap.config))
            _relax_cell(search, next_row, next_column, cost + step_cost, direction)


@inline_kernel
def _is_uninspected_passage(
    search: GridSearch, costmap: Costmap, row: int, column: int, clearance: float
) -> bool:
    is_gap = clearance + costmap.robot_radius > search.config.min_passage_half_width
    is_gap |= bool(costmap.maps.sensed_obstacles[row, column]) and clearance > -math.inf
    return is_gap and not has_flag(costmap, row, column, CellFlag.PASSAGE_INSPECTED)


@inline_kernel
def _relax_cell(search: GridSearch, row: int, column: int, cost: int, direction: int) -> None:
    """Queue the cell if `cost` is lower than its path cost so far."""
    state = search.state[0]
    tile_row, tile_column = row // TILE_SIZE, column // TILE_SIZE
    if search.tile_search_ids[tile_row, tile_column] != state["search_id"]:
        _reset_tile(search, tile_row, tile_column)
    if cost < search.path_costs[row, column] and state["queue_size"] < len(search.queue):
        search.path_costs[row, column] = cost
        search.arrival_directions[row, column] = direction
        entry = pack_entry(cost, row << COLUMN_BITS | column)
        state["queue_size"] = push_entry(search.queue, state["queue_size"], entry)


@inline_kernel
def _reset_tile(search: GridSearch, tile_row: int, tile_column: int) -> None:
    search.tile_search_ids[tile_row, tile_column] = search.state[0]["search_id"]
    for row in range(tile_row * TILE_SIZE, (tile_row + 1) * TILE_SIZE):
        for column in range(tile_column * TILE_SIZE, (tile_column + 1) * TILE_SIZE):
            search.path_costs[row, column] = INFINITE_COST
            search.is_viewpoint_evaluated[row // VIEWPOINT_STRIDE, column // VIEWPOINT_STRIDE] = False


@inline_kernel
def _evaluate_cell(search: GridSearch, costmap: Costmap, row: int, column: int, distance: float) -> int:
    """Score a cell at a path cost of `distance` meters as the goal. Return the iterations spent."""
    state = search.state[0]
    if state["demand"] == CoverageDemand.NONE.value:
        x, y = cell_to_world(costmap.maps, row, column)
        tolerance = search.config.target_tolerance * costmap.maps.resolution
        error = max(math.hypot(x - state["target_x"], y - state["target_y"]) - tolerance, 0.0)
        _update_goal(
            search, costmap, row, column, distance + search.config.target_distance_weight * error, 1.0
        )
        return 0
    if state["allow_narrow_passages"] and has_flag(costmap, row, column, CellFlag.PASSAGE_INSPECTED):
        return 0
    frontier_score = distance + search.weights.frontier_penalty
    if frontier_score < state["goal_score"] and is_frontier_goal(costmap, row, column):
        _update_goal(search, costmap, row, column, frontier_score, 0.0)
    return _evaluate_viewpoint(search, costmap, row, column, distance)


@inline_kernel
def _evaluate_viewpoint(search: GridSearch, costmap: Costmap, row: int, column: int, distance: float) -> int:
    """Score a cell by its coverage gain, with diminishing returns. Return the iterations spent."""
    square = row // VIEWPOINT_STRIDE, column // VIEWPOINT_STRIDE
    if search.is_viewpoint_evaluated[square]:
        return 0
    search.is_viewpoint_evaluated[square] = True
    demand = search.state[0]["demand"]
    if not has_demand_nearby(costmap, row, column, demand):
        return 1
    gain = sum_visible_demand(costmap, row, column, demand, False)
    if gain > search.weights.min_gain:
        read_distance = costmap.stencil.reliable_read_distance
        max_bonus = search.weights.max_gain_detour * read_distance
        bonus = max_bonus * gain / (gain + search.config.half_bonus_gain * read_distance)
        _update_goal(search, costmap, row, column, distance - bonus, gain)
    return 1 + costmap.stencil.rays.size // search.config.ray_steps_per_iteration


@inline_kernel
def _update_goal(
    search: GridSearch, costmap: Costmap, row: int, column: int, score: float, gain: float
) -> None:
    """Make the cell the goal if `score` plus the cost of the initial turn is the lowest so far."""
    state = search.state[0]
    if score >= state["goal_score"]:
        return
    x, y = cell_to_world(costmap.maps, row, column)
    turn = wrap_angle(math.atan2(y - state["start_y"], x - state["start_x"]) - state["start_yaw"])
    turn_weight = 1.0 if gain else 1.0 + search.weights.frontier_turn_weight
    score += state["turn_cost"] * abs(turn) * turn_weight
    if score < state["goal_score"]:
        state["goal_score"] = score
        state["goal_gain"] = gain
        state["goal_row"] = row
        state["goal_column"] = column


@allocating_kernel
def _extract_path(search: GridSearch, costmap: Costmap) -> FloatArray:
    """Backtrack from the goal, and return the cell centers from the start to the goal."""
    row, column = search.state[0]["goal_row"], search.state[0]["goal_column"]
    min_step_cost = costmap.maps.resolution * COST_PER_METER - 1.0  # step costs are rounded down
    path = np.empty((int(search.path_costs[row, column] / min_step_cost) + 2, 2))
    index = len(path)
    while True:
        index -= 1
        path[index, 0], path[index, 1] = cell_to_world(costmap.maps, row, column)
        direction = search.arrival_directions[row, column]
        if direction == NO_DIRECTION:
            return path[index:]
        row -= ROW_OFFSETS[direction]
        column -= COLUMN_OFFSETS[direction]
