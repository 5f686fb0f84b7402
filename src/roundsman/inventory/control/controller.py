"""The path controller: the path follower with its progress checker and recoveries."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.control.collision_monitor import CollisionMonitorConfig
from roundsman.inventory.control.path_follower import (
    NOT_BLOCKED,
    PathFollowerConfig,
    PathProjection,
    compute_pursuit_velocity,
    compute_turn_rate,
    find_free_bearing,
    project_onto_path,
)
from roundsman.inventory.control.progress_checker import ProgressChecker, ProgressCheckerConfig
from roundsman.inventory.control.recovery import RecoveryConfig, RecoverySchedule
from roundsman.inventory.geometry.transforms import Pose2D, wrap_angle
from roundsman.inventory.mapping.costmap import Costmap
from roundsman.inventory.mapping.grid import MAP_RESOLUTION
from roundsman.inventory.messages import ZERO_VELOCITY, Velocity
from roundsman.inventory.robot import KinematicLimits


class ControllerConfig(NamedTuple):
    path_follower: PathFollowerConfig = PathFollowerConfig()
    progress_checker: ProgressCheckerConfig = ProgressCheckerConfig()
    recovery: RecoveryConfig = RecoveryConfig()
    collision_monitor: CollisionMonitorConfig = CollisionMonitorConfig()
    steering_padding: float = 0.01  # meters that steering keeps beyond the collision monitor's margin
    smooth_path_lookahead: int = 6  # path points; a smoothed path is followed closely, not cut short


class MotionRequest(NamedTuple):
    """The input of the collision monitor. `margin` is in meters, or None for the configured one."""

    velocity: Velocity = ZERO_VELOCITY
    margin: float | None = None


class PathController:
    """Call `set_path`, and then `update` and `compute_request` on each step."""

    def __init__(self, limits: KinematicLimits, config: ControllerConfig = ControllerConfig()) -> None:
        self._limits = limits
        self._config = config
        self._recoveries = RecoverySchedule(limits, config.recovery)
        self._path: FloatArray = np.empty((0, 2))
        self._lookahead = config.path_follower.max_lookahead
        self._is_continued = False
        self._projection = PathProjection(0, 0, 0.0, NOT_BLOCKED)
        self.progress = ProgressChecker(limits, config.progress_checker)

    @property
    def blocked_index(self) -> int | None:
        """The first path point ahead that is no longer traversable."""
        return None if self._projection.blocked_index == NOT_BLOCKED else self._projection.blocked_index

    def set_path(self, path: FloatArray, is_continued: bool = False) -> None:
        """`path` has shape (N, 2). A path that `is_continued` is a smoothed segment of a longer one."""
        config = self._config
        self._path = path
        self._is_continued = is_continued
        self._lookahead = config.path_follower.max_lookahead
        if is_continued:  # the robot must be able to brake before the lookahead point
            braking_distance = self._limits.max_speed**2 / (2 * self._limits.max_accel)
            lookahead = max(config.smooth_path_lookahead, math.ceil(braking_distance / MAP_RESOLUTION) + 1)
            self._lookahead = min(lookahead, self._lookahead)
        self.progress.reset()

    def update(self, costmap: Costmap, pose: Pose2D, dt: float, is_in_control: bool) -> None:
        """Locate the robot on the path. Progress is expected only if the controller `is_in_control`."""
        self._projection = project_onto_path(
            costmap, self._path, self.progress.path_index, pose, self._lookahead, self._config.path_follower
        )
        index = self._projection.nearest_index
        is_awaiting_path = self._is_continued and index >= len(self._path) - 2
        self.progress.update(index, dt, expects_progress=is_in_control and not is_awaiting_path)

    def compute_request(
        self, costmap: Costmap, pose: Pose2D, obstacle_points: FloatArray, dt: float
    ) -> MotionRequest:
        """Steer toward the lookahead point, around `obstacle_points`, which are in the robot's frame."""
        config = self._config
        stall_time = self.progress.stall_time
        x, y = self._path[self._projection.lookahead_index].tolist()
        distance = math.hypot(x - pose[0], y - pose[1])
        bearing = wrap_angle(math.atan2(y - pose[1], x - pose[0]) - pose[2])
        is_crawling = self._recoveries.is_reduced_margin_due(stall_time, costmap, x, y)
        margin = config.recovery.reduced_margin if is_crawling else config.collision_monitor.margin
        min_distance = self._limits.radius + margin + config.steering_padding
        free_bearing = find_free_bearing(
            obstacle_points, min_distance, bearing, distance, config.path_follower
        )
        if math.isnan(free_bearing):
            is_spinning = self._recoveries.is_spin_due(stall_time)
            angular = self._limits.max_turn if is_spinning else self.compute_turn_rate(bearing, dt)
            return MotionRequest((0.0, angular), margin)
        clearance_fraction = max(self._projection.clearance, 0.0) / costmap.config.max_clearance
        linear, angular = compute_pursuit_velocity(
            self._limits, free_bearing, distance, clearance_fraction, dt, config.path_follower
        )
        if is_crawling:
            linear = min(linear, config.recovery.reduced_margin_speed)
        return MotionRequest((linear, angular), margin)

    def compute_turn_rate(self, bearing: float, dt: float) -> float:
        """Return the angular velocity that turns the robot in place by `bearing`."""
        return compute_turn_rate(self._limits, bearing, dt, self._config.path_follower)
