"""Covering the store: with the planner alone, or in turns with a policy."""

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.control.controller import MotionRequest
from roundsman.inventory.mapping.costmap import CellFlag, Costmap
from roundsman.inventory.mapping.grid import get_cell_centers
from roundsman.inventory.navigation.navigator import Navigator
from roundsman.inventory.navigation.perception import SensorFrame
from roundsman.inventory.planning.base import Goal, GoalKind
from roundsman.inventory.planning.tour_selector import TourSelector
from roundsman.inventory.policy.arbiter import ControllerArbiter
from roundsman.inventory.policy.route_observer import RouteObserver
from roundsman.inventory.policy.velocity_controller import PolicyController

TARGET_UPDATE_INTERVAL = 4  # decisions; about as often as the tour is replanned


class CoverageBehavior:
    """Only the navigator decides that the store is covered, so completeness never rests on the policy.

    A policy with routes gets the planner's pass distance, and loses the surfaces that the planner drops.
    Once it has no target left, it gets those that the planner still demands.
    """

    def __init__(
        self, navigator: Navigator, policy: PolicyController | None, arbiter: ControllerArbiter
    ) -> None:
        self.navigator = navigator
        self._policy = policy
        self._arbiter = arbiter
        self._covered_cell_count = 0
        self._next_update_decision = 0
        self.policy_time = 0.0
        """Seconds for which the policy has driven."""

    def step(self, frame: SensorFrame, speed_scale: float) -> MotionRequest:
        navigator = self.navigator
        policy = self._policy
        if policy is None:
            return navigator.step(frame.maps, frame.pose, frame.obstacle_points, frame.dt, speed_scale)
        routes = None if policy.is_residual else policy.observer.route_observer
        is_policy_turn = not navigator.selector.is_finished and self._is_policy_turn(frame, policy, routes)
        if is_policy_turn and not policy.is_residual:
            navigator.stand_by(frame.maps, frame.pose, frame.dt)
            request = MotionRequest()
        else:
            request = navigator.step(frame.maps, frame.pose, frame.obstacle_points, frame.dt, speed_scale)
        if routes:
            self._share_targets(routes, policy.decision_count, is_policy_turn)
        # The policy also runs during the planner's turns, to keep its maps and its memory current.
        linear, angular = policy.compute_velocity(
            frame.pose, frame.scan, frame.new_tag_count, frame.dt, request.velocity, frame.maps
        )
        if not is_policy_turn:
            return request
        self.policy_time += frame.dt
        if not policy.is_residual:  # a saturated reader needs more time on the same path
            linear *= speed_scale
            angular *= 1.0 if routes else speed_scale  # with routes, it steers toward a bearing
        return MotionRequest((linear, angular), request.margin)

    def _is_policy_turn(
        self, frame: SensorFrame, policy: PolicyController, routes: RouteObserver | None
    ) -> bool:
        if routes is None:
            return self._arbiter.update(frame.pose, frame.new_tag_count, frame.dt)
        previous_count, self._covered_cell_count = (
            self._covered_cell_count,
            policy.observer.covered_cell_count,
        )
        return routes.has_targets and self._arbiter.update(
            frame.pose,
            frame.new_tag_count,
            frame.dt,
            self._covered_cell_count > previous_count,
            routes.close_passages,
        )

    def _share_targets(self, routes: RouteObserver, decision_count: int, is_policy_turn: bool) -> None:
        navigator = self.navigator
        costmap = navigator.costmap
        routes.pass_distance = costmap.coverage_threshold[0] * costmap.stencil.reliable_read_distance
        is_due = decision_count >= self._next_update_decision
        if is_due:
            self._next_update_decision = decision_count + TARGET_UPDATE_INTERVAL
        if is_policy_turn and isinstance(navigator.selector, TourSelector):
            if targets := navigator.selector.update_targets(can_start=is_due):
                routes.restrict_surfaces(get_cell_centers(costmap.maps, targets.cells[~targets.is_frontier]))
        elif is_due and navigator.goal and not routes.has_targets:
            routes.request_passes(_find_demanded_points(costmap, navigator.goal))


def _find_demanded_points(costmap: Costmap, goal: Goal) -> FloatArray:
    """Return the centers (n, 2) of the cells that the tour of `goal` covers, or else that `goal` does."""
    cells = np.divmod(np.flatnonzero(costmap.coverage_demand), costmap.cell_flags.shape[1])
    points = get_cell_centers(costmap.maps, np.column_stack(cells))
    if goal.kind is GoalKind.TOUR_SEGMENT:
        is_included = costmap.cell_flags[cells] & (CellFlag.DEFERRED | CellFlag.SURFACE_ABANDONED).value == 0
    else:
        is_included = np.hypot(*(points - goal.path[-1]).T) < costmap.stencil.radius
    return points.compress(is_included, axis=0)
