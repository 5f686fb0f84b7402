"""The gain of the turn signal by position: the curvature or, without a yaw rate, the roll gain."""

from typing import NamedTuple

import numpy as np

from roundsman.core.jit import allocating_kernel
from roundsman.core.typing import FloatArray, IntArray
from roundsman.speed.estimation.model_fit import ModelFit
from roundsman.speed.estimation.position_bins import PositionBins
from roundsman.speed.protocol import READING_PERIOD


class TurnGainMapConfig(NamedTuple):
    forgetting_factor: float = 0.7  # weight of a lap relative to the next, for a roll gain
    relative_std: float = 0.04  # of the signal in one bin, from the errors of speed and position
    change_point_penalty: float = 14.0  # squared standard errors that a step in the map must explain
    max_interval_length: int = 300  # position bins with one gain


class TurnGainMap(NamedTuple):
    """A piecewise-constant map. The turn signal is the gain times the speed to the power `exponent`."""

    intervals: IntArray  # (bin_count,): index of each bin's interval
    gains: FloatArray  # (interval_count,), positive to the left
    gain_stds: FloatArray  # (interval_count,)
    exponent: float


def estimate_turn_gain_map(
    fit: ModelFit,
    bins: PositionBins,
    signal: FloatArray,
    roll_variances: FloatArray,
    config: TurnGainMapConfig = TurnGainMapConfig(),
) -> TurnGainMap:
    """Fit the map by weighted least squares to `signal`, the turn signal averaged in `bins`.

    `roll_variances` are by bin, of white noise that averages as the roll's correlated vibration does.
    """
    has_yaw_rate = fit.dataset.has_yaw_rate
    exponent = 1.0 if has_yaw_rate else fit.model.roll_exponent
    factors = bins.speeds**exponent
    ages = fit.dataset.lap_count - 1 - bins.lap_indices
    # Inverting the gyro's filter adds noise to short bins.
    noise_gains = (
        READING_PERIOD + fit.gyro.lag**2 / np.maximum(bins.durations, READING_PERIOD)
    ) / bins.durations
    noise_variances = fit.gyro.turn_signal_stds[bins.lap_indices] ** 2 * noise_gains
    if not has_yaw_rate:
        noise_variances = np.maximum(noise_variances, roll_variances * READING_PERIOD / bins.durations)
    signal_scale = np.quantile(np.abs(signal / factors)[bins.is_valid & (ages == 0)], 0.9) * factors
    weights = bins.is_valid / (noise_variances + (config.relative_std * signal_scale) ** 2)
    if not has_yaw_rate:  # the roll is only locally a power of the speed, and a load changes it
        weights *= (
            config.forgetting_factor**ages * np.minimum(bins.speeds / bins.speeds.max(axis=0), 1.0) ** 6
        )
    weighted_sums = (weights * factors * signal).sum(axis=0)
    precisions = (weights * factors**2).sum(axis=0) + 1e-12
    penalty = config.change_point_penalty
    intervals = _find_constant_intervals(weighted_sums, precisions, penalty, config.max_interval_length)
    interval_precisions = np.bincount(intervals, precisions)
    gains = np.bincount(intervals, weighted_sums) / interval_precisions
    return TurnGainMap(intervals, gains, interval_precisions**-0.5, exponent)


@allocating_kernel
def _find_constant_intervals(
    weighted_sums: FloatArray, precisions: FloatArray, penalty: float, max_length: int
) -> IntArray:
    """Return each bin's interval index in the best piecewise-constant fit.

    This is change point detection by optimal partitioning, a dynamic program. It averages within curves and
    keeps their ends sharp.
    """
    bin_count = len(weighted_sums)
    costs = np.zeros(bin_count + 1)  # of the best partition of the bins before each index
    last_starts = np.zeros(bin_count + 1, np.int64)  # where the last interval of that partition starts
    for end in range(1, bin_count + 1):
        weighted_sum = 0.0
        precision = 0.0
        costs[end] = np.inf
        for start in range(end - 1, max(end - max_length, 0) - 1, -1):
            weighted_sum += weighted_sums[start]
            precision += precisions[start]
            cost = costs[start] + penalty - weighted_sum**2 / precision
            if cost < costs[end]:
                costs[end] = cost
                last_starts[end] = start

    is_change_point = np.zeros(bin_count, np.int64)
    change_point = last_starts[-1]
    while change_point > 0:
        is_change_point[change_point] = 1
        change_point = last_starts[change_point]
    return np.cumsum(is_change_point)
