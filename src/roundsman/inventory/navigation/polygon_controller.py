"""Path following for a polygon footprint: pure pursuit where that fits, and a planned maneuver elsewhere."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.control.controller import ControllerConfig, MotionRequest
from roundsman.inventory.control.maneuver_tracker import ManeuverTracker, ManeuverTrackerConfig
from roundsman.inventory.control.obstacle_points import collect_map_points
from roundsman.inventory.control.pursuit_rollout import simulate_pursuit
from roundsman.inventory.geometry.transforms import Pose2D, invert_pose, transform_points
from roundsman.inventory.mapping.costmap import Costmap, is_near_visited_cell
from roundsman.inventory.messages import ZERO_VELOCITY, Velocity
from roundsman.inventory.planning.maneuver_search import ManeuverProblem, ManeuverSearch, ManeuverSearchConfig
from roundsman.inventory.robot import KinematicLimits


class PolygonControllerConfig(NamedTuple):
    """Distances are in meters and times in seconds."""

    search: ManeuverSearchConfig = ManeuverSearchConfig()
    tracker: ManeuverTrackerConfig = ManeuverTrackerConfig()
    pursuit_horizon: float = 1.1
    pursuit_margin: float = 0.08
    maneuver_horizon: float = 1.8
    maneuver_margin: float = 0.075  # from mapped obstacles
    reduced_maneuver_margin: float = 0.045  # toward cells that the robot has visited, if nothing else fits
    crawl_margin: float = 0.03  # of the collision monitor
    crawl_speed: float = 0.15  # m/s of the fastest corner
    crawl_delay: float = 0.5  # for which the collision monitor must have held the robot
    crawl_duration: float = 1.5
    replanning_delay: float = 1.5
    retry_delay: float = 1.0  # after a failed search
    goal_tolerance: float = 0.3
    end_tolerance: float = 0.09  # replaces `goal_tolerance` at the end of a path
    replanning_distance: float = 0.5  # before the end of a maneuver
    min_progress: float = 0.25  # along the path, of a maneuver that does not reach its goal
    standstill_distance: float = 0.02  # that some corner must move for the robot not to count as held
    tangent_span: int = 3  # path points on each side


class PolygonController:
    """Call `compute_request` on each step of a path, and `reset` whenever there is none."""

    def __init__(
        self,
        limits: KinematicLimits,
        controller_config: ControllerConfig,
        config: PolygonControllerConfig = PolygonControllerConfig(),
    ) -> None:
        self._limits = limits
        self._follower_config = controller_config.path_follower
        self._config = config
        self._search = ManeuverSearch(limits.footprint, config.search)
        self._search_pose: Pose2D | None = None
        self._problem: ManeuverProblem | None = None
        self._tracker: ManeuverTracker | None = None
        self._is_extensible = False
        self._direction = 0
        self._rest_pose: Pose2D = (0.0, 0.0, 0.0)
        self._rest_time = 0.0
        self._crawl_time = 0.0
        self._retry_time = 0.0
        self.is_blocked = False
        """Whether no maneuver makes progress along the path."""

    def reset(self) -> None:
        """Discard the maneuver, because the path has changed."""
        self._search_pose = None
        self._tracker = None
        self._retry_time = 0.0
        self.is_blocked = False

    def get_travel_pose(self, pose: Pose2D) -> Pose2D:
        """Return `pose` with the heading of travel, which is opposite to its yaw in reverse."""
        return (pose[0], pose[1], pose[2] + math.pi) if self._direction < 0 else pose

    def can_turn_in_place(self, obstacle_points: FloatArray) -> bool:
        radius = self._limits.footprint.circumscribed_radius + self._config.maneuver_margin
        return bool((np.hypot(*obstacle_points.T) > radius).all())

    def compute_request(
        self,
        costmap: Costmap,
        pose: Pose2D,
        path: FloatArray,
        obstacle_points: FloatArray,
        max_speed: float,
        dt: float,
    ) -> MotionRequest:
        """`path` starts at its point nearest to the robot. `obstacle_points` are in the robot's frame."""
        config = self._config
        self._update_standstill(pose, dt)
        point_count = round(config.maneuver_horizon / costmap.maps.resolution)
        local_path = transform_points(path[: point_count + 1], invert_pose(pose))
        velocity = self._pursue_path(local_path, obstacle_points, max_speed, dt)
        if velocity is None:
            velocity = self._follow_maneuver(
                costmap, pose, local_path, len(path) > len(local_path), max_speed, dt
            )
        if self._crawl_time <= 0.0:
            return MotionRequest(velocity)
        corner_speed = abs(velocity[0]) + abs(velocity[1]) * self._limits.footprint.circumscribed_radius
        scale = config.crawl_speed / max(corner_speed, config.crawl_speed)
        return MotionRequest((scale * velocity[0], scale * velocity[1]), config.crawl_margin)

    def _update_standstill(self, pose: Pose2D, dt: float) -> None:
        """A robot that the collision monitor holds first crawls with a smaller margin, and then replans."""
        config = self._config
        turn = abs(math.remainder(pose[2] - self._rest_pose[2], math.tau))
        distance = (
            math.dist(pose[:2], self._rest_pose[:2]) + turn * self._limits.footprint.circumscribed_radius
        )
        self._crawl_time -= dt
        self._retry_time -= dt
        self._rest_time += dt
        if distance > config.standstill_distance or self._search_pose or self.is_blocked:
            self._rest_pose = pose
            self._rest_time = 0.0
        if self._rest_time > config.crawl_delay:
            self._crawl_time = config.crawl_duration
        if self._rest_time > config.replanning_delay:
            self._tracker = None

    def _pursue_path(
        self, local_path: FloatArray, obstacle_points: FloatArray, max_speed: float, dt: float
    ) -> Velocity | None:
        config = self._config
        tracker = self._tracker
        is_committed = tracker is not None and tracker.final_distance == math.inf
        if is_committed or self._crawl_time > 0.0:
            return None
        is_clear, (linear, angular) = simulate_pursuit(
            obstacle_points,
            self._limits,
            local_path,
            config.pursuit_horizon,
            config.pursuit_margin,
            dt,
            self._follower_config,
        )
        if not is_clear:
            return None
        self.reset()
        self._direction = int(linear > 0.0)
        return min(linear, max_speed), angular

    def _follow_maneuver(
        self,
        costmap: Costmap,
        pose: Pose2D,
        local_path: FloatArray,
        is_continued: bool,
        max_speed: float,
        dt: float,
    ) -> Velocity:
        config = self._config
        tracker = self._tracker
        if tracker and self._is_extensible and tracker.final_distance < config.replanning_distance:
            tracker = None
        velocity = tracker.compute_velocity(pose, max_speed, dt) if tracker else None
        if velocity is None:
            if self._retry_time > 0.0:
                return ZERO_VELOCITY
            if self._search_pose is None:
                self._start_search(costmap, pose, local_path, is_continued)
            self._tracker = tracker = self._advance_search(costmap)
            velocity = tracker.compute_velocity(pose, max_speed, dt) if tracker else None
        if tracker:
            self._direction = tracker.direction
        return velocity or ZERO_VELOCITY

    def _start_search(
        self, costmap: Costmap, pose: Pose2D, local_path: FloatArray, is_continued: bool
    ) -> None:
        config = self._config
        footprint = self._limits.footprint
        radius = (
            config.search.window_radius + footprint.circumscribed_radius + config.search.preferred_clearance
        )
        points = collect_map_points(costmap.maps, pose, footprint, radius)
        indices = np.arange(len(local_path))
        tangents = local_path.take(indices + config.tangent_span, 0, mode="clip") - local_path.take(
            indices - config.tangent_span, 0, mode="clip"
        )
        self._problem = ManeuverProblem(
            points[np.hypot(*points.T) < radius],
            np.column_stack([local_path, np.arctan2(tangents[:, 1], tangents[:, 0])]),
            costmap.maps.resolution,
            config.maneuver_margin,
            config.goal_tolerance if is_continued else config.end_tolerance,
        )
        self._is_extensible = is_continued
        self._search_pose = pose
        self._search.start(self._problem, self._direction)

    def _advance_search(self, costmap: Costmap) -> ManeuverTracker | None:
        """Return a tracker as soon as the search has a maneuver that makes progress."""
        config = self._config
        problem, pose = self._problem, self._search_pose
        assert problem and pose
        has_ended = self._search.advance()
        maneuver = self._search.get_maneuver()
        progress = (len(problem.path) - 1) * problem.point_spacing - maneuver.remaining
        if len(maneuver.directions) and (
            maneuver.is_goal_reached or (has_ended and progress >= config.min_progress)
        ):
            self._search_pose = None
            self.is_blocked = False
            self._is_extensible &= maneuver.is_goal_reached
            poses = np.column_stack(
                [transform_points(maneuver.poses[:, :2], pose), maneuver.poses[:, 2] + pose[2]]
            )
            return ManeuverTracker(
                self._limits, poses, maneuver.directions, config.tracker, self._follower_config
            )
        if has_ended:
            end_x, end_y = transform_points(problem.path[-1:, :2], pose)[0].tolist()
            # A robot that can barely move is wedged, and must be able to leave the way it came.
            is_wedged = problem.margin > config.crawl_margin and self._search.is_confined
            is_known = problem.margin > config.reduced_maneuver_margin and is_near_visited_cell(
                costmap, end_x, end_y
            )
            if is_known or is_wedged:
                margin = config.reduced_maneuver_margin if is_known else config.crawl_margin
                self._problem = problem._replace(margin=margin)
                self._search.start(self._problem, self._direction)
            else:
                self._search_pose = None
                self._retry_time = config.retry_delay
                self.is_blocked = True
        return None
