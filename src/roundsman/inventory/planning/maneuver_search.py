"""Hybrid A* over position and heading: how a polygon footprint follows the next meters of a 2D path.

The motion primitives are arcs, forward and in reverse, and turns in place. Collisions are checked lazily,
when a node leaves the queue. All coordinates are in the robot's frame at the start of the search.
"""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import BoolArray, FloatArray, IntArray, RecordArray
from roundsman.inventory.geometry.footprint import Footprint, advance_pose, compute_pose_clearance
from roundsman.inventory.geometry.transforms import wrap_angle
from roundsman.inventory.planning.priority_queue import pack_entry, pop_entry, push_entry, unpack_entry

HEADING_BIN_COUNT = 72
HEADING_STEP = math.tau / HEADING_BIN_COUNT
POSITION_BIN_SIZE = 0.05  # m
ARC_LENGTH = 0.08  # m; longer than a bin's diagonal
PRIORITY_PER_METER = 1000.0

PRIMITIVES = np.array(
    [(direction, turn) for direction in (1, -1) for turn in (0, 1, -1, 3, -3)] + [(0, 1), (0, -1)]
)
"""Rows of the direction (1 forward, -1 reverse, 0 in place) and the turn in heading bins."""

_NODE_DTYPE = np.dtype(
    [
        ("x", np.float64),
        ("y", np.float64),
        ("cost", np.float64),
        ("heading", np.int32),  # bins, not wrapped
        ("parent", np.int32),
        ("direction", np.int32),  # of the primitive that leads here
    ]
)
_STATE_DTYPE = np.dtype(
    [
        ("node_count", np.int64),
        ("queue_size", np.int64),
        ("check_count", np.int64),
        ("best_node", np.int64),
        ("best_remaining", np.float64),
        ("is_goal_reached", np.bool_),
    ]
)


class ManeuverSearchConfig(NamedTuple):
    """Distances and costs are in meters; a meter forward costs 1."""

    window_radius: float = 2.4  # from the start
    reverse_cost: float = 2.0  # per meter
    turn_cost: float = 0.35  # per radian
    direction_change_cost: float = 0.2
    preferred_clearance: float = 0.16
    clearance_cost: float = 0.4  # per primitive, at the margin
    heuristic_weight: float = 1.6
    lateral_weight: float = 1.5  # of the distance from the path, against that along it
    max_sample_distance: float = 0.1  # that a corner moves between two tested poses
    checks_per_step: int = 2000
    point_checks_per_step: int = 2_000_000  # checks times obstacle points; the lower limit applies
    confined_check_count: int = 1000
    max_check_count: int = 25_000


class ManeuverProblem(NamedTuple):
    obstacle_points: FloatArray  # (n, 2)
    path: FloatArray  # (n, 3): x, y and the path's heading
    point_spacing: float  # m
    margin: float  # m
    goal_tolerance: float  # m of `remaining`


class Maneuver(NamedTuple):
    poses: FloatArray  # (n, 3), from the start; the yaw is continuous
    directions: IntArray  # (n - 1,), from each pose to the next
    remaining: float  # m from the last pose to the end of the path, along and across it
    is_goal_reached: bool


class _Buffers(NamedTuple):
    nodes: RecordArray
    queue: IntArray
    is_closed: BoolArray  # [x bin, y bin, heading bin]
    state: RecordArray  # [1]


class ManeuverSearch:
    """Call `start`, and then `advance` on each step until it returns true."""

    def __init__(self, footprint: Footprint, config: ManeuverSearchConfig = ManeuverSearchConfig()) -> None:
        self._footprint = footprint
        self._config = config
        capacity = len(PRIMITIVES) * (config.max_check_count + 1)
        bin_count = int(2 * config.window_radius / POSITION_BIN_SIZE) + 1
        self._buffers = _Buffers(
            np.empty(capacity, _NODE_DTYPE),
            np.zeros(capacity, np.int64),
            np.zeros((bin_count, bin_count, HEADING_BIN_COUNT), np.bool_),
            np.zeros(1, _STATE_DTYPE),
        )

    @property
    def is_confined(self) -> bool:
        """Whether the search has run out of poses close to its start."""
        state = self._buffers.state[0]
        return bool(state["queue_size"] == 0 and state["check_count"] < self._config.confined_check_count)

    def start(self, problem: ManeuverProblem, direction: int) -> None:
        """`direction` is that in which the robot is moving."""
        self._problem = problem
        nodes, queue, is_closed, state = self._buffers
        nodes[0] = (0.0, 0.0, 0.0, 0, 0, direction)
        queue[0] = 0
        is_closed.fill(False)
        state[0] = (1, 1, 0, 0, math.inf, False)

    def advance(self) -> bool:
        """Do a bounded amount of work. Return whether the search has ended."""
        return _advance_search(self._buffers, self._problem, self._footprint, self._config)

    def get_maneuver(self) -> Maneuver:
        """Return the maneuver to the goal or, so far, that which gets nearest to it."""
        state = self._buffers.state[0]
        parents = self._buffers.nodes["parent"]
        indices = [int(state["best_node"])]
        while indices[-1]:
            indices.append(int(parents[indices[-1]]))
        nodes = self._buffers.nodes[indices[::-1]]
        poses = np.column_stack([nodes["x"], nodes["y"], nodes["heading"] * HEADING_STEP])
        return Maneuver(
            poses, nodes["direction"][1:], float(state["best_remaining"]), bool(state["is_goal_reached"])
        )


@kernel
def _advance_search(
    buffers: _Buffers, problem: ManeuverProblem, footprint: Footprint, config: ManeuverSearchConfig
) -> bool:
    state = buffers.state[0]
    budget = min(
        config.checks_per_step, 1 + config.point_checks_per_step // (1 + len(problem.obstacle_points))
    )
    check_limit = min(state["check_count"] + budget, config.max_check_count)
    while state["queue_size"] > 0 and state["check_count"] < check_limit:
        entry, state["queue_size"] = pop_entry(buffers.queue, state["queue_size"])
        _, index = unpack_entry(entry)
        node = buffers.nodes[index]
        node_bin = _get_bin(node["x"], node["y"], node["heading"], config)
        if buffers.is_closed[node_bin]:
            continue
        state["check_count"] += 1
        clearance = _compute_edge_clearance(buffers.nodes, index, problem, footprint, config)
        if clearance < problem.margin:
            continue
        buffers.is_closed[node_bin] = True
        deficit = (config.preferred_clearance - clearance) / (config.preferred_clearance - problem.margin)
        node["cost"] += config.clearance_cost * deficit**2
        remaining, _ = _project_onto_path(problem, node["x"], node["y"], config)
        if remaining < state["best_remaining"] - POSITION_BIN_SIZE or remaining <= problem.goal_tolerance:
            state["best_node"], state["best_remaining"] = index, remaining
        if remaining <= problem.goal_tolerance:
            state["is_goal_reached"] = True
            return True
        _expand_node(buffers, index, problem, config)
    return bool(state["queue_size"] == 0 or state["check_count"] >= config.max_check_count)


@inline_kernel
def _get_bin(x: float, y: float, heading: int, config: ManeuverSearchConfig) -> tuple[int, int, int]:
    return (
        int((x + config.window_radius) / POSITION_BIN_SIZE),
        int((y + config.window_radius) / POSITION_BIN_SIZE),
        heading % HEADING_BIN_COUNT,
    )


@inline_kernel
def _compute_edge_clearance(
    nodes: RecordArray,
    index: int,
    problem: ManeuverProblem,
    footprint: Footprint,
    config: ManeuverSearchConfig,
) -> float:
    """Return the least clearance along the primitive that leads to a node, or -inf."""
    node = nodes[index]
    parent = nodes[node["parent"]]
    parent_pose = (parent["x"], parent["y"], parent["heading"] * HEADING_STEP)
    distance = node["direction"] * ARC_LENGTH if index else 0.0
    angle = (node["heading"] - parent["heading"]) * HEADING_STEP
    corner_distance = math.hypot(distance, angle * footprint.circumscribed_radius)
    sample_count = 1 + int(corner_distance / config.max_sample_distance)
    clearance = config.preferred_clearance
    for sample in range(sample_count, 0, -1):
        pose = advance_pose(parent_pose, distance * sample / sample_count, angle * sample / sample_count)
        clearance = compute_pose_clearance(
            footprint, problem.obstacle_points, pose, problem.margin, clearance
        )
        if clearance < problem.margin:
            break
    return clearance


@inline_kernel
def _project_onto_path(
    problem: ManeuverProblem, x: float, y: float, config: ManeuverSearchConfig
) -> tuple[float, float]:
    """Return the weighted distance to the end of the path, and the heading where that route joins it."""
    path = problem.path
    remaining, heading = math.inf, 0.0
    for index in range(len(path)):
        lateral_distance = math.sqrt((path[index, 0] - x) ** 2 + (path[index, 1] - y) ** 2)
        distance = config.lateral_weight * lateral_distance + (len(path) - 1 - index) * problem.point_spacing
        if distance < remaining:
            remaining, heading = distance, path[index, 2]
    return remaining, heading


@inline_kernel
def _expand_node(
    buffers: _Buffers, index: int, problem: ManeuverProblem, config: ManeuverSearchConfig
) -> None:
    """The heuristic includes the turn to the path's heading, so the robot turns around wherever it can."""
    state = buffers.state[0]
    parent = buffers.nodes[index]
    parent_pose = (parent["x"], parent["y"], parent["heading"] * HEADING_STEP)
    for primitive in range(len(PRIMITIVES)):
        direction, turn = PRIMITIVES[primitive, 0], PRIMITIVES[primitive, 1]
        x, y, yaw = advance_pose(parent_pose, direction * ARC_LENGTH, turn * HEADING_STEP)
        heading = parent["heading"] + turn
        if x * x + y * y >= config.window_radius**2 or buffers.is_closed[_get_bin(x, y, heading, config)]:
            continue
        cost = parent["cost"] + config.turn_cost * abs(turn) * HEADING_STEP
        cost += ARC_LENGTH * (config.reverse_cost if direction < 0 else direction)
        if direction != parent["direction"]:
            cost += config.direction_change_cost
        remaining, path_heading = _project_onto_path(problem, x, y, config)
        heuristic = remaining + config.turn_cost * abs(wrap_angle(path_heading - yaw))
        node = buffers.nodes[state["node_count"]]
        node["x"], node["y"], node["heading"] = x, y, heading
        node["cost"], node["parent"], node["direction"] = cost, index, direction
        priority = int(PRIORITY_PER_METER * (cost + config.heuristic_weight * heuristic))
        entry = pack_entry(priority, state["node_count"])
        state["queue_size"] = push_entry(buffers.queue, state["queue_size"], entry)
        state["node_count"] += 1
