"""Landmarks: fixed points of the track whose passage is timed. They are markers and the ends of turns."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from roundsman.core.typing import FloatArray, IntArray
from roundsman.speed.estimation.lap_dataset import LapDataset
from roundsman.speed.estimation.track_localizer import wrap_position
from roundsman.speed.estimation.track_map import integrate_yaw_rate


class LandmarkConfig(NamedTuple):
    max_marker_count: int = 48  # of a lap; with more, only some are used
    smoothing_window: int = 5  # readings
    turn_threshold: float = 0.15  # of the lap's highest yaw rates
    edge_angle: float = 12.0  # degrees from the end of a turn, at which it is timed
    edge_padding: int = 4  # readings outside a turn, at which its end's heading is read
    gradual_edge_std: float = 0.15  # of the time in which the yaw rate rises at the end of a turn
    max_frame_shift: float = 0.14  # laps between the origins of two laps without markers
    match_tolerance: float = 0.04  # laps


class Passages(NamedTuple):
    """The passages of all landmarks in a dataset, in the order of time."""

    t: FloatArray  # s
    time_std: FloatArray  # s
    landmarks: IntArray  # index in `positions`
    lap_numbers: IntArray  # added to the landmark's position, it gives the unwrapped position
    positions: FloatArray  # (landmark_count,), laps; a first estimate


def compute_marker_times(dataset: LapDataset) -> tuple[FloatArray, FloatArray]:
    """Return when each marker was passed, in the shape of `marker_indices`, and the standard deviation."""
    indices = dataset.marker_indices
    intervals = dataset.t[indices] - dataset.t[np.maximum(indices - 1, 0)]
    intervals[~dataset.is_continuation, 0] = 0.0
    return dataset.t[indices] - intervals / 2, np.maximum(intervals, 0.005) / np.sqrt(12)


def find_passages(
    dataset: LapDataset,
    position: FloatArray,
    has_markers: bool,
    gyro_lag: float,
    config: LandmarkConfig = LandmarkConfig(),
) -> Passages:
    """Time the landmarks. `position` is a rough unwrapped position by reading, which identifies them."""
    passages: list[tuple[float, float, int, int]] = []
    positions: list[float] = []
    if has_markers:
        times, stds = compute_marker_times(dataset)
        segment_count = times.shape[1] - 1
        stride = -(-segment_count // config.max_marker_count)
        for marker in range(stride, segment_count + stride, stride):
            column = min(marker, segment_count)
            for lap_index, lap_number in enumerate(dataset.lap_numbers.tolist()):
                passages.append(
                    (times[lap_index, column], stds[lap_index, column], len(positions), lap_number)
                )
                if column == segment_count and not dataset.is_continuation[lap_index]:
                    passages.append((times[lap_index, 0], 0.01, len(positions), lap_number - 1))
            positions.append(position[dataset.marker_indices[-1, column]] - dataset.lap_numbers[-1])
    if dataset.has_yaw_rate:
        times, stds, kinds = _find_turn_edges(dataset, config)
        times -= gyro_lag
        max_shift = 0.0 if has_markers else config.max_frame_shift
        edge_positions = np.interp(times, dataset.t, position)
        landmarks, lap_numbers, references = _match_edges(
            edge_positions, kinds, dataset.find_lap_indices(times), max_shift, config
        )
        passages += zip(times, stds, landmarks + len(positions), lap_numbers, strict=True)
        positions += references
    t, time_std, landmarks, lap_numbers = np.array(sorted(passages)).reshape(-1, 4).T
    return Passages(
        t, time_std, landmarks.astype(np.int64), lap_numbers.astype(np.int64), np.array(positions)
    )


def _find_turn_edges(dataset: LapDataset, config: LandmarkConfig) -> FloatArray:
    """Return the rows time, standard deviation and kind: 1 entry, 2 exit, negative to the right.

    An edge is timed where the heading is `edge_angle` from its value outside the turn. Over so short a
    time the gyro does not drift.
    """
    smoothed = ndimage.uniform_filter1d(dataset.yaw_rate, config.smoothing_window)
    lap_peaks = [np.quantile(np.abs(rates), 0.97) for rates in np.split(smoothed, dataset.lap_starts[1:-1])]
    thresholds = config.turn_threshold * np.repeat(lap_peaks, np.diff(dataset.lap_starts))
    edges = []
    for run in dataset.run_slices:
        # An exit is an entry in reversed time.
        for direction, kind in ((1, 1), (-1, 2)):
            t = direction * dataset.t[run][::direction]
            for sign in (1, -1):
                rate = sign * dataset.yaw_rate[run][::direction]
                heading = integrate_yaw_rate(t, rate)
                labels, _ = ndimage.label((sign * smoothed[run] > thresholds[run])[::direction])
                for (turn,) in filter(None, ndimage.find_objects(labels)):
                    if turn.start >= config.edge_padding and (
                        edge := _time_entry(t, rate, heading, turn, config)
                    ):
                        edges.append((direction * edge[0], edge[1], sign * kind))
    return np.array(sorted(edges)).reshape(-1, 3).T


def _time_entry(
    t: FloatArray, rate: FloatArray, heading: FloatArray, turn: slice, config: LandmarkConfig
) -> tuple[float, float] | None:
    """Return the time of the entry into `turn`, in which `rate` is positive, and its standard deviation."""
    padded_start = turn.start - config.edge_padding
    start = padded_start + int(heading[padded_start : turn.start + 3].argmin())
    angles = heading[start : turn.stop] - heading[start]
    if len(angles) < 2 or angles[-1] < 1.5 * config.edge_angle:
        return None
    end = start + int(np.argmax(angles > config.edge_angle))
    time = t[end] - (heading[end] - heading[start] - config.edge_angle) / max(rate[end], rate[end - 1])
    # The heading is uncertain by a step of the rate that occurs at an unknown time between two readings.
    sampling_errors = np.diff(t[start : end + 1]) * np.diff(rate[start : end + 1]) / np.sqrt(12)
    heading_std = np.hypot(
        np.linalg.norm(sampling_errors),
        config.gradual_edge_std * np.ptp(heading[padded_start : turn.start + 1]),
    )
    return float(time), float(np.hypot(heading_std / max(rate[end], rate[end - 1]), 0.003))


def _match_edges(
    positions: FloatArray, kinds: FloatArray, lap_indices: IntArray, max_shift: float, config: LandmarkConfig
) -> tuple[IntArray, IntArray, list[float]]:
    """Return each edge's landmark and lap number, and the landmarks' positions on their latest lap."""
    references = np.empty(0)
    reference_kinds = np.empty(0)
    landmarks = np.zeros(len(positions), np.int64)
    lap_numbers = np.zeros(len(positions), np.int64)
    shifts = np.linspace(-max_shift, max_shift, 29)
    for lap_index in np.unique(lap_indices):
        indices = np.flatnonzero(lap_indices == lap_index)
        offsets = positions[indices, None] - references
        is_other_kind = kinds[indices, None] != reference_kinds
        errors = np.abs(wrap_position(offsets - shifts[:, None, None])) + is_other_kind
        costs = (errors.min(axis=2, initial=config.match_tolerance) ** 2).mean(axis=1) + (0.1 * shifts) ** 2
        references += shifts[costs.argmin()]
        errors = errors[costs.argmin()]
        # On one pass, only the nearest edge may match a landmark.
        is_same_pass = np.abs(positions[indices, None] - positions[indices]) < 0.5
        min_errors = np.where(is_same_pass[:, :, None], errors, np.inf).min(axis=1)
        for index, edge_errors in zip(indices, errors + (errors > min_errors), strict=True):
            if edge_errors.min(initial=1.0) < config.match_tolerance:
                landmarks[index] = edge_errors.argmin()
            else:
                landmarks[index] = len(references)
                references = np.append(references, positions[index] % 1.0)
                reference_kinds = np.append(reference_kinds, kinds[index])
            lap_numbers[index] = round(positions[index] - references[landmarks[index]])
            references[landmarks[index]] = positions[index] - lap_numbers[index]
    return landmarks, lap_numbers, references.tolist()
