"""Readings averaged by position bin, once for each pass around the track."""

from typing import NamedTuple

import numpy as np

from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.speed.estimation.lap_dataset import LapDataset
from roundsman.speed.estimation.track_map import integrate_yaw_rate

MAX_READING_INTERVAL = 0.07  # s; a longer one is a gap


class PositionBins(NamedTuple):
    """Each array is (pass_count, bin_count) unless noted. A pass runs from position 0 to 1."""

    edge_times: FloatArray  # (pass_count, bin_count + 1), s
    durations: FloatArray  # s
    speeds: FloatArray  # laps/s
    is_valid: BoolArray  # the bin was driven, with no gap in the readings
    lap_indices: IntArray

    def average_signal(self, t: FloatArray, signal: FloatArray, lag: float, is_inverted: bool) -> FloatArray:
        """Return the mean in each bin of a signal that a low-pass filter with time constant `lag` delays.

        With `is_inverted` the filter is inverted, which restores steps but adds noise. Otherwise the signal
        is only advanced.
        """
        integral = integrate_yaw_rate(t, signal)
        if is_inverted:
            edge_values = np.interp(self.edge_times, t, integral + lag * signal)
        else:
            edge_values = np.interp(self.edge_times + lag, t, integral)
        return np.asarray(np.diff(edge_values) / self.durations)


def create_position_bins(
    dataset: LapDataset, position: FloatArray, is_located: BoolArray, bin_count: int
) -> PositionBins:
    """`position` is unwrapped and does not decrease. Readings without `is_located` only fill empty bins."""
    t = dataset.t
    passes = np.unique(np.floor(position))
    edges = passes[:, None] + np.linspace(0, 1, bin_count + 1)
    edge_times = np.interp(edges, position, t)
    gap_counts = np.append(0, np.cumsum(np.diff(t) > MAX_READING_INTERVAL))
    is_valid = np.diff(np.interp(edge_times, t, gap_counts)) == 0
    is_valid &= (edges[:, :-1] >= position[0]) & (edges[:, 1:] <= position[-1])
    is_precise = is_valid & (np.interp(edge_times[:, :-1], t, is_located) == 1)
    is_valid &= is_precise | ~is_precise.any(axis=0)
    durations = np.maximum(np.diff(edge_times), 1e-6)
    speeds = np.where(is_valid, 1 / (bin_count * durations), 1e-3)
    return PositionBins(edge_times, durations, speeds, is_valid, dataset.find_lap_indices(edge_times[:, 1:]))
