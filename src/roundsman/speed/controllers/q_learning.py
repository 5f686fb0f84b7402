"""The paper's tabular Q-learning. docs/speed.md lists the choices that the paper leaves open."""

from typing import NamedTuple

import numpy as np

from roundsman.speed.controllers.base import ControllerConfig
from roundsman.speed.controllers.throttle_table import (
    THROTTLE_INCREMENT,
    ThrottleTableController,
    get_segment_throttles,
)
from roundsman.speed.lap import Lap
from roundsman.speed.protocol import MAX_THROTTLE, Handshake

ACTION_COUNT = MAX_THROTTLE // THROTTLE_INCREMENT + 1


class QLearningConfig(NamedTuple):
    learning_rate: float = 1.0
    discount_factor: float = 0.9
    common: ControllerConfig = ControllerConfig()


def compute_segment_reward(equation: int, exceeds_critical_roll: bool, has_flipped: bool) -> float:
    """Return the reward for one segment by the paper's Eq. 2 or Eq. 3."""
    if equation == 2:
        return -5.0 if has_flipped else 5.0
    if has_flipped:
        return -20.0
    return -10.0 if exceeds_critical_roll else 5.0


class QLearningController(ThrottleTableController):
    """States are segments, and actions are throttles. `q_values` is (segment_count, ACTION_COUNT).

    Each segment explores by one `THROTTLE_INCREMENT` per lap until it is penalized, and is greedy afterward.
    """

    def __init__(
        self, handshake: Handshake, equation: int = 3, config: QLearningConfig = QLearningConfig()
    ) -> None:
        super().__init__(handshake, config=config.common)
        self._equation = equation
        self._config = config
        self.q_values = np.zeros((self.segment_count, ACTION_COUNT))
        self._is_exploring = np.ones(self.segment_count, np.bool_)
        self._has_converged = False

    @property
    def config(self) -> QLearningConfig:
        return self._config

    @property
    def is_finished(self) -> bool:
        return self._has_converged

    def learn_from_laps(self, laps: list[Lap]) -> None:
        lap = laps[-1]
        if lap.gyro_fault or not lap.has_valid_markers or (self.throttles is None and lap.flipped):
            return
        driven_throttles = get_segment_throttles(lap)
        driven_count = len(driven_throttles)  # less than segment_count after a flip
        if self.throttles:
            throttles = driven_throttles + self.throttles[driven_count:]
        else:  # the startup ramp drove this lap
            throttles = [driven_throttles[-1]] * self.segment_count

        penalized_segments = self._update_q_values(lap, throttles)
        self._has_converged = not penalized_segments and not self._is_exploring.any()
        self._is_exploring[list(penalized_segments)] = False
        self._is_exploring &= np.array(throttles) < MAX_THROTTLE

        best_throttles = [self._select_greedy_throttle(*entry) for entry in enumerate(throttles)]
        next_throttles = best_throttles.copy()
        for segment in np.flatnonzero(self._is_exploring):
            increment = THROTTLE_INCREMENT if segment < driven_count else 0
            next_throttles[segment] = throttles[segment] + increment
        self.best_throttles = best_throttles
        self.throttles = next_throttles

    def _update_q_values(self, lap: Lap, throttles: list[int]) -> set[int]:
        """Apply the reward of each driven segment. Return the penalized segments; each is penalized once."""
        penalized_segments: set[int] = set()
        segment_rolls = lap.split_by_segment(lap.roll)
        for segment, roll in enumerate(segment_rolls):
            exceeds_critical_roll = bool(np.abs(roll).max() > self.handshake.critical_roll)
            has_flipped = lap.flipped and segment == len(segment_rolls) - 1
            reward = compute_segment_reward(self._equation, exceeds_critical_roll, has_flipped)
            if reward > 0:
                self._update_q_value(segment, throttles[segment], reward)
                continue
            responsible_segment = self._find_responsible_segment(segment, throttles)
            if responsible_segment not in penalized_segments:
                self._update_q_value(responsible_segment, throttles[responsible_segment], reward)
                penalized_segments.add(responsible_segment)
        return penalized_segments

    def _update_q_value(self, segment: int, throttle: int, reward: float) -> None:
        """The Q-learning update. The last segment and a penalized one are terminal."""
        action = throttle // THROTTLE_INCREMENT
        is_terminal = reward <= 0 or segment + 1 == self.segment_count
        next_value = 0.0 if is_terminal else self.q_values[segment + 1].max()
        td_error = reward + self._config.discount_factor * next_value - self.q_values[segment, action]
        self.q_values[segment, action] += self._config.learning_rate * td_error

    def _find_responsible_segment(self, failed_segment: int, throttles: list[int]) -> int:
        """Assign a penalty. A segment that no longer explores fails only if it was entered too fast."""
        if self._is_exploring[failed_segment]:
            return failed_segment
        segment_count = self.segment_count
        for offset in range(1, segment_count):
            earlier_segment = (failed_segment - offset) % segment_count
            if throttles[earlier_segment] > throttles[failed_segment]:
                return earlier_segment
            if throttles[earlier_segment] < throttles[failed_segment]:
                break
        return failed_segment

    def _select_greedy_throttle(self, segment: int, last_throttle: int) -> int:
        """The reward has no time term, so ties go to the highest throttle."""
        values = self.q_values[segment]
        if values.max() > 0:
            best_actions = np.flatnonzero(values >= values.max() - 1e-9)
            return THROTTLE_INCREMENT * int(best_actions[-1])
        was_penalized = values[last_throttle // THROTTLE_INCREMENT] < 0
        throttle = last_throttle - THROTTLE_INCREMENT if was_penalized else last_throttle
        return max(throttle, THROTTLE_INCREMENT)
