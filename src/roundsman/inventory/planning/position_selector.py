"""Goal selection for driving to a given position, such as the start."""

from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.costmap_updater import CostmapUpdater
from roundsman.inventory.planning.base import Goal, GoalKind
from roundsman.inventory.planning.greedy_selector import GreedySelectorConfig
from roundsman.inventory.planning.grid_search import (
    GoalScoreWeights,
    advance_search,
    create_grid_search,
    get_search_result,
    start_position_search,
)

_DISTANCE_ONLY = GoalScoreWeights(max_gain_detour=0.0, frontier_penalty=0.0, frontier_turn_weight=0.0)


class PositionSelector:
    """A `GoalSelector` whose goal is the reachable cell nearest to `target`. It never finishes by itself."""

    is_finished = False
    speed_scale = 1.0
    reachable_area = 0.0

    def __init__(
        self,
        costmaps: CostmapUpdater,
        target: tuple[float, float],
        config: GreedySelectorConfig = GreedySelectorConfig(),
    ) -> None:
        self._costmaps = costmaps
        self.target = target
        self._config = config
        self._costmap = costmaps.costmap
        self._search = create_grid_search(self._costmap, _DISTANCE_ONLY, config.search)
        self.is_searching = False
        self.max_path_length = 0.0
        """Meters, of the longest path so far."""

    def update(self, pose: Pose2D, dt: float) -> None:
        if self._costmap is not self._costmaps.costmap:
            self._costmap = self._costmaps.costmap
            self._search = create_grid_search(self._costmap, _DISTANCE_ONLY, self._config.search)
            self.cancel()

    def select_goal(self, pose: Pose2D, current_goal: Goal | None) -> Goal | None:
        if not self.is_searching:
            self._costmaps.invalidate()
            start_position_search(self._search, self._costmap, pose, self.target)
        self.is_searching = not advance_search(self._search, self._costmap, self._config.iteration_budget)
        path = None if self.is_searching else get_search_result(self._search, self._costmap).path
        if path is None:
            return current_goal
        self.max_path_length = max(self.max_path_length, len(path) * self._costmap.maps.resolution)
        return Goal(GoalKind.POSITION, path)

    def cancel(self) -> None:
        self.is_searching = False

    def restart(self) -> None:
        """There is nothing to clear: every call of `select_goal` searches again."""
