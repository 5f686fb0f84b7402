"""Throttle control that tracks a speed profile, using the state from `StateEstimator`."""

import math
from collections import deque
from typing import NamedTuple

from roundsman.core.typing import FloatArray
from roundsman.speed.controllers.model_based.predictive_throttle import (
    PredictiveThrottleConfig,
    SpeedConstraint,
    compute_max_safe_throttle,
)
from roundsman.speed.controllers.model_based.speed_profile import SpeedProfile
from roundsman.speed.estimation.dynamics import compute_steady_throttle
from roundsman.speed.estimation.kalman_filter import KalmanFilterConfig
from roundsman.speed.estimation.roll_filter import RollFilter, RollFilterConfig
from roundsman.speed.estimation.state_estimator import StateEstimator
from roundsman.speed.protocol import MAX_THROTTLE, READING_PERIOD, Reading


class ProfileTrackerConfig(NamedTuple):
    exit_time_margin: float = 0.012  # s after a curve, for the errors of the delay and of the map
    fallback_speed_fraction: float = 0.85  # of the lowest limit: the speed that is safe at any position
    min_speed_fraction: float = 0.55  # of the lowest limit; no margin lowers the speed further
    cold_start_marker_count: int = 2  # passed at the fallback speed
    cold_start_limit_scale: float = 0.9  # for the rest of that lap
    max_throttle_extrapolation: float = 1.15  # of the profile's max_throttle times its voltage scale

    overshoot_sigmas: float = 3.0  # of the filtered roll's noise, above critical_roll
    overshoot_limit_decay: float = 0.985  # multiplies the limits for each such reading
    min_limit_scale: float = 0.8
    limit_scale_recovery: float = 0.02  # per lap

    base_marker_timeout: float = 10.0  # s
    marker_timeout_factor: float = 2.5  # times the longest segment's duration at the fallback speed, added
    search_timeout_factor: float = 3.0  # on the marker timeout, during the voltage search

    roll_filter: RollFilterConfig = RollFilterConfig()
    predictive_throttle: PredictiveThrottleConfig = PredictiveThrottleConfig()


class ProfileTracker:
    """Drives at the highest throttle that meets the profile's limits, given the state's uncertainty.

    For each reading, call `update`, then `compute_throttle`, then `estimator.record_command`.
    """

    def __init__(
        self,
        profile: SpeedProfile,
        envelopes: FloatArray,
        estimator: StateEstimator,
        critical_roll: float,
        is_cold_start: bool,
        config: ProfileTrackerConfig = ProfileTrackerConfig(),
        filter_config: KalmanFilterConfig = KalmanFilterConfig(),
    ) -> None:
        self.profile = profile
        self.estimator = estimator
        self._envelopes = envelopes
        self._critical_roll = critical_roll
        self._is_cold_start = is_cold_start
        self._config = config
        self._filter_config = filter_config

        min_limit = float(envelopes.min())
        self._fallback_envelopes = config.fallback_speed_fraction * envelopes.min(axis=2, keepdims=True)
        self._max_segment_duration = estimator.max_segment_length / (
            config.fallback_speed_fraction * min_limit
        )
        self._min_speed = config.min_speed_fraction * min_limit
        self._min_effective_throttle = compute_steady_throttle(profile.model, self._min_speed)

        self._roll_filter = RollFilter(critical_roll, config.roll_filter)
        self._is_overshoot = False
        self._limit_scale = 1.0  # lowered by overshoots
        self._last_time: float | None = None
        self._coast_test_positions = deque(profile.coast_test_positions)
        self._coast_test_end_time = -math.inf

    @property
    def breakaway_throttle(self) -> int:
        """A throttle that starts the vehicle from rest, at the estimated voltage scale."""
        return round(self.profile.breakaway_throttle / max(self.estimator.voltage_scale, 1.0))

    @property
    def max_marker_interval(self) -> float:
        """Seconds after the last marker at which the next one is overdue."""
        search = self.estimator.voltage_search
        is_waiting = self._is_overshoot or (search is not None and not search.is_exhausted)
        return math.inf if is_waiting else self._max_segment_duration

    @property
    def marker_timeout(self) -> float:
        """Seconds without a marker after which the vehicle counts as stalled."""
        config = self._config
        timeout = config.base_marker_timeout + config.marker_timeout_factor * self._max_segment_duration
        return timeout * config.search_timeout_factor if self.estimator.voltage_search else timeout

    def begin_lap(self) -> None:
        """Continue into the next lap."""
        is_explained = self.estimator.has_voltage_step
        self._limit_scale = (
            1.0 if is_explained else min(self._limit_scale + self._config.limit_scale_recovery, 1.0)
        )
        self._is_cold_start = False
        self.estimator.begin_lap()

    def update(self, reading: Reading) -> None:
        """Update the state estimate, and lower the limits if the roll exceeds `critical_roll`."""
        config = self._config
        dt = READING_PERIOD if self._last_time is None else reading.t - self._last_time
        self._last_time = reading.t
        roll = self._roll_filter.update(
            reading.roll - self.profile.model.roll_bias, min(dt, 2 * READING_PERIOD)
        )
        self._is_overshoot = (
            abs(roll) > self._critical_roll + config.overshoot_sigmas * self._roll_filter.noise_std
        )
        if self._is_overshoot and not self.estimator.voltage_search:
            self._limit_scale = max(config.overshoot_limit_decay * self._limit_scale, config.min_limit_scale)
        self.estimator.update(reading)

    def compute_throttle(self, reading: Reading) -> int:
        """Return the throttle for `reading`, which `update` has already received."""
        config = self._config
        profile = self.profile
        estimator = self.estimator
        if self._coast_test_positions and estimator.position >= self._coast_test_positions[0]:
            self._coast_test_positions.popleft()
            self._coast_test_end_time = reading.t + profile.coast_test_duration
        if self._is_overshoot:
            return 0
        voltage_scale = estimator.voltage_scale
        min_throttle = 0
        if estimator.speed < self._min_speed:
            min_throttle = min(math.ceil(self._min_effective_throttle / voltage_scale), MAX_THROTTLE)
        is_coast_test = reading.t < self._coast_test_end_time and not estimator.is_tracking_lost
        if is_coast_test or estimator.is_unexplained:
            return min_throttle

        is_starting = self._is_cold_start and estimator.marker_count < config.cold_start_marker_count
        is_fallback = is_starting or estimator.is_tracking_lost
        throttle_scale = min(config.max_throttle_extrapolation * profile.voltage_scale / voltage_scale, 1.0)
        cold_start_scale = config.cold_start_limit_scale if self._is_cold_start else 1.0
        constraint = SpeedConstraint(
            envelopes=self._fallback_envelopes if is_fallback else self._envelopes,
            scale=self._limit_scale * cold_start_scale,
            # At the fallback speed, the fraction is the margin.
            sigma_scale=0.0 if is_fallback else profile.sigma_scale,
            margin_behind=2 * estimator.marker_overrun + config.exit_time_margin * estimator.speed,
            gap_duration=profile.gap_duration,
            max_throttle=int(throttle_scale * profile.max_throttle),
        )
        throttle = compute_max_safe_throttle(
            estimator.state,
            estimator.lap_model.process,
            estimator.commands,
            reading.t,
            constraint,
            config.predictive_throttle,
            self._filter_config,
        )
        return max(throttle, min_throttle)
