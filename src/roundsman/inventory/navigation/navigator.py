"""The navigator: drives to each goal of a goal selector, and gives up on goals that cannot be reached."""

from typing import NamedTuple, Protocol

from roundsman.core.typing import FloatArray
from roundsman.inventory.control.controller import ControllerConfig, MotionRequest, PathController
from roundsman.inventory.geometry.footprint import is_polygon
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.costmap import (
    ALL_FLAGS,
    CellFlag,
    Costmap,
    clear_flags,
    is_near_dynamic_obstacle,
    set_flag_in_disk,
)
from roundsman.inventory.mapping.costmap_updater import CostmapUpdater
from roundsman.inventory.mapping.grid import MapLayers
from roundsman.inventory.messages import Velocity
from roundsman.inventory.navigation.goal_checker import GoalChecker, GoalCheckerConfig
from roundsman.inventory.navigation.polygon_controller import PolygonController, PolygonControllerConfig
from roundsman.inventory.planning.base import Goal, GoalKind, GoalSelector
from roundsman.inventory.robot import KinematicLimits


class NavigatorConfig(NamedTuple):
    controller: ControllerConfig = ControllerConfig()
    polygon_controller: PolygonControllerConfig = PolygonControllerConfig()
    goal_checker: GoalCheckerConfig = GoalCheckerConfig()
    max_blocked_path_count: int = 3  # consecutive blocked paths, after which the obstruction is flagged
    blocked_radius: float = 0.15  # meters
    blocked_lookahead: int = 3  # path points ahead of a robot that makes no progress
    timeout_arrival_distance: float = 0.5  # meters; a timeout nearer to the goal counts as arrival


class ArrivalBehavior(Protocol):
    """What the robot does once it has reached a goal."""

    def compute_velocity(self, goal: Goal, pose: Pose2D, dwell_time: float, dt: float) -> Velocity | None:
        """Return the velocity after `dwell_time` seconds at `goal`, or None to leave it."""


class Navigator:
    """Connects a goal selector to the path controller, over one costmap."""

    def __init__(
        self,
        costmaps: CostmapUpdater,
        selector: GoalSelector,
        arrival_behavior: ArrivalBehavior,
        limits: KinematicLimits,
        config: NavigatorConfig = NavigatorConfig(),
    ) -> None:
        self._costmaps = costmaps
        self._arrival_behavior = arrival_behavior
        self._max_speed = limits.max_speed
        self._config = config
        self._controller = PathController(limits, config.controller)
        self._polygon_controller = (
            PolygonController(limits, config.controller, config.polygon_controller)
            if is_polygon(limits.footprint)
            else None
        )
        self._footprint = limits.footprint
        self._goal_checker = GoalChecker(limits, config.goal_checker)
        self._goal_age = 0.0
        self._dwell_time = 0.0
        self._needs_replanning = False
        self._blocked_path_count = 0
        self.selector = selector
        self.goal: Goal | None = None

    @property
    def costmap(self) -> Costmap:
        return self._costmaps.costmap

    def step(
        self,
        maps: MapLayers,
        pose: Pose2D,
        obstacle_points: FloatArray,
        dt: float,
        speed_scale: float = 1.0,
        is_in_control: bool = True,
    ) -> MotionRequest:
        """Return the motion toward the current goal, at no more than `speed_scale` of the maximum speed.

        A navigator that only advises, and so is not `is_in_control`, takes slow progress for no obstruction.
        """
        self._update_costmap(maps, pose, dt)
        if self.goal is not None:
            self._check_goal(self.goal, dt, is_in_control)
        if not self.selector.is_finished and (self.goal is None or self._needs_replanning):
            self._set_goal(self.selector.select_goal(self._get_travel_pose(pose), self.goal))
        if self.goal is None:
            return MotionRequest()
        speed_limit = speed_scale * (self._max_speed * self.selector.speed_scale)
        return self._pursue_goal(self.goal, pose, obstacle_points, speed_limit, dt, is_in_control)

    def stand_by(self, maps: MapLayers, pose: Pose2D, dt: float = 0.0) -> None:
        """Call instead of `step` while something else moves the robot. `dt` counts as time spent covering."""
        self._update_costmap(maps, pose, dt)
        self.selector.cancel()
        self.goal = None

    def reset_cells(self, cells: tuple[slice, slice]) -> None:
        """Clear the flags of cells whose occupancy has been cleared."""
        clear_flags(self.costmap, ALL_FLAGS, cells)
        self._costmaps.invalidate()

    def retry_blocked_paths(self) -> None:
        """Search again, through the positions at which the robot was blocked: the obstacle may have moved."""
        clear_flags(self.costmap, CellFlag.BLOCKED)
        self._costmaps.reclassify_obstacles()
        self.selector.restart()

    @property
    def has_seen_moving_obstacles(self) -> bool:
        return self._costmaps.has_seen_moving_obstacles

    @property
    def is_crowded(self) -> bool:
        return self._costmaps.is_crowded

    def retry_passages(self) -> None:
        """Search again, and inspect each narrow passage once more."""
        clear_flags(self.costmap, CellFlag.PASSAGE_INSPECTED)
        self.retry_blocked_paths()

    def retry_all_surfaces(self) -> None:
        """Search again, also for the surfaces that were abandoned or deferred."""
        clear_flags(self.costmap, CellFlag.SURFACE_ABANDONED | CellFlag.DEFERRED)
        self.retry_blocked_paths()

    def _update_costmap(self, maps: MapLayers, pose: Pose2D, dt: float) -> None:
        self._costmaps.update(maps, pose, dt)
        self.selector.update(self._get_travel_pose(pose), dt)
        if self._costmaps.is_stale and not self.selector.is_searching:
            self._costmaps.invalidate()

    def _get_travel_pose(self, pose: Pose2D) -> Pose2D:
        """The selector charges for turns, and must not send a reversing robot back into an aisle."""
        return self._polygon_controller.get_travel_pose(pose) if self._polygon_controller else pose

    def _set_goal(self, goal: Goal | None) -> None:
        if goal is not None and goal is not self.goal:
            self._controller.set_path(goal.path, is_continued=goal.kind is GoalKind.TOUR_SEGMENT)
            if self._polygon_controller:
                self._polygon_controller.reset()
            self._goal_age = 0.0
            self._dwell_time = 0.0
            self._needs_replanning = False
        self.goal = goal

    def _check_goal(self, goal: Goal, dt: float, is_in_control: bool) -> None:
        self._goal_age += dt
        if self._goal_checker.is_achieved(
            self.costmap, goal, self._goal_age, self._controller.progress.path_index
        ):
            self._needs_replanning = True
            self._blocked_path_count = 0
        elif not is_in_control and self._goal_checker.is_advice_outdated(goal, self._goal_age):
            self._needs_replanning = True

    def _pursue_goal(
        self,
        goal: Goal,
        pose: Pose2D,
        obstacle_points: FloatArray,
        speed_limit: float,
        dt: float,
        is_in_control: bool,
    ) -> MotionRequest:
        config = self._config
        controller = self._controller
        controller.update(self.costmap, pose, dt, is_in_control)
        last_index = len(goal.path) - 1
        remaining_distance = (last_index - controller.progress.path_index) * self.costmap.maps.resolution
        is_segment = goal.kind is GoalKind.TOUR_SEGMENT
        if is_segment:
            self._needs_replanning |= remaining_distance <= self.costmap.maps.resolution
        elif self._dwell_time or self._goal_checker.has_arrived(goal, remaining_distance):
            return self._dwell(goal, pose, obstacle_points, dt)
        if controller.blocked_index is not None:
            self.goal = None
            self._blocked_path_count += 1
            if is_in_control and self._blocked_path_count >= config.max_blocked_path_count:
                self._flag_blocked(goal.path[controller.blocked_index])
        elif controller.progress.has_timed_out or self._is_maneuver_impossible(pose):
            overhang = self._footprint.circumscribed_radius - self.costmap.robot_radius
            if remaining_distance < config.timeout_arrival_distance + overhang and not is_segment:
                return self._dwell(goal, pose, obstacle_points, dt)
            self.goal = None
            self._flag_blocked(
                goal.path[min(controller.progress.path_index + config.blocked_lookahead, last_index)]
            )
            return MotionRequest()
        if self._polygon_controller:
            path = goal.path[controller.progress.path_index :]
            return self._polygon_controller.compute_request(
                self.costmap, pose, path, obstacle_points, speed_limit, dt
            )
        (linear, angular), margin = controller.compute_request(self.costmap, pose, obstacle_points, dt)
        return MotionRequest((min(linear, speed_limit), angular), margin)

    def _is_maneuver_impossible(self, pose: Pose2D) -> bool:
        """Whether a polygon cannot follow the path. If a person may be the cause, the timeout decides."""
        if not (self._polygon_controller and self._polygon_controller.is_blocked):
            return False
        radius = self._footprint.circumscribed_radius + self._config.timeout_arrival_distance
        return not is_near_dynamic_obstacle(self.costmap, pose[0], pose[1], radius)

    def _dwell(self, goal: Goal, pose: Pose2D, obstacle_points: FloatArray, dt: float) -> MotionRequest:
        self._dwell_time += dt
        velocity = self._arrival_behavior.compute_velocity(goal, pose, self._dwell_time, dt)
        if velocity is None:
            self.goal = None
            return MotionRequest()
        # Where a full turn does not fit, a partial one would only wedge the robot.
        is_full_turn = goal.kind is not GoalKind.POSITION
        if (
            is_full_turn
            and self._polygon_controller
            and not self._polygon_controller.can_turn_in_place(obstacle_points)
        ):
            return MotionRequest()
        return MotionRequest(velocity)

    def _flag_blocked(self, position: FloatArray) -> None:
        set_flag_in_disk(
            self.costmap, position[0], position[1], self._config.blocked_radius, CellFlag.BLOCKED
        )
        self._blocked_path_count = 0
