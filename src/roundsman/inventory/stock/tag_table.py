"""The items that one or more runs read, each with its best position."""

import math
from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.inventory.geometry.transforms import IDENTITY, Pose2D, invert_pose, transform_points
from roundsman.inventory.rfid.sgtin import ItemKey, create_item_key
from roundsman.inventory.stock.frame_registration import register_frames, transform_positions
from roundsman.inventory.stock.read_table import ReadTable
from roundsman.inventory.stock.tag_localization import estimate_tag_positions
from roundsman.inventory.stock.trajectory import Trajectory
from roundsman.inventory.verdict import Problem, ProblemCode


class Run(NamedTuple):
    """Reads, with the trajectory on whose clock they are timed."""

    reads: ReadTable
    trajectory: Trajectory | None = None
    name: str = ""


class FramedTrajectory(NamedTuple):
    """A trajectory, and the pose of its frame in the frame of the report."""

    trajectory: Trajectory
    frame: Pose2D

    @property
    def path(self) -> FloatArray:
        """The robot's (n, 2) positions in the frame of the report."""
        return transform_points(self.trajectory.timed_poses[:, 1:3], self.frame)

    def to_run_frame(self, points: FloatArray) -> FloatArray:
        return transform_points(points, invert_pose(self.frame))


class TagTable(NamedTuple):
    """One element or row for each item. An item with several encodings is under the first of its EPCs."""

    epcs: list[str]
    keys: list[ItemKey]
    positions: FloatArray  # (n, 3): x, y and RMS error in meters, or NaN
    read_counts: IntArray
    first_read_times: FloatArray  # s since the start of the first run; NaN if unknown

    def select_rows(self, mask: BoolArray) -> "TagTable":
        is_selected = mask.tolist()
        epcs, keys = list(compress(self.epcs, is_selected)), list(compress(self.keys, is_selected))
        return TagTable(epcs, keys, self.positions[mask], self.read_counts[mask], self.first_read_times[mask])

    def find_positions(self, keys: Sequence[ItemKey]) -> FloatArray:
        """Return the row of `positions` for each of `keys`, or NaN for an item that was not read."""
        indices_by_key = {key: index for index, key in enumerate(self.keys)}
        padded_positions = np.vstack([self.positions, np.full(3, math.nan)])
        return padded_positions[np.array([indices_by_key.get(key, -1) for key in keys], np.int64)]


def merge_runs(runs: Sequence[Run]) -> tuple[TagTable, list[FramedTrajectory], list[Problem]]:
    """Localize the tags of each run, and keep each item's position with the smallest error.

    The result is in the frame of the first run. A run that cannot be registered gives no positions.
    """
    epcs_by_key: dict[ItemKey, str] = {}
    keys_by_run = [list(map(create_item_key, run.reads.epcs)) for run in runs]
    for run, keys in zip(runs, keys_by_run, strict=True):
        for key, epc in zip(keys, run.reads.epcs, strict=True):
            epcs_by_key.setdefault(key, epc)
    epcs = list(epcs_by_key.values())
    positions = np.full((len(epcs), 3), math.nan)
    read_counts = np.zeros(len(epcs), np.int64)
    first_read_times = np.full(len(epcs), math.nan)
    trajectories: list[FramedTrajectory] = []
    problems = []
    for (reads, trajectory, name), keys in zip(runs, keys_by_run, strict=True):
        if reads.epcs != epcs:
            indices_by_key = {key: index for index, key in enumerate(epcs_by_key)}
            item_indices = np.array([indices_by_key[key] for key in keys], np.int64)
            reads = reads._replace(epcs=epcs, tag_indices=item_indices[reads.tag_indices])
        read_counts += np.bincount(reads.tag_indices, reads.read_counts, len(epcs)).astype(np.int64)
        if trajectory is None:
            continue
        if not trajectories:
            np.fmin.at(first_read_times, reads.tag_indices, reads.t)
        estimates = estimate_tag_positions(reads, trajectory)
        frame = register_frames(estimates, positions, is_overlap_partial=True)
        if frame != IDENTITY:
            problems.append(create_frame_problem(name, "the earlier runs", frame))
        if frame is not None:
            trajectories.append(FramedTrajectory(trajectory, frame))
            is_better = np.isnan(positions[:, 2]) | (estimates[:, 2] < positions[:, 2])
            positions[is_better] = transform_positions(estimates, frame)[is_better]
    return TagTable(epcs, list(epcs_by_key), positions, read_counts, first_read_times), trajectories, problems


def create_frame_problem(subject: str, reference: str, frame: Pose2D | None) -> Problem:
    """Describe a result of `register_frames` other than `IDENTITY`."""
    if frame is None:
        message = (
            f"The tag positions of {subject} contradict those of {reference} in every frame, so they were "
            "not used. Check that both are from this store, and in meters."
        )
        return Problem(code=ProblemCode.FRAME_MISMATCH, message=message)
    message = (
        f"The frame of {subject} differs from that of {reference}. Its positions were aligned by their "
        f"common tags, with x, y, yaw = {frame[0]:.2f}, {frame[1]:.2f}, {frame[2]:.3f}."
    )
    return Problem(code=ProblemCode.FRAME_ALIGNED, message=message)


def is_store_covered(trajectories: Sequence[FramedTrajectory]) -> bool:
    """Return whether a run with no boundary covered everything that it observed."""
    return any(trajectory.is_coverage_complete and not trajectory.boundary for trajectory, _ in trajectories)


def compute_covered_mask(trajectories: Sequence[FramedTrajectory], points: FloatArray) -> BoolArray:
    """Return whether an antenna of any run had each of `points` (n, 2) in line of sight and in range."""
    covered_mask = np.zeros(len(points), np.bool_)
    for framed in trajectories:
        rows = np.flatnonzero(~covered_mask)
        if len(rows):
            covered_mask[rows] = framed.trajectory.compute_covered_mask(framed.to_run_frame(points[rows]))
    return covered_mask
