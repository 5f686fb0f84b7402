"""Loads a prior map from an earlier run's directory or from a ROS map."""

import math
import os
from pathlib import Path

from roundsman.errors import InputError
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.map_io import FREE, OCCUPIED, read_map
from roundsman.inventory.mapping.static_layer import Prior
from roundsman.inventory.recording.run_reader import MAP_FILE, TRAJECTORY_FILE, load_trajectory_rows
from roundsman.inventory.recording.tag_history_file import load_tag_history


def load_prior(source: str | os.PathLike[str], start: Pose2D | None = None) -> Prior:
    """Load a run directory, or a ROS map's YAML file, as the `prior` of a `Pilot`.

    `start` is the robot's approximate pose (x, y, yaw) on that map. It defaults to the first pose of the
    run, or to the origin of the ROS map's frame.
    """
    path = Path(source)
    map_path = path / MAP_FILE if path.is_dir() else path
    if not map_path.is_file():
        raise InputError(f"{path}: no map there. Give a finished run's directory, or a ROS map's YAML file.")
    cells, resolution, origin = read_map(map_path)
    if not (cells == FREE).any():
        raise InputError(f"{path}: the map has no free cells. Check `negate` and `free_thresh`.")
    if start is None:
        start = _load_start_pose(path) if path.is_dir() else (0.0, 0.0, 0.0)
    if len(start) != 3 or not math.isfinite(sum(start)):
        raise InputError(f"start = {start} is invalid. Give x, y and yaw as finite numbers.")
    x, y, yaw = map(float, start)
    return Prior(cells == FREE, cells == OCCUPIED, resolution, origin, (x, y, yaw), load_tag_history(path))


def _load_start_pose(run_directory: Path) -> Pose2D:
    try:
        x, y, yaw = load_trajectory_rows(run_directory)[0, 1:4]
    except (InputError, IndexError):
        raise InputError(
            f"{run_directory / TRAJECTORY_FILE}: missing, empty or invalid, so the start pose is unknown. "
            "Give --start X Y YAW."
        ) from None
    return x, y, yaw
