"""Checks a reader's clock against a trajectory, and estimates the seconds to add to its timestamps."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.stock.clock_fit import (
    ClockFitConfig,
    RssiFit,
    StampedTrajectory,
    compute_cluster_scores,
)
from roundsman.inventory.stock.position_prior import PositionPrior
from roundsman.inventory.stock.read_table import ReadTable
from roundsman.inventory.stock.tag_localization import build_position_prior
from roundsman.inventory.stock.trajectory import Trajectory, has_pose_at

MAX_OFFSET = 14.5 * 3600  # s; admits every time zone, and excludes the same tour on another day


class ClockOffsetConfig(NamedTuple):
    """The search for an offset, and the test that verifies it.

    An offset is probed with a shift in each direction. The true offset is a minimum for nearly all tags,
    whereas on the trajectory of another run the tags disagree.
    """

    min_offset: float = 0.5  # s; a smaller offset is not corrected
    coarse_steps: tuple[float, ...] = (8.0, 4.0, 2.0, 1.0)  # s, before the path loss model is fitted
    fine_steps: tuple[float, ...] = (1.0, 0.5, 0.2, 0.1)  # s, after it
    max_moves_per_step: int = 3
    probe_distance: float = 0.5  # read ranges driven during the shift
    min_tag_count: int = 8
    min_t_statistic: float = 4.0
    max_decrease_ratio: float = 0.13  # of the tags' cost decreases to their increases, for a verified offset
    max_decrease_per_sample: float = 0.03  # nats; above it, the reads contradict the trajectory
    session_gap: float = 60.0  # s with no read that separate two sessions of the reader
    span_tolerance: float = 1.0  # s by which reads may precede or outlast the run
    fit: ClockFitConfig = ClockFitConfig()


class ClockEstimate(NamedTuple):
    """Both fields are 0 for a clock that is verified, or that nothing contradicts."""

    offset: float = 0.0  # seconds to add to the reader's timestamps
    uncertainty: float = 0.0  # seconds by which a contradicted clock of unknown offset may be wrong


class _LocalFit(NamedTuple):
    offset: float
    is_minimum: bool = False  # both probes raise the cost significantly
    is_verified: bool = False  # and nearly all tags agree
    is_contradictory: bool = False  # the tags prefer different offsets
    is_improvement: bool = False  # `offset` differs from the initial offset, and fits significantly better


def estimate_clock_offset(
    reads: ReadTable,
    trajectory: Trajectory,
    check_span: bool = True,
    config: ClockOffsetConfig = ClockOffsetConfig(),
) -> ClockEstimate:
    """Compare the timestamps in `reads.t` with `trajectory.stamps`.

    With `check_span`, a clock that cannot be verified is also contradicted by the time span of the reads.
    """
    stamped = StampedTrajectory(trajectory)
    is_in_range = (reads.t >= stamped.start - MAX_OFFSET) & (reads.t <= stamped.end + MAX_OFFSET)
    if not is_in_range.any() or not stamped.speed:
        return ClockEstimate()
    if not is_in_range.all():
        reads = reads.select_rows(is_in_range)
    prior = build_position_prior(trajectory.occupancy_map, stamped.read_range, config.fit.localization)
    initial_fit = _fit_offset(reads, stamped, prior, 0.0, config)
    if initial_fit.is_minimum and not initial_fit.is_improvement:
        return ClockEstimate()

    for fit in _iter_fits(reads, stamped, prior, initial_fit, config):
        if fit.is_verified and abs(fit.offset) <= MAX_OFFSET:
            return ClockEstimate(fit.offset if abs(fit.offset) >= config.min_offset else 0.0)

    if initial_fit.is_contradictory or initial_fit.is_improvement:
        return ClockEstimate(uncertainty=stamped.end - stamped.start)
    return ClockEstimate(uncertainty=_compute_span_mismatch(reads.t, stamped, config) if check_span else 0.0)


def compute_position_error(trajectory: Trajectory, uncertainty: float) -> float:
    """Return the meters by which a clock error of `uncertainty` seconds can displace a read."""
    diagonal = float(np.hypot(*np.ptp(trajectory.timed_poses[:, 1:3], axis=0)))
    return min(uncertainty * StampedTrajectory(trajectory).speed, diagonal)


def _iter_fits(
    reads: ReadTable,
    trajectory: StampedTrajectory,
    prior: PositionPrior,
    initial_fit: _LocalFit,
    config: ClockOffsetConfig,
) -> Iterator[_LocalFit]:
    """Yield local fits, the most plausible first. The first is uninformative if the run revisits nothing."""
    offsets, scores, pair_counts = compute_cluster_scores(reads, trajectory, config.fit)
    best_index = np.where(pair_counts >= pair_counts.max() / 2, scores, -np.inf).argmax()
    yield _fit_offset(reads, trajectory, prior, float(offsets[best_index]), config)
    yield initial_fit
    yield _fit_offset(reads, trajectory, prior, trajectory.start - float(reads.t.min()), config)
    yield _fit_offset(reads, trajectory, prior, trajectory.end - float(reads.t.max()), config)


def _fit_offset(
    reads: ReadTable,
    trajectory: StampedTrajectory,
    prior: PositionPrior,
    initial_offset: float,
    config: ClockOffsetConfig,
) -> _LocalFit:
    """Minimize the cost of the RSSI fit, starting at `initial_offset`, and test the minimum."""
    fit = RssiFit(reads, trajectory, prior, initial_offset, config.fit)
    if fit.tag_count < config.min_tag_count:
        return _LocalFit(initial_offset)
    offset = _minimize_cost(fit, initial_offset, config.coarse_steps, config.max_moves_per_step)
    fit.fit_model(offset)
    offset = round(_minimize_cost(fit, offset, config.fine_steps, config.max_moves_per_step), 1)

    costs = fit.compute_costs(offset)
    probe_shift = config.probe_distance * trajectory.read_range / trajectory.speed
    cost_changes = np.array(
        [fit.compute_costs(offset + shift) - costs for shift in (-probe_shift, probe_shift)]
    )
    increases = cost_changes.clip(0).sum(axis=1)
    decreases = (-cost_changes).clip(0).sum(axis=1)
    is_minimum = all(_is_significant(changes, config) for changes in cost_changes)
    has_moved = abs(offset - initial_offset) >= config.min_offset
    return _LocalFit(
        offset,
        is_minimum,
        is_verified=is_minimum and bool((decreases < config.max_decrease_ratio * increases).all()),
        is_contradictory=bool(decreases.max() > config.max_decrease_per_sample * fit.sample_count),
        is_improvement=has_moved and _is_significant(fit.compute_costs(initial_offset) - costs, config),
    )


def _minimize_cost(fit: RssiFit, offset: float, steps: tuple[float, ...], max_moves_per_step: int) -> float:
    """Pattern search from `offset`, with each of `steps` in turn."""
    cost = fit.compute_costs(offset).sum()
    for step in steps:
        for _ in range(max_moves_per_step):
            neighbors = (offset - step, offset + step)
            best_cost, best_offset = min(
                (fit.compute_costs(neighbor).sum(), neighbor) for neighbor in neighbors
            )
            if best_cost >= cost:
                break
            cost = best_cost
            offset = best_offset
    return offset


def _is_significant(cost_increases: FloatArray, config: ClockOffsetConfig) -> bool:
    """One-sided paired t-test on the per-tag `cost_increases`."""
    standard_error = cost_increases.std(ddof=1) / math.sqrt(len(cost_increases))
    return bool(cost_increases.mean() > config.min_t_statistic * standard_error)


def _compute_span_mismatch(
    stamps: FloatArray, trajectory: StampedTrajectory, config: ClockOffsetConfig
) -> float:
    """Return the seconds by which the reads overhang one end of the run and fall short of the other, or 0."""
    stamps = np.sort(stamps)
    session_indices = np.cumsum(np.diff(stamps, prepend=stamps[0]) > config.session_gap)
    overlapping_sessions = np.unique(session_indices[has_pose_at(stamps, trajectory.stamps)])
    stamps = stamps[np.isin(session_indices, overlapping_sessions)]
    if not len(stamps):
        return 0.0
    overhangs = (trajectory.start - stamps[0], stamps[-1] - trajectory.end)
    overhang = max(overhangs)
    shortfall = -min(overhangs)
    return float(max(overhang, shortfall)) if min(overhang, shortfall) > config.span_tolerance else 0.0
