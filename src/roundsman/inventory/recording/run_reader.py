"""Loads the trajectory and the summary of a run directory."""

import math
from pathlib import Path

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.inventory.mapping.map_io import read_map
from roundsman.inventory.recording.summary import StoredSummary
from roundsman.inventory.robot import Robot
from roundsman.inventory.status import StopReason
from roundsman.inventory.stock.trajectory import Trajectory
from roundsman.storage.config_loader import read_config_file, read_json_model, validate_model
from roundsman.storage.run_directory import SETTINGS_FILE, SUMMARY_FILE

MAP_FILE = "map.yaml"
TRAJECTORY_FILE = "trajectory.csv"
POSE_COLUMNS = ("t", "x", "y", "yaw")
STAMP_COLUMN = "stamp"


class _RunTable(BaseModel):
    boundary: list[tuple[FiniteFloat, FiniteFloat]] | None = Field(default=None, min_length=3)


class StoredSettings(BaseModel):
    """The part of a simulated or real run's settings file that a stock count uses."""

    robot: Robot = Robot()
    run: _RunTable = _RunTable()


def load_settings(run_directory: Path) -> StoredSettings:
    path = run_directory / SETTINGS_FILE
    return validate_model(StoredSettings, read_config_file(path), str(path))


def is_run_finished(run_directory: Path) -> bool:
    return (run_directory / SUMMARY_FILE).is_file() and (run_directory / TRAJECTORY_FILE).is_file()


def load_summary(run_directory: Path) -> StoredSummary:
    return read_json_model(StoredSummary, run_directory / SUMMARY_FILE)


def load_trajectory_rows(run_directory: Path) -> FloatArray:
    """Return the finite poses as (n, 5) rows of t, x, y, yaw and the robot's stamp (NaN if simulated)."""
    path = run_directory / TRAJECTORY_FILE
    try:
        rows = _parse_trajectory(path.read_text(encoding="utf-8-sig"), is_run_finished(run_directory))
    except (OSError, ValueError):
        raise InputError(f"{path}: missing, or not a Roundsman trajectory. Give a run directory.") from None
    return rows[np.isfinite(rows[:, :4]).all(axis=1)]


def _parse_trajectory(text: str, is_finished: bool) -> FloatArray:
    header, *lines = text.split("\n")
    if lines and not (is_finished and lines[-1].count(",") == header.count(",")):
        lines.pop()  # empty, or possibly truncated when the process was killed
    headings = header.split(",")
    names = (*POSE_COLUMNS, STAMP_COLUMN) if STAMP_COLUMN in headings else POSE_COLUMNS
    column_indices = [headings.index(name) for name in names]
    if not lines:
        return np.empty((0, 5))
    values = np.loadtxt(lines, delimiter=",", usecols=column_indices, ndmin=2)
    return np.pad(values, ((0, 0), (0, 5 - len(names))), constant_values=math.nan)


def load_trajectory(run_directory: Path) -> Trajectory:
    """Return the poses of a finished run, with its robot and its map."""
    rows = load_trajectory_rows(run_directory) if is_run_finished(run_directory) else np.empty((0, 5))
    if not len(rows):
        raise InputError(
            f"{run_directory}: not the directory of a finished count. If it was a drive, resume it first."
        )
    settings = load_settings(run_directory)
    summary = load_summary(run_directory)
    occupancy_map = read_map(run_directory / MAP_FILE)
    return Trajectory(
        robot=settings.robot,
        timed_poses=rows[:, :4],
        stamps=rows[:, 4],
        occupancy_map=occupancy_map._replace(cells=np.ascontiguousarray(occupancy_map.cells)),
        is_coverage_complete=summary.stop_reason == StopReason.COMPLETE and not summary.unreached,
        position_error=summary.position_std,
        boundary=settings.run.boundary,
    )
