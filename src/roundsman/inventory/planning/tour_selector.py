"""The default goal selection: one coverage tour through all known targets, replanned as the robot drives."""

import math
from collections import Counter
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import IntArray
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.costmap import set_coverage_threshold
from roundsman.inventory.mapping.costmap_updater import CostmapUpdater
from roundsman.inventory.mapping.coverage import is_heading_dependent
from roundsman.inventory.mapping.coverage_demand import CoverageDemand, get_coverage_distance
from roundsman.inventory.mapping.grid import cell_to_world, world_to_cell
from roundsman.inventory.planning.base import Goal, GoalKind
from roundsman.inventory.planning.coverage_gain import compute_coverage_gain
from roundsman.inventory.planning.greedy_selector import GreedySelector, GreedySelectorConfig
from roundsman.inventory.planning.grid_search import GoalScoreWeights
from roundsman.inventory.planning.path_smoother import resample_path
from roundsman.inventory.planning.roadmap import (
    NO_NODE,
    RoadmapConfig,
    compute_shortest_paths,
    create_roadmap,
    find_nearest_node,
    find_node_path,
    get_node_position,
    invalidate_changed_tiles,
    remap_blocks,
    update_stale_tiles,
)
from roundsman.inventory.planning.tag_belief import CoverageStrategy
from roundsman.inventory.planning.tour_optimizer import TourOptimizer, TourOptimizerConfig
from roundsman.inventory.planning.tour_segment import (
    Tour,
    TourSegmentConfig,
    compute_path_length,
    plan_tour_segment,
)
from roundsman.inventory.planning.viewpoints import (
    CoverageTargets,
    ViewpointConfig,
    compute_viewpoint_rewards,
    defer_targets,
    select_viewpoints,
)
from roundsman.inventory.robot import KinematicLimits, compute_full_turn_time

type Computation[Result] = Generator[int, None, Result]
"""A computation that can be suspended. It yields the cost of each slice, in roadmap nodes settled."""

_NO_POSITION = (math.inf, math.inf)


class TourSelectorConfig(NamedTuple):
    """Distances are in meters, and costs in roadmap nodes settled."""

    roadmap: RoadmapConfig = RoadmapConfig()
    viewpoints: ViewpointConfig = ViewpointConfig()
    optimizer: TourOptimizerConfig = TourOptimizerConfig()
    segment: TourSegmentConfig = TourSegmentConfig()
    fallback: GreedySelectorConfig = GreedySelectorConfig(GoalScoreWeights(min_gain=1.0))
    iteration_budget: int = 80_000  # for one step
    tile_cost: int = 60
    target_cost: int = 20
    min_read_clearance: float = 0.03  # the least read distance, from the robot's edge
    slowdown_clearance: float = 0.1  # with a shorter read distance from its edge, the robot slows down
    min_speed_scale: float = 0.3
    threshold_hysteresis: float = 0.05  # each change of the coverage threshold recomputes the whole roadmap
    timeout_turn_count: float = 4.0  # a viewpoint must be reached in the time of these full turns,
    timeout_length_factor: float = 3.0  # and of this multiple of its path
    min_reachable_fraction: float = 0.3  # of the most roadmap nodes so far; with fewer, a pass is not over
    max_attempt_count: int = 5  # times that one viewpoint may become the next


class TourSelector:
    """A `GoalSelector` that covers the targets with viewpoints, and visits those in an optimized order.

    A greedy search takes over whenever the tour yields no goal, and it alone decides that nothing is left.
    """

    def __init__(
        self,
        costmaps: CostmapUpdater,
        limits: KinematicLimits,
        strategy: CoverageStrategy,
        config: TourSelectorConfig = TourSelectorConfig(),
    ) -> None:
        self._costmaps = costmaps
        self._limits = limits
        self._strategy = strategy
        self._config = config
        self._fallback = GreedySelector(costmaps, limits, config.fallback)
        self._optimizer = TourOptimizer(self._fallback.turn_cost, config.optimizer)
        self._planning: Computation[Goal | None] | None = None
        self._target_update: Iterator[CoverageTargets | None] | None = None
        self._pose: Pose2D = (0.0, 0.0, 0.0)
        self._next_viewpoint = _NO_POSITION
        self._time_to_deadline = 0.0
        self._max_reachable_count = 0
        self._is_cut_off = False
        self._attempt_counts: Counter[tuple[float, float]] = Counter()
        self.roadmap = create_roadmap(costmaps.costmap, config.roadmap)

    @property
    def is_finished(self) -> bool:
        return self._fallback.is_finished

    @property
    def is_searching(self) -> bool:
        return self._fallback.is_searching

    @property
    def reachable_area(self) -> float:
        return self._fallback.reachable_area

    @property
    def speed_scale(self) -> float:
        """A robot that cannot get as close to a surface as its reader needs reads for longer instead."""
        closest_distance = self._limits.radius + self._config.slowdown_clearance
        distance_ratio = min(max(self._strategy.read_distance, 0.0) / closest_distance, 1.0)
        return max(distance_ratio**2, self._config.min_speed_scale)

    def update(self, pose: Pose2D, dt: float) -> None:
        self._fallback.update(pose, dt)
        self._strategy.update(self._costmaps.costmap, dt)
        self._pose = pose
        self._time_to_deadline -= dt
        if self.roadmap.costmap is not self._costmaps.costmap:
            old_roadmap = self.roadmap
            self.roadmap = create_roadmap(self._costmaps.costmap, self._config.roadmap)
            self._optimizer.blocks = remap_blocks(self._optimizer.blocks, old_roadmap, self.roadmap)
            self._planning = None
            self._target_update = None

    def select_goal(self, pose: Pose2D, current_goal: Goal | None) -> Goal | None:
        if self._fallback.is_searching:
            return self._fallback.select_goal(pose, current_goal)
        self._planning = self._planning or self._plan_goal()
        cost = 0
        try:
            while cost < self._config.iteration_budget:
                cost += next(self._planning)
        except StopIteration as stop:
            self._planning = None
            goal: Goal | None = stop.value
            return goal or self._fallback.select_goal(pose, None)
        return current_goal

    def update_targets(self, can_start: bool) -> CoverageTargets | None:
        """While something else drives, revise the targets by one slice of work. Return them once revised."""
        if can_start and self._target_update is None:
            self._target_update = self._collect_targets()
        targets = next(self._target_update) if self._target_update else None
        if targets is not None:
            self._target_update = None
        return targets

    def cancel(self) -> None:
        self._fallback.cancel()
        self._planning = None
        self._next_viewpoint = _NO_POSITION

    def restart(self) -> None:
        self._fallback.restart()
        self._attempt_counts.clear()
        self._max_reachable_count = 0

    def _plan_goal(self) -> Computation[Goal | None]:
        while True:
            yield from self._update_roadmap()
            tour = yield from self._plan_tour()
            if tour is None:
                return None
            if not len(tour.order):
                if not self._is_cut_off and self._start_next_pass():
                    continue
                return None
            start_block = find_nearest_node(self.roadmap, *self._pose[:2])
            if start_block == NO_NODE:
                return None
            if goal := self._create_segment_goal(tour, start_block):
                return goal
            # Driving past the first viewpoint did not clear its targets.
            is_unresolved = tour.viewpoints.assignments == tour.order[0]
            frontier_cells = tour.targets.cells[is_unresolved & tour.targets.is_frontier]
            if len(frontier_cells):
                return self._create_frontier_goal(frontier_cells[0])
            if goal := self._create_spin_goal():
                return goal
            defer_targets(self.roadmap, tour.targets, is_unresolved)
            yield self._config.iteration_budget

    def _collect_targets(self) -> Iterator[CoverageTargets | None]:
        for _ in self._update_roadmap():
            yield None
        yield self._strategy.collect_targets(self.roadmap, self._config.viewpoints)

    def _update_roadmap(self) -> Iterator[int]:
        config = self._config
        costmap = self._costmaps.costmap
        read_distance = max(self._strategy.read_distance, self._limits.radius + config.min_read_clearance)
        if self._strategy.pass_index > 0:
            # A long robot cannot get its center closer than this to a corner or to the end of an aisle.
            corner_distance = self._limits.footprint.circumscribed_radius + config.min_read_clearance
            previous_distance = get_coverage_distance(costmap, CoverageDemand.UNDERCOVERED)
            read_distance = max(read_distance, min(corner_distance, previous_distance))
        threshold = read_distance / costmap.stencil.reliable_read_distance
        if abs(threshold - costmap.coverage_threshold[0]) > config.threshold_hysteresis:
            set_coverage_threshold(costmap, threshold)
        self._costmaps.invalidate()
        invalidate_changed_tiles(self.roadmap)
        max_tile_count = config.iteration_budget // config.tile_cost
        while (tile_count := update_stale_tiles(self.roadmap, max_tile_count)) == max_tile_count:
            yield config.iteration_budget
        yield config.tile_cost * tile_count

    def _plan_tour(self) -> Computation[Tour | None]:
        """Select and order the viewpoints, and defer the targets that are not worth their detour."""
        config = self._config
        roadmap = self.roadmap
        pose = self._pose
        start_block = find_nearest_node(roadmap, pose[0], pose[1])
        if start_block == NO_NODE:
            return None
        reachable_count = compute_shortest_paths(roadmap, start_block, NO_NODE)
        self._is_cut_off = reachable_count < config.min_reachable_fraction * self._max_reachable_count
        self._max_reachable_count = max(self._max_reachable_count, reachable_count)
        yield reachable_count
        targets = self._strategy.collect_targets(roadmap, config.viewpoints)
        is_preferred = np.zeros(roadmap.block_count, np.bool_)
        is_preferred[self._optimizer.blocks] = True
        selection_cost = config.target_cost * len(targets.lengths)
        yield selection_cost // 2  # charged in advance, so that a large selection starts a step of its own
        viewpoints = select_viewpoints(roadmap, targets, is_preferred, config.viewpoints)
        yield selection_cost
        is_later_pass = self._strategy.pass_index > 0
        rewards = compute_viewpoint_rewards(
            viewpoints, targets, is_later_pass, roadmap.costmap.config, config.viewpoints
        )
        order, skipped = yield from self._optimizer.update_tour(roadmap, viewpoints.blocks, rewards, pose)
        defer_targets(roadmap, targets, np.isin(viewpoints.assignments, skipped))
        return Tour(targets, viewpoints, order)

    def _start_next_pass(self) -> bool:
        if not self._strategy.start_next_pass(self._costmaps.costmap):
            return False
        self._attempt_counts.clear()
        self._next_viewpoint = _NO_POSITION
        return True

    def _create_segment_goal(self, tour: Tour, start_block: int) -> Goal | None:
        first_block = tour.viewpoints.blocks[tour.order[0]]
        first_leg = find_node_path(self.roadmap, start_block, first_block)
        if not self._record_attempt(
            get_node_position(self.roadmap, first_block), compute_path_length(first_leg)
        ):
            return None
        max_pass_distance = self._config.viewpoints.max_pass_distance
        path = plan_tour_segment(
            self.roadmap, tour, self._pose[:2], first_leg, max_pass_distance, self._config.segment
        )
        return None if path is None else Goal(GoalKind.TOUR_SEGMENT, path)

    def _record_attempt(self, position: tuple[float, float], path_length: float) -> bool:
        """Record that a viewpoint is the next one. Return False if it has used up its time or attempts."""
        config = self._config
        viewpoint = (round(position[0], 1), round(position[1], 1))
        if math.dist(viewpoint, self._next_viewpoint) > config.segment.smoother.point_spacing:
            turning_time = config.timeout_turn_count * compute_full_turn_time(self._limits)
            driving_time = (
                config.timeout_length_factor * path_length / (self._limits.max_speed * self.speed_scale)
            )
            self._next_viewpoint = viewpoint
            self._time_to_deadline = turning_time + driving_time
            self._attempt_counts[viewpoint] += 1
        return self._time_to_deadline > 0 and self._attempt_counts[viewpoint] <= config.max_attempt_count

    def _create_frontier_goal(self, cell: IntArray) -> Goal | None:
        """A path right up to the frontier in `cell`, or None if the roadmap has none."""
        maps = self._costmaps.costmap.maps
        start = self._pose[:2]
        end = cell_to_world(maps, *cell)
        start_block = find_nearest_node(self.roadmap, *start)
        end_block = find_nearest_node(self.roadmap, *end)
        if NO_NODE in (start_block, end_block):
            return None
        node_path = find_node_path(self.roadmap, start_block, end_block)
        if start_block != end_block and len(node_path) == 1:
            return None
        return Goal(GoalKind.FRONTIER, resample_path(np.vstack([start, node_path, end]), maps.resolution))

    def _create_spin_goal(self) -> Goal | None:
        """A turn in place, if directional antennas would cover more by it."""
        costmap = self._costmaps.costmap
        if not is_heading_dependent(costmap.stencil):
            return None
        cell = world_to_cell(costmap.maps, *self._pose[:2])
        gain = compute_coverage_gain(costmap, *cell, CoverageDemand.UNDERCOVERED)
        if gain <= costmap.config.min_surface_length / 2:
            return None
        path = np.array([cell_to_world(costmap.maps, *cell)])
        return Goal(GoalKind.VIEWPOINT, path, CoverageDemand.UNDERCOVERED, gain)
