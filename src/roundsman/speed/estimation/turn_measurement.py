"""The turn signal as a measurement: of the speed inside a curve, and of the position at its ends."""

import math
from typing import NamedTuple

from roundsman.core.jit import allocating_kernel, inline_kernel
from roundsman.core.typing import FloatArray
from roundsman.speed.estimation.dynamics import POSITION, SPEED
from roundsman.speed.estimation.kalman_filter import (
    MEAN_ACCELERATION,
    FilterState,
    KalmanFilterConfig,
    update_state,
)

LAG_QUANTILES = (0.13, 0.47, 0.98, 2.3)  # time constants; equally weighted taps of the gyro's filter
MIN_CURVE_GAIN_FRACTION = 0.2  # of `typical_gain`; a smaller gain does not measure the speed
GRID_RADIUS = 21  # points on each side of the estimated position
GRID_SPACING = 1 / 3  # standard deviations


class TurnMeasurementConfig(NamedTuple):
    window_sigmas: float = 2.5  # of the position, within which the gain must be constant to measure speed
    settling_lags: float = 3.5  # gyro time constants after a change of the gain
    max_gain_variation: float = 0.25  # of the gain, within that window
    relative_yaw_rate_std: float = 0.012
    relative_roll_std: float = 0.03
    roll_noise_correlation: float = 2.5  # variance of a mean of vibration, over that of white noise
    min_linearization_ratio: float = 0.8  # of the measured speed
    edge_std: float = 0.07  # of the highest gain on the grid, when the signal measures the position
    edge_error: float = 0.2  # of the change between two readings, added to it
    prior_floor: float = 1e-4  # of the position's density, relative to its peak
    plateau_tolerance: float = 0.08  # of the gain's range on the grid
    min_plateau_shift: float = 0.4  # standard deviations; a smaller correction on a plateau is postponed
    outlier_fraction: float = 0.4  # of the signal in a typical curve; a larger error is unexplained


class TurnModel(NamedTuple):
    """The signal is the gain times the speed to the power `exponent`, low-pass filtered."""

    gains: FloatArray  # by position bin
    exponent: float
    noise_std: float
    lag: float  # s
    typical_gain: float  # in a curve
    is_yaw_rate: bool  # otherwise it is the absolute roll, which bumps make unfit to measure the position


@allocating_kernel
def update_from_turn_signal(
    state: FilterState,
    turn: TurnModel,
    signal: float,
    previous_signal: float,
    dt: float,
    config: TurnMeasurementConfig,
    filter_config: KalmanFilterConfig,
) -> tuple[bool, bool]:
    """Update `state`. Return whether a voltage step is detected, and whether `signal` is unexplained."""
    mean, covariance = state.mean, state.covariance
    has_step = False
    is_unexplained = False
    if turn.is_yaw_rate:
        score, precision = _compute_position_evidence(state, turn, signal, previous_signal, dt, config)
        if precision != 0 or score != 0:
            has_step = update_state(state, POSITION, score, precision, filter_config)
        expected = _get_lagged_gain(turn, mean[POSITION], mean[SPEED]) * mean[SPEED]
        tolerance = config.outlier_fraction * max(0.5 * turn.typical_gain * mean[SPEED], abs(expected))
        is_unexplained = abs(signal - expected) > tolerance + 4 * turn.noise_std
        if is_unexplained and abs(signal) < abs(expected):  # a wrong position, and not a low speed
            return has_step, True

    bin_count = len(turn.gains)
    center = math.floor(mean[POSITION] * bin_count)
    radius = 1 + int(config.window_sigmas * math.sqrt(covariance[POSITION, POSITION]) * bin_count)
    settling_count = int(config.settling_lags * turn.lag * mean[SPEED] * bin_count)
    gain = turn.gains[center % bin_count]
    gain_range = 0.0
    for index in range(center - min(radius + settling_count, bin_count), center + min(radius, bin_count) + 1):
        gain_range = max(gain_range, abs(turn.gains[index % bin_count] - gain))
    is_straight = abs(gain) <= MIN_CURVE_GAIN_FRACTION * turn.typical_gain
    if is_straight or gain_range > config.max_gain_variation * abs(gain):
        return has_step, is_unexplained

    lagged_speed = max(mean[SPEED] - mean[MEAN_ACCELERATION] * turn.lag, 1e-6)
    # Linearized at the estimate, unless that is far too low: weights that follow the noise would bias it.
    speed = max(lagged_speed, config.min_linearization_ratio * max(signal / gain, 0.0) ** (1 / turn.exponent))
    relative_std = config.relative_yaw_rate_std if turn.is_yaw_rate else config.relative_roll_std
    correlation = 1.0 if turn.is_yaw_rate else config.roll_noise_correlation
    relative_variance = correlation * (turn.noise_std / (gain * speed**turn.exponent)) ** 2
    relative_variance += relative_std**2 + (gain_range / gain) ** 2
    variance = covariance[SPEED, SPEED] + relative_variance * (speed / turn.exponent) ** 2
    innovation = (signal / gain - lagged_speed**turn.exponent) / (
        turn.exponent * speed ** (turn.exponent - 1)
    )
    # Huber's weight. For the roll, an outlier is likely to be a bump.
    variance *= max(abs(innovation) / (filter_config.innovation_gate * math.sqrt(variance)), 1.0)
    has_step |= update_state(state, SPEED, innovation / variance, 1 / variance, filter_config)
    return has_step, is_unexplained


@inline_kernel
def _get_lagged_gain(turn: TurnModel, position: float, speed: float) -> float:
    """Return the gain behind `position` as the gyro's filter weighs it, interpolated between the bins."""
    bin_count = len(turn.gains)
    gain = 0.0
    for quantile in LAG_QUANTILES:
        coordinate = (position - quantile * turn.lag * speed) * bin_count - 0.5
        index = math.floor(coordinate)
        lower = turn.gains[index % bin_count]
        gain += lower + (coordinate - index) * (turn.gains[(index + 1) % bin_count] - lower)
    return gain / len(LAG_QUANTILES)


@inline_kernel
def _compute_position_evidence(
    state: FilterState,
    turn: TurnModel,
    yaw_rate: float,
    previous_yaw_rate: float,
    dt: float,
    config: TurnMeasurementConfig,
) -> tuple[float, float]:
    """Return the arguments of `update_state`, by matching the posterior's moments on a grid of positions.

    The evidence is the last two readings, which bracket the end of a curve. On a plateau of the map they
    only bound the position. That bound is one fact and would be counted at every reading, so it moves the
    mean but leaves the covariance.
    """
    position, speed = state.mean[POSITION], state.mean[SPEED]
    variance = state.covariance[POSITION, POSITION]
    spacing = GRID_SPACING * math.sqrt(variance)
    bin_count = len(turn.gains)
    first_bin = math.floor(
        (position - GRID_RADIUS * spacing - (LAG_QUANTILES[-1] * turn.lag + dt) * speed) * bin_count
    )
    last_bin = math.floor((position + GRID_RADIUS * spacing) * bin_count)
    low = high = turn.gains[first_bin % bin_count]
    for index in range(first_bin, min(last_bin + 2, first_bin + bin_count)):
        low = min(low, turn.gains[index % bin_count])
        high = max(high, turn.gains[index % bin_count])
    if high - low < 0.15 * turn.typical_gain:
        return 0.0, 0.0

    peak_gain = max(abs(low), abs(high))
    noise_variance = turn.noise_std**2 + (config.edge_std * peak_gain * speed) ** 2
    tolerance = config.plateau_tolerance * (high - low)
    weight_sum = offset_sum = square_sum = plateau_sum = 0.0
    for step in range(-GRID_RADIUS, GRID_RADIUS + 1):
        offset = step * spacing
        weight = math.exp(-0.5 * (step * GRID_SPACING) ** 2) + config.prior_floor
        # A coarse grid must not miss the interval between the two readings.
        delay = max(speed * dt, spacing)
        gain = _get_lagged_gain(turn, position + offset, speed)
        previous_gain = _get_lagged_gain(turn, position + offset - delay, speed)
        edge_variance = (config.edge_error * (gain - previous_gain) * speed) ** 2
        for rate, rate_gain in ((yaw_rate, gain), (previous_yaw_rate, previous_gain)):
            total_variance = noise_variance + edge_variance + rate_gain**2 * state.covariance[SPEED, SPEED]
            error = 1 + (rate - rate_gain * speed) ** 2 / (4 * total_variance)  # Student's t
            weight /= error**2 * math.sqrt(error * total_variance)
        weight_sum += weight
        offset_sum += weight * offset
        square_sum += weight * offset**2
        if max(min(gain - low, high - gain, abs(gain)), abs(gain - previous_gain)) < tolerance:
            plateau_sum += weight
    shift = offset_sum / weight_sum
    if plateau_sum > 0.5 * weight_sum:
        return (shift / variance if abs(shift) > config.min_plateau_shift * math.sqrt(variance) else 0.0), 0.0
    posterior_variance = square_sum / weight_sum - shift**2 + spacing**2 / 12 + (0.5 / bin_count) ** 2
    return shift / variance, (variance - min(posterior_variance, variance + shift**2)) / variance**2
