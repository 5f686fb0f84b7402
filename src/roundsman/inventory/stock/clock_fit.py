"""Two measures of how well a reader's timestamps fit a trajectory under a clock offset.

An offset is the number of seconds to add to the reader's timestamps, which are in `reads.t`.
"""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.inventory.stock.position_prior import PositionPrior
from roundsman.inventory.stock.read_table import ReadTable
from roundsman.inventory.stock.rssi_model import (
    PathLossModel,
    RssiSamples,
    average_rssi,
    compute_prior_model,
    fit_path_loss_model,
)
from roundsman.inventory.stock.tag_localization import (
    COST,
    TagLocalizationConfig,
    localize_tags,
)
from roundsman.inventory.stock.trajectory import PORT_COUNT, Trajectory, has_pose_at

RESAMPLING_RATE = 5  # poses per second
MAX_GRID_SIZE = 8000  # time steps over the run in `compute_cluster_scores`


class ClockFitConfig(NamedTuple):
    """The samples on which an offset is scored."""

    read_pair_count: int = 1000
    outlier_probability: float = 0.02  # that two reads of one tag are far apart under the true offset
    max_tag_count: int = 120
    min_sample_count: int = 4  # per tag
    max_sample_count: int = 16  # per tag
    sample_period: float = 0.4  # s within which the reads of one tag and antenna are averaged
    localization: TagLocalizationConfig = TagLocalizationConfig()


class StampedTrajectory:
    """A trajectory as a function of the robot's clock. Outside the run, the robot is at the nearest pose."""

    def __init__(self, trajectory: Trajectory) -> None:
        order = np.argsort(trajectory.stamps)
        self.stamps = trajectory.stamps[order]
        self.start = float(self.stamps[0])
        self.end = float(self.stamps[-1])
        self.read_range = trajectory.robot.read_range
        self._run_times = trajectory.timed_poses[order, 0]

        times, xs, ys, yaws = trajectory.timed_poses.T
        grid = np.linspace(times[0], times[-1], math.ceil(RESAMPLING_RATE * (times[-1] - times[0])) + 1)
        poses = [np.interp(grid, times, values) for values in (xs, ys, np.unwrap(yaws))]
        self._resampled = trajectory._replace(timed_poses=np.column_stack([grid, *poses]))
        # The mean is weighted by distance, so that standing still does not lower it.
        speeds = np.hypot(*np.diff(np.array(poses[:2])[:, ::RESAMPLING_RATE]))
        self.speed = float(speeds @ speeds / speeds.sum()) if speeds.any() else 0.0

    def interpolate_port_poses(self, stamps: FloatArray, ports: IntArray) -> FloatArray:
        """Return rows of x, y, yaw and beamwidth."""
        return self._resampled.interpolate_port_poses(np.interp(stamps, self.stamps, self._run_times), ports)


def compute_cluster_scores(
    reads: ReadTable, trajectory: StampedTrajectory, config: ClockFitConfig
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return a grid of offsets, the log-likelihood ratio at each, and the number of read pairs in the run.

    Two reads of one tag are made from nearby positions. Each pair is scored against all other times of the
    trajectory with the same lag, so a pair that is close under every offset scores 0.
    """
    step = max(1.0, (trajectory.end - trajectory.start) / MAX_GRID_SIZE)
    grid = np.arange(trajectory.start, trajectory.end + step / 2, step)
    antenna_poses = trajectory.interpolate_port_poses(grid, np.zeros(len(grid), np.int64))
    complex_positions = antenna_poses[:, 0] + 1j * antenna_poses[:, 1]
    is_in_run = has_pose_at(grid, trajectory.stamps)
    time_indices = np.rint((reads.t - reads.t.min()) / step).astype(np.int64)
    last_index = int(time_indices.max())
    offsets = trajectory.start - reads.t.min() + step * np.arange(-last_index, len(grid))
    scores = np.zeros(len(offsets))
    pair_counts = np.zeros(len(offsets))
    read_pairs = _sample_read_pairs(reads.tag_indices, config.read_pair_count)
    for first_index, second_index in np.sort(time_indices[read_pairs]).tolist():
        lag = second_index - first_index
        is_valid = is_in_run[lag:] & is_in_run[: max(len(grid) - lag, 0)]
        if not is_valid.any():
            continue
        distances = (
            np.abs(complex_positions[lag:] - complex_positions[: len(is_valid)]) / trajectory.read_range
        )
        likelihoods = np.exp(-(distances**2) / 2) + config.outlier_probability
        window = slice(last_index - first_index, last_index - first_index + len(is_valid))
        scores[window] += is_valid * np.log(likelihoods / likelihoods[is_valid].mean())
        pair_counts[window] += is_valid
    return offsets, scores, pair_counts


def _sample_read_pairs(tag_indices: IntArray, pair_count: int) -> IntArray:
    """Return `pair_count` rows of two read indices of one tag. Every tag is equally likely."""
    rng = np.random.default_rng(0)
    order = np.argsort(tag_indices, kind="stable")
    read_counts = np.bincount(tag_indices)
    start_indices = read_counts.cumsum() - read_counts
    sampled_tags = rng.choice(np.flatnonzero(read_counts), (pair_count, 1))
    ranks = rng.integers(read_counts[sampled_tags], size=(pair_count, 2))
    return np.asarray(order[start_indices[sampled_tags] + ranks])


class RssiFit:
    """The localization cost of a sample of tags, as a function of the offset.

    The samples are binned by the reader's clock, so that every offset is scored on the same data.
    """

    def __init__(
        self,
        reads: ReadTable,
        trajectory: StampedTrajectory,
        prior: PositionPrior,
        initial_offset: float,
        config: ClockFitConfig,
    ) -> None:
        self._trajectory = trajectory
        self._prior = prior
        self._config = config.localization
        is_in_run = has_pose_at(reads.t + initial_offset, trajectory.stamps)
        rows_by_tag = _sample_tags(reads, is_in_run, config)
        self._start_indices = np.cumsum([0, *map(len, rows_by_tag)])
        self._rows = np.concatenate([np.empty((0, 4)), *rows_by_tag])
        self.tag_count = len(rows_by_tag)
        self.sample_count = len(self._rows)
        self._model = compute_prior_model(self._build_samples(initial_offset), self._config.rssi_model)

    def fit_model(self, offset: float) -> None:
        """Fit the path loss model under `offset`."""
        samples = self._build_samples(offset)
        self._model = fit_path_loss_model(
            samples,
            lambda model: float(self._compute_tag_costs(samples, model).sum()),
            self._config.rssi_model,
        )

    def compute_costs(self, offset: float) -> FloatArray:
        """Return each tag's negative log evidence under `offset`."""
        return self._compute_tag_costs(self._build_samples(offset), self._model)

    def _compute_tag_costs(self, samples: RssiSamples, model: PathLossModel) -> FloatArray:
        estimates = np.empty((self.tag_count, 4))
        localize_tags(estimates, samples, self._prior, model, np.arange(self.tag_count), self._config)
        return estimates[:, COST]

    def _build_samples(self, offset: float) -> RssiSamples:
        stamps, ports, rssi, weights = self._rows.T
        x, y, yaw, beamwidth = self._trajectory.interpolate_port_poses(
            stamps + offset, ports.astype(np.int64)
        ).T
        rows = np.column_stack([x, y, np.cos(yaw), np.sin(yaw), np.cos(beamwidth / 2), rssi, weights])
        return RssiSamples(self._start_indices, rows)


def _sample_tags(reads: ReadTable, is_selected: BoolArray, config: ClockFitConfig) -> list[FloatArray]:
    """Return rows of timestamp, port, RSSI and weight for each tag of a random sample."""
    candidates = np.flatnonzero(np.bincount(reads.tag_indices[is_selected]) >= config.min_sample_count)
    candidates = np.random.default_rng(0).permutation(candidates)[: 2 * config.max_tag_count]
    read_indices = np.flatnonzero(is_selected & np.isin(reads.tag_indices, candidates))
    tag_indices = reads.tag_indices[read_indices]
    rows_by_tag = []
    for tag_index in candidates:
        rows = _average_reads(reads, read_indices[tag_indices == tag_index], config.sample_period)
        if len(rows) >= config.min_sample_count:
            kept_count = min(len(rows), config.max_sample_count)
            rows_by_tag.append(rows[np.linspace(0, len(rows) - 1, kept_count, dtype=int)])
    return rows_by_tag[: config.max_tag_count]


def _average_reads(reads: ReadTable, read_indices: IntArray, period: float) -> FloatArray:
    """Return a row of timestamp, port, RSSI and weight for each port and `period` among the given reads."""
    stamps = reads.t[read_indices]
    read_keys = ((stamps - stamps.min()) // period).astype(np.int64) * PORT_COUNT + reads.ports[read_indices]
    keys, group_indices, read_counts = np.unique(read_keys, return_inverse=True, return_counts=True)
    mean_stamps = np.bincount(group_indices, stamps) / read_counts
    mean_rssi, weights = average_rssi(group_indices, reads.rssi[read_indices])
    return np.column_stack([mean_stamps, keys % PORT_COUNT, mean_rssi, weights])
