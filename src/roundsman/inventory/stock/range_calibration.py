"""Estimates the read range from a recorded run.

The number of reads of a tag in line of sight is Poisson distributed. Its rate is the reader's rate per
energized tag, which falls as more tags respond, times the probability that the tag is energized. That is a
probit function of the distance in dB, with one width for the run and a threshold for each tag.
"""

import math
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree
from scipy.special import ndtr, ndtri

from roundsman.core.jit import kernel
from roundsman.core.parallel import get_cpu_count
from roundsman.core.typing import FloatArray, IntArray
from roundsman.errors import InputError
from roundsman.inventory.mapping.map_io import RosMap
from roundsman.inventory.stock.read_table import ReadTable
from roundsman.inventory.stock.tag_localization import estimate_tag_positions
from roundsman.inventory.stock.trajectory import Trajectory, compute_effective_distance

MAX_EXPOSURE_COUNT = 1_500_000
HEIGHT_SAMPLE_COUNT = 20
SLOT_PHASE = 0.25  # slots; keeps round timestamps off the slot boundaries


class RangeCalibrationConfig(NamedTuple):
    """Data selection and model of `calibrate_read_range`."""

    min_tag_count: int = 20
    min_reads_per_tag: int = 3
    max_stock_depth: float = 0.3  # m of obstacle before a tag that still count as line of sight
    slots_per_second: int = 5  # a directional antenna passes a tag too quickly for fewer
    read_distance_quantile: float = 0.99
    exposure_radius_scale: float = 1.3  # of that quantile; more distant tags are ignored
    min_distance: float = 0.1  # m
    probit_widths: tuple[float, ...] = (1.0, 1.4, 1.7, 2.0, 2.3, 2.7, 3.2, 4.0, 5.0)  # dB; the candidates
    threshold_step: float = 0.5  # dB between candidate thresholds
    min_energized_probability: float = 1e-3
    iteration_count: int = 8
    median_to_min_exposure: float = 20.0  # a second with less exposure does not show the reader's rate
    single_tag_rate_quantile: float = 0.98  # of the rates per second; taken as the rate for a lone tag
    burst_length: int = 3  # intervals between consecutive reads of one tag
    burst_duration_quantile: float = 0.002
    shelf_loss: float = 1.0  # dB that a tag among other stock loses, even in line of sight


class RangeCalibration(NamedTuple):
    """Field names are keys of `inventory calibrate --json`."""

    read_range: float  # m at which a lone tag is read within a second with probability 0.5
    tags: int  # used for the estimate


class _Exposures(NamedTuple):
    """One element for each tag and time slot in which the tag was in line of sight."""

    tag_indices: IntArray
    second_indices: IntArray
    distances_db: FloatArray  # effective distance, relative to 1 m
    read_counts: IntArray


class _ProbitFit(NamedTuple):
    log_likelihood: float
    width: float  # dB
    thresholds: FloatArray  # dB of distance at which each tag is energized with probability 0.5
    slot_rates: FloatArray  # reads per slot of an energized tag, in each second with enough exposure


def calibrate_read_range(
    reads: ReadTable,
    trajectory: Trajectory,
    source_name: str,
    config: RangeCalibrationConfig = RangeCalibrationConfig(),
) -> RangeCalibration:
    """Estimate the read range. Raises `InputError`, naming `source_name`, if there are too few reads."""
    if np.isfinite(reads.t).sum() < config.min_reads_per_tag * len(reads.epcs):
        raise InputError(
            f"{source_name}: most tags were reported only once or twice. Set the reader to report every read."
        )
    exposures = _select_usable_tags(_collect_exposures(reads, trajectory, config), source_name, config)
    with ThreadPoolExecutor(get_cpu_count()) as executor:
        fits = executor.map(partial(_fit_probit_model, exposures, config=config), config.probit_widths)
        best_fit = max(fits, key=lambda fit: fit.log_likelihood)

    slot_rate = float(np.quantile(best_fit.slot_rates, config.single_tag_rate_quantile))
    single_tag_rate = max(config.slots_per_second * slot_rate, _estimate_burst_rate(reads, config))
    # At ln 2 expected reads per second, the probability of a read within a second is 0.5.
    energized_probability = min(math.log(2) / single_tag_rate, 0.5)
    threshold = _compute_interquartile_mean(best_fit.thresholds)
    range_db = float(threshold - best_fit.width * ndtri(energized_probability)) + config.shelf_loss
    return RangeCalibration(round(10 ** (range_db / 20), 2), len(best_fit.thresholds))


def _compute_interquartile_mean(values: FloatArray) -> float:
    trimmed_count = len(values) // 4
    return float(np.sort(values)[trimmed_count : len(values) - trimmed_count].mean())


def _estimate_burst_rate(reads: ReadTable, config: RangeCalibrationConfig) -> float:
    """Return the reads per second in the fastest bursts of one tag, which other tags do not slow down."""
    order = np.lexsort((reads.t, reads.tag_indices))
    tag_indices = reads.tag_indices[order]
    t = reads.t[order]
    lag = config.burst_length
    durations = (t[lag:] - t[:-lag])[tag_indices[lag:] == tag_indices[:-lag]]
    durations = durations[durations > 0]
    return float(lag / np.quantile(durations, config.burst_duration_quantile)) if len(durations) else 0.0


def _collect_exposures(
    reads: ReadTable, trajectory: Trajectory, config: RangeCalibrationConfig
) -> _Exposures:
    """Localize the tags, and count their reads in each slot in which they were in line of sight."""
    positions = estimate_tag_positions(reads, trajectory)[:, :2]
    radius = _estimate_exposure_radius(reads, trajectory, positions, config)
    tag_indices, slots, distances = _find_visible_tags(trajectory, positions, radius, config)

    elapsed_times = np.nan_to_num(reads.t - trajectory.timed_poses[0, 0], nan=-1)
    read_slots = np.floor(elapsed_times * config.slots_per_second + SLOT_PHASE).astype(np.int64)
    read_keys, key_counts = np.unique(read_slots * len(positions) + reads.tag_indices, return_counts=True)
    exposure_keys = slots * len(positions) + tag_indices
    key_indices = np.searchsorted(read_keys, exposure_keys).clip(0, len(read_keys) - 1)
    heights = np.linspace(*trajectory.robot.shelf_heights, HEIGHT_SAMPLE_COUNT)
    height_differences = np.abs(heights[:, None] - trajectory.robot.antenna_elevations[:, 0]).min(axis=1)
    height_difference = math.sqrt(np.mean(height_differences**2))  # from the nearest antenna
    return _Exposures(
        tag_indices,
        second_indices=slots // config.slots_per_second,
        distances_db=20 * np.log10(np.hypot(distances, height_difference).clip(config.min_distance)),
        read_counts=np.where(read_keys[key_indices] == exposure_keys, key_counts[key_indices], 0),
    )


def _estimate_exposure_radius(
    reads: ReadTable, trajectory: Trajectory, positions: FloatArray, config: RangeCalibrationConfig
) -> float:
    """Return a distance in meters beyond which no tag is read."""
    antenna_positions = trajectory.interpolate_port_poses(reads.t, reads.ports)[:, :2]
    distances = np.hypot(*(positions[reads.tag_indices] - antenna_positions).T)
    distances = distances[np.isfinite(distances)]
    if not len(distances):
        return 0.0
    return config.exposure_radius_scale * float(np.quantile(distances, config.read_distance_quantile))


def _find_visible_tags(
    trajectory: Trajectory, positions: FloatArray, radius: float, config: RangeCalibrationConfig
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the tag index, slot and effective distance of each exposure within `radius`."""
    localized_tags = np.flatnonzero(np.isfinite(positions[:, 0]))
    tree = KDTree(positions[localized_tags])
    batches = [np.empty((0, 3))]
    exposure_count = 0
    for slot, antenna_poses in enumerate(_interpolate_slot_poses(trajectory, config.slots_per_second)):
        if exposure_count >= MAX_EXPOSURE_COUNT:
            break
        if not np.isfinite(antenna_poses).all():
            continue
        nearby_tags = localized_tags[tree.query_ball_point(antenna_poses[0, :2], radius)]
        distances = np.empty(len(nearby_tags))
        _compute_effective_distances(
            distances, trajectory.occupancy_map, antenna_poses, positions[nearby_tags], config.max_stock_depth
        )
        batch = np.column_stack([nearby_tags, np.full(len(nearby_tags), slot), distances])[distances < radius]
        batches.append(batch)
        exposure_count += len(batch)
    rows = np.concatenate(batches)
    return rows[:, 0].astype(np.int64), rows[:, 1].astype(np.int64), rows[:, 2]


def _interpolate_slot_poses(trajectory: Trajectory, slots_per_second: int) -> FloatArray:
    """Return the antenna poses at the center of each slot, with shape (slot count, antenna count, 4)."""
    start_time = trajectory.timed_poses[0, 0]
    slot_count = int(trajectory.timed_poses[-1, 0] - start_time) * slots_per_second
    slot_times = start_time + (np.arange(slot_count) + 0.5 - SLOT_PHASE) / slots_per_second
    antenna_count = len(trajectory.robot.ports)
    antenna_indices = np.tile(np.arange(antenna_count), slot_count)
    poses = trajectory.interpolate_antenna_poses(np.repeat(slot_times, antenna_count), antenna_indices)
    return poses.reshape(slot_count, antenna_count, 4)


@kernel
def _compute_effective_distances(
    distances: FloatArray,
    occupancy_map: RosMap,
    antenna_poses: FloatArray,
    positions: FloatArray,
    max_depth: float,
) -> None:
    for index in range(len(positions)):
        x, y = positions[index, 0], positions[index, 1]
        distances[index] = compute_effective_distance(occupancy_map, antenna_poses, x, y, max_depth)


def _select_usable_tags(
    exposures: _Exposures, source_name: str, config: RangeCalibrationConfig
) -> _Exposures:
    """Return the exposures of the tags with enough reads, and renumber those tags from 0."""
    is_usable = np.bincount(exposures.tag_indices, exposures.read_counts, 1) >= config.min_reads_per_tag
    if is_usable.sum() < config.min_tag_count:
        raise InputError(
            f"{source_name}: only {is_usable.sum()} tags were read in line of sight, and "
            f"{config.min_tag_count} are needed. Record a longer run, along open shelves."
        )
    is_selected = is_usable[exposures.tag_indices]
    return _Exposures(
        np.unique(exposures.tag_indices[is_selected], return_inverse=True)[1],
        exposures.second_indices[is_selected],
        exposures.distances_db[is_selected],
        exposures.read_counts[is_selected],
    )


def _fit_probit_model(exposures: _Exposures, width: float, config: RangeCalibrationConfig) -> _ProbitFit:
    """Maximize the Poisson likelihood by coordinate ascent over tag thresholds and slot rates."""
    tag_indices, second_indices, distances_db, read_counts = exposures
    grid = np.arange(distances_db.min(), distances_db.max(), config.threshold_step)
    distance_bins = np.rint((distances_db - grid[0]) / config.threshold_step).astype(np.int64)
    distance_bins = distance_bins.clip(0, len(grid) - 1)
    # Indexed [distance bin, threshold bin].
    probabilities = ndtr((grid - grid[:, None]) / width).clip(config.min_energized_probability)
    histogram_indices = tag_indices * len(grid) + distance_bins
    histogram_shape = (tag_indices.max() + 1, len(grid))

    def sum_by_tag_and_distance(values: FloatArray | IntArray) -> FloatArray:
        sums = np.bincount(histogram_indices, values, math.prod(histogram_shape))
        return np.asarray(sums, np.float64).reshape(histogram_shape)

    read_log_probabilities = sum_by_tag_and_distance(read_counts) @ np.log(probabilities)
    reads_by_second = np.bincount(second_indices, read_counts)
    slot_rates = np.full(len(reads_by_second), read_counts[read_counts > 0].mean())
    for _ in range(config.iteration_count):
        expected_read_counts = sum_by_tag_and_distance(slot_rates[second_indices]) @ probabilities
        threshold_bins = (read_log_probabilities - expected_read_counts).argmax(axis=1)
        energized_probabilities = probabilities[distance_bins, threshold_bins[tag_indices]]
        exposure_by_second = np.bincount(second_indices, energized_probabilities)
        # One pseudo-observation at the mean rate regularizes the seconds with little exposure.
        slot_rates = (reads_by_second + slot_rates.mean()) / (exposure_by_second + 1)

    poisson_means = slot_rates[second_indices] * energized_probabilities
    log_likelihood = float(read_counts @ np.log(poisson_means) - poisson_means.sum())
    is_informative = exposure_by_second >= np.median(exposure_by_second) / config.median_to_min_exposure
    return _ProbitFit(log_likelihood, width, grid[threshold_bins], slot_rates[is_informative])
