"""A throttle ramp that starts an unknown vehicle from rest and keeps it at a low speed."""

from typing import NamedTuple

from roundsman.speed.estimation.roll_filter import RollFilter, RollFilterConfig
from roundsman.speed.protocol import MAX_THROTTLE, Reading

MAX_TIME_STEP = 0.1  # s; a longer gap between readings counts as this


class StartupRampConfig(NamedTuple):
    """Rates are in throttle per second, and roll thresholds are fractions of critical_roll."""

    initial_throttle: float = 18.0
    ramp_rate: float = 3.5  # at throttle 0, until motion is detected
    min_ramp_rate: float = 1.2
    vibration_variance_ratio: float = 4.0  # of the roll's noise over that at rest, which shows motion
    min_vibration_variance: float = 0.03  # degrees²
    vibrating_rate_fraction: float = 0.45  # of the ramp rate, from then until a marker or a curve
    extra_throttle: float = 8.0  # added after motion is detected, while the roll stays low
    extra_ramp_rate: float = 1.0
    back_off_rate: float = 7.0  # low, since the speed lags and the dead band is close
    stall_timeout: float = 15.0  # s without a marker, after which the ramp continues
    max_stall_boost: float = 6.0  # throttle; small, since a jammed vehicle may come free at any time
    rest_duration: float = 0.5  # s at the start, in which `rest_roll` is measured
    motion_angle: float = 5.0  # degrees of heading that show motion
    heading_time_constant: float = 1.0  # s, in which the heading decays, so that drift is not motion
    motion_roll: float = 0.25  # a smaller roll may be the track's own tilt
    stall_roll: float = 0.3  # with a larger roll, the vehicle is not stalled
    low_roll: float = 0.38  # two curves with opposite banks may show nearly this much
    back_off_roll: float = 0.7
    coast_roll: float = 0.9
    roll_filter: RollFilterConfig = RollFilterConfig(min_time_constant=0.1)


class StartupRamp:
    """Raises the throttle until a marker or a curve shows motion. The vehicle has no speed sensor."""

    def __init__(
        self, critical_roll: float, config: StartupRampConfig = StartupRampConfig(), has_markers: bool = True
    ) -> None:
        """Without `has_markers`, a change of the segment is only an estimate, and does not show motion."""
        self._has_markers = has_markers
        self._critical_roll = critical_roll
        self._config = config
        self._throttle = config.initial_throttle
        self._target_throttle: float | None = None  # set when motion is detected
        self._last_reading: Reading | None = None
        self._elapsed_time = 0.0
        self._time_since_motion = 0.0
        self.rest_roll = 0.0  # degrees; the mean roll during `rest_duration`
        self._rest_sample_count = 0
        self._rest_square_sum = 0.0
        self._roll_filter = RollFilter(critical_roll, config.roll_filter)
        self._peak_roll_fraction = 0.0
        self._heading_change = 0.0

    @property
    def throttle(self) -> int:
        """The ramp's current value."""
        return round(self._throttle)

    def compute_throttle(self, reading: Reading) -> int:
        """Advance the ramp to `reading`, and return the throttle to send."""
        config = self._config
        previous = self._last_reading or reading
        self._last_reading = reading
        dt = min(reading.t - previous.t, MAX_TIME_STEP)
        self._elapsed_time += dt
        self._time_since_motion += dt
        roll_fraction = self._filter_roll(reading.roll, dt) / self._critical_roll
        self._peak_roll_fraction = max(self._peak_roll_fraction, roll_fraction)

        has_passed_marker = self._has_markers and reading.segment != previous.segment
        self._heading_change += (reading.yaw_rate or 0.0) * dt
        if has_turned := abs(self._heading_change) > config.motion_angle:
            self._heading_change = 0.0
        self._heading_change *= 1 - dt / config.heading_time_constant
        has_rolled = self._target_throttle is None and roll_fraction > config.motion_roll
        if has_passed_marker or has_turned or has_rolled:
            self._time_since_motion = 0.0
            if self._target_throttle is None:
                self._target_throttle = self._throttle + config.extra_throttle

        self._throttle += self._compute_ramp_rate(roll_fraction) * dt
        self._throttle = min(max(self._throttle, 0.0), MAX_THROTTLE)
        return 0 if roll_fraction > config.coast_roll else self.throttle

    def _filter_roll(self, roll: float, dt: float) -> float:
        """Return the absolute value of the low-pass filtered roll, relative to `rest_roll`."""
        if self._elapsed_time <= self._config.rest_duration:
            self._rest_sample_count += 1
            deviation = roll - self.rest_roll
            self.rest_roll += deviation / self._rest_sample_count
            self._rest_square_sum += deviation * (roll - self.rest_roll)
        return abs(self._roll_filter.update(roll - self.rest_roll, dt))

    def _compute_ramp_rate(self, roll_fraction: float) -> float:
        config = self._config
        if roll_fraction > config.back_off_roll:
            return -config.back_off_rate
        # The higher the dead band, the more speed each throttle step adds, so the ramp slows down.
        search_rate = max(config.ramp_rate * (1 - self._throttle / MAX_THROTTLE), config.min_ramp_rate)
        if self._target_throttle is None:
            rest_variance = self._rest_square_sum / self._rest_sample_count
            max_variance = max(config.vibration_variance_ratio * rest_variance, config.min_vibration_variance)
            is_vibrating = self._roll_filter.input_variance > max_variance
            return search_rate * (config.vibrating_rate_fraction if is_vibrating else 1.0)
        is_stalled = self._time_since_motion > config.stall_timeout and roll_fraction < config.stall_roll
        if is_stalled and self._throttle < self._target_throttle + config.max_stall_boost:
            return search_rate
        if self._peak_roll_fraction < config.low_roll and self._throttle < self._target_throttle:
            return config.extra_ramp_rate
        return 0.0
