"""A low-pass filter for the roll whose time constant follows the noise."""

import math
from typing import NamedTuple

from roundsman.speed.protocol import READING_PERIOD


class RollFilterConfig(NamedTuple):
    min_time_constant: float = 0.0  # s
    target_noise: float = 0.04  # of critical_roll: the standard deviation after filtering
    noise_smoothing: float = 0.04  # weight of a reading in the noise estimate
    correlation_factor: float = 2.5  # variance of a mean of vibration, over that of white noise


class RollFilter:
    """`roll` is the filtered roll in degrees, and `noise_std` is its standard deviation.

    `input_variance` is that of the noise before filtering.
    """

    def __init__(self, critical_roll: float, config: RollFilterConfig = RollFilterConfig()) -> None:
        self._config = config
        self._target_variance = (config.target_noise * critical_roll) ** 2
        self.input_variance = self._target_variance / config.correlation_factor
        self._last_roll: float | None = None
        self.roll = 0.0
        self.noise_std = 0.0

    def update(self, roll: float, dt: float) -> float:
        """Return `roll` after a reading without bias, `dt` seconds after the last."""
        config = self._config
        if self._last_roll is not None:
            # Clipped, since a curve's end is not noise.
            sample = min((roll - self._last_roll) ** 2 / 2, 9 * self.input_variance + 1e-4)
            self.input_variance += config.noise_smoothing * (sample - self.input_variance)
        self._last_roll = roll
        variance = config.correlation_factor * self.input_variance
        smoothing = 2 * self._target_variance / (variance + self._target_variance)
        if config.min_time_constant:
            smoothing = min(smoothing, READING_PERIOD / config.min_time_constant)
        self.roll += (roll - self.roll) * min(
            smoothing * (dt / READING_PERIOD if smoothing < 1 else 1.0), 1.0
        )
        self.noise_std = math.sqrt(min(self.input_variance, self._target_variance))
        return self.roll
