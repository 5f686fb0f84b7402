"""The open traveling salesman problem, by iterated local search with 3-opt and double-bridge moves.

A tour starts at the robot's node, and ends at a dummy node whose distance to every node is 0.
Edge `i` joins `order[i]` and `order[i + 1]`.
"""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import allocating_kernel, inline_kernel, kernel
from roundsman.core.typing import BoolArray, FloatArray, IntArray

SAMPLES_PER_PERTURBATION = 4
MIN_DOUBLE_BRIDGE_EDGE_COUNT = 5


class TspConfig(NamedTuple):
    move_neighbor_count: int = 7  # nearest nodes that a 3-opt move may connect a node to
    perturbation_neighbor_count: int = 24  # nearest nodes at which a double-bridge move may cut; not fewer
    min_improvement: float = 1e-3  # m by which a move must shorten the tour
    max_skip_length: int = 30  # edges that one shortcut of `select_profitable_nodes` may replace


class Tour(NamedTuple):
    config: TspConfig
    distances: FloatArray  # [node, node]: m, symmetric
    neighbors: IntArray  # [node, rank]: the nearest other nodes, nearest first
    order: IntArray  # [index]: the node
    order_indices: IntArray  # [node]: its index in `order`
    active_stack: IntArray  # the number of nodes that the local search has yet to try, then those nodes
    is_active: BoolArray  # [node]


def create_tour(distances: FloatArray, initial_order: IntArray, config: TspConfig = TspConfig()) -> Tour:
    """Return a tour of all nodes of `distances`, completed from `initial_order` by cheapest insertion.

    `initial_order` starts with the robot's node and ends with the dummy node.
    """
    node_count = len(distances)
    tour = Tour(
        config,
        distances,
        neighbors=np.empty((node_count, min(config.perturbation_neighbor_count, node_count - 1)), np.int64),
        order=np.zeros(node_count, np.int64),
        order_indices=np.full(node_count, -1, np.int64),
        active_stack=np.zeros(node_count + 1, np.int64),
        is_active=np.zeros(node_count, np.bool_),
    )
    _initialize_tour(tour, initial_order)
    return tour


@allocating_kernel
def improve_tour(tour: Tour, random_samples: FloatArray) -> None:
    """Shorten `tour` in place: run the local search, and repeat it after each perturbation.

    `random_samples` has the shape [perturbation, SAMPLES_PER_PERTURBATION], and is uniform in [0, 1).
    """
    order = tour.order
    edge_count = len(order) - 1
    perturbation_count = len(random_samples) if edge_count >= MIN_DOUBLE_BRIDGE_EDGE_COUNT else 0
    best_order = order.copy()
    best_length = math.inf
    for iteration in range(perturbation_count + 1):
        if iteration > 0:
            _apply_double_bridge_move(tour, random_samples[iteration - 1])
        while tour.active_stack[0]:
            _apply_first_improving_move(tour, _pop_active_node(tour))
        length = 0.0
        for edge in range(edge_count):
            length += tour.distances[order[edge], order[edge + 1]]
        if length < best_length - tour.config.min_improvement:
            best_length = length
            for index in range(edge_count):
                best_order[index] = order[index]
        else:
            for index in range(edge_count):
                _set_node(tour, index, best_order[index])


@allocating_kernel
def select_profitable_nodes(tour: Tour, rewards: FloatArray) -> BoolArray:
    """Return a mask over `tour.order` that minimizes the length plus the `rewards` of the skipped nodes.

    This is the prize-collecting problem for a fixed order, solved by dynamic programming.
    `rewards` is indexed by node, in meters. The first and the last node are always selected.
    """
    order = tour.order
    node_count = len(order)
    costs = np.zeros(node_count)
    predecessors = np.zeros(node_count, np.int64)
    for index in range(1, node_count):
        costs[index] = math.inf
        skipped_reward = 0.0
        for previous in range(index - 1, max(index - 1 - tour.config.max_skip_length, -1), -1):
            cost = costs[previous] + tour.distances[order[previous], order[index]] + skipped_reward
            if cost < costs[index]:
                costs[index] = cost
                predecessors[index] = previous
            skipped_reward += rewards[order[previous]]
    is_selected = np.zeros(node_count, np.bool_)
    index = node_count - 1
    while not is_selected[index]:
        is_selected[index] = True
        index = predecessors[index]
    return is_selected


# Construction


@kernel
def _initialize_tour(tour: Tour, initial_order: IntArray) -> None:
    size = len(initial_order)
    for index in range(size):
        _set_node(tour, index, initial_order[index])
    for node in range(len(tour.order)):
        _fill_neighbors(tour, node)
        _activate_node(tour, node)
        if tour.order_indices[node] < 0:
            _insert_at_cheapest_edge(tour, node, size)
            size += 1


@inline_kernel
def _fill_neighbors(tour: Tour, node: int) -> None:
    """Keep the nearest nodes by insertion sort."""
    neighbors = tour.neighbors[node]
    distances = tour.distances[node]
    size = 0
    for other in range(len(distances)):
        if other != node and (size < len(neighbors) or distances[other] < distances[neighbors[-1]]):
            size = min(size + 1, len(neighbors))
            rank = size - 1
            while rank > 0 and distances[neighbors[rank - 1]] > distances[other]:
                neighbors[rank] = neighbors[rank - 1]
                rank -= 1
            neighbors[rank] = other


@inline_kernel
def _insert_at_cheapest_edge(tour: Tour, node: int, size: int) -> None:
    """Insert `node` among the first `size` nodes of the order."""
    order = tour.order
    distances = tour.distances
    best_detour = math.inf
    best_edge = 0
    for edge in range(size - 1):
        start, end = _get_edge_nodes(tour, edge)
        detour = distances[node, start] + distances[node, end] - distances[start, end]
        if detour < best_detour:
            best_detour = detour
            best_edge = edge
    for index in range(size, best_edge + 1, -1):
        _set_node(tour, index, order[index - 1])
    _set_node(tour, best_edge + 1, node)


# Moves


@inline_kernel
def _apply_double_bridge_move(tour: Tour, samples: FloatArray) -> None:
    """Cut the edges at a random node and at three of its neighbors, and turn segments B C D into D C B."""
    last_edge = len(tour.order) - 2
    edge = int(samples[0] * (last_edge + 1))
    neighbors = tour.neighbors[tour.order[edge]]
    first, second, third, fourth = _sort_four(
        edge,
        min(tour.order_indices[neighbors[int(samples[1] * len(neighbors))]], last_edge),
        min(tour.order_indices[neighbors[int(samples[2] * len(neighbors))]], last_edge),
        min(tour.order_indices[neighbors[int(samples[3] * len(neighbors))]], last_edge),
    )
    for start_edge, end_edge in ((first, second), (second, third), (third, fourth), (first, fourth)):
        _reverse_segment(tour, start_edge, end_edge)


@inline_kernel
def _apply_first_improving_move(tour: Tour, node: int) -> None:
    """Apply the first 2-opt or 3-opt move that shortens the tour by connecting `node` to a closer neighbor.

    Neighbors are tried nearest first, while the partial gain is positive (the Lin-Kernighan criterion).
    A `side` of 0 is the edge after a node, and 1 the edge before it.
    """
    distances = tour.distances
    last_edge = len(tour.order) - 2
    neighbor_count = tour.config.move_neighbor_count
    for side in range(2):
        first_edge = tour.order_indices[node] - side
        if not 0 <= first_edge <= last_edge:
            continue
        start, end = _get_edge_nodes(tour, first_edge)
        for second_node in tour.neighbors[node, :neighbor_count]:
            gain = distances[start, end] - distances[node, second_node]
            if gain <= 0:
                break
            for second_side in range(2):
                second_edge = tour.order_indices[second_node] - second_side
                if second_edge == first_edge or not 0 <= second_edge <= last_edge:
                    continue
                if _try_two_opt_move(tour, first_edge, second_edge):
                    return
                loose_node = tour.order[second_edge + 1 - second_side]
                max_distance = gain + distances[second_node, loose_node]
                if _try_third_edges(tour, first_edge, second_edge, loose_node, max_distance):
                    return


@inline_kernel
def _try_third_edges(
    tour: Tour, first_edge: int, second_edge: int, loose_node: int, max_distance: float
) -> bool:
    """Try 3-opt moves whose third edge is at a neighbor of `loose_node`. Return whether one was applied."""
    last_edge = len(tour.order) - 2
    for third_node in tour.neighbors[loose_node, : tour.config.move_neighbor_count]:
        if tour.distances[loose_node, third_node] >= max_distance:
            break
        index = tour.order_indices[third_node]
        for third_edge in range(max(index - 1, 0), min(index, last_edge) + 1):
            is_distinct = third_edge != first_edge and third_edge != second_edge
            if is_distinct and _try_three_opt_move(tour, first_edge, second_edge, third_edge):
                return True
    return False


@inline_kernel
def _try_two_opt_move(tour: Tour, edge: int, other_edge: int) -> bool:
    """Replace the edges a-b and c-d with a-c and b-d if that is shorter. Return whether it was."""
    distances = tour.distances
    first = min(edge, other_edge)
    second = max(edge, other_edge)
    a, b = _get_edge_nodes(tour, first)
    c, d = _get_edge_nodes(tour, second)
    if distances[a, c] + distances[b, d] > distances[a, b] + distances[c, d] - tour.config.min_improvement:
        return False
    _reverse_segment(tour, first, second)
    return True


@inline_kernel
def _try_three_opt_move(tour: Tour, first_edge: int, second_edge: int, third_edge: int) -> bool:
    """Apply the best reconnection of the edges a-b, c-d and e-f if it is shorter. Return whether it was."""
    distances = tour.distances
    first, second, third = _sort_three(first_edge, second_edge, third_edge)
    a, b = _get_edge_nodes(tour, first)
    c, d = _get_edge_nodes(tour, second)
    e, f = _get_edge_nodes(tour, third)
    lengths = (
        distances[a, c] + distances[b, e] + distances[d, f],  # 0: a c..b e..d f
        distances[a, d] + distances[e, b] + distances[c, f],  # 1: a d..e b..c f
        distances[a, d] + distances[e, c] + distances[b, f],  # 2: a d..e c..b f
        distances[a, e] + distances[d, b] + distances[c, f],  # 3: a e..d b..c f
    )
    best_length = min(lengths)
    if best_length > distances[a, b] + distances[c, d] + distances[e, f] - tour.config.min_improvement:
        return False
    case = 0
    while lengths[case] != best_length:
        case += 1
    # Each case is two or three reversals. An empty segment is not reversed, but its end nodes are activated.
    _reverse_segment(tour, first, first if case == 2 else second)
    _reverse_segment(tour, second, second if case == 3 else third)
    _reverse_segment(tour, first, first if case == 0 else third)
    return True


@inline_kernel
def _reverse_segment(tour: Tour, start_edge: int, end_edge: int) -> None:
    """Reverse the nodes between two edges, and activate the four end nodes of those edges."""
    low = start_edge + 1
    high = end_edge
    for index in (low - 1, low, high, high + 1):
        _activate_node(tour, tour.order[index])
    while low < high:
        low_node = tour.order[low]
        _set_node(tour, low, tour.order[high])
        _set_node(tour, high, low_node)
        low += 1
        high -= 1


# Bookkeeping


@inline_kernel
def _get_edge_nodes(tour: Tour, edge: int) -> tuple[int, int]:
    return tour.order[edge], tour.order[edge + 1]


@inline_kernel
def _set_node(tour: Tour, index: int, node: int) -> None:
    tour.order[index] = node
    tour.order_indices[node] = index


@inline_kernel
def _activate_node(tour: Tour, node: int) -> None:
    if not tour.is_active[node]:
        tour.is_active[node] = True
        tour.active_stack[0] += 1
        tour.active_stack[tour.active_stack[0]] = node


@inline_kernel
def _pop_active_node(tour: Tour) -> int:
    node = int(tour.active_stack[tour.active_stack[0]])
    tour.active_stack[0] -= 1
    tour.is_active[node] = False
    return node


@inline_kernel
def _sort_three(a: int, b: int, c: int) -> tuple[int, int, int]:
    lowest = min(a, b, c)
    highest = max(a, b, c)
    return lowest, a + b + c - lowest - highest, highest


@inline_kernel
def _sort_four(a: int, b: int, c: int, d: int) -> tuple[int, int, int, int]:
    low, middle, high = _sort_three(a, b, c)
    second, third, fourth = _sort_three(max(low, d), middle, high)
    return min(low, d), second, third, fourth
