"""Arbitration between a policy and the planner, so that complete coverage never depends on the policy."""

import math
from collections.abc import Callable
from typing import NamedTuple

from roundsman.inventory.geometry.transforms import Pose2D


class ArbiterConfig(NamedTuple):
    """When the policy counts as stalled, and for how long the planner then has control."""

    new_tag_timeout: float = 90.0  # seconds without a new tag
    standstill_timeout: float = 6.0  # seconds within `standstill_radius` and without a new tag
    standstill_radius: float = 0.5  # meters
    initial_planner_duration: float = 20.0  # seconds
    backoff_factor: float = 2.0  # multiplies the planner's duration after each stall
    backoff_reset_time: float = 120.0  # seconds of control without a stall that undo this


class ControllerArbiter:
    """Gives control to the policy until it stalls, then to the planner for an exponentially growing time."""

    def __init__(self, config: ArbiterConfig = ArbiterConfig()) -> None:
        self._config = config
        self._next_planner_duration = config.initial_planner_duration
        self._remaining_planner_time = 0.0
        self._time_since_stall = 0.0
        self._time_since_new_tag = 0.0
        self._standstill_time = 0.0
        self._standstill_position = (math.inf, math.inf)

    def update(
        self,
        pose: Pose2D,
        new_tag_count: int,
        dt: float,
        has_new_coverage: bool = False,
        try_recovery: Callable[[Pose2D], bool] = lambda pose: False,
    ) -> bool:
        """Advance by `dt` seconds, and return whether the policy controls this step.

        `has_new_coverage` restarts `new_tag_timeout`, as a new tag does. After a standstill, the policy keeps
        control if `try_recovery` returns True.
        """
        if self._remaining_planner_time > 0:
            self._remaining_planner_time -= dt
            return False
        config = self._config
        self._time_since_new_tag = 0.0 if new_tag_count or has_new_coverage else self._time_since_new_tag + dt
        self._standstill_time += dt
        self._time_since_stall += dt
        if new_tag_count or math.dist(pose[:2], self._standstill_position) > config.standstill_radius:
            self._standstill_position = pose[:2]
            self._standstill_time = 0.0
        if self._standstill_time > config.standstill_timeout and try_recovery(pose):
            self._standstill_time = 0.0
        if (
            self._time_since_new_tag > config.new_tag_timeout
            or self._standstill_time > config.standstill_timeout
        ):
            self._switch_to_planner()
        return True

    def _switch_to_planner(self) -> None:
        if self._time_since_stall > self._config.backoff_reset_time:
            self._next_planner_duration = self._config.initial_planner_duration
        self._time_since_stall = 0.0
        self._remaining_planner_time = self._next_planner_duration
        self._next_planner_duration *= self._config.backoff_factor
        self._time_since_new_tag = 0.0
        self._standstill_time = 0.0
