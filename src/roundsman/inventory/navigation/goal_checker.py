"""When a goal has been reached, or has served its purpose before that."""

from typing import NamedTuple

from roundsman.inventory.mapping.costmap import Costmap
from roundsman.inventory.mapping.coverage_demand import CoverageDemand
from roundsman.inventory.mapping.grid import world_to_cell
from roundsman.inventory.planning.base import Goal, GoalKind
from roundsman.inventory.planning.coverage_gain import compute_coverage_gain
from roundsman.inventory.planning.frontiers import is_frontier
from roundsman.inventory.robot import KinematicLimits


class GoalCheckerConfig(NamedTuple):
    replanning_distance: float = 1.0  # meters driven along a tour segment
    remaining_gain_fraction: float = 0.8  # of a viewpoint's gain, at which a better one is searched for
    min_frontier_age: float = 0.5  # seconds; a far frontier recedes on every step
    frontier_age_fraction: float = 0.1  # of the travel time to the frontier
    frontier_standoff: float = 0.3  # meters from the robot's edge; the collision monitor keeps it that far
    advice_lifetime: float = 1.0  # seconds, plus one for each `advice_points_per_second` path points
    advice_points_per_second: float = 50.0


class GoalChecker:
    def __init__(self, limits: KinematicLimits, config: GoalCheckerConfig = GoalCheckerConfig()) -> None:
        self._limits = limits
        self._config = config

    def has_arrived(self, goal: Goal, remaining_distance: float) -> bool:
        if goal.kind in (GoalKind.FRONTIER, GoalKind.NARROW_PASSAGE):
            return remaining_distance <= self._limits.footprint.max_x + self._config.frontier_standoff
        return remaining_distance <= 0.0

    def is_achieved(self, costmap: Costmap, goal: Goal, age: float, path_index: int) -> bool:
        """Whether to select the next goal now, at `age` seconds and `path_index` into this one."""
        config = self._config
        resolution = costmap.maps.resolution
        if goal.kind is GoalKind.TOUR_SEGMENT:
            return path_index * resolution >= config.replanning_distance
        row, column = world_to_cell(costmap.maps, *goal.path[-1])
        if goal.kind is GoalKind.FRONTIER:
            travel_time = len(goal.path) * resolution / self._limits.max_speed
            min_age = max(config.min_frontier_age, config.frontier_age_fraction * travel_time)
            return age >= min_age and not is_frontier(costmap, row, column)
        if goal.demand == CoverageDemand.UNDERCOVERED:
            remaining_gain = compute_coverage_gain(costmap, row, column, goal.demand)
            return remaining_gain <= config.remaining_gain_fraction * goal.gain
        return False

    def is_advice_outdated(self, goal: Goal, age: float) -> bool:
        """Whether a robot that something else steers has probably left the path to `goal`."""
        lifetime = self._config.advice_lifetime + len(goal.path) / self._config.advice_points_per_second
        return goal.kind is not GoalKind.TOUR_SEGMENT and age >= lifetime
