"""The visit order of the viewpoints. Each update starts from the last tour and reuses its distances."""

import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import kernel
from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.geometry.transforms import Pose2D, wrap_angle
from roundsman.inventory.planning.grid_search import COST_PER_METER
from roundsman.inventory.planning.roadmap import (
    NO_NODE,
    Roadmap,
    compute_shortest_paths,
    find_predecessor,
    get_node_position,
)
from roundsman.inventory.planning.tsp import (
    SAMPLES_PER_PERTURBATION,
    Tour,
    TspConfig,
    create_tour,
    improve_tour,
    select_profitable_nodes,
)

UNREACHABLE_DISTANCE = 1e4  # m
NEVER_MEASURED = 0
HASH_MULTIPLIER = 2_654_435_761  # Knuth's multiplicative hash, modulo 2**32


class TourOptimizerConfig(NamedTuple):
    max_viewpoint_count: int = 500  # more viewpoints are subsampled
    near_viewpoint_count: int = 200  # the viewpoints nearest to the robot, which subsampling always keeps
    refresh_count: int = 1  # an update measures this many nearest and this many oldest viewpoints again
    max_shortcut_count: int = 20  # newly measured viewpoints through which older distances are relaxed
    heading_distance: float = 1.3  # m of path cost over which the initial heading of a path is measured
    base_perturbation_count: int = 20  # double-bridge moves in each update
    perturbations_per_new_viewpoint: int = 4
    perturbation_batch_size: int = 50  # double-bridge moves between two yields
    iterations_per_perturbation: int = 300  # node expansions that take as long as one perturbation
    tsp: TspConfig = TspConfig()


class TourOptimizer:
    """Maintains a tour and its distance matrix. `turn_cost` is in meters per radian of the initial turn."""

    def __init__(self, turn_cost: float, config: TourOptimizerConfig = TourOptimizerConfig()) -> None:
        self._turn_cost = turn_cost
        self._config = config
        self._rng = np.random.default_rng(0)
        self._update_count = 0
        self.blocks: IntArray = np.zeros(0, np.int64)
        """The roadmap nodes of the last tour, in visit order."""
        self._distances: FloatArray = np.zeros((0, 0), np.float32)  # between `blocks`, in meters
        self._measured_at: IntArray = np.zeros(0, np.int64)  # the update that last measured each of `blocks`

    def update_tour(
        self, roadmap: Roadmap, blocks: IntArray, rewards: FloatArray, pose: Pose2D
    ) -> Generator[int, None, tuple[IntArray, IntArray]]:
        """Order the viewpoints at `blocks`, yielding the iterations spent after each slice of work.

        Return two arrays of indices into `blocks`: the viewpoints to visit, in order, and those whose detour
        exceeds their `rewards`. `roadmap.path_costs` must hold the costs from the robot, and is overwritten.
        """
        self._update_count += 1
        candidates = self._subsample_viewpoints(blocks, roadmap.path_costs[blocks])
        blocks = blocks[candidates]
        count = len(blocks)

        # The tour's nodes are the viewpoints, then the robot, then the dummy end node.
        robot_node = count
        end_node = count + 1
        distances = np.zeros((count + 2, count + 2), np.float32)
        heading_cost = round(self._config.heading_distance * COST_PER_METER)
        _fill_start_distances(distances[robot_node], roadmap, blocks, pose, self._turn_cost, heading_cost)
        distances[:, robot_node] = distances[robot_node]

        _, old_indices, retained = np.intersect1d(
            self.blocks, blocks, assume_unique=True, return_indices=True
        )
        distances[np.ix_(retained, retained)] = self._distances[np.ix_(old_indices, old_indices)]
        measured_at = np.full(count, NEVER_MEASURED, np.int64)
        measured_at[retained] = self._measured_at[old_indices]
        stale = self._select_stale_viewpoints(measured_at, distances[robot_node, :count])
        yield from self._measure_distances(roadmap, blocks, stale, distances)
        measured_at[stale] = self._update_count

        initial_order = np.concatenate([[robot_node], retained[np.argsort(old_indices)], [end_node]])
        tour = create_tour(distances, initial_order, self._config.tsp)
        yield from self._improve_tour(tour, count - len(retained))

        node_rewards = np.append(rewards[candidates], (math.inf, math.inf))
        is_profitable = select_profitable_nodes(tour, node_rewards)[1:-1]
        visited = tour.order[1:-1][is_profitable]
        skipped = tour.order[1:-1][~is_profitable]
        self.blocks = blocks[visited]
        self._distances = distances[np.ix_(visited, visited)]
        self._measured_at = measured_at[visited]
        return candidates[visited], candidates[skipped]

    def _subsample_viewpoints(self, blocks: IntArray, path_costs: IntArray) -> IntArray:
        """Return indices into `blocks`. Ranking by a hash keeps the sample stable between updates."""
        ranks = (blocks * HASH_MULTIPLIER) % 2**32
        ranks[np.argsort(path_costs)[: self._config.near_viewpoint_count]] = -1
        return np.argsort(ranks, kind="stable")[: self._config.max_viewpoint_count]

    def _select_stale_viewpoints(self, measured_at: IntArray, start_distances: FloatArray) -> IntArray:
        """Return the indices of the new, the nearest and the least recently measured viewpoints."""
        refresh_count = self._config.refresh_count
        is_stale = measured_at == NEVER_MEASURED
        is_stale[np.argsort(start_distances)[:refresh_count]] = True
        oldest_first = np.argsort(measured_at + is_stale * self._update_count)  # those selected sort last
        is_stale[oldest_first[:refresh_count]] = True
        return np.flatnonzero(is_stale)

    def _measure_distances(
        self, roadmap: Roadmap, blocks: IntArray, stale: IntArray, distances: FloatArray
    ) -> Iterator[int]:
        """Fill the rows and columns `stale` of `distances`, yielding the iterations spent on each."""
        count = len(blocks)
        for viewpoint in stale:
            expanded_count = compute_shortest_paths(roadmap, blocks[viewpoint], NO_NODE)
            row = np.minimum(roadmap.path_costs[blocks] / COST_PER_METER, UNREACHABLE_DISTANCE)
            distances[viewpoint, :count] = row
            distances[:count, viewpoint] = row
            yield expanded_count
        _relax_distances(distances, count, stale[: self._config.max_shortcut_count])

    def _improve_tour(self, tour: Tour, new_viewpoint_count: int) -> Iterator[int]:
        config = self._config
        total = config.base_perturbation_count + config.perturbations_per_new_viewpoint * new_viewpoint_count
        for remaining in range(total, 0, -config.perturbation_batch_size):
            batch_size = min(remaining, config.perturbation_batch_size)
            improve_tour(tour, self._rng.random((batch_size, SAMPLES_PER_PERTURBATION)))
            yield config.iterations_per_perturbation * batch_size


@kernel
def _fill_start_distances(
    distances: FloatArray,
    roadmap: Roadmap,
    blocks: IntArray,
    pose: Pose2D,
    turn_cost: float,
    heading_cost: int,
) -> None:
    """Write the path cost from the robot to each of `blocks`, plus that of the initial turn, in meters."""
    for index in range(len(blocks)):
        block = blocks[index]
        while roadmap.path_costs[block] > heading_cost:
            block = find_predecessor(roadmap, block)
        x, y = get_node_position(roadmap, block)
        turn = abs(wrap_angle(math.atan2(y - pose[1], x - pose[0]) - pose[2]))
        distances[index] = roadmap.path_costs[blocks[index]] / COST_PER_METER + turn_cost * turn


@kernel
def _relax_distances(distances: FloatArray, viewpoint_count: int, pivots: IntArray) -> None:
    """Run the Floyd-Warshall step for each of `pivots`, whose distances include newly observed free space."""
    for pivot in pivots:
        from_pivot = distances[pivot]
        for start in range(viewpoint_count):
            from_start = distances[start]
            to_pivot = from_pivot[start]
            for end in range(viewpoint_count):
                from_start[end] = min(from_start[end], to_pivot + from_pivot[end])
