"""Measurements of relative speed. At a fixed position, the turn signal is a power of the speed."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.speed.estimation.gyro_calibration import GyroCalibration
from roundsman.speed.estimation.lap_dataset import LapDataset
from roundsman.speed.estimation.position_bins import create_position_bins
from roundsman.speed.protocol import READING_PERIOD


class SpeedSampleConfig(NamedTuple):
    bin_duration: float = 0.025  # s on the last lap
    max_bin_count: int = 640
    window_bin_count: int = 4  # bins in one sample
    max_gain_variation: float = 0.3  # relative, between a bin's neighbors
    position_std: float = 0.5  # bins
    relative_yaw_rate_std: float = 0.004
    relative_roll_std: float = 0.02


class SpeedSamples(NamedTuple):
    """Means of the turn signal over windows of the track. Samples of one window share a group."""

    start_times: FloatArray
    end_times: FloatArray
    log_signals: FloatArray
    log_stds: FloatArray
    groups: IntArray


def create_speed_samples(
    dataset: LapDataset,
    gyro: GyroCalibration,
    position: FloatArray,
    is_located: BoolArray,
    config: SpeedSampleConfig = SpeedSampleConfig(),
) -> SpeedSamples:
    """Sample the windows in which the turn signal is strong and its gain is about constant."""
    t = dataset.t
    window_length = config.window_bin_count
    lap_duration = t[-1] - t[dataset.lap_starts[-2]]
    window_count = (
        int(np.clip(lap_duration / config.bin_duration, 100, config.max_bin_count)) // window_length
    )
    bins = create_position_bins(dataset, position, is_located, window_count * window_length)
    signal = bins.average_signal(t, gyro.turn_signal, gyro.lag, is_inverted=False)

    factors = bins.is_valid * bins.speeds ** (1 if dataset.has_yaw_rate else 2)
    gains = (signal * factors).sum(axis=0) / ((factors**2).sum(axis=0) + 1e-30)
    smoothing = 1 if dataset.has_yaw_rate else 3
    gains = ndimage.uniform_filter1d(gains, smoothing, mode="wrap")
    variation = np.abs(np.roll(gains, -smoothing) - np.roll(gains, smoothing)) / (np.abs(gains) + 1e-9)
    is_flat = ndimage.minimum_filter1d((variation < config.max_gain_variation) & (gains != 0), 3, mode="wrap")

    # Each stretch of flat bins is divided into windows, so that the first begins close to the turn's entry.
    windows = [
        (start, min(start + window_length, stretch.stop))
        for (stretch,) in filter(None, ndimage.find_objects(ndimage.label(is_flat)[0]))
        for start in range(stretch.start, stretch.stop - 1, window_length)
    ]
    starts, ends = np.array(windows, np.int64).reshape(-1, 2).T

    def sum_windows(values: FloatArray) -> FloatArray:
        sums = np.pad(np.cumsum(values, axis=1), ((0, 0), (1, 0)))
        return np.asarray(sums[:, ends] - sums[:, starts])

    durations = sum_windows(bins.durations)
    means = sum_windows(signal * bins.durations) / durations * np.sign(gains[starts])
    lap_indices = bins.lap_indices[:, starts]
    is_used = (sum_windows(1.0 * ~bins.is_valid) == 0) & (means > gyro.min_turn_signals[lap_indices])
    is_used &= is_used.sum(axis=0) > 1
    means = np.where(is_used, means, 1.0)
    gain_slopes = (gains[ends - 1] / gains[starts] - 1) / (ends - starts - 1)
    variances = (
        (gyro.turn_signal_stds[lap_indices] / means) ** 2 * READING_PERIOD / durations
        + (config.relative_yaw_rate_std if dataset.has_yaw_rate else config.relative_roll_std) ** 2
        + (config.position_std * gain_slopes) ** 2
    )
    return SpeedSamples(
        start_times=bins.edge_times[:, starts][is_used],
        end_times=bins.edge_times[:, ends][is_used],
        log_signals=np.log(means[is_used]),
        log_stds=np.sqrt(variances[is_used]),
        groups=np.unique(np.nonzero(is_used)[1], return_inverse=True)[1],
    )
