"""The random processes of a simulated vehicle: vibration, sample times and changes of the motor's load.

The spectra and ratios are those of a slot car's log, on its straights, at 50 readings a second.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.speed.protocol import READING_PERIOD
from roundsman.speed.sim.config import VehicleConfig

BLOCK_SIZE = 512  # samples per call to the generator
ROLL_AUTOCORRELATION = (0.36, 0.11)  # at lags of one and two readings
YAW_AUTOCORRELATION = (0.14, -0.42)  # a resonance near 12 Hz
ROLL_DEGREES_OF_FREEDOM = 7  # of Student's t; gives an excess kurtosis of 1.5
YAW_DEGREES_OF_FREEDOM = 12  # an excess kurtosis of 0.5
YAW_PER_ROLL_VIBRATION = 1.8  # degrees/s of yaw rate per degree of roll
LOAD_CORRELATION_TIME = 3.0  # s
MIN_GAP = 0.08  # s
MAX_GAP = 0.22  # s


class Disturbances:
    """Endless iterators with one value per reading. Each has its own generator."""

    def __init__(self, config: VehicleConfig, seed: int) -> None:
        roll_rng, yaw_rng, noise_rng, load_rng, interval_rng = np.random.default_rng(seed).spawn(5)
        load_correlation = math.exp(-READING_PERIOD / LOAD_CORRELATION_TIME)
        # These four have unit variance.
        self.roll_vibration = _iter_autoregressive(
            _iter_student_t(roll_rng, ROLL_DEGREES_OF_FREEDOM), *ROLL_AUTOCORRELATION
        )
        self.yaw_vibration = _iter_autoregressive(
            _iter_student_t(yaw_rng, YAW_DEGREES_OF_FREEDOM), *YAW_AUTOCORRELATION
        )
        self.yaw_noise = _iter_samples(noise_rng.standard_normal)
        self.load = _iter_autoregressive(
            _iter_samples(load_rng.standard_normal), load_correlation, load_correlation**2
        )
        self.intervals = _iter_samples(lambda count: _draw_intervals(interval_rng, config, count))


def _iter_samples(draw_block: Callable[[int], FloatArray]) -> Iterator[float]:
    while True:
        yield from draw_block(BLOCK_SIZE).tolist()


def _iter_student_t(rng: np.random.Generator, degrees_of_freedom: int) -> Iterator[float]:
    scale = math.sqrt(1 - 2 / degrees_of_freedom)  # to unit variance
    return _iter_samples(lambda count: scale * rng.standard_t(degrees_of_freedom, count))


def _iter_autoregressive(innovations: Iterator[float], lag_1: float, lag_2: float) -> Iterator[float]:
    """Yield an AR(2) process with autocorrelations `lag_1` and `lag_2`, by the Yule-Walker equations."""
    weight_1 = lag_1 * (1 - lag_2) / (1 - lag_1**2)
    weight_2 = (lag_2 - lag_1**2) / (1 - lag_1**2)
    innovation_std = math.sqrt(1 - weight_1 * lag_1 - weight_2 * lag_2)
    value = previous = next(innovations)
    for innovation in innovations:
        value, previous = weight_1 * value + weight_2 * previous + innovation_std * innovation, value
        yield value


def _draw_intervals(rng: np.random.Generator, config: VehicleConfig, count: int) -> FloatArray:
    """Return times between readings in seconds, rounded to milliseconds: gamma-distributed, or a gap."""
    intervals = np.full(count, READING_PERIOD)
    if config.sample_jitter > 0:
        shape = (READING_PERIOD / config.sample_jitter) ** 2
        intervals = rng.gamma(shape, READING_PERIOD / shape, count)
    is_gap = rng.random(count) < config.gap_rate * READING_PERIOD
    intervals[is_gap] = rng.uniform(MIN_GAP, MAX_GAP, np.count_nonzero(is_gap))
    return np.asarray(np.maximum(intervals.round(3), 0.001))
