"""Viewpoint selection: a small set of roadmap nodes from which all coverage targets can be read.

A coverage target is the part of a surface or of a frontier that lies in one roadmap block. Distances to
targets are normalized by the coverage distance, at which a second pass along a surface breaks even.
"""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import allocating_kernel, inline_kernel
from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.inventory.geometry.raycast import has_line_of_sight
from roundsman.inventory.mapping.clearance import compute_traversal_cost, get_clearance
from roundsman.inventory.mapping.costmap import CellFlag, Costmap, CostmapConfig, set_flags
from roundsman.inventory.mapping.coverage import get_closest_pass_distance
from roundsman.inventory.mapping.coverage_demand import CoverageDemand, get_coverage_distance
from roundsman.inventory.planning.grid_search import INFINITE_COST
from roundsman.inventory.planning.priority_queue import pack_entry, pop_entry, push_entry, unpack_entry
from roundsman.inventory.planning.roadmap import (
    FRONTIER_CELL,
    NODE_CELL,
    SURFACE_CELL,
    Roadmap,
    get_key_cell,
    has_key_cell,
)

MISS_EXPONENT = 6  # given the spread of tag sensitivities, misses grow as about this power of the distance
UNASSIGNED = -1
END_OF_LIST = -1

# The min-heap orders nodes by the integer PRIORITY_OFFSET - PRIORITY_SCALE * gain.
PRIORITY_OFFSET = 2**30
PRIORITY_SCALE = 1e5


class ViewpointConfig(NamedTuple):
    """Distances are normalized by the coverage distance."""

    max_pass_distance: float = 2.0  # the pass distance of a target that was passed farther away, or never
    max_reward_distance: float = 1.6  # limits the pass distance in rewards, because reads leak around corners
    assignment_distance: float = 0.92  # a node covers the visible targets within this distance
    min_distance_reduction: float = 0.1  # a node farther away must be this much closer than the last pass
    min_candidates_per_distance: int = 3  # nodes are subsampled, down to this many per coverage distance
    miss_cost_weight: float = 0.5  # discounts a node's gain by the miss cost of each target
    traversal_cost_exponent: float = 0.3  # discounts a node's gain by its traversal cost
    hysteresis_factor: float = 1.5  # favors the last tour's viewpoints, whose order and distances are known


class CoverageTargets(NamedTuple):
    cells: IntArray  # [target, (row, column)]
    lengths: FloatArray  # [target]: m
    pass_distances: FloatArray  # [target]: the antenna's closest normalized distance so far
    is_frontier: BoolArray  # [target]
    distance_scales: FloatArray  # [target]: its own coverage distance, over the costmap's

    def scale_distances(self, scales: FloatArray, max_pass_distance: float) -> "CoverageTargets":
        """Return a copy whose targets count as covered from `scales` times as far."""
        is_passed = self.pass_distances < max_pass_distance
        pass_distances = np.where(is_passed, self.pass_distances / scales, max_pass_distance)
        return self._replace(pass_distances=pass_distances, distance_scales=scales)

    def select(self, mask: BoolArray) -> "CoverageTargets":
        """Return a copy with the targets for which `mask` is true."""
        return CoverageTargets._make(values[mask] for values in self)


class Viewpoints(NamedTuple):
    blocks: IntArray  # [viewpoint]: its roadmap node
    assignments: IntArray  # [target]: its viewpoint, or UNASSIGNED if no reachable node is close enough
    target_distances: FloatArray  # [target]: the normalized distance from that viewpoint


class _VisibilityPairs(NamedTuple):
    """Pairs of a roadmap node and a target that it covers."""

    blocks: IntArray
    target_indices: IntArray
    distances: FloatArray  # normalized


@inline_kernel
def compute_miss_cost(distance: float) -> float:
    """Return the cost, in meters of driving, of the tags missed per meter of surface passed at `distance`."""
    return float(distance**MISS_EXPONENT)


@inline_kernel
def get_coverage_distance_in_cells(costmap: Costmap) -> float:
    """Return the length in cells of a normalized distance of 1."""
    return get_coverage_distance(costmap, CoverageDemand.UNDERCOVERED) / costmap.maps.resolution


def collect_coverage_targets(
    roadmap: Roadmap, config: ViewpointConfig = ViewpointConfig()
) -> CoverageTargets:
    """Return a target for each surface cell and each frontier cell of `roadmap`."""
    return _collect_coverage_targets(roadmap, config.max_pass_distance)


def defer_targets(roadmap: Roadmap, targets: CoverageTargets, mask: BoolArray) -> None:
    """Set DEFERRED on the blocks of the targets for which `mask` is true."""
    size = roadmap.block_size
    for row, column in (targets.cells[mask] // size * size).tolist():
        set_flags(roadmap.costmap, CellFlag.DEFERRED, (slice(row, row + size), slice(column, column + size)))


def select_viewpoints(
    roadmap: Roadmap,
    targets: CoverageTargets,
    is_preferred: BoolArray,
    config: ViewpointConfig = ViewpointConfig(),
) -> Viewpoints:
    """Cover `targets` from the nodes that the last `compute_shortest_paths` reached.

    `is_preferred` is indexed by block, and selects the nodes that get `config.hysteresis_factor`.
    """
    blocks, assignments, target_distances = _solve_set_cover(roadmap, targets, is_preferred, config)
    # A viewpoint may have lost all of its targets to closer ones.
    is_used = np.bincount(assignments[assignments != UNASSIGNED], minlength=len(blocks)) > 0
    new_indices = np.append(is_used.cumsum() - 1, UNASSIGNED)  # index -1 maps UNASSIGNED to itself
    return Viewpoints(blocks[is_used], new_indices[assignments], target_distances)


def compute_viewpoint_rewards(
    viewpoints: Viewpoints,
    targets: CoverageTargets,
    require_uncovered: bool,
    costmap_config: CostmapConfig = CostmapConfig(),
    config: ViewpointConfig = ViewpointConfig(),
) -> FloatArray:
    """Return the miss cost that each viewpoint saves, which is the longest detour in meters that it is worth.

    The reward is infinite for a viewpoint of a frontier and, if `require_uncovered` is true, for one with at
    least `costmap_config.min_surface_length` of uncovered surface.
    """
    is_assigned = viewpoints.assignments != UNASSIGNED

    def sum_by_viewpoint(values: FloatArray | BoolArray) -> FloatArray:
        sums = np.bincount(viewpoints.assignments[is_assigned], values[is_assigned], len(viewpoints.blocks))
        return np.asarray(sums, np.float64)

    current_miss_costs = np.minimum(targets.pass_distances, config.max_reward_distance) ** MISS_EXPONENT
    planned_miss_costs = viewpoints.target_distances**MISS_EXPONENT
    rewards = sum_by_viewpoint(targets.lengths * (current_miss_costs - planned_miss_costs))
    is_required = sum_by_viewpoint(targets.is_frontier) > 0
    if require_uncovered:
        is_uncovered = targets.pass_distances >= costmap_config.uncovered_ratio
        is_required |= sum_by_viewpoint(targets.lengths * is_uncovered) >= costmap_config.min_surface_length
    return np.where(is_required, math.inf, rewards)


@allocating_kernel
def _collect_coverage_targets(roadmap: Roadmap, max_pass_distance: float) -> CoverageTargets:
    costmap = roadmap.costmap
    count = 0
    for block in range(len(roadmap.key_cells)):
        for kind in (SURFACE_CELL, FRONTIER_CELL):
            count += has_key_cell(roadmap, block, kind)
    targets = CoverageTargets(
        np.empty((count, 2), np.int64),
        np.empty(count),
        np.empty(count),
        np.empty(count, np.bool_),
        np.ones(count),
    )
    index = count
    for block in range(len(roadmap.key_cells)):
        for kind in (SURFACE_CELL, FRONTIER_CELL):
            if not has_key_cell(roadmap, block, kind):
                continue
            index -= 1
            row, column = get_key_cell(roadmap, block, kind)
            targets.cells[index, 0] = row
            targets.cells[index, 1] = column
            targets.is_frontier[index] = kind == FRONTIER_CELL
            if kind == FRONTIER_CELL:
                targets.lengths[index] = costmap.maps.resolution
                targets.pass_distances[index] = max_pass_distance
            else:
                distance = (
                    get_closest_pass_distance(costmap.maps, row, column) / costmap.coverage_threshold[0]
                )
                targets.lengths[index] = roadmap.surface_lengths[block]
                targets.pass_distances[index] = min(distance, max_pass_distance)
    return targets


@allocating_kernel
def _solve_set_cover(
    roadmap: Roadmap, targets: CoverageTargets, is_preferred: BoolArray, config: ViewpointConfig
) -> Viewpoints:
    """Lazy greedy set cover: gains only decrease, so only the node at the top of the heap is re-evaluated."""
    pairs = _find_visibility_pairs(roadmap, targets, config)

    # Put the pairs of each node in a linked list, and queue each node at the highest priority.
    first_pairs = np.full(len(roadmap.key_cells), END_OF_LIST, np.int32)
    next_pairs = np.empty(len(pairs.blocks), np.int32)
    heap = roadmap.heap
    heap_size = 0
    for pair in range(len(pairs.blocks)):
        block = pairs.blocks[pair]
        if first_pairs[block] == END_OF_LIST:
            heap_size = push_entry(heap, heap_size, pack_entry(0, block))
        next_pairs[pair] = first_pairs[block]
        first_pairs[block] = pair

    target_count = len(targets.lengths)
    blocks = np.empty(target_count, np.int64)
    assignments = np.full(target_count, UNASSIGNED)
    target_distances = np.full(target_count, config.max_pass_distance)
    viewpoint_count = 0
    while heap_size:
        entry, heap_size = pop_entry(heap, heap_size)
        _, block = unpack_entry(entry)
        gain = 0.0
        pair = first_pairs[block]
        while pair != END_OF_LIST:
            target = pairs.target_indices[pair]
            if assignments[target] == UNASSIGNED:
                miss_cost = compute_miss_cost(pairs.distances[pair])
                gain += targets.lengths[target] / (1.0 + config.miss_cost_weight * miss_cost)
            pair = next_pairs[pair]
        if gain == 0.0:
            continue
        gain *= _compute_node_weight(roadmap, block, is_preferred[block], config)
        entry = pack_entry(PRIORITY_OFFSET - int(PRIORITY_SCALE * gain), block)
        if heap_size and entry > heap[0]:
            heap_size = push_entry(heap, heap_size, entry)
            continue

        # Select the node. It also takes over the assigned targets to which it is closer.
        pair = first_pairs[block]
        while pair != END_OF_LIST:
            target = pairs.target_indices[pair]
            if assignments[target] == UNASSIGNED or pairs.distances[pair] < target_distances[target]:
                assignments[target] = viewpoint_count
                target_distances[target] = pairs.distances[pair]
            pair = next_pairs[pair]
        blocks[viewpoint_count] = block
        viewpoint_count += 1
    return Viewpoints(blocks[:viewpoint_count], assignments, target_distances)


@inline_kernel
def _compute_node_weight(roadmap: Roadmap, block: int, is_preferred: bool, config: ViewpointConfig) -> float:
    row, column = get_key_cell(roadmap, block, NODE_CELL)
    clearance = get_clearance(roadmap.costmap, row, column)
    traversal_cost = compute_traversal_cost(clearance, roadmap.costmap.config)
    bonus = config.hysteresis_factor if is_preferred else 1.0
    return float(bonus / traversal_cost**config.traversal_cost_exponent)


@allocating_kernel
def _find_visibility_pairs(
    roadmap: Roadmap, targets: CoverageTargets, config: ViewpointConfig
) -> _VisibilityPairs:
    """Pair each target with the nodes within `assignment_distance` or, if none is, with its nearest node."""
    coverage_distance = get_coverage_distance_in_cells(roadmap.costmap)
    stride = max(int(coverage_distance / (config.min_candidates_per_distance * roadmap.block_size)), 1)
    max_radius = max(config.assignment_distance, 1.0) * coverage_distance
    capacity = 0
    for scale in targets.distance_scales:
        capacity += (2 * int(scale * max_radius / (roadmap.block_size * stride)) + 4) ** 2
    pairs = _VisibilityPairs(
        np.empty(capacity, np.int64), np.empty(capacity, np.int32), np.empty(capacity, np.float32)
    )
    count = 0
    for target in range(len(targets.lengths)):
        useful_distance = targets.pass_distances[target] - config.min_distance_reduction
        fallback_distance = min(useful_distance, roadmap.costmap.config.uncovered_ratio)
        first_pair = count
        for is_fallback in (False, True):
            max_distance = fallback_distance if is_fallback else config.assignment_distance
            block_stride = 1 if is_fallback else stride
            count = _append_pairs(
                roadmap, targets, target, max_distance, block_stride, is_fallback, pairs, count
            )
            if count > first_pair:
                break
    return _VisibilityPairs(pairs.blocks[:count], pairs.target_indices[:count], pairs.distances[:count])


@inline_kernel
def _append_pairs(
    roadmap: Roadmap,
    targets: CoverageTargets,
    target: int,
    max_distance: float,
    stride: int,
    keep_nearest_only: bool,
    pairs: _VisibilityPairs,
    count: int,
) -> int:
    """Append the reachable nodes with a line of sight to `target`, and return the new count of `pairs`.

    Only blocks whose row and column are multiples of `stride` are tested.
    """
    maps = roadmap.costmap.maps
    coverage_distance = get_coverage_distance_in_cells(roadmap.costmap) * targets.distance_scales[target]
    row, column = targets.cells[target, 0], targets.cells[target, 1]
    radius = int(max_distance * coverage_distance)
    block_row_count = len(roadmap.key_cells) // roadmap.blocks_per_row
    block_rows = _get_block_range(row, radius, roadmap.block_size, block_row_count, stride)
    block_columns = _get_block_range(column, radius, roadmap.block_size, roadmap.blocks_per_row, stride)
    first_pair = count
    for block_row in block_rows:
        for block_column in block_columns:
            block = block_row * roadmap.blocks_per_row + block_column
            if roadmap.path_costs[block] == INFINITE_COST:
                continue
            node_row, node_column = get_key_cell(roadmap, block, NODE_CELL)
            distance = math.sqrt((node_row - row) ** 2 + (node_column - column) ** 2) / coverage_distance
            if distance < max_distance and has_line_of_sight(
                maps.occupancy, maps.barriers, row, column, node_row, node_column
            ):
                if keep_nearest_only:
                    max_distance = distance
                    count = first_pair
                pairs.blocks[count] = block
                pairs.target_indices[count] = target
                pairs.distances[count] = distance
                count += 1
    return count


@inline_kernel
def _get_block_range(cell: int, radius: int, block_size: int, block_count: int, stride: int) -> range:
    """Return the multiples of `stride` that span the blocks within `radius` cells of `cell`, on one axis."""
    first_block = max(cell - radius, 0) // block_size
    end_block = min((cell + radius) // block_size + 1, block_count)
    return range(first_block - first_block % stride, end_block, stride)
