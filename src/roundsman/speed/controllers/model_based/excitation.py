"""Test inputs for the second lap, which make the vehicle model identifiable."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.speed.estimation.roll_filter import RollFilter, RollFilterConfig
from roundsman.speed.lap import Lap
from roundsman.speed.protocol import MAX_THROTTLE, READING_PERIOD, Reading


class ExcitationConfig(NamedTuple):
    """Roll thresholds are fractions of critical_roll."""

    max_throttle_step: int = 9  # above the first lap's throttle, if that caused no roll
    min_throttle_step: int = 3  # if a smaller step remains, the throttle is lowered by this instead
    target_roll: float = 0.6
    back_off_roll: float = 0.85
    min_curve_roll: float = 0.12
    final_reading_count: int = 25  # of the first lap, which give its throttle
    coast_duration: float = 0.1  # s
    settling_duration: float = 0.3  # s in a curve before a coast test
    coast_interval: float = 1.5  # s between coast tests, at least
    marker_interval_factor: float = 1.5  # times the first lap's longest segment, until a marker is overdue
    min_marker_interval: float = 4.0  # s
    roll_filter: RollFilterConfig = RollFilterConfig()


class ExcitationController:
    """Drives at a second constant throttle, with brief coast tests in curves, where speed is measured."""

    def __init__(
        self, first_lap: Lap, rest_roll: float, config: ExcitationConfig = ExcitationConfig()
    ) -> None:
        self._critical_roll = first_lap.vehicle.critical_roll
        self._rest_roll = rest_roll
        self._config = config

        self._roll_filter = RollFilter(self._critical_roll, config.roll_filter)
        rolls = [self._roll_filter.update(roll - rest_roll, READING_PERIOD) for roll in first_lap.roll]
        peak_roll_fraction = np.quantile(np.abs(rolls), 0.99) / self._critical_roll
        throttle_step = round(config.max_throttle_step * (1 - peak_roll_fraction / config.target_roll))
        if throttle_step < config.min_throttle_step:
            throttle_step = -config.min_throttle_step
        self._throttle = max(first_lap.throttle[-config.final_reading_count :]) + throttle_step
        self._curve_roll_fraction = max(0.5 * peak_roll_fraction, config.min_curve_roll)

        self._curve_yaw_rate = 0.5 * float(np.quantile(np.abs(first_lap.yaw_rate or [0.0]), 0.97))

        self.breakaway_throttle = max(first_lap.throttle[: first_lap.marker_indices[1]])
        segment_durations = np.diff(np.take(first_lap.t, first_lap.marker_indices[1:]))
        self.max_marker_interval = max(
            config.min_marker_interval, config.marker_interval_factor * float(segment_durations.max())
        )
        self._last_straight_time: float | None = None
        self._coast_start_time = -math.inf

    def compute_throttle(self, reading: Reading) -> int:
        """Return the test throttle, or 0 during a coast test and above `back_off_roll`."""
        config = self._config
        roll = self._roll_filter.update(reading.roll - self._rest_roll, READING_PERIOD)
        roll_fraction = abs(roll) / self._critical_roll
        is_straight = roll_fraction < self._curve_roll_fraction
        if reading.yaw_rate is not None and self._curve_yaw_rate:
            is_straight = abs(reading.yaw_rate) < self._curve_yaw_rate
        if self._last_straight_time is None or is_straight:
            self._last_straight_time = reading.t
        else:
            has_settled = reading.t > self._last_straight_time + config.settling_duration
            if has_settled and reading.t > self._coast_start_time + config.coast_interval:
                self._coast_start_time = reading.t
        if roll_fraction > config.back_off_roll:
            self._throttle -= 1
            return 0
        if reading.t < self._coast_start_time + config.coast_duration - 1e-6:
            return 0
        return min(max(self._throttle, 0), MAX_THROTTLE)
