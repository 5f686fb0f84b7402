"""Greedy goal selection: the best single viewpoint or frontier, by a grid search from the robot."""

from typing import NamedTuple

from roundsman.core.jit import kernel
from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.clearance import get_clearance_at
from roundsman.inventory.mapping.costmap import CellFlag, Costmap, set_flag_in_disk
from roundsman.inventory.mapping.costmap_updater import CostmapUpdater
from roundsman.inventory.mapping.coverage_demand import CoverageDemand
from roundsman.inventory.planning.base import Goal, GoalKind
from roundsman.inventory.planning.grid_search import (
    GoalScoreWeights,
    GridSearchConfig,
    SearchResult,
    advance_search,
    create_grid_search,
    get_search_result,
    start_coverage_search,
)
from roundsman.inventory.planning.hidden_space import flag_small_spaces
from roundsman.inventory.robot import KinematicLimits


class GreedySelectorConfig(NamedTuple):
    weights: GoalScoreWeights = GoalScoreWeights()
    search: GridSearchConfig = GridSearchConfig()
    iteration_budget: int = 30_000  # cells expanded in one step
    turn_cost_factor: float = 1.5  # a turn costs this multiple of the distance that its time would cover
    inspection_radius: float = 0.8  # meters around a narrow passage that one inspection accounts for
    min_hidden_area: float = 3.0  # square meters behind a narrow passage that justify its inspection
    min_hidden_fraction: float = 0.1  # of the reachable area, which justifies it too


class _SearchStage(NamedTuple):
    demand: CoverageDemand
    allow_narrow_passages: bool


_SEARCH_STAGES = (
    _SearchStage(CoverageDemand.UNDERCOVERED, allow_narrow_passages=False),
    _SearchStage(CoverageDemand.UNCOVERED, allow_narrow_passages=False),
    _SearchStage(CoverageDemand.UNCOVERED, allow_narrow_passages=True),
)


class GreedySelector:
    """A `GoalSelector` that runs increasingly permissive searches, and finishes when all of them fail."""

    speed_scale = 1.0

    def __init__(
        self,
        costmaps: CostmapUpdater,
        limits: KinematicLimits,
        config: GreedySelectorConfig = GreedySelectorConfig(),
    ) -> None:
        self._costmaps = costmaps
        self._config = config
        self._costmap = costmaps.costmap
        self._search = create_grid_search(self._costmap, config.weights, config.search)
        self._stage_index: int | None = None
        self.turn_cost = config.turn_cost_factor * limits.max_speed / limits.max_turn
        """Meters per radian."""
        self.is_finished = False
        self.reachable_area = 0.0

    @property
    def is_searching(self) -> bool:
        return self._stage_index is not None

    def update(self, pose: Pose2D, dt: float) -> None:
        if self._costmap is not self._costmaps.costmap:
            self._costmap = self._costmaps.costmap
            self._search = create_grid_search(self._costmap, self._config.weights, self._config.search)
            self.cancel()

    def select_goal(self, pose: Pose2D, current_goal: Goal | None) -> Goal | None:
        stage_index = self._stage_index
        if stage_index is None:
            stage_index = 0
            self._start_stage(stage_index, pose)
        if not advance_search(self._search, self._costmap, self._config.iteration_budget):
            return current_goal
        self._stage_index = None
        result = get_search_result(self._search, self._costmap)
        if result.path is not None:
            return self._create_goal(result.path, result)
        if stage_index + 1 < len(_SEARCH_STAGES):
            self.reachable_area = result.explored_area
            self._start_stage(stage_index + 1, pose)
        else:
            self.is_finished = True
        return None

    def cancel(self) -> None:
        self._stage_index = None

    def restart(self) -> None:
        self.is_finished = False

    def _start_stage(self, stage_index: int, pose: Pose2D) -> None:
        stage = _SEARCH_STAGES[stage_index]
        self._costmaps.invalidate()
        self._stage_index = stage_index
        if stage.allow_narrow_passages:
            config = self._config
            min_area = min(config.min_hidden_area, config.min_hidden_fraction * self.reachable_area)
            flag_small_spaces(self._costmap, min_area, self._costmaps.has_seen_moving_obstacles)
        start_coverage_search(
            self._search, self._costmap, pose, stage.demand, self.turn_cost, stage.allow_narrow_passages
        )

    def _create_goal(self, path: FloatArray, result: SearchResult) -> Goal:
        if result.allows_narrow_passages:
            # Drive up to the passage once, to see whether it is still too narrow.
            index = find_narrow_passage(self._costmap, path)
            x, y = path[index]
            set_flag_in_disk(self._costmap, x, y, self._config.inspection_radius, CellFlag.PASSAGE_INSPECTED)
            return Goal(GoalKind.NARROW_PASSAGE, path[: max(index, 1)])
        if result.gain:
            return Goal(GoalKind.VIEWPOINT, path, result.demand, result.gain)
        return Goal(GoalKind.FRONTIER, path)


@kernel
def find_narrow_passage(costmap: Costmap, path: FloatArray) -> int:
    """Return the index of the first point at which the robot stops fitting, or else of the last point."""
    did_fit = False
    for index in range(len(path)):
        fits = get_clearance_at(costmap, path[index, 0], path[index, 1]) >= costmap.config.min_clearance
        if did_fit and not fits:
            return index
        did_fit = fits
    return len(path) - 1 if did_fit else 0
