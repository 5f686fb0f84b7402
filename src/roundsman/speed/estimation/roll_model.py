"""The true roll as a function of position and speed, with its uncertainty: curves plus bumps.

With a yaw rate, the roll of all curves is one smooth function of the lateral acceleration, which is speed
times yaw rate. Pooling the curves and laps in this regression averages the vibration out.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg, ndimage

from roundsman.core.typing import FloatArray, IntArray
from roundsman.speed.estimation.model_fit import ModelFit
from roundsman.speed.estimation.position_bins import PositionBins, create_position_bins
from roundsman.speed.estimation.track_map import find_symmetry_shifts
from roundsman.speed.estimation.turn_gain_map import TurnGainMap, TurnGainMapConfig, estimate_turn_gain_map
from roundsman.speed.protocol import READING_PERIOD


class RollModelConfig(NamedTuple):
    """Rolls are fractions of critical_roll."""

    bins_per_reading: float = 2.0  # of the last lap
    min_bin_count: int = 300
    max_bin_count: int = 4000
    speed_count: int = 40  # in the tables
    vibration_correlation: float = (
        3.4  # variance of a mean of vibration, over that which its differences imply
    )
    turn_fraction: float = 0.08  # of the highest curvatures; a smaller one is a straight, with no bank
    nonlinearity_std: float = 0.3  # of the roll's quadratic term at critical_roll
    bank_std: float = 0.2  # common to all curves
    curve_stds: tuple[float, ...] = (0.006, 0.03, 0.2)  # candidates for the differences between curves
    lap_drift_stds: tuple[float, ...] = (0.002, 0.02)  # candidates for the gain's relative change per lap
    complexity_penalty: float = 1.0  # log prior per log of those two
    relative_std: float = 0.008  # of a curve's mean roll on one lap
    extrapolation_std_growth: float = 0.5  # relative, at twice the highest lateral acceleration driven
    hidden_bank: float = 0.2  # without a yaw rate, it may be canceling a part of the roll
    min_speed_ratio: float = 0.6  # of a bin's highest speed; without a yaw rate, slower passes show no bumps

    bump_widths: tuple[float, ...] = (1.0, 2.2, 4.5, 9.0)  # bins; standard deviations of matched filters
    bump_thresholds: tuple[float, ...] = (
        5.5,
        4.7,
        4.0,
        4.0,
    )  # standard deviations; vibration has heavy tails
    possible_bump_sigmas: float = 2.7  # above the estimate of the third filter
    bump_margin: float = 1.12  # on a detected bump, which imperfect alignment of the laps flattens
    joint_sigmas: float = 1.5  # of the narrowest filter: a bump that may be undetected
    max_joint_roll: float = 0.035  # the same at the lowest curve speed, however noisy the gyro
    turn_gain_map: TurnGainMapConfig = TurnGainMapConfig()


class RollModel(NamedTuple):
    """Rolls are absolute values in degrees. A bump's gain is its roll per lap/s."""

    gain_map: TurnGainMap
    speeds: FloatArray  # (speed_count,), laps/s
    curve_rolls: FloatArray  # (interval_count, speed_count)
    curve_roll_stds: FloatArray  # (interval_count, speed_count)
    bump_gains: FloatArray  # (bin_count,), an upper estimate of the bumps that add to the curve's roll
    possible_bump_gains: FloatArray  # (bin_count,), the largest wide bump that the data do not rule out
    driven_speeds: FloatArray  # (bin_count,), laps/s; the highest so far


class _CurveFit(NamedTuple):
    rolls: FloatArray
    roll_stds: FloatArray
    residuals: FloatArray  # (pass_count, bin_count)
    nonlinearity: float  # roll per lateral acceleration at critical_roll, over that at a low roll


def estimate_roll_model(
    fit: ModelFit, critical_roll: float, max_speed: float, config: RollModelConfig = RollModelConfig()
) -> RollModel:
    """Return the model for speeds up to `max_speed`."""
    dataset, gyro = fit.dataset, fit.gyro
    reading_count = dataset.lap_starts[-1] - dataset.lap_starts[-2]
    bin_count = int(
        np.clip(config.bins_per_reading * reading_count, config.min_bin_count, config.max_bin_count)
    )
    bins = create_position_bins(dataset, fit.position, fit.is_located, bin_count)
    roll = bins.average_signal(dataset.t, gyro.roll, gyro.lag, is_inverted=True)
    signal = bins.average_signal(dataset.t, gyro.turn_signal, gyro.lag, is_inverted=True)
    roll_variances = _estimate_noise_variances(fit, bins, config)
    gain_map = estimate_turn_gain_map(fit, bins, signal, roll_variances, config.turn_gain_map)
    weights = bins.is_valid * bins.durations / READING_PERIOD / roll_variances
    speeds = np.geomspace(max_speed / 25, max_speed, config.speed_count)

    bin_gains = gain_map.gains[gain_map.intervals]
    driven_speeds = bins.speeds.max(axis=0)
    if dataset.has_yaw_rate:
        curves = _regress_roll(
            bins,
            gain_map,
            signal,
            roll / critical_roll,
            weights * critical_roll**2,
            gyro.quantization_std / critical_roll,
            speeds,
            config,
        )
        curves = curves._replace(
            rolls=critical_roll * curves.rolls,
            roll_stds=critical_roll * curves.roll_stds,
            residuals=critical_roll * curves.residuals,
        )
    else:
        curves = _extrapolate_roll(bins, gain_map, roll, speeds, config.hidden_bank * critical_roll)
        # Next to a step of the map, a small position error would appear as a bump.
        steps = ndimage.maximum_filter1d(bin_gains, 5, mode="wrap") - ndimage.minimum_filter1d(
            bin_gains, 5, mode="wrap"
        )
        weights = weights / (1 + weights * (steps * bins.speeds**gain_map.exponent) ** 2)
        weights *= bins.speeds > config.min_speed_ratio * driven_speeds  # slower laps follow another power
    is_critical = curves.rolls.max(axis=0) >= critical_roll
    curve_speed = speeds[is_critical.argmax()] if is_critical.any() else max_speed
    curve_signs = np.sign(bin_gains) * (np.abs(bin_gains) > config.turn_fraction * np.abs(bin_gains).max())
    statistics = _sum_aligned_frames(
        np.array([weights * bins.speeds * curves.residuals, weights * bins.speeds**2]),
        fit.frames[bins.lap_indices],
        bin_gains,
        config,
    )
    bump_gains, possible_gains = _estimate_bumps(
        statistics, curves, curve_signs, config.max_joint_roll * critical_roll / curve_speed, config
    )
    return RollModel(
        gain_map, speeds, curves.rolls, curves.roll_stds, bump_gains, possible_gains, driven_speeds
    )


def _estimate_noise_variances(fit: ModelFit, bins: PositionBins, config: RollModelConfig) -> FloatArray:
    """Return the variance of white noise that averages as the roll's noise does at each bin's speed."""
    differences = np.abs(np.diff(fit.gyro.roll))
    order = np.argsort(fit.speed[1:])
    groups = np.array_split(order[fit.speed[1:][order] > 0], 4)
    variances = np.array([np.quantile(differences[group], 0.68) ** 2 / 2 for group in groups]) + 1e-6
    square_speeds = np.array([np.median(fit.speed[1:][group]) ** 2 for group in groups])
    slope = max(np.polyfit(square_speeds + 1e-9 * np.arange(4), variances, 1, w=1 / variances)[0], 0.0)
    floor = max(variances[0] - slope * square_speeds[0], 0.1 * variances[0], (fit.gyro.noise_std / 20) ** 2)
    floor = max(floor, min(fit.gyro.noise_std**2, 0.01))
    return np.asarray(floor + config.vibration_correlation * slope * bins.speeds**2)


def _regress_roll(
    bins: PositionBins,
    gain_map: TurnGainMap,
    yaw_rate: FloatArray,
    roll: FloatArray,
    weights: FloatArray,
    quantization_std: float,
    speeds: FloatArray,
    config: RollModelConfig,
) -> _CurveFit:
    """Bayesian linear regression of `roll`, in units of critical_roll, on the lateral acceleration.

    The terms are linear, quadratic and constant (a bank). Each curve has its own offset and each lap its own
    gain, with the prior variances that maximize the evidence.
    """
    curvature = gain_map.gains
    interval_count = len(curvature)
    is_turn = np.abs(curvature) > config.turn_fraction * np.quantile(
        np.abs(curvature[gain_map.intervals]), 0.98
    )
    signs = np.sign(curvature) * is_turn
    bin_signs = signs[gain_map.intervals]
    curves = np.cumsum(np.diff(signs, prepend=0) != 0)  # adjacent intervals of one direction share an offset
    lateral = yaw_rate * bins.speeds
    lap_count = int(bins.lap_indices.max()) + 1

    # One measurement for each interval on each lap.
    cells = (bins.lap_indices * interval_count + gain_map.intervals).ravel()
    cell_weights = np.bincount(cells, (weights * (bin_signs != 0)).ravel(), lap_count * interval_count)
    (used,) = np.nonzero(cell_weights > 0)
    cell_laterals, cell_rolls = (
        np.bincount(cells, (weights * bin_signs * values).ravel())[used] / cell_weights[used]
        for values in (lateral, roll)
    )
    cell_laps, cell_intervals = np.divmod(used, interval_count)
    precisions = 1 / (1 / cell_weights[used] + (config.relative_std * cell_rolls) ** 2 + quantization_std**2)
    # The scale at which the lateral acceleration is about the roll, even if a bank cancels the latter.
    is_recent = cell_laps >= lap_count - 2
    mean_roll = np.average(cell_rolls[is_recent], weights=precisions[is_recent])
    scale = max(mean_roll, config.bank_std) / np.average(
        cell_laterals[is_recent], weights=precisions[is_recent]
    )

    def create_features(x: FloatArray, intervals: IntArray, laps: IntArray) -> FloatArray:
        """Each lap's gain is the next lap's, less one step of a random walk."""
        curve_features = (curves[intervals][:, None] == np.arange(curves[-1] + 1)) * is_turn[intervals][
            :, None
        ]
        lap_features = x[:, None] * (laps[:, None] <= np.arange(lap_count))
        return np.column_stack([x, x**2, is_turn[intervals], curve_features, lap_features])

    features = create_features(scale * cell_laterals, cell_intervals, cell_laps)
    information = features.T @ (precisions[:, None] * features)
    projection = features.T @ (precisions * (cell_rolls - features[:, 0]))
    candidates = []
    for curve_std in config.curve_stds:
        for drift_std in config.lap_drift_stds:
            prior_stds = [2.0, config.nonlinearity_std, config.bank_std]
            prior_stds += [curve_std] * (curves[-1] + 1) + [drift_std] * lap_count
            factor = linalg.cho_factor(information + np.diag(np.power(prior_stds, -2.0)))
            coefficients = linalg.cho_solve(factor, projection)
            log_evidence = projection @ coefficients / 2 - np.log(np.diag(factor[0]) * prior_stds).sum()
            log_evidence -= config.complexity_penalty * np.log(curve_std * drift_std)
            candidates.append((log_evidence, coefficients, factor))
    _, coefficients, factor = max(candidates, key=lambda candidate: candidate[0])
    coefficients[0] += 1.0

    x = scale * np.abs(curvature)[:, None] * speeds**2
    features = create_features(
        x.ravel(), np.repeat(np.arange(interval_count), len(speeds)), np.full(x.size, lap_count)
    )
    rolls = (features @ coefficients).reshape(x.shape)
    # A concave fit is not extrapolated: beyond the data, the roll follows the chord of its quadratic term.
    rolls -= min(coefficients[1], 0.0) * x * np.maximum(x - scale * cell_laterals.max(), 0.0)
    rolls = np.maximum.accumulate(np.maximum(rolls, 0.0), axis=1)
    variances = (features * linalg.cho_solve(factor, features.T).T).sum(axis=1).reshape(x.shape)

    linear, quadratic, bank = coefficients[:3]
    lap_gains = linear + np.cumsum(coefficients[: -lap_count - 1 : -1])[::-1]
    offsets = (signs * (bank + coefficients[3:][curves]))[gain_map.intervals]
    x = scale * lateral
    residuals = roll - lap_gains[bins.lap_indices] * x - quadratic * x * np.abs(x)
    # A bank begins with its curve, which the map locates less precisely than the yaw rate of the same lap.
    turning = np.clip(yaw_rate / (curvature[gain_map.intervals] * bins.speeds + 1e-12), 0.0, 1.0)
    is_edge = ndimage.maximum_filter1d(bin_signs, 5, mode="wrap") != ndimage.minimum_filter1d(
        bin_signs, 5, mode="wrap"
    )
    peak_curvature = ndimage.maximum_filter1d(np.abs(curvature[gain_map.intervals]), 7, mode="wrap")
    edge_offsets = bank * np.clip(yaw_rate / (peak_curvature * bins.speeds + 1e-12), -1.0, 1.0)
    residuals -= np.where(is_edge, edge_offsets, offsets * turning)
    nonlinearity = float(np.clip((linear + quadratic) / max(linear + 0.4 * quadratic, 0.1), 1.0, 1.4))
    extrapolation = np.clip(np.abs(curvature)[:, None] * speeds**2 / cell_laterals.max() - 1, 0.0, 1.0)
    stds = np.sqrt(variances) * (1 + config.extrapolation_std_growth * extrapolation)
    return _CurveFit(rolls, stds, residuals, nonlinearity)


def _extrapolate_roll(
    bins: PositionBins, gain_map: TurnGainMap, roll: FloatArray, speeds: FloatArray, hidden_bank: float
) -> _CurveFit:
    """Without a yaw rate, extrapolate each interval's roll from its highest speed so far.

    The uncertainty grows with the step, since a bank makes the roll rise faster than the fitted power.
    """
    intervals = gain_map.intervals
    driven_speeds = (np.bincount(intervals, bins.speeds.max(axis=0)) / np.bincount(intervals))[:, None]
    factors = speeds**gain_map.exponent
    rolls = np.abs(gain_map.gains)[:, None] * factors
    growth = np.maximum((speeds / driven_speeds) ** 2 - 1, 0.0)
    driven_rolls = np.abs(gain_map.gains)[:, None] * driven_speeds**gain_map.exponent
    stds = np.hypot(
        2.0 * gain_map.gain_stds[:, None] * factors, (hidden_bank / 2.2 + 0.07 * driven_rolls) * growth
    )
    residuals = roll - gain_map.gains[intervals] * bins.speeds**gain_map.exponent
    return _CurveFit(rolls, stds, residuals, 1.0)


def _sum_aligned_frames(
    statistics: FloatArray, frames: IntArray, curvature: FloatArray, config: RollModelConfig
) -> FloatArray:
    """Sum `statistics`, the weighted residuals and precisions (2, pass_count, bin_count), over passes.

    Each of `frames` is first shifted by the track's symmetry so that its bumps match the earlier frames'.
    """
    total, *later_sums = ((statistics * (frames == frame)).sum(axis=1) for frame in np.unique(frames))
    for sums in later_sums:
        shifts = np.rint(find_symmetry_shifts(curvature) * len(curvature))
        candidates = np.array([total + np.roll(sums, int(shift), axis=1) for shift in shifts])
        smoothed = ndimage.gaussian_filter1d(candidates, config.bump_widths[2], mode="wrap")
        # The fourth power of the z-scores, so that a few large bumps outweigh the noise of the other bins.
        total = candidates[((smoothed[:, 0] ** 2 / (smoothed[:, 1] + 1e-12)) ** 2).sum(axis=1).argmax()]
    return np.asarray(total)


def _estimate_bumps(
    statistics: FloatArray,
    curves: _CurveFit,
    curve_signs: FloatArray,
    max_joint_gain: float,
    config: RollModelConfig,
) -> tuple[FloatArray, FloatArray]:
    """Return `bump_gains` and `possible_bump_gains`, by matched filters over all laps' residuals."""
    weighted_sums, precisions = statistics[0], statistics[1] + 1e-12
    bump_gains = np.zeros(len(precisions))
    possible_gains = bump_gains
    for width, threshold in zip(config.bump_widths, config.bump_thresholds, strict=True):
        template = np.exp(-0.5 * (np.arange(-round(3 * width), round(3 * width) + 1) / width) ** 2)
        template_precisions = ndimage.convolve1d(precisions, template**2, mode="wrap")
        gains = ndimage.convolve1d(weighted_sums, template, mode="wrap") / template_precisions
        stds = template_precisions**-0.5
        stds *= max(float(np.median(np.abs(gains) / stds)) / 0.675, 1.0)
        gains = np.where(curve_signs == 0, np.abs(gains), curve_signs * gains)
        detected_gains = curves.nonlinearity * (config.bump_margin * gains + 0.5 * stds)
        is_detected = gains > threshold * stds
        bump_gains = np.maximum(bump_gains, detected_gains * is_detected)
        if width == config.bump_widths[0]:
            joint_gains = np.maximum(gains, 0.0) * 0.5 + config.joint_sigmas * stds
            bump_gains = np.maximum(bump_gains, np.minimum(joint_gains, max_joint_gain))
        if width == config.bump_widths[2]:
            possible_gains = curves.nonlinearity * (np.abs(gains) + config.possible_bump_sigmas * stds)
    return bump_gains, possible_gains
