"""The collision monitor: a command passes only if the robot could still brake short of every obstacle."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray
from roundsman.inventory.control.obstacle_points import (
    collect_map_points,
    collect_scan_points,
    select_nearby_points,
)
from roundsman.inventory.control.polygon_filter import filter_polygon_velocity, has_rear_view
from roundsman.inventory.geometry.footprint import is_polygon
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.grid import (
    MapLayers,
    get_square_slices,
)
from roundsman.inventory.messages import (
    ZERO_VELOCITY,
    Scan,
    Velocity,
)
from roundsman.inventory.robot import REACTION_TIME, KinematicLimits, limit_change

MAX_CHORD_ANGLE = 0.2  # radians of an arc that one chord approximates
MAX_CHORD_COUNT = 32
SPEED_CANDIDATE_COUNT = 5


class CollisionMonitorConfig(NamedTuple):
    margin: float = 0.05  # meters kept from every obstacle, unless a recovery requests less
    margin_per_speed: float = 0.05  # additional meters for each m/s
    braking_fraction: float = 0.8  # of `max_accel`
    search_padding: float = 0.5  # meters beyond the stopping distance within which obstacles are collected
    polygon_search_padding: float = 0.9  # replaces it for a polygon, whose controller looks farther ahead
    blind_reverse_speed: float = 0.25  # m/s, of a polygon whose lidars do not see behind it
    overhang_distance: float = 0.5  # meters from the robot's edge, within which the next limit applies
    overhang_lateral_accel: float = 0.2  # m/s^2; the far side of an overhang comes into view late in a curve


class CollisionMonitor:
    """Limits each requested velocity to one that is reachable and from which the robot can stop in time."""

    def __init__(
        self, limits: KinematicLimits, config: CollisionMonitorConfig = CollisionMonitorConfig()
    ) -> None:
        self._limits = limits
        self._config = config
        self._is_polygon = is_polygon(limits.footprint)
        self._has_rear_view = False
        self._is_near_overhang = False
        self._search_radius = (
            limits.footprint.circumscribed_radius
            + _compute_stopping_distance(limits, limits.max_speed, config)
            + (config.polygon_search_padding if self._is_polygon else config.search_padding)
        )
        self.velocity: Velocity = ZERO_VELOCITY
        """The last velocity passed, which the robot is assumed to have."""

    @property
    def is_stopped(self) -> bool:
        return self.velocity == ZERO_VELOCITY

    def collect_obstacle_points(
        self, maps: MapLayers, pose: Pose2D, *scans: Scan, obstacles: FloatArray | None = None
    ) -> FloatArray:
        """Return the nearby returns and `obstacles`, mapped obstacles, barriers and edges of unknown space.

        The result has shape (N, 2) and is in the robot's frame.
        """
        footprint, radius = self._limits.footprint, self._search_radius
        self._has_rear_view = self._is_polygon and any(map(has_rear_view, scans))
        cells = get_square_slices(
            maps, *pose[:2], footprint.circumscribed_radius + self._config.overhang_distance
        )
        self._is_near_overhang = obstacles is not None and bool(maps.sensed_obstacles[cells].any())
        parts = [collect_scan_points(scan, footprint, radius) for scan in scans]
        parts.append(collect_map_points(maps, pose, footprint, radius))
        if obstacles is not None:
            parts.append(select_nearby_points(obstacles, footprint, radius))
        return np.concatenate(parts)

    def filter_velocity(
        self, requested: Velocity, obstacle_points: FloatArray, dt: float, margin: float | None = None
    ) -> Velocity:
        """Return the safe velocity nearest to `requested`. `margin` overrides the configured one."""
        config = self._config if margin is None else self._config._replace(margin=margin)
        requested = self._limit_unobserved_motion(requested)
        if self._is_polygon:
            margins = config.margin, config.margin_per_speed
            self.velocity = filter_polygon_velocity(
                obstacle_points, self._limits, self.velocity, requested, dt, margins, config.braking_fraction
            )
        else:
            self.velocity = _filter_velocity(
                obstacle_points, self._limits, self.velocity, requested, dt, config
            )
        return self.velocity

    def _limit_unobserved_motion(self, requested: Velocity) -> Velocity:
        """Slow down along the same curve where the sensors show obstacles late or not at all."""
        config = self._config
        linear, angular = requested
        scale = 1.0
        if self._is_near_overhang and abs(linear * angular) > config.overhang_lateral_accel:
            scale = math.sqrt(config.overhang_lateral_accel / abs(linear * angular))
        if self._is_polygon and not self._has_rear_view and linear < 0.0:
            scale = min(scale, config.blind_reverse_speed / -linear)
        return scale * linear, scale * angular

    def track_braking(self, dt: float) -> None:
        """Update `velocity` for `dt` seconds of a zero command that bypassed the filter."""
        linear, angular = self.velocity
        self.velocity = (
            limit_change(linear, 0.0, self._limits.max_accel * dt),
            limit_change(angular, 0.0, self._limits.max_turn_accel * dt),
        )

    def reset(self) -> None:
        """Record that the robot is at rest."""
        self.velocity = ZERO_VELOCITY


@inline_kernel
def _compute_stopping_distance(
    limits: KinematicLimits, speed: float, config: CollisionMonitorConfig
) -> float:
    return speed * REACTION_TIME + speed**2 / (2.0 * config.braking_fraction * limits.max_accel)


@inline_kernel
def is_arc_clear(
    points: FloatArray, min_distance: float, length: float, heading: float, curvature: float
) -> bool:
    """Whether an arc from the origin keeps `min_distance` from all `points`, tested chord by chord.

    A point that is already closer is accepted if the arc gets no closer to it.
    """
    chord_count = 1 + int(abs(curvature) * length / MAX_CHORD_ANGLE)
    chord_length = length / chord_count
    x, y = 0.0, 0.0
    for chord in range(min(chord_count, MAX_CHORD_COUNT)):
        angle = heading + curvature * chord_length * (chord + 0.5)
        cos, sin = math.cos(angle), math.sin(angle)
        for index in range(len(points)):
            dx, dy = points[index, 0] - x, points[index, 1] - y
            projection = min(dx * cos + dy * sin, chord_length)
            if projection > 0.0:
                squared_distance = (dx - projection * cos) ** 2 + (dy - projection * sin) ** 2
                initial_squared_distance = points[index, 0] ** 2 + points[index, 1] ** 2
                if squared_distance < min_distance**2 and squared_distance < initial_squared_distance:
                    return False
        x, y = x + chord_length * cos, y + chord_length * sin
    return True


@inline_kernel
def _can_stop(
    points: FloatArray, limits: KinematicLimits, linear: float, angular: float, config: CollisionMonitorConfig
) -> bool:
    speed = abs(linear)
    if speed == 0.0:
        return True
    min_distance = limits.radius + config.margin + config.margin_per_speed * speed
    length = _compute_stopping_distance(limits, speed, config)
    heading = 0.0 if linear > 0.0 else math.pi
    # A braking robot may hold its curve or straighten, depending on which wheel limit binds.
    if not is_arc_clear(points, min_distance, length, heading, 0.0):
        return False
    return is_arc_clear(points, min_distance, length, heading, angular / speed)


@kernel
def _filter_velocity(
    points: FloatArray,
    limits: KinematicLimits,
    current: Velocity,
    requested: Velocity,
    dt: float,
    config: CollisionMonitorConfig,
) -> Velocity:
    """Search the dynamic window, from the requested linear speed toward full braking."""
    max_speed_change = limits.max_accel * dt
    target_linear = limit_change(
        current[0], limit_change(0.0, requested[0], limits.max_speed), max_speed_change
    )
    braking_linear = limit_change(current[0], 0.0, max_speed_change)
    target_angular = limit_change(0.0, requested[1], limits.max_turn)
    angular = limit_change(current[1], target_angular, limits.max_turn_accel * dt)
    last_index = SPEED_CANDIDATE_COUNT - 1
    for index in range(SPEED_CANDIDATE_COUNT):
        reduction = abs(target_linear - braking_linear) * index / last_index
        linear = (
            limit_change(target_linear, braking_linear, reduction) if index < last_index else braking_linear
        )
        if _can_stop(points, limits, linear, angular, config):
            return linear, angular
    # No candidate is safe, so brake along the arc that the previous step verified.
    return braking_linear, current[1] * braking_linear / current[0]
