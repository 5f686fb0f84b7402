"""Navigators that cover a store: their construction, and what they do at a goal."""

import math
from typing import NamedTuple

from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.costmap import CellFlag, CostmapConfig, create_costmap, set_flag_in_disk
from roundsman.inventory.mapping.costmap_updater import CostmapUpdater, CostmapUpdaterConfig
from roundsman.inventory.mapping.coverage import CoverageStencil, is_heading_dependent
from roundsman.inventory.mapping.grid import MapLayers, world_to_cell
from roundsman.inventory.messages import Velocity
from roundsman.inventory.navigation.navigator import Navigator, NavigatorConfig
from roundsman.inventory.planning.base import Goal, GoalKind, GoalSelector
from roundsman.inventory.planning.coverage_gain import abandon_visible_surfaces
from roundsman.inventory.planning.custom_selector import CustomSelector, GoalChooser
from roundsman.inventory.planning.greedy_selector import GreedySelector, GreedySelectorConfig
from roundsman.inventory.planning.tag_belief import CoverageStrategy
from roundsman.inventory.planning.tour_selector import TourSelector, TourSelectorConfig
from roundsman.inventory.rfid.antenna import DIRECTIONAL_BEAMWIDTH
from roundsman.inventory.robot import KinematicLimits


class CoverageNavigatorConfig(NamedTuple):
    costmap: CostmapConfig = CostmapConfig()
    costmap_updater: CostmapUpdaterConfig = CostmapUpdaterConfig()
    navigator: NavigatorConfig = NavigatorConfig()
    tour: TourSelectorConfig = TourSelectorConfig()
    min_exposure_time: float = 0.6  # seconds for which a passing or turning antenna faces each surface
    dwell_time: float = 1.5  # seconds of reading at a viewpoint, with an omnidirectional antenna
    frontier_abandon_radius: float = 0.8  # meters


class CoverageInputs(NamedTuple):
    """What a coverage navigator is built from."""

    limits: KinematicLimits
    maps: MapLayers
    stencil: CoverageStencil
    config: CoverageNavigatorConfig = CoverageNavigatorConfig()


class CoverageDwell:
    """An `ArrivalBehavior`: read at a viewpoint or turn at a frontier, then abandon what is left."""

    def __init__(
        self, costmaps: CostmapUpdater, limits: KinematicLimits, config: CoverageNavigatorConfig
    ) -> None:
        self._costmaps = costmaps
        self._limits = limits
        self._config = config

    def compute_velocity(self, goal: Goal, pose: Pose2D, dwell_time: float, dt: float) -> Velocity | None:
        if goal.kind is GoalKind.POSITION:
            return None
        costmap = self._costmaps.costmap
        turn_rate = self._get_turn_rate(goal)
        duration = (
            math.tau / turn_rate + turn_rate / self._limits.max_turn_accel
            if turn_rate
            else self._config.dwell_time
        )
        if dwell_time < duration:
            return 0.0, turn_rate
        x, y = goal.path[-1]
        if goal.kind is GoalKind.VIEWPOINT:
            abandon_visible_surfaces(costmap, *world_to_cell(costmap.maps, x, y), goal.demand)
        elif goal.kind is GoalKind.FRONTIER:
            set_flag_in_disk(costmap, x, y, self._config.frontier_abandon_radius, CellFlag.FRONTIER_ABANDONED)
        return None

    def _get_turn_rate(self, goal: Goal) -> float:
        if goal.kind is not GoalKind.VIEWPOINT:
            return self._limits.max_turn
        if not is_heading_dependent(self._costmaps.costmap.stencil):
            return 0.0
        return min(self._limits.max_turn, DIRECTIONAL_BEAMWIDTH / self._config.min_exposure_time)


def create_tour_navigator(
    inputs: CoverageInputs, strategy: CoverageStrategy, goal_chooser: GoalChooser | None = None
) -> Navigator:
    """Return a navigator that follows a coverage tour through the targets of `strategy`.

    With `goal_chooser`, it first drives to the positions that this chooses.
    """
    config = inputs.config
    costmaps, limits = _prepare_coverage(inputs)
    selector: GoalSelector = TourSelector(costmaps, limits, strategy, config.tour)
    if goal_chooser is not None:
        selector = CustomSelector(costmaps, goal_chooser, selector)
    return Navigator(costmaps, selector, CoverageDwell(costmaps, limits, config), limits, config.navigator)


def create_greedy_navigator(
    inputs: CoverageInputs, selector_config: GreedySelectorConfig = GreedySelectorConfig()
) -> Navigator:
    """Return a navigator that drives to the best single viewpoint or frontier, repeatedly."""
    config = inputs.config
    costmaps, limits = _prepare_coverage(inputs)
    selector = GreedySelector(costmaps, limits, selector_config)
    return Navigator(costmaps, selector, CoverageDwell(costmaps, limits, config), limits, config.navigator)


def _prepare_coverage(inputs: CoverageInputs) -> tuple[CostmapUpdater, KinematicLimits]:
    """Return a new costmap, and limits that are slow enough for one pass to cover a surface."""
    config = inputs.config
    costmap = create_costmap(inputs.maps, inputs.stencil, inputs.limits.radius, config=config.costmap)
    coverage_speed = inputs.stencil.reliable_read_distance / config.min_exposure_time
    limits = inputs.limits._replace(max_speed=min(inputs.limits.max_speed, coverage_speed))
    return CostmapUpdater(costmap, config.costmap_updater), limits
