"""Navigation to a given pose, such as the start."""

import math
from typing import NamedTuple

from roundsman.inventory.control.controller import MotionRequest
from roundsman.inventory.control.path_follower import compute_turn_rate
from roundsman.inventory.geometry.transforms import Pose2D, wrap_angle
from roundsman.inventory.mapping.costmap import CellFlag, Costmap, clear_flags, create_costmap
from roundsman.inventory.mapping.costmap_updater import CostmapUpdater
from roundsman.inventory.messages import ZERO_VELOCITY, Velocity
from roundsman.inventory.navigation.navigator import Navigator, NavigatorConfig
from roundsman.inventory.navigation.perception import SensorFrame
from roundsman.inventory.planning.base import Goal
from roundsman.inventory.planning.position_selector import PositionSelector
from roundsman.inventory.robot import KinematicLimits, compute_full_turn_time


class PoseNavigatorConfig(NamedTuple):
    navigator: NavigatorConfig = NavigatorConfig()
    position_tolerance: float = 0.35  # meters
    yaw_tolerance: float = 0.05  # radians
    alignment_turn_count: float = 3.0  # the time limit for the final turn, in full turns
    timeout: float = 60.0  # seconds, plus `timeout_travel_factor` times the travel time of the longest path
    timeout_travel_factor: float = 4.0
    retry_delay: float = 2.0  # seconds at the end of a path that stops short of the target


class PoseNavigator:
    """Drives to `target` and turns to its yaw, or gives up after a timeout.

    It works on a copy of `costmap`'s flags, and is its own navigator's `ArrivalBehavior`.
    """

    def __init__(
        self,
        limits: KinematicLimits,
        costmap: Costmap,
        target: Pose2D,
        config: PoseNavigatorConfig = PoseNavigatorConfig(),
    ) -> None:
        self._limits = limits
        self._target = target
        self._config = config
        self._elapsed_time = 0.0
        costmap = create_costmap(
            costmap.maps, costmap.stencil, limits.radius, costmap.cell_flags.copy(), costmap.config
        )
        clear_flags(costmap, CellFlag.BLOCKED)
        costmaps = CostmapUpdater(costmap)
        self._selector = PositionSelector(costmaps, target[:2])
        self.navigator = Navigator(costmaps, self._selector, self, limits, config.navigator)
        self.has_arrived = False
        self.is_finished = False

    def step(self, frame: SensorFrame) -> MotionRequest:
        self._elapsed_time += frame.dt
        travel_time = self._selector.max_path_length / self._limits.max_speed
        timeout = self._config.timeout + self._config.timeout_travel_factor * travel_time
        self.is_finished |= self._elapsed_time > timeout
        if self.is_finished:
            return MotionRequest()
        return self.navigator.step(frame.maps, frame.pose, frame.obstacle_points, frame.dt)

    def compute_velocity(self, goal: Goal, pose: Pose2D, dwell_time: float, dt: float) -> Velocity | None:
        """At the end of a path, turn to the target's yaw or, if the path stops short, wait and replan."""
        config = self._config
        if math.dist(pose[:2], self._target[:2]) > config.position_tolerance:
            if dwell_time <= config.retry_delay:
                return ZERO_VELOCITY
            self.navigator.retry_blocked_paths()
            return None
        self.has_arrived = True
        yaw_error = wrap_angle(self._target[2] - pose[2])
        alignment_timeout = config.alignment_turn_count * compute_full_turn_time(self._limits)
        if abs(yaw_error) > config.yaw_tolerance and dwell_time < alignment_timeout:
            return 0.0, compute_turn_rate(
                self._limits, yaw_error, dt, config.navigator.controller.path_follower
            )
        self.is_finished = True
        return None
