"""Writes the map, the summary and the reports of a run that has ended."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.inventory.mapping.grid import MapLayers
from roundsman.inventory.mapping.map_export import create_ros_map
from roundsman.inventory.mapping.map_io import write_map
from roundsman.inventory.recording.map_history import MapHistory
from roundsman.inventory.recording.read_merger import collect_runs
from roundsman.inventory.recording.recorder import RunRecorder
from roundsman.inventory.recording.run_reader import MAP_FILE, load_trajectory_rows
from roundsman.inventory.recording.summary import RunResult, RunSummary
from roundsman.inventory.reports.run_report import ReplayData, write_run_report
from roundsman.inventory.reports.stock_report import STOCK_REPORT_FILE, write_stock_report
from roundsman.inventory.stock.expected_stock import ExpectedStock
from roundsman.inventory.stock.stock_count import StockCount
from roundsman.inventory.stock.table_options import DEFAULT_TABLE_OPTIONS, TableOptions
from roundsman.inventory.stock.zones import Zones
from roundsman.reporting.html import REPORT_FILE
from roundsman.storage.run_directory import write_summary


class FinalizeConfig(NamedTuple):
    pose_period: float = 0.5  # s between the poses used for the distance and the replay
    min_stride: float = 0.2  # m; shorter displacements accumulate, so that pose noise adds no distance


class StockInputs(NamedTuple):
    """What the stock count uses besides the run's own files."""

    expected_stock: ExpectedStock | None = None
    exports: Sequence[Path] = ()
    clock_offset: float = 0.0  # s to add to the exports' timestamps
    table_options: TableOptions = DEFAULT_TABLE_OPTIONS
    zones: Zones | None = None


def finalize_run[Summary: RunSummary](
    recorder: RunRecorder,
    maps: MapLayers,
    summary: Summary,
    title: str,
    stock_inputs: StockInputs,
    true_tags: FloatArray | None = None,
    config: FinalizeConfig = FinalizeConfig(),
) -> RunResult[Summary]:
    """Close `recorder`, and complete its run directory.

    `true_tags` has (n, 3) rows of x, y and the time of the first read, which is NaN for an unread tag.
    Without it, the report shows the estimated positions.
    """
    recorder.close()
    run_directory = recorder.run_directory
    timed_poses = load_trajectory_rows(run_directory)[:, :4]
    end_time, x, y, _ = timed_poses[-1]
    history = recorder.history or MapHistory(maps)
    history.update(maps, int(end_time), x, y)
    history.clear_withdrawn_coverage()
    occupancy_map, window = create_ros_map(maps)
    write_map(run_directory / MAP_FILE, occupancy_map)

    _, sample_indices = np.unique(timed_poses[:, 0] // config.pose_period, return_index=True)
    timed_poses = timed_poses[sample_indices]
    distance = round(compute_path_length(timed_poses[:, 1:3], config.min_stride), 1)
    # This marks the run as finished, so `inventory count` can use it even if an export is rejected below.
    write_summary(run_directory, summary.serialize(distance))

    stock = _count_stock(run_directory, stock_inputs)
    write_stock_report(run_directory, stock, title)
    result = RunResult(
        summary=summary,
        distance=distance,
        stock=stock.summarize(),
        run_directory=run_directory,
        report_path=run_directory / REPORT_FILE,
        stock_report_path=run_directory / STOCK_REPORT_FILE,
    )
    write_summary(run_directory, result.serialize_summary())

    replay = ReplayData(
        occupancy_map=occupancy_map,
        observed_times=history.observed_times[window],
        covered_times=history.covered_times[window],
        robot_radius=stock.trajectories[0].trajectory.robot.radius,
        timed_poses=timed_poses,
        tags=_list_located_tags(stock) if true_tags is None else true_tags,
    )
    write_run_report(result, replay, title)
    return result


def compute_path_length(positions: FloatArray, min_stride: float) -> float:
    """Return the length in meters of (n, 2) `positions`, measured in strides longer than `min_stride`."""
    length = 0.0
    stride_start = positions[0]
    for position in positions.tolist():
        stride = math.dist(stride_start, position)
        if stride > min_stride:
            length += stride
            stride_start = position
    return length


def _count_stock(run_directory: Path, inputs: StockInputs) -> StockCount:
    sources = [run_directory, *inputs.exports]
    try:
        runs, problems = collect_runs(sources, run_directory, inputs.clock_offset, inputs.table_options)
        return StockCount(runs, inputs.expected_stock, problems, inputs.zones)
    except InputError as error:
        raise InputError(
            f"{error} The trajectory is saved: use `inventory count --run {run_directory}`."
        ) from None


def _list_located_tags(stock: StockCount) -> FloatArray:
    """Return (n, 3) rows of x, y and the time of the first read, for the tags that have a position."""
    tags = np.column_stack([stock.tags.positions[:, :2], stock.tags.first_read_times])
    return tags[np.isfinite(tags[:, 0])]
