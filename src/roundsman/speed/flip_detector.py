"""Flip detection from sustained evidence, with one CUSUM test for tipping over and one for derailing.

The firmware runs this file too (firmware/flip_detector.py links to it), so it must stay valid MicroPython
and import nothing. Evidence is counted per reading, at about 50 readings a second.
"""

# A noise level is the mean absolute change between consecutive readings.
MIN_NOISE_LEVEL = 0.05  # degrees, or degrees/s
MAX_NOISE_RATIO = 4.0  # a larger change is a curve or a flip, and is clipped
FAST_SMOOTHING = 0.08  # per reading; follows the vibration while the vehicle accelerates
SLOW_SMOOTHING = 0.01

# Tipping over. Evidence is the roll beyond the limit, in noise levels.
TILT_ALLOWANCE = 2.5
MAX_TILT_EVIDENCE = 2.0  # per reading, so that no short jolt is enough
TILT_THRESHOLD = 9.0

# Derailing upright: the vibration ends although the throttle is held.
MIN_RUNNING_VIBRATION = 1.5  # degrees; a quieter vehicle is not tested
MIN_THROTTLE_RATIO = 0.97  # of the mean throttle under power
MIN_POWERED_COUNT = 30  # readings, in which a vehicle at rest would gain speed
QUIET_RATIO = 0.3  # of the noise level under power
STANDSTILL_THRESHOLD = 10.0


class NoiseLevel:
    """The exponential moving average of a signal's absolute changes, with outliers clipped."""

    def __init__(self, smoothing: float) -> None:
        self.level = MIN_NOISE_LEVEL
        self._smoothing = smoothing

    def update(self, change: float) -> None:
        clipped_change = min(change, MAX_NOISE_RATIO * self.level)
        self.level = max(self.level + self._smoothing * (clipped_change - self.level), MIN_NOISE_LEVEL)


class FlipDetector:
    """Detects a roll that stays beyond `flip_roll` degrees, or a standstill under power."""

    def __init__(self, flip_roll: float) -> None:
        self._flip_roll = flip_roll
        self._last_roll = 0.0
        self._last_yaw_rate = 0.0
        self._roll_noise = NoiseLevel(FAST_SMOOTHING)
        self._running_roll_noise = NoiseLevel(SLOW_SMOOTHING)
        self._running_yaw_noise = NoiseLevel(SLOW_SMOOTHING)
        self._running_throttle = 0.0
        self._powered_count = 0
        self._tilt_evidence = 0.0
        self._standstill_evidence = 0.0

    def update(self, roll: float, yaw_rate: float | None, throttle: int) -> bool:
        """Add a reading and the throttle in effect. Return whether the vehicle has flipped."""
        roll_change = abs(roll - self._last_roll)
        self._last_roll = roll
        yaw_change = None
        if yaw_rate is not None:
            yaw_change = abs(yaw_rate - self._last_yaw_rate)
            self._last_yaw_rate = yaw_rate
        self._roll_noise.update(roll_change)
        excess_roll = (abs(roll) - self._flip_roll) / self._roll_noise.level - TILT_ALLOWANCE
        self._tilt_evidence = max(self._tilt_evidence + min(excess_roll, MAX_TILT_EVIDENCE), 0.0)
        self._update_standstill_evidence(roll_change, yaw_change, throttle)
        return self._tilt_evidence > TILT_THRESHOLD or self._standstill_evidence > STANDSTILL_THRESHOLD

    def _update_standstill_evidence(
        self, roll_change: float, yaw_change: float | None, throttle: int
    ) -> None:
        is_powered = throttle > 0 and throttle >= MIN_THROTTLE_RATIO * self._running_throttle
        self._powered_count = self._powered_count + 1 if is_powered else 0
        roll_level = self._running_roll_noise.level
        if self._powered_count < MIN_POWERED_COUNT or roll_level < MIN_RUNNING_VIBRATION:
            self._standstill_evidence = 0.0
        else:
            evidence = 1 - roll_change / (QUIET_RATIO * roll_level)
            if yaw_change is not None:
                evidence += 1 - yaw_change / (QUIET_RATIO * self._running_yaw_noise.level)
            self._standstill_evidence = max(self._standstill_evidence + evidence, 0.0)
        if throttle > 0:
            self._running_throttle += SLOW_SMOOTHING * (throttle - self._running_throttle)
            self._running_roll_noise.update(roll_change)
            self._running_yaw_noise.update(yaw_change or 0.0)
