"""Refines tag positions with the backscatter phase, which turns once per half wavelength of distance.

The phase has an unknown offset for each tag, antenna and channel, so only differences between consecutive
reads are used. Each gives the change in distance over a few centimeters of travel, and thus a bearing.
"""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.stock.position_prior import PositionPrior, create_disk_grid
from roundsman.inventory.stock.read_table import ReadTable, select_evenly
from roundsman.inventory.stock.trajectory import Trajectory

SPEED_OF_LIGHT = 299_792_458.0  # m/s
UHF_BAND = (840e6, 960e6)  # Hz
FREQUENCY_UNITS = (1e6, 1e3, 1.0)  # Hz
DEFAULT_FREQUENCY = 900e6  # Hz, for a channel index; within 4% of every band
PHASE_PERIODS = (math.tau, 360.0, 4096.0, 65_536.0)  # radians, degrees, and 12-bit and 16-bit integers
GRID = create_disk_grid(192, 0.21)  # in RMS errors, around the position from RSSI
TAGS_PER_BATCH = 50


class PhaseConvention(NamedTuple):
    """A reader's phase rises or falls with distance, and some readers add half a turn at random."""

    sign: int
    harmonic: int  # 2 removes the half turns
    concentration: float  # of the von Mises distribution of a difference's error, times `harmonic`


class PhaseConfig(NamedTuple):
    max_pair_interval: float = 0.5  # s
    min_pair_distance: float = 0.015  # m
    max_pair_count: int = 32  # per tag
    height_differences: tuple[float, ...] = (0.2, 0.6, 1.0)  # m between antenna and tag, equally likely
    mode_radius: float = 0.5  # m around the posterior's mode, over which the position is averaged
    conventions: tuple[PhaseConvention, ...] = (
        PhaseConvention(1, 1, 1.0),
        PhaseConvention(1, 2, 0.4),
        PhaseConvention(-1, 1, 1.0),
        PhaseConvention(-1, 2, 0.4),
    )
    convention_tag_count: int = 100  # tags on which the conventions are compared
    min_evidence: float = 5.0  # nats over random phases and the other sign, for the phase to be used


class _ReadPairs(NamedTuple):
    """Pairs of consecutive reads of one tag, port and channel, sorted by tag."""

    tag_indices: IntArray
    midpoints: FloatArray  # (n, 2) of the antenna's two positions
    displacements: FloatArray  # (n, 2) in radians of round-trip phase
    phase_differences: FloatArray


def refine_positions(
    positions: FloatArray,
    reads: ReadTable,
    trajectory: Trajectory,
    prior: PositionPrior,
    config: PhaseConfig = PhaseConfig(),
) -> None:
    """Update x and y in the rows of x, y and error. Phases that fit no convention change nothing."""
    pairs = _collect_pairs(reads, trajectory, config)
    tag_indices = np.unique(pairs.tag_indices)
    if not len(tag_indices):
        return
    sampled_tags = tag_indices[:: 1 + len(tag_indices) // config.convention_tag_count]
    evidences = {
        convention: _evaluate_posteriors(positions, sampled_tags, pairs, prior, convention, config)[1]
        for convention in config.conventions
    }
    convention = max(evidences, key=evidences.__getitem__)
    # A constant phase also beats random ones, but equally with both signs.
    null_evidence = max(evidences[convention._replace(sign=-convention.sign)], 0.0)
    if evidences[convention] < null_evidence + config.min_evidence:
        return
    for batch in np.array_split(tag_indices, math.ceil(len(tag_indices) / TAGS_PER_BATCH)):
        positions[batch, :2] = _evaluate_posteriors(positions, batch, pairs, prior, convention, config)[0]


def _collect_pairs(reads: ReadTable, trajectory: Trajectory, config: PhaseConfig) -> _ReadPairs:
    assert reads.phases is not None
    phases, channels = reads.phases.T
    points = trajectory.interpolate_port_poses(reads.t, reads.ports)[:, :2]
    rows = np.flatnonzero(np.isfinite(phases + channels + points[:, 0]))
    rows = rows[np.lexsort((reads.t[rows], reads.ports[rows], reads.tag_indices[rows]))]
    first, second = rows[:-1], rows[1:]
    is_pair = reads.t[second] - reads.t[first] < config.max_pair_interval
    is_pair &= np.hypot(*(points[second] - points[first]).T) > config.min_pair_distance
    for values in (reads.tag_indices, reads.ports, channels):
        is_pair &= values[first] == values[second]
    first, second = first[is_pair], second[is_pair]
    kept_pairs = select_evenly(reads.tag_indices[first], config.max_pair_count)
    first, second = first[kept_pairs], second[kept_pairs]

    frequencies = np.full(len(first), DEFAULT_FREQUENCY)
    for unit in FREQUENCY_UNITS:
        candidates = channels[first] * unit
        np.copyto(frequencies, candidates, where=(candidates > UHF_BAND[0]) & (candidates < UHF_BAND[1]))
    max_phase = abs(phases[rows]).max(initial=0)
    period = next((period for period in PHASE_PERIODS if max_phase <= 1.01 * period), max_phase)
    return _ReadPairs(
        reads.tag_indices[first],
        (points[first] + points[second]) / 2,
        (points[second] - points[first]) * (2 * math.tau * frequencies / SPEED_OF_LIGHT)[:, None],
        (phases[second] - phases[first]) * math.tau / period,
    )


def _evaluate_posteriors(
    positions: FloatArray,
    tag_indices: IntArray,
    pairs: _ReadPairs,
    prior: PositionPrior,
    convention: PhaseConvention,
    config: PhaseConfig,
) -> tuple[FloatArray, float]:
    """Return the (n, 2) positions of `tag_indices`, and the log Bayes factor against random phases."""
    starts, ends = (np.searchsorted(pairs.tag_indices, tag_indices, side) for side in ("left", "right"))
    pair_counts = ends - starts
    first_rows = pair_counts.cumsum() - pair_counts
    rows = np.arange(pair_counts.sum()) + np.repeat(starts - first_rows, pair_counts)
    centers = positions[tag_indices, :2]
    grids = positions[tag_indices, 2, None, None].astype(np.float32) * GRID  # tag, axis, point
    midpoints = (pairs.midpoints[rows] - np.repeat(centers, pair_counts, axis=0)).astype(np.float32)
    offsets = midpoints[..., None] - np.repeat(grids, pair_counts, axis=0)
    squared_distances = np.einsum("nap,nap->np", offsets, offsets)
    displacements = (convention.harmonic * pairs.displacements[rows]).astype(np.float32)
    projections = np.einsum("nap,na->np", offsets, displacements)
    differences = (convention.sign * convention.harmonic * pairs.phase_differences[rows, None]).astype(
        np.float32
    )
    scores = [
        np.add.reduceat(
            np.cos(differences - projections / np.sqrt(squared_distances + height**2)), first_rows
        )
        for height in config.height_differences
    ]
    log_likelihoods = convention.concentration * np.array(scores, float)
    log_likelihoods -= math.log(np.i0(convention.concentration)) * pair_counts[:, None]

    points = centers[..., None] + grids
    weights = np.exp(-prior.get_costs(points[:, 0], points[:, 1]) - (GRID**2).sum(axis=0))
    weights *= np.exp(log_likelihoods).mean(axis=0) / weights.sum(axis=1, keepdims=True)
    evidence = float(np.log(weights.sum(axis=1)).sum())
    modes = np.take_along_axis(points, weights.argmax(axis=1)[:, None, None], axis=2)
    weights *= ((points - modes) ** 2).sum(axis=1) < config.mode_radius**2
    return np.einsum("nap,np->na", points, weights) / weights.sum(axis=1, keepdims=True), evidence
