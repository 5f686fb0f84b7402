"""Estimation of the change in gyro bias between sessions, caused by temperature or by remounting."""

import statistics
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from roundsman.speed.estimation.model_fit import ModelFit


class BiasEstimatorConfig(NamedTuple):
    min_sample_count: int = 15
    max_sample_count: int = 200
    min_offset_change: float = 0.1  # degrees; a smaller change may be noise
    straight_tolerance: float = 0.2  # degrees of roll on a straight, in addition to the gyro's noise
    readings_per_bin: int = 3  # of the last lap, in the mask of straights


def find_straights(fit: ModelFit, config: BiasEstimatorConfig = BiasEstimatorConfig()) -> list[bool]:
    """Return for each position bin whether every lap read only the bias there and in the adjacent bins."""
    lap_starts = fit.dataset.lap_starts
    bin_count = 1 + (lap_starts[-1] - lap_starts[-2]) // config.readings_per_bin
    roll = np.abs(ndimage.median_filter(fit.gyro.roll, 11))
    max_roll = config.straight_tolerance + fit.gyro.noise_std
    is_curved = roll >= max_roll
    if fit.dataset.has_yaw_rate:
        min_rates = np.repeat(fit.gyro.min_turn_signals, np.diff(lap_starts))
        is_curved |= np.abs(fit.dataset.yaw_rate) > min_rates
    bins = (fit.position % 1.0 * bin_count).astype(np.int64) % bin_count
    is_level = np.bincount(bins, is_curved, bin_count) == 0
    return [bool(is_straight) for is_straight in ndimage.minimum_filter1d(is_level, 5, mode="wrap")]


class BiasEstimator:
    """Measures the bias after a start from rest: on the straights, or at rest if the track has none."""

    def __init__(
        self,
        learned_bias: float,
        straight_mask: list[bool],
        previous_offset: float,
        rest_roll: float | None,
        config: BiasEstimatorConfig = BiasEstimatorConfig(),
    ) -> None:
        """`rest_roll` is the roll that was read before an approach to the start, if there was one."""
        self._learned_bias = learned_bias
        self._straight_mask = straight_mask
        self._has_straights = any(straight_mask)
        self._previous_offset = previous_offset
        self._config = config
        self._samples: list[float] = []
        if not self._has_straights and rest_roll is not None:
            self._samples = [rest_roll] * config.min_sample_count

    @property
    def is_measuring_at_rest(self) -> bool:
        """Whether the throttle must stay 0."""
        return not self._has_straights and len(self._samples) < self._config.min_sample_count

    @property
    def bias_offset(self) -> float:
        """The current bias minus `learned_bias`, in degrees."""
        if len(self._samples) < self._config.min_sample_count:
            return self._previous_offset
        offset = statistics.median(self._samples) - self._learned_bias
        has_changed = abs(offset - self._previous_offset) > self._config.min_offset_change
        return offset if has_changed else self._previous_offset

    def add_reading(self, roll: float, position: float | None) -> None:
        """Add a raw roll reading. `position` is in laps, or None while tracking is lost."""
        mask = self._straight_mask
        is_on_straight = position is not None and mask[int(position % 1 * len(mask))]
        has_capacity = len(self._samples) < self._config.max_sample_count
        if self.is_measuring_at_rest or (is_on_straight and has_capacity):
            self._samples.append(roll)
