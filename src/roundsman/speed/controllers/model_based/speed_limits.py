"""The next lap's speed limits: where an upper confidence bound of the roll reaches its limit."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from roundsman.core.jit import allocating_kernel
from roundsman.core.typing import FloatArray
from roundsman.speed.controllers.model_based.predictive_throttle import COAST_SCALES
from roundsman.speed.controllers.model_based.speed_profile import SpeedProfile
from roundsman.speed.estimation.dynamics import VehicleModel, compute_coast_deceleration, compute_steady_speed
from roundsman.speed.estimation.lap_dataset import VOLTAGE
from roundsman.speed.estimation.model_fit import ModelFit
from roundsman.speed.estimation.roll_model import RollModel, RollModelConfig, estimate_roll_model
from roundsman.speed.estimation.track_map import TrackMap, find_symmetry_shifts
from roundsman.speed.protocol import MAX_THROTTLE, READING_PERIOD, Handshake


class SpeedLimitConfig(NamedTuple):
    critical_sigmas: float = 1.3  # of the roll, under critical_roll
    flip_sigmas: float = 3.0  # under flip_roll
    critical_fraction: float = 0.995  # of critical_roll
    flip_fraction: float = 0.985  # of flip_roll
    flip_roll_decay: float = 0.92  # multiplies both for each recent flip
    min_driven_fraction: float = 0.65  # of the highest speed so far at a position; no limit is lower
    driven_speed_window: int = 9  # bins, of a median filter on that speed
    edge_time_margin: float = 0.004  # s by which sampling blurs the ends of a curve
    edge_lag_margin: float = 0.15  # of the gyro's lag, added
    max_speed_growth: float = 2.0  # ratio in one lap, of the highest throttle's steady speed
    roll_only_speed_growth: float = 1.7  # the same without a yaw rate, and then also at each position
    # On the model's errors while the highest throttle still grows: its form is unconfirmed at those speeds.
    extrapolation_error_scale: float = 1.5
    legacy_speed_ratio: float = 1.075  # flip limits over speed limits, in a profile that has no flip limits

    uneven_interval_std: float = 0.001  # s; with more, the link may have gaps
    min_gap_duration: float = 0.23  # s, assumed on such a link
    max_gap_duration: float = 0.4  # s

    coast_test_laps: tuple[int, ...] = (2, 3)  # valid lap counts after which coast tests are driven
    coast_test_count: int = 3
    coast_test_offset: float = 0.15  # of the curve's length
    coast_test_speed_loss: float = 0.25  # of the lowest speed limit, at most
    coast_test_duration: float = 0.12  # s per valid lap, at most

    roll_model: RollModelConfig = RollModelConfig()


def plan_speed_profile(
    fit: ModelFit,
    straight_mask: list[bool],
    handshake: Handshake,
    valid_lap_count: int,
    recent_flip_count: int,
    config: SpeedLimitConfig = SpeedLimitConfig(),
) -> SpeedProfile:
    """Return the profile for the lap after those of `fit`."""
    model, dataset, gyro = fit.model, fit.dataset, fit.gyro
    max_throttle = _compute_max_throttle(fit, config)
    max_speed = 1.5 * max(
        compute_steady_speed(model, max_throttle * fit.voltage_scale), float(fit.speed.max())
    )
    roll_model = estimate_roll_model(fit, handshake.critical_roll, max_speed, config.roll_model)

    derating = config.flip_roll_decay**recent_flip_count
    flip_roll = derating * config.flip_fraction * handshake.flip_roll
    flip_limits = _solve_speed_limits(roll_model, flip_roll, config.flip_sigmas)
    # The first lap's speed has proved safe, even where the readings are too few to bound the bumps.
    first_lap_speed = np.median(fit.speed[dataset.marker_indices[0, 1] : dataset.marker_indices[0, -1]])
    flip_limits = np.minimum(
        flip_limits, np.maximum(flip_roll / roll_model.possible_bump_gains, first_lap_speed)
    )
    if not dataset.has_yaw_rate:
        hidden_limits = _solve_hidden_curve_limits(roll_model, flip_roll, handshake.critical_roll, config)
        flip_limits = np.minimum(flip_limits, np.maximum(hidden_limits, first_lap_speed))
    critical_roll = derating * config.critical_fraction * handshake.critical_roll
    limits = np.minimum(_solve_speed_limits(roll_model, critical_roll, config.critical_sigmas), flip_limits)
    # An artifact of the fit can put a huge roll in a few bins that the vehicle has passed without a flip.
    driven_speeds = ndimage.median_filter(roll_model.driven_speeds, config.driven_speed_window, mode="wrap")
    limits, flip_limits = np.maximum([limits, flip_limits], config.min_driven_fraction * driven_speeds)
    edge_margin = config.edge_time_margin + config.edge_lag_margin * gyro.lag
    limits, flip_limits = (
        _limit_to_coasting(_widen_limits(values, edge_margin), model, 1.0) for values in (limits, flip_limits)
    )

    gain_map = roll_model.gain_map
    gains = gain_map.gains[gain_map.intervals]
    track_map = None
    if dataset.has_yaw_rate:
        track_map = TrackMap(
            curvature=gains.round(2).tolist(),
            reference_speed=0.5 * float(limits.min()),
            dead_band=float(np.clip(model.dead_band / fit.voltage_scale, 0, MAX_THROTTLE)),
        )
    min_limit = float(limits.min())
    speed_loss_duration = (
        config.coast_test_speed_loss * min_limit / compute_coast_deceleration(model, min_limit)
    )
    error_scale = config.extrapolation_error_scale if max_throttle > dataset.throttle.max() else 1.0
    has_coast_tests = valid_lap_count in config.coast_test_laps
    return SpeedProfile(
        model=model,
        model_errors=(error_scale * fit.model_errors).tolist(),
        load_std=float(fit.disturbance_stds[0]),
        coast_error_std=float(fit.disturbance_stds[1]),
        voltage_scale=fit.voltage_scale,
        markers=fit.markers.tolist(),
        speed_limits=limits.tolist(),
        flip_limits=flip_limits.tolist(),
        roll_gains=_compute_roll_gains(fit, roll_model, handshake.critical_roll).tolist(),
        track_map=track_map,
        straight_mask=straight_mask,
        gyro_noise_std=gyro.noise_std,
        yaw_noise_std=float(gyro.turn_signal_stds[-1]) if track_map else 0.0,
        gyro_lag=gyro.lag,
        gap_duration=_estimate_gap_duration(fit, config),
        max_throttle=max_throttle,
        breakaway_throttle=int(dataset.throttle[: dataset.marker_indices[0, 1]].max()),
        uncertainty_scale=1.0 + 0.5 * recent_flip_count,
        coast_test_positions=_select_coast_test_positions(np.abs(gains), config) if has_coast_tests else [],
        coast_test_duration=min(speed_loss_duration, config.coast_test_duration * valid_lap_count),
    )


def compute_envelopes(
    profile: SpeedProfile, is_ambiguous: bool, config: SpeedLimitConfig = SpeedLimitConfig()
) -> FloatArray:
    """Return `SpeedConstraint.envelopes` for `profile`.

    With `is_ambiguous`, the position is known only up to the track's symmetry, so each limit applies at all
    positions that the yaw rate cannot distinguish.
    """
    limits = np.array(profile.speed_limits)
    flip_limits = np.array(profile.flip_limits) if profile.flip_limits else config.legacy_speed_ratio * limits
    if is_ambiguous and profile.track_map:
        shifts = np.rint(find_symmetry_shifts(np.array(profile.track_map.curvature)) * len(limits))
        limits, flip_limits = (
            np.min([np.roll(values, int(shift)) for shift in shifts], axis=0)
            for values in (limits, flip_limits)
        )
    return np.array(
        [
            [_limit_to_coasting(values, profile.model, scale) for scale in COAST_SCALES]
            for values in (limits, flip_limits)
        ]
    )


def _solve_speed_limits(roll_model: RollModel, max_roll: float, sigmas: float) -> FloatArray:
    """Return by position bin the speed at which the roll, plus `sigmas` deviations, reaches `max_roll`."""
    speeds = roll_model.speeds
    curve_rolls = roll_model.curve_rolls + sigmas * roll_model.curve_roll_stds
    rolls = curve_rolls[roll_model.gain_map.intervals] + roll_model.bump_gains[:, None] * speeds
    rolls = np.maximum.accumulate(rolls, axis=1)
    upper = np.clip((rolls < max_roll).sum(axis=1), 1, len(speeds) - 1)
    bins = np.arange(len(rolls))
    fractions = (max_roll - rolls[bins, upper - 1]) / (rolls[bins, upper] - rolls[bins, upper - 1] + 1e-12)
    squares = speeds[upper - 1] ** 2 + np.clip(fractions, 0, 1) * np.diff(speeds**2)[upper - 1]
    return np.asarray(np.sqrt(squares))


def _solve_hidden_curve_limits(
    roll_model: RollModel, max_roll: float, critical_roll: float, config: SpeedLimitConfig
) -> FloatArray:
    """Return by position bin the speed that is safe if the largest possible roll there is a banked curve's.

    Without a yaw rate, noise can merge a curve into a straight, and a bank or a wrong bias can cancel it.
    """
    gain_map, speeds = roll_model.gain_map, roll_model.driven_speeds
    curve_rolls = np.abs(gain_map.gains[gain_map.intervals]) * speeds**gain_map.exponent
    bank = config.roll_model.hidden_bank * critical_roll
    growth = np.sqrt((max_roll + bank) / (curve_rolls + roll_model.possible_bump_gains * speeds + bank))
    return np.asarray(speeds * np.minimum(growth, config.roll_only_speed_growth))


def _widen_limits(limits: FloatArray, duration: float) -> FloatArray:
    """Apply each limit for `duration` seconds before and after its bin."""
    radii = np.rint(duration * limits * len(limits))
    widened = limits
    for radius in range(1, int(radii.max()) + 1):
        applicable = np.where(radii >= radius, limits, np.inf)
        widened = np.minimum(widened, ndimage.minimum_filter1d(applicable, 2 * radius + 1, mode="wrap"))
    return widened


@allocating_kernel
def _limit_to_coasting(limits: FloatArray, model: VehicleModel, coast_scale: float) -> FloatArray:
    """The backward pass of velocity profile planning, twice around the lap, with coasting as the brake."""
    bin_count = len(limits)
    speeds = limits.copy()
    speed = limits[0]
    for step in range(2 * bin_count):
        index = bin_count - 1 - step % bin_count
        deceleration = coast_scale * compute_coast_deceleration(model, speed)
        speed = min(speeds[index], math.sqrt(speed**2 + 2 * deceleration / bin_count))
        speeds[index] = speed
    return speeds


def _compute_roll_gains(fit: ModelFit, roll_model: RollModel, critical_roll: float) -> FloatArray:
    """Return `SpeedProfile.roll_gains`, from the roll at the last lap's speed in each bin."""
    intervals = roll_model.gain_map.intervals
    last_lap = slice(fit.dataset.lap_starts[-2], None)
    bin_positions = (np.arange(len(intervals)) + 0.5) / len(intervals)
    speeds = np.interp(bin_positions, fit.position[last_lap] % 1.0, fit.speed[last_lap], period=1.0)
    mean_speeds = np.bincount(intervals, speeds) / np.bincount(intervals)
    columns = np.minimum(np.searchsorted(roll_model.speeds, mean_speeds), len(roll_model.speeds) - 1)
    rolls = roll_model.curve_rolls[np.arange(len(columns)), columns]
    gains = rolls / (roll_model.speeds[columns] / fit.model.top_speed) ** fit.model.roll_exponent
    min_roll = 0.2 * critical_roll if fit.dataset.has_yaw_rate else fit.gyro.min_turn_signals[-1]
    return np.asarray((gains * (rolls > min_roll))[intervals])


def _compute_max_throttle(fit: ModelFit, config: SpeedLimitConfig) -> int:
    """Return the highest throttle whose steady speed is a bounded step above the highest one so far."""
    dataset = fit.dataset
    voltage_scales = np.repeat(fit.disturbances[VOLTAGE], np.diff(dataset.interval_starts))
    # Single readings at a high throttle say little about its steady speed.
    held_throttles = ndimage.minimum_filter1d(dataset.throttle * voltage_scales, 5)
    growth = config.max_speed_growth if dataset.has_yaw_rate else config.roll_only_speed_growth
    max_speed = growth * compute_steady_speed(fit.model, float(held_throttles.max()))
    for throttle in range(MAX_THROTTLE, 0, -1):
        if compute_steady_speed(fit.model, throttle * fit.voltage_scale) <= max_speed:
            return throttle
    return 0


def _estimate_gap_duration(fit: ModelFit, config: SpeedLimitConfig) -> float:
    """Return the seconds for which a throttle may be held because no reading arrives."""
    intervals = np.concatenate([np.diff(fit.dataset.t[run]) for run in fit.dataset.run_slices])
    if intervals.std() < config.uneven_interval_std:
        return READING_PERIOD
    return float(np.clip(intervals.max(), config.min_gap_duration, config.max_gap_duration))


def _select_coast_test_positions(gains: FloatArray, config: SpeedLimitConfig) -> list[float]:
    """Return positions early in the longest curves, where the speed is measured during a coast."""
    curve_labels, _ = ndimage.label(gains > 0.5 * np.quantile(gains, 0.95))
    curves = [slices[0] for slices in ndimage.find_objects(curve_labels) if slices]
    curves.sort(key=lambda curve: curve.stop - curve.start, reverse=True)
    return sorted(
        (curve.start + config.coast_test_offset * (curve.stop - curve.start)) / len(gains)
        for curve in curves[: config.coast_test_count]
    )
