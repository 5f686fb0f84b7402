"""Estimation of the gyro's bias, noise and lag from recorded laps."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage, special

from roundsman.core.typing import FloatArray
from roundsman.speed.estimation.lap_dataset import LapDataset


class GyroCalibrationConfig(NamedTuple):
    smoothing_window: int = 11  # readings
    min_noise_std: float = 0.02  # degrees
    min_yaw_noise_std: float = 0.05  # degrees/s
    turn_fraction: float = 0.2  # of a lap's highest yaw rates, above which the yaw rate measures speed
    straight_fraction: float = 0.03  # the same, below which the roll is the bias
    min_straight_count: int = 50  # readings
    max_bias_search_noise: float = 0.05  # of critical_roll; with more, the roll at rest is the bias
    min_informative_snr: float = 4.0  # roll over the noise's standard deviation
    min_informative_fraction: float = 0.24  # of critical_roll
    bank_margin: float = 1.3  # times the bank angle, below which the roll is not informative
    max_bank_fraction: float = 0.45  # of critical_roll; bounds the result of `bank_margin`
    default_lag: float = 0.02  # s, the prior's mean
    lag_std: float = 0.03  # s, the prior's standard deviation
    min_lag: float = 0.003  # s
    max_lag: float = 0.125  # s
    min_decay_std: float = 0.03  # of the signal in a curve: the error of the exponential decay at its exit
    noise_correlation: float = 2.0  # variance of a mean of the noise, over that of white noise
    max_exit_cost: float = 4.0  # log likelihood ratio that one exit may contribute
    max_bias_correction: float = 2.0  # degrees from the roll at rest
    bias_candidate_count: int = 201
    min_bias_support: float = 0.02  # fraction of the lap that must read a candidate bias
    position_bin_count: int = 500  # at which laps are compared
    slow_lap_count: int = 3  # up to this many laps, all have similar speeds
    bank_transition_window: int = 25  # readings in which the roll changes at the end of a bank
    settling_window: int = 75  # readings after a change of throttle


class GyroCalibration(NamedTuple):
    """Angles are in degrees. The turn signal is the yaw rate or, without one, the roll."""

    bias: float  # of the roll, in the last session
    noise_std: float  # of the roll, on the last lap
    quantization_std: float  # of the roll; averaging may not reduce it
    lag: float  # s, time constant of the gyro's low-pass filter
    roll: FloatArray  # (reading_count,), without bias
    turn_signal: FloatArray  # (reading_count,)
    turn_signal_stds: FloatArray  # (lap_count,), of one reading
    min_turn_signals: FloatArray  # (lap_count,); a weaker signal may be noise or a bank, and is no speed


def calibrate_gyro(
    dataset: LapDataset,
    has_stop: list[bool],
    critical_roll: float,
    rest_roll: float,
    config: GyroCalibrationConfig = GyroCalibrationConfig(),
) -> GyroCalibration:
    """Calibrate from at least two laps. `rest_roll` is the roll that was read before the first of them.

    `has_stop` says for each lap whether a new session may have begun since the lap before it.
    """
    lap_rolls = np.split(dataset.roll, dataset.lap_starts[1:-1])
    # Quantization is an error even when the readings do not scatter.
    resolution = min(np.diff(np.unique(lap_rolls[-1])), default=0.0)
    quantization_std = float(resolution) / math.sqrt(12)
    min_noise_std = max(quantization_std, config.min_noise_std)
    roll_stds = np.maximum([_estimate_noise_std(roll, config) for roll in lap_rolls], min_noise_std)
    noise_std = float(roll_stds[-1])

    if dataset.has_yaw_rate:
        lap_rates = np.split(dataset.yaw_rate, dataset.lap_starts[1:-1])
        peak_rates = np.array([np.quantile(np.abs(rates), 0.97) for rates in lap_rates])
        biases = _estimate_bias_on_straights(dataset, peak_rates, has_stop, rest_roll, config)
        min_rates = config.turn_fraction * peak_rates
        rate_stds = [
            _estimate_noise_std(rates[np.abs(rates) >= min_rate], config)
            for rates, min_rate in zip(lap_rates, min_rates, strict=True)
        ]
        return GyroCalibration(
            bias=float(biases[-1]),
            noise_std=noise_std,
            quantization_std=quantization_std,
            lag=_estimate_lag(dataset.t, dataset.yaw_rate, float(min_rates[-1]), config),
            roll=dataset.roll - biases,
            turn_signal=dataset.yaw_rate,
            turn_signal_stds=np.maximum(rate_stds, config.min_yaw_noise_std),
            min_turn_signals=min_rates,
        )

    is_noisy = roll_stds[1] > config.max_bias_search_noise * critical_roll
    bias = rest_roll if is_noisy else _estimate_bias(dataset, float(roll_stds[1]), rest_roll, config)
    min_informative_roll = max(
        config.min_informative_fraction * critical_roll,
        min(
            config.bank_margin * _estimate_bank_angle(dataset, bias), config.max_bank_fraction * critical_roll
        ),
    )
    min_rolls = np.maximum(config.min_informative_snr * roll_stds, min_informative_roll)
    roll = dataset.roll - bias
    lag = _estimate_lag(dataset.t, roll, float(min_rolls[-1]), config)
    return GyroCalibration(bias, noise_std, quantization_std, lag, roll, roll, roll_stds, min_rolls)


def _estimate_noise_std(values: FloatArray, config: GyroCalibrationConfig) -> float:
    """Use the 68% quantile of the deviation from a running median, which ignores curves and bumps."""
    deviation = np.abs(values - ndimage.median_filter(values, config.smoothing_window))
    median_correction = 1.03  # the running median absorbs a part of the noise
    return float(np.quantile(deviation, 0.68)) * median_correction


def _estimate_bias_on_straights(
    dataset: LapDataset,
    peak_rates: FloatArray,
    has_stop: list[bool],
    rest_roll: float,
    config: GyroCalibrationConfig,
) -> FloatArray:
    """Return by reading the trimmed mean roll on its session's straights, or else `rest_roll`."""
    reading_counts = np.diff(dataset.lap_starts)
    rates = np.abs(ndimage.uniform_filter1d(dataset.yaw_rate, config.smoothing_window))
    is_straight = rates < config.straight_fraction * np.repeat(peak_rates, reading_counts)
    is_straight = ndimage.minimum_filter1d(is_straight, config.smoothing_window)
    sessions = np.repeat(np.cumsum(has_stop), reading_counts)
    for lap_index in np.flatnonzero(dataset.is_standing_start):  # at rest, a banked curve does not turn
        start, end = dataset.lap_starts[lap_index : lap_index + 2]
        is_turning = rates[start:end] > config.turn_fraction * peak_rates[lap_index]
        is_straight[start : start + int(is_turning.argmax())] = False
    biases = np.full(len(rates), rest_roll)
    for session in np.unique(sessions):
        rolls = dataset.roll[is_straight & (sessions == session)]
        if len(rolls) >= config.min_straight_count:
            low, high = np.quantile(rolls, [0.2, 0.8])
            biases[sessions == session] = rolls[(rolls >= low) & (rolls <= high)].mean()
    return biases


def _estimate_bias(
    dataset: LapDataset, noise_std: float, rest_roll: float, config: GyroCalibrationConfig
) -> float:
    """Return the roll on level straights, which differs from `rest_roll` if the start lies on a bank.

    Only on a straight is the roll the same on every lap. Each candidate bias is therefore scored by the
    fraction of positions at which both the second lap and each other lap read it.
    """
    lap_starts = dataset.lap_starts
    smoothed_roll = ndimage.uniform_filter1d(dataset.roll, config.smoothing_window) - rest_roll
    lap_rolls = np.split(smoothed_roll, lap_starts[1:-1])

    # On a track without straights, a curve's roll is constant too. But a bank ends in a step of the roll,
    # so the largest step of the first lap bounds the correction.
    window = config.bank_transition_window
    max_step = np.abs(lap_rolls[0][window:] - lap_rolls[0][:-window]).max(initial=0.0)
    offsets = np.linspace(
        -config.max_bias_correction, config.max_bias_correction, config.bias_candidate_count
    )
    offsets = offsets[np.abs(offsets) <= 2 * max_step]

    has_only_slow_laps = dataset.lap_count <= config.slow_lap_count
    if has_only_slow_laps:
        # After a coast test, the second lap's roll crosses that of the other laps. Exclude those readings.
        is_throttle_change = np.diff(dataset.throttle[lap_starts[1] : lap_starts[2]], prepend=0) != 0
        window = config.settling_window
        lap_rolls[1][ndimage.maximum_filter1d(is_throttle_change, window, origin=window // 2)] = math.inf

    marker_indices = dataset.marker_indices - lap_starts[:-1, None]
    reference_indices = np.linspace(0, marker_indices[1, -1], config.position_bin_count)
    tolerance = 0.3 * noise_std + 0.02
    matches = []  # for each lap, (position_bin_count, candidate_count)
    for lap_roll, lap_marker_indices in zip(lap_rolls, marker_indices, strict=True):
        aligned_indices = np.interp(reference_indices, marker_indices[1], lap_marker_indices).astype(int)
        matches.append(
            np.abs(lap_roll[np.minimum(aligned_indices, len(lap_roll) - 1), None] - offsets) < tolerance
        )
    compared_matches = matches if has_only_slow_laps else matches[1:]
    match_fractions = [np.mean(matches[1] & match, axis=0) for match in compared_matches]
    prior_weights = np.where(np.abs(offsets) < 0.1, 1.5, 1.0)  # a level start is the most likely
    support = np.min(match_fractions, axis=0) * prior_weights
    if support.max(initial=0.0) <= config.min_bias_support:
        return rest_roll
    return rest_roll + float(offsets[support.argmax()])


def _estimate_bank_angle(dataset: LapDataset, bias: float) -> float:
    """Return the peak roll of the first two laps if it barely depends on their speed, and otherwise 0."""
    peak_rolls = []
    reading_counts = []
    for start, end in dataset.marker_indices[:2, [1, -1]]:
        peak_rolls.append(np.quantile(np.abs(dataset.roll[start:end] - bias), 0.95) + 1e-3)
        reading_counts.append(end - start)
    log_speed_ratio = math.log(reading_counts[0] / reading_counts[1])
    log_roll_ratio = math.log(peak_rolls[1] / peak_rolls[0])
    # The exponent log_roll_ratio / log_speed_ratio is 2 on level track. It is compared without a division.
    is_banked = log_roll_ratio * log_speed_ratio < 0.7 * log_speed_ratio**2
    return float(max(peak_rolls)) if is_banked else 0.0


def _estimate_lag(
    t: FloatArray, signal: FloatArray, min_signal: float, config: GyroCalibrationConfig
) -> float:
    """Return the gyro's time constant in seconds, by fitting exponential decays to `signal` at curve exits.

    Each exit has its own onset time, which is marginalized.
    """
    times, windows = (sliding_window_view(values, 24) for values in (t, signal))  # an exit is at index 10
    levels = windows[:, :7].mean(axis=1)
    steps = np.sign(levels) * (windows[:, 7:10].mean(axis=1) - windows[:, 10:13].mean(axis=1))
    is_exit = (steps == ndimage.maximum_filter1d(steps, 15)) & (np.abs(levels) > min_signal)
    is_exit &= np.abs(windows[:, 18:].mean(axis=1)) < 0.2 * np.abs(levels)
    is_exit &= np.abs(windows[:, :3].mean(axis=1) - levels) < 0.2 * np.abs(levels)
    if np.count_nonzero(is_exit) < 2:
        return config.default_lag
    times, decays = times[is_exit, 5:18], windows[is_exit, 5:18] / levels[is_exit, None]
    variances = windows[is_exit, 18:].var(axis=1) / levels[is_exit] ** 2 + config.min_decay_std**2

    lags = np.geomspace(config.min_lag, config.max_lag, 24)
    onsets = np.linspace(times[:, 2], times[:, 6], 20)
    models = np.exp(-np.maximum(times - onsets[:, :, None], 0.0) / lags[:, None, None, None])
    costs = ((decays - models) ** 2).sum(axis=3) / (2 * config.noise_correlation * variances)
    # Bounded, since a bump at one exit must not decide.
    exit_costs = -special.logsumexp(-costs, axis=1)
    exit_costs = np.minimum(exit_costs - exit_costs.min(axis=0), config.max_exit_cost)
    prior_costs = 0.5 * ((lags - config.default_lag) / config.lag_std) ** 2
    return float(lags @ special.softmax(-exit_costs.sum(axis=1) - prior_costs))
