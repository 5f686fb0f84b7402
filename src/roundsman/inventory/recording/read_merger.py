"""Collects reads from run directories and readers' exports, and aligns them with a run's trajectory."""

import logging
import math
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.inventory.recording.run_problems import collect_run_problems
from roundsman.inventory.recording.run_reader import is_run_finished, load_trajectory
from roundsman.inventory.rfid.reader_monitor import ReaderMonitorConfig
from roundsman.inventory.stock.clock_offset import compute_position_error, estimate_clock_offset
from roundsman.inventory.stock.read_table import READS_FILE, ReadTable, concatenate_reads, load_reads
from roundsman.inventory.stock.table_options import DEFAULT_TABLE_OPTIONS, TableOptions
from roundsman.inventory.stock.tag_table import Run
from roundsman.inventory.stock.trajectory import Trajectory, has_pose_at
from roundsman.inventory.verdict import Problem, ProblemCode

FORMATTABLE_STAMP_RANGE = (1e5, 1e10)  # s; `datetime` accepts these on every platform


class ReadMergerConfig(NamedTuple):
    time_margin: float = 60.0  # s before and after a run within which an export's reads are kept
    path_stride: int = 10  # trajectory rows per point when a path's length is measured
    reader_monitor: ReaderMonitorConfig = ReaderMonitorConfig()


class CollectedReads(NamedTuple):
    reads: ReadTable
    trajectory: Trajectory | None
    problems: list[Problem]  # of the runs and of the exports' clocks, not of the stock figures


def collect_runs(
    sources: Sequence[Path],
    run_directory: Path | None,
    clock_offset: float = 0.0,
    table_options: TableOptions = DEFAULT_TABLE_OPTIONS,
) -> tuple[list[Run], list[Problem]]:
    """Return a `Run` for each finished run of `sources`, and the problems of all.

    The first is `run_directory`, if given, and also has the reads of the exports and of unfinished runs.
    """
    sources = list({source.resolve(): source for source in sources}.values())
    directories = [source for source in sources if source.is_dir()]
    has_exports = len(directories) < len(sources)
    first_directory = run_directory or next(filter(is_run_finished, directories), None)
    other_directories = [
        directory
        for directory in directories
        if first_directory and is_run_finished(directory) and directory.resolve() != first_directory.resolve()
    ]
    first_sources = [source for source in sources if source not in other_directories]
    runs: list[Run] = []
    export_problems: list[Problem] = []
    if first_sources:
        reads, trajectory, export_problems = _load_first_run(
            first_sources, run_directory, clock_offset, table_options
        )
        runs.append(Run(reads, trajectory, str(first_directory or "")))
    for directory in other_directories:
        reads = load_reads(directory / READS_FILE, is_timed=True)
        runs.append(Run(reads, load_trajectory(directory), str(directory)))
    if run_directory and has_exports:
        directories.insert(0, run_directory)
    return runs, collect_run_problems(directories) + export_problems


def collect_reads(
    sources: Sequence[Path],
    run_directory: Path | None,
    clock_offset: float = 0.0,
    table_options: TableOptions = DEFAULT_TABLE_OPTIONS,
) -> CollectedReads:
    """Return the first run of `collect_runs`, with the problems of all."""
    (run, *_), problems = collect_runs(sources, run_directory, clock_offset, table_options)
    return CollectedReads(run.reads, run.trajectory, problems)


def _load_first_run(
    sources: Sequence[Path],
    run_directory: Path | None,
    clock_offset: float = 0.0,
    table_options: TableOptions = DEFAULT_TABLE_OPTIONS,
    config: ReadMergerConfig = ReadMergerConfig(),
) -> CollectedReads:
    """Return the reads of `sources`, and the trajectory of `run_directory` or of the first finished source.

    Only reads of that run have a time. Exports belong to it if `run_directory` is given: `clock_offset`
    seconds are then added to their timestamps, and their reads from before or after the run are dropped.
    """
    directories = [source for source in sources if source.is_dir()]
    has_exports = len(directories) < len(sources)
    should_align_exports = run_directory is not None and has_exports
    run_directory = run_directory or _find_finished_run(directories)
    trajectory = load_trajectory(run_directory) if run_directory else None
    own_reads_path = (run_directory / READS_FILE).resolve() if run_directory else None

    tables = []
    export_problems: list[Problem] = []
    for source in sources:
        path = source / READS_FILE if source.is_dir() else source
        is_own_file = path.resolve() == own_reads_path
        should_align = should_align_exports and not is_own_file and not source.is_dir()
        reads = load_reads(path, is_timed=is_own_file or should_align, options=table_options)
        if trajectory and should_align:
            reads, trajectory, problems = _align_export(source, reads, trajectory, clock_offset, config)
            export_problems += problems
        tables.append(reads)
    reads = concatenate_reads(tables)

    if trajectory and should_align_exports and not export_problems:
        export_problems = _diagnose_truncated_export(reads, trajectory, config)
    return CollectedReads(reads, trajectory, export_problems)


def _find_finished_run(directories: list[Path]) -> Path | None:
    run_directory = next(filter(is_run_finished, directories), None)
    if directories and run_directory is None:
        logging.warning("%s is not a finished count, so no tag gets a position.", directories[0])
    return run_directory


def _diagnose_truncated_export(
    reads: ReadTable, trajectory: Trajectory, config: ReadMergerConfig
) -> list[Problem]:
    """Return a reader fault if the reads stop abruptly, long before the trajectory does."""
    if not np.isfinite(reads.t).any() or reads.read_counts.max() > 1:
        return []
    limits = config.reader_monitor
    end_time = float(np.nanmax(reads.t))
    final_tag_count = len(np.unique(reads.tag_indices[reads.t >= end_time - limits.edge_window]))
    poses = trajectory.timed_poses
    remaining_path = poses[poses[:, 0] > end_time, 1:3][:: config.path_stride]
    distance = float(np.hypot(*np.diff(remaining_path, axis=0).T).sum())
    if final_tag_count < limits.edge_tag_count or distance < limits.min_unresolved_distance:
        return []
    message = (
        f"The exported reads stop abruptly at {end_time:.0f} s, and the robot drove another "
        f"{distance:.0f} m. Check that the export covers the whole run."
    )
    return [Problem(code=ProblemCode.READER_FAULT, message=message)]


def _align_export(
    source: Path, reads: ReadTable, trajectory: Trajectory, clock_offset: float, config: ReadMergerConfig
) -> CollectedReads:
    """Check and correct an export's clock. An unknown offset increases the trajectory's `position_error`."""
    if np.isnan(reads.t).all() or np.isnan(trajectory.stamps).all():
        return CollectedReads(reads._replace(t=np.full(len(reads.t), math.nan)), trajectory, [])
    reads = reads._replace(t=reads.t + clock_offset)
    offset, uncertainty = estimate_clock_offset(reads, trajectory, check_span=not clock_offset)
    reads = reads._replace(t=reads.t + offset)
    reads = _convert_to_run_time(source, reads, trajectory, config.time_margin + uncertainty)
    problems = []
    if offset:
        message = (
            f"{source}: the reader's clock disagrees with the trajectory. An offset of "
            f"{clock_offset + offset:+.1f} s, estimated from the reads, was added to its timestamps."
        )
        problems.append(Problem(code=ProblemCode.CLOCK_OFFSET_CORRECTED, message=message))
    elif uncertainty:
        position_error = compute_position_error(trajectory, uncertainty)
        trajectory = trajectory._replace(position_error=max(trajectory.position_error, position_error))
        message = (
            f"{source}: the reader's clock disagrees with the trajectory, and the offset cannot be "
            f"estimated, so tag positions may be wrong by {position_error:.1f} m. Check that the export "
            "belongs to this run, and give the seconds to add to its timestamps as --clock-offset."
        )
        problems.append(Problem(code=ProblemCode.CLOCK_OFFSET_UNKNOWN, message=message))
    return CollectedReads(reads, trajectory, problems)


def _convert_to_run_time(source: Path, reads: ReadTable, trajectory: Trajectory, margin: float) -> ReadTable:
    """Convert `reads.t` from the robot's clock, and drop reads more than `margin` seconds from the run."""
    order = np.argsort(trajectory.stamps)
    run_stamps = trajectory.stamps[order]
    has_pose = has_pose_at(reads.t, run_stamps)
    if not has_pose.any():
        raise InputError(
            f"{source}: its reads begin at {_format_first_stamp(reads.t)}, and none falls in the run, "
            f"which began at {_format_first_stamp(run_stamps)}. Give the run during which it was "
            "recorded, or the seconds to add to the reader's clock as --clock-offset."
        )
    run_times = np.where(has_pose, np.interp(reads.t, run_stamps, trajectory.timed_poses[order, 0]), math.nan)
    is_outside_run = (reads.t < run_stamps.min() - margin) | (reads.t > run_stamps.max() + margin)
    if is_outside_run.any():
        logging.warning(
            "%s: %d reads from before or after the run are ignored.", source, is_outside_run.sum()
        )
    return reads._replace(t=run_times).select_rows(~is_outside_run)


def _format_first_stamp(stamps: FloatArray) -> str:
    stamp = float(np.clip(np.nanmin(stamps), *FORMATTABLE_STAMP_RANGE))
    local_time = datetime.fromtimestamp(stamp).astimezone()
    return f"{local_time:%Y-%m-%d %H:%M:%S %z}"
