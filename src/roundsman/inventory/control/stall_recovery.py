"""Recovery from a stall: back off and mark the obstacle, or wait for a base that does not move at all."""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from roundsman.inventory.geometry.footprint import compute_outline_range
from roundsman.inventory.geometry.transforms import Pose2D, transform_point
from roundsman.inventory.mapping.barriers import draw_barrier, erase_barriers
from roundsman.inventory.mapping.grid import CONTACT_BARRIER, MapLayers
from roundsman.inventory.messages import Velocity
from roundsman.inventory.robot import KinematicLimits
from roundsman.inventory.status import Motion


class StallRecoveryConfig(NamedTuple):
    """Times are in seconds and distances in meters."""

    backup_speed: float = 0.2
    probe_turn_rate: float = 0.5
    attempt_timeout: float = 3.0
    first_probe_delay: float = 5.0  # doubles after each failed probe
    last_probe_lead: float = 2.0  # before the fault timeout
    contact_half_width: float = 0.3
    max_contact_gap: float = 1.5  # nearer contacts are taken to be on one obstacle
    min_half_width: float = 0.1  # these two apply once the barriers have shut off part of the store
    min_contact_gap: float = 1.0


class _State(Enum):
    IDLE = auto()
    BACKING_UP = auto()
    WAITING = auto()
    PROBING = auto()


class StallRecovery:
    """If the robot can reverse after a stall, it has touched an obstacle that the lidar does not see.

    Otherwise the base is disabled, as by an emergency stop. The command is then zero, except for a few
    short, slow turns that test whether the base responds again.
    """

    def __init__(
        self,
        limits: KinematicLimits,
        fault_timeout: float,
        config: StallRecoveryConfig = StallRecoveryConfig(),
    ) -> None:
        self._footprint = limits.footprint
        self._fault_timeout = fault_timeout
        self._config = config
        self._state = _State.IDLE
        self._state_time = 0.0
        self._immobile_time: float | None = None  # since the first stall after the last translation
        self._probe_delay = self._config.first_probe_delay
        self._stall_pose: Pose2D = (0.0, 0.0, 0.0)
        self._direction = 0.0
        self._contact_bearing = 0.0
        self._contact_ranges: list[float] = []  # from the turning point to the outline, for each contact
        self.contacts: list[Pose2D] = []
        """Where the robot touched an obstacle, with the direction toward that obstacle."""

    @property
    def is_active(self) -> bool:
        return self._state is not _State.IDLE

    @property
    def is_waiting(self) -> bool:
        """Whether the robot stands still because the base does not respond."""
        return self._state is _State.WAITING

    @property
    def has_failed(self) -> bool:
        return self.is_waiting and (self._immobile_time or 0.0) >= self._fault_timeout

    def update(
        self, motion: Motion, maps: MapLayers, pose: Pose2D, linear_velocity: float, dt: float
    ) -> None:
        """Advance by `dt`, given the monitor's verdict on the commands that ended with `linear_velocity`."""
        self._state_time += dt
        if motion is Motion.TRANSLATING:
            self._immobile_time = None
            self._probe_delay = self._config.first_probe_delay
        elif self._immobile_time is not None:
            self._immobile_time += dt
        is_timed_out = self._state_time > self._config.attempt_timeout
        if motion is Motion.STALLED:
            self._handle_stall(pose, linear_velocity)
        elif self._state is _State.BACKING_UP and (motion is Motion.TRANSLATING or is_timed_out):
            self._mark_contact(maps)
            self._enter(_State.IDLE)
        elif self._state is _State.PROBING and (motion is Motion.ROTATING or is_timed_out):
            self._enter(_State.IDLE)
        elif self._state is _State.WAITING and self._is_probe_due(dt):
            self._probe_delay *= 2
            self._enter(_State.PROBING)

    def handle_contact(self, pose: Pose2D, bearing: float | None, linear_velocity: float) -> None:
        """Back away from a bumper contact at `bearing`, or else in the direction of travel."""
        if self._state is _State.IDLE:
            self._start_backing_up(pose, bearing, linear_velocity)

    def restart_attempt(self, pose: Pose2D) -> None:
        """Restart the present attempt from `pose`, while slipping wheels spin down."""
        self._stall_pose = pose
        self._state_time = 0.0

    def compute_velocity(self) -> Velocity:
        if self._state is _State.BACKING_UP:
            return -self._direction * self._config.backup_speed, 0.0
        return 0.0, self._config.probe_turn_rate if self._state is _State.PROBING else 0.0

    def _enter(self, state: _State) -> None:
        self._state = state
        self._state_time = 0.0

    def _handle_stall(self, pose: Pose2D, linear_velocity: float) -> None:
        self._immobile_time = self._immobile_time or 0.0
        if self._state is _State.IDLE and self._immobile_time < self._fault_timeout:
            self._start_backing_up(pose, None, linear_velocity)
        else:
            self._enter(_State.WAITING)

    def _start_backing_up(self, pose: Pose2D, bearing: float | None, linear_velocity: float) -> None:
        if bearing is None:
            bearing = math.pi if linear_velocity < 0 else 0.0
        self._stall_pose = pose
        self._contact_bearing = bearing
        self._direction = math.copysign(1.0, math.cos(bearing))
        self._enter(_State.BACKING_UP)

    def _is_probe_due(self, dt: float) -> bool:
        time_left = self._fault_timeout - (self._immobile_time or 0.0)
        is_last_chance = time_left <= self._config.last_probe_lead < time_left + dt
        return time_left > 0 and (self._state_time >= self._probe_delay or is_last_chance)

    def _mark_contact(self, maps: MapLayers) -> None:
        x, y, yaw = self._stall_pose
        self.contacts.append((x, y, yaw + self._contact_bearing))
        self._contact_ranges.append(compute_outline_range(self._footprint, self._contact_bearing))
        self._draw_contact(maps, len(self.contacts) - 1)

    def shrink_barriers(self, maps: MapLayers) -> bool:
        """Redraw the barriers without their speculative parts. Return False if that has been done before."""
        config = self._config
        if not self.contacts or config.contact_half_width == config.min_half_width:
            return False
        self._config = config._replace(
            contact_half_width=config.min_half_width, max_contact_gap=config.min_contact_gap
        )
        erase_barriers(maps, CONTACT_BARRIER)
        for index in range(len(self.contacts)):
            self._draw_contact(maps, index)
        return True

    def _draw_contact(self, maps: MapLayers, index: int) -> None:
        """Draw a short barrier across the direction of travel, joined to those of earlier contacts nearby."""
        contact = self.contacts[index]
        offset = self._contact_ranges[index] + maps.resolution / 2
        half_width = self._config.contact_half_width
        segments = [
            (transform_point(contact, offset, -half_width), transform_point(contact, offset, half_width))
        ]
        for other, other_range in zip(self.contacts[:index], self._contact_ranges, strict=False):
            is_same_side = math.cos(other[2] - contact[2]) > -0.5
            if is_same_side and math.dist(other[:2], contact[:2]) <= self._config.max_contact_gap:
                other_point = transform_point(other, other_range + maps.resolution / 2, 0.0)
                segments.append((other_point, transform_point(contact, offset, 0.0)))
        for start, end in segments:
            point_count = 2 + int(3 * math.dist(start, end) / maps.resolution)
            draw_barrier(maps, np.linspace(start, end, point_count), CONTACT_BARRIER)
