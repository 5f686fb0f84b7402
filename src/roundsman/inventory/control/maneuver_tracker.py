"""Tracking of a sequence of poses that may reverse and turn in place, by feedback on the lateral error."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.control.path_follower import PathFollowerConfig, compute_turn_rate
from roundsman.inventory.geometry.transforms import Pose2D, compute_relative_pose, wrap_angle
from roundsman.inventory.messages import Velocity
from roundsman.inventory.robot import KinematicLimits


class ManeuverTrackerConfig(NamedTuple):
    """Distances are in meters and angles in radians."""

    lookahead: float = 0.16  # within which the heading error is corrected
    curvature_lookahead: int = 4  # poses whose sharpest turn limits the speed
    lateral_gain: float = 3.0  # heading correction per meter of lateral error
    turn_rate_fraction: float = 0.6  # of `max_turn`, on an arc
    braking_fraction: float = 0.4  # of `max_accel`, before a stop
    position_tolerance: float = 0.02
    heading_tolerance: float = 0.04
    max_lateral_error: float = 0.07  # beyond these two, the maneuver must be planned again
    max_heading_error: float = 0.35


class ManeuverTracker:
    """Follows `poses` (n, 3), in the map's frame. `directions` (n - 1,) holds 1, -1, or 0 for a turn."""

    def __init__(
        self,
        limits: KinematicLimits,
        poses: FloatArray,
        directions: IntArray,
        config: ManeuverTrackerConfig,
        follower_config: PathFollowerConfig,
    ) -> None:
        self._limits = limits
        self._poses = poses
        self._directions: list[int] = directions.tolist()
        self._config = config
        self._follower_config = follower_config
        self._distances = np.concatenate([[0.0], np.hypot(*np.diff(poses[:, :2], axis=0).T).cumsum()])
        self._stop_indices: list[int] = [*(np.flatnonzero(np.diff(directions)) + 1).tolist(), len(directions)]
        self._index = 0

    @property
    def direction(self) -> int:
        return self._directions[min(self._index, len(self._directions) - 1)]

    @property
    def final_distance(self) -> float:
        """The meters left if no stop precedes the end, and otherwise inf."""
        if len(self._stop_indices) > 1 or not self.direction:
            return math.inf
        return float(self._distances[-1] - self._distances[self._index])

    def compute_velocity(self, pose: Pose2D, max_speed: float, dt: float) -> Velocity | None:
        """Return None at the end, or if the robot has deviated."""
        while self._stop_indices:
            stop_index = self._stop_indices[0]
            if self.direction == 0:
                error = self._get_remaining_turn(pose, stop_index)
                if abs(error) > self._config.heading_tolerance:
                    return 0.0, compute_turn_rate(self._limits, error, dt, self._follower_config)
            else:
                distance, lateral_error = self._project_pose(pose, stop_index)
                if self._distances[stop_index] - distance > self._config.position_tolerance:
                    return self._follow_arcs(pose[2], distance, lateral_error, max_speed, dt)
            self._index = self._stop_indices.pop(0)
        return None

    def _get_remaining_turn(self, pose: Pose2D, stop_index: int) -> float:
        """Measured from the middle of the turn, so that one of more than pi keeps its direction."""
        start_yaw, end_yaw = self._poses[[self._index, stop_index], 2].tolist()
        middle_yaw = float(start_yaw + end_yaw) / 2
        return float(end_yaw) - middle_yaw - wrap_angle(pose[2] - middle_yaw)

    def _project_pose(self, pose: Pose2D, stop_index: int) -> tuple[float, float]:
        """Advance to the robot's segment. Return the distance along the maneuver, and the lateral error."""
        while True:
            x, y, yaw = (self._poses[self._index] + self._poses[self._index + 1]).tolist()
            forward, lateral_error, _ = compute_relative_pose((x / 2, y / 2, yaw / 2), pose)
            start, end = self._distances[self._index : self._index + 2].tolist()
            distance = (start + end) / 2 + self.direction * forward
            if distance < end or self._index + 1 == stop_index:
                return distance, lateral_error
            self._index += 1

    def _follow_arcs(
        self, yaw: float, distance: float, lateral_error: float, max_speed: float, dt: float
    ) -> Velocity | None:
        config = self._config
        limits = self._limits
        run = slice(self._index, self._stop_indices[0] + 1)
        distances, yaws = self._distances[run], self._poses[run, 2]
        remaining = float(distances[-1]) - distance
        lookahead = max(min(config.lookahead, remaining), config.lookahead / 2)
        reference_yaw, target_yaw = np.interp([distance, distance + lookahead], distances, yaws).tolist()
        heading_error = wrap_angle(reference_yaw - yaw)
        if abs(lateral_error) > config.max_lateral_error or abs(heading_error) > config.max_heading_error:
            return None
        correction = -self.direction * config.lateral_gain * lateral_error
        curvature = (target_yaw - reference_yaw + heading_error + correction) / lookahead
        count = config.curvature_lookahead + 1
        max_curvature = float(np.abs(np.diff(yaws[:count]) / np.diff(distances[:count])).max())
        speed = min(
            max_speed,
            config.turn_rate_fraction * limits.max_turn / max(abs(curvature), max_curvature, 1e-6),
            math.sqrt(2.0 * config.braking_fraction * limits.max_accel * remaining),
            0.5 * config.lookahead / max(dt, 1e-6),  # a faster robot would overcorrect within one step
        )
        return self.direction * speed, curvature * speed
