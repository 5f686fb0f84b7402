"""The measurement model of tag localization.

RSSI falls with the logarithm of distance and with the antenna's off-axis loss. The parameters are fitted to
each run. Each tag has an unknown gain and gain pattern, which are marginalized.
"""

import math
from collections.abc import Callable
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy import float32

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.rfid.antenna import BACK_LOBE_LOSS, HALF_POWER_LOSS

# Columns of `RssiSamples.rows`. The first five describe the antenna.
X, Y, COS_YAW, SIN_YAW, COS_HALF_BEAMWIDTH, RSSI, WEIGHT = range(7)
MIN_SQUARED_DISTANCE = 1e-4  # m², to avoid division by zero
LOG_POWER_PER_DECIBEL = math.log(10.0) / 10.0
MANTISSA_BITS = 23  # of a float32
SQRT_HALF_BITS = 0x3F3504F3  # the float32 nearest to the square root of 0.5

# The likelihood is evaluated for many points at once, in a flat float32 buffer with a section of
# `MAX_POINT_COUNT` values for each of these names. Constant offsets let the compiler vectorize the loops.
MAX_POINT_COUNT = 128
BUFFER_SIZE = 12 * MAX_POINT_COUNT
POINT_X, POINT_Y, POINT_COST, _GC, _GS, _GR, _CC, _CS, _CR, _SS, _SR, _RR = range(
    0, BUFFER_SIZE, MAX_POINT_COUNT
)


class RssiSamples(NamedTuple):
    """Reads averaged per tag and antenna pose. Tag i has `rows[start_indices[i] : start_indices[i + 1]]`."""

    start_indices: IntArray  # (tag count + 1,)
    rows: FloatArray  # (sample count, 7); `WEIGHT` is 0 for a sample with no RSSI


class PathLossModel(NamedTuple):
    """Log-distance path loss."""

    reference_rssi: float  # dBm at 1 m
    slope: float  # dB per decade of distance
    height_difference: float  # m between antenna and tag
    pattern_std: float  # dB by which a tag's gain varies with direction


class RssiModelConfig(NamedTuple):
    """Noise levels, and the Gaussian prior of the `PathLossModel`."""

    rssi_std: float = 4.0  # dB, of one sample
    tag_gain_std: float = 4.0  # dB, between tags
    near_field_squared_distance: float = 0.04  # m², added so that the predicted RSSI is bounded
    # Cost of a sample at the read range for having been read at all. Without RSSI it is the only information.
    detection_weight: float = 0.4
    detection_weight_without_rssi: float = 1.0
    reference_rssi_quantile: float = 0.85  # of the samples' RSSI; the prior mean of `reference_rssi`
    prior_mean: PathLossModel = PathLossModel(0.0, 22.0, 0.5, 2.0)
    prior_std: PathLossModel = PathLossModel(10.0, 10.0, 0.3, 2.0)
    fit_steps: tuple[float, ...] = (0.6, 0.4, 0.25, 0.15)  # prior standard deviations, one for each sweep


def average_rssi(group_indices: IntArray, rssi: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean RSSI in dBm and the weight of each group of reads.

    Only negative values count: readers report 0 for no measurement, or use a positive scale of their own.
    """
    is_measured = rssi < 0
    measured_counts = np.bincount(group_indices, is_measured)
    rssi_sums = np.bincount(group_indices, np.where(is_measured, rssi, 0.0))
    return rssi_sums / np.maximum(measured_counts, 1), np.sqrt(measured_counts)


def compute_prior_model(samples: RssiSamples, config: RssiModelConfig) -> PathLossModel:
    """Return `config.prior_mean`, with a `reference_rssi` from the samples if any has an RSSI."""
    rssi = samples.rows[samples.rows[:, WEIGHT] > 0, RSSI]
    if not len(rssi):
        return config.prior_mean
    return config.prior_mean._replace(reference_rssi=float(np.quantile(rssi, config.reference_rssi_quantile)))


def fit_path_loss_model(
    samples: RssiSamples, compute_cost: Callable[[PathLossModel], float], config: RssiModelConfig
) -> PathLossModel:
    """Return the maximum a posteriori model. `compute_cost` is a negative log-likelihood.

    Coordinate descent, with a parabola through three costs along each axis.
    """
    prior_mean = np.array(compute_prior_model(samples, config))
    prior_std = np.array(config.prior_std)

    def create_model(z_scores: FloatArray) -> PathLossModel:
        return PathLossModel(*(prior_mean + z_scores * prior_std))

    def compute_posterior_cost(z_scores: FloatArray) -> float:
        return compute_cost(create_model(z_scores)) + float(z_scores @ z_scores) / 2

    z_scores = np.zeros(len(prior_mean))
    cost = compute_posterior_cost(z_scores)
    for step_size in config.fit_steps:
        for step in step_size * np.eye(len(z_scores)):
            costs = {0.0: cost} | {
                side: compute_posterior_cost(z_scores + side * step) for side in (-1.0, 1.0)
            }
            curvature = costs[-1] - 2 * cost + costs[1]
            if curvature > 0:
                vertex = min(max((costs[-1] - costs[1]) / (2 * curvature), -2.0), 2.0)
                costs[vertex] = compute_posterior_cost(z_scores + vertex * step)
            scale, cost = min(costs.items(), key=itemgetter(1))
            z_scores = z_scores + scale * step
    return create_model(z_scores)


@inline_kernel
def compute_negative_log_likelihoods(
    buffer: FloatArray,
    point_count: int,
    rows: FloatArray,
    origin: tuple[float, float],
    model: PathLossModel,
    read_range: float,
    config: RssiModelConfig,
) -> None:
    """Set the `POINT_COST` of each point in `buffer` to the negative log-likelihood of one tag's `rows`.

    `POINT_X` and `POINT_Y` are the tag's position relative to `origin`. This is the marginal likelihood of a
    Bayesian linear regression, up to a constant. The RSSI residual at bearing a is modeled as
    gain + p cos 2a + q sin 2a, with Gaussian priors on the three coefficients.
    """
    # The normal equations: section `_AB` is the weighted sum of a * b, where g is the gain's constant
    # regressor, c and s are the cosine and sine regressors, and r is the residual.
    for index in range(_GC, BUFFER_SIZE):
        buffer[index] = 0.0
    sum_gg = (config.rssi_std / config.tag_gain_std) ** 2
    pattern_scale = float32(model.pattern_std / config.rssi_std)
    squared_height = float32(model.height_difference**2 + config.near_field_squared_distance)
    slope = float32(model.slope * 0.5 / math.log(10.0))
    max_log_loss = float32(BACK_LOBE_LOSS * LOG_POWER_PER_DECIBEL)
    for row in range(len(rows)):
        antenna_x, antenna_y = float32(rows[row, X] - origin[0]), float32(rows[row, Y] - origin[1])
        cos_yaw, sin_yaw = float32(rows[row, COS_YAW]), float32(rows[row, SIN_YAW])
        beam_size = 1.0 - rows[row, COS_HALF_BEAMWIDTH]
        loss_scale = float32(HALF_POWER_LOSS * LOG_POWER_PER_DECIBEL / beam_size if beam_size else 0.0)
        excess_rssi = float32(rows[row, RSSI] - model.reference_rssi)
        weight = float32(rows[row, WEIGHT])
        sum_gg += float(weight)
        detection_weight = config.detection_weight if weight else config.detection_weight_without_rssi
        detection_scale = float32(2.0 * detection_weight * (config.rssi_std / read_range) ** 2)
        for point in range(point_count):
            dx, dy = buffer[POINT_X + point] - antenna_x, buffer[POINT_Y + point] - antenna_y
            squared_distance = dx * dx + dy * dy + float32(MIN_SQUARED_DISTANCE)
            inverse_square = float32(1.0) / squared_distance
            cos_regressor = (dx * dx - dy * dy) * pattern_scale * inverse_square
            sin_regressor = (dx + dx) * dy * pattern_scale * inverse_square

            log_squared_distance = _approximate_log(squared_distance + squared_height)
            if loss_scale:  # a directional antenna, with the pattern of `compute_off_axis_loss`
                off_axis_cos = (dx * cos_yaw + dy * sin_yaw) * np.sqrt(inverse_square)
                log_loss = min(loss_scale * (float32(1.0) - off_axis_cos), max_log_loss)
                log_squared_distance += log_loss
                # exp(log_loss) to second order
                squared_distance *= float32(1.0) + log_loss * (float32(1.0) + log_loss * float32(0.5))
            residual = excess_rssi + slope * log_squared_distance

            weighted_cos, weighted_sin = weight * cos_regressor, weight * sin_regressor
            buffer[_GC + point] += weighted_cos
            buffer[_GS + point] += weighted_sin
            buffer[_GR + point] += weight * residual
            buffer[_CC + point] += weighted_cos * cos_regressor
            buffer[_CS + point] += weighted_cos * sin_regressor
            buffer[_CR + point] += weighted_cos * residual
            buffer[_SS + point] += weighted_sin * sin_regressor
            buffer[_SR + point] += weighted_sin * residual
            buffer[_RR + point] += weight * residual * residual + detection_scale * squared_distance

    # Gaussian elimination of the gain, then of the cosine coefficient. The 1 is the coefficients' prior.
    inverse_gg = float32(1.0 / sum_gg)
    precision = float32(1.0 / config.rssi_std**2)
    for point in range(point_count):
        gc, gs, gr = buffer[_GC + point], buffer[_GS + point], buffer[_GR + point]
        cc = float32(1.0) + buffer[_CC + point] - gc * gc * inverse_gg
        cs = buffer[_CS + point] - gc * gs * inverse_gg
        cr = buffer[_CR + point] - gc * gr * inverse_gg
        ss = float32(1.0) + buffer[_SS + point] - gs * gs * inverse_gg - cs * cs / cc
        sr = buffer[_SR + point] - gs * gr * inverse_gg - cs * cr / cc
        squared_error = buffer[_RR + point] - gr * gr * inverse_gg - cr * cr / cc - sr * sr / ss
        log_determinant = _approximate_log(cc * ss)  # without `sum_gg`, which is equal for all points
        buffer[POINT_COST + point] = (squared_error * precision + log_determinant) * float32(0.5)


@inline_kernel
def _approximate_log(value: float32) -> float32:
    """Return the natural logarithm of a positive `value` to within 1e-4. Unlike `math.log`, it vectorizes."""
    bits = float32(value).view(np.int32)
    exponent = np.int32(np.int32(bits - SQRT_HALF_BITS) >> MANTISSA_BITS)
    mantissa = np.int32(bits - (exponent << MANTISSA_BITS)).view(float32)  # from 0.707 to 1.414
    ratio = (mantissa - float32(1.0)) / (mantissa + float32(1.0))
    log_mantissa = ratio * (float32(2.0) + ratio * ratio * float32(2 / 3))
    return float32(log_mantissa + float32(exponent) * float32(math.log(2.0)))
