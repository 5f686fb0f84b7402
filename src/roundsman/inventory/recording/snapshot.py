"""The state from which a killed drive resumes: its maps, its frame anchors and its complete CSV rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import TypeAdapter

from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.localization.frame_anchors import FrameAnchors
from roundsman.inventory.localization.localizer import LocalizerState
from roundsman.inventory.mapping.grid import create_maps
from roundsman.inventory.messages import Read
from roundsman.inventory.recording.map_history import MapHistory
from roundsman.inventory.recording.run_reader import TRAJECTORY_FILE
from roundsman.inventory.stock.read_table import READS_FILE, ReadTable
from roundsman.storage.config_loader import FORMAT_VERSION, check_format_version
from roundsman.storage.npz_io import open_npz

SNAPSHOT_FILE = "maps.npz"
LAYERS_BY_KEY = {
    "occupancy": "occupancy",
    "surface": "hit_offset",
    "nearness": "antenna_proximity",
    "barriers": "barriers",
    "sensed_obstacles": "sensed_obstacles",
}
MAX_INCOMPLETE_BYTES = 65_536  # at the end of a CSV file; a power cut may leave blocks of zeros

_STATE_ADAPTER = TypeAdapter(LocalizerState)


class Snapshot(NamedTuple):
    history: MapHistory
    frame_anchors: FrameAnchors
    localizer_state: LocalizerState


def serialize_snapshot(snapshot: Snapshot) -> dict[str, NDArray[Any]]:
    """Return the arrays of `SNAPSHOT_FILE`. They are copies, so another thread may save them."""
    history = snapshot.history
    maps = history.maps
    values = {key: getattr(maps, layer) for key, layer in LAYERS_BY_KEY.items()} | {
        "seen": history.observed_times,
        "swept": history.covered_times,
        "format": FORMAT_VERSION,
        "corner": (maps.origin_x, maps.origin_y),
        "cell": maps.resolution,
        "bearings": snapshot.frame_anchors.model_dump_json(),
        "localizer": _STATE_ADAPTER.dump_json(snapshot.localizer_state).decode(),
    }
    return {key: np.array(value) for key, value in values.items()}


def load_snapshot(run_directory: Path) -> Snapshot | None:
    """Return None if the run has not saved a snapshot."""
    path = run_directory / SNAPSHOT_FILE
    if not path.exists():
        return None
    with open_npz(
        path, "a complete snapshot", "Remove it, and the robot will map the store again."
    ) as arrays:
        check_format_version(arrays["format"].item(), path)
        origin = arrays["corner"]
        resolution = float(arrays["cell"])
        row_count, column_count = arrays["occupancy"].shape
        last_cell_center = origin + (np.array([column_count, row_count]) - 0.5) * resolution
        history = MapHistory(create_maps(resolution, tuple(origin), tuple(last_cell_center)))
        for key, layer in LAYERS_BY_KEY.items():
            if key in arrays:  # release 0.3.0 saved neither barriers nor sensed obstacles
                getattr(history.maps, layer)[:] = arrays[key]
        history.observed_times[:] = arrays["seen"]
        history.covered_times[:] = arrays["swept"]
        state = (
            _STATE_ADAPTER.validate_json(str(arrays["localizer"]))
            if "localizer" in arrays
            else LocalizerState()
        )
        return Snapshot(history, FrameAnchors.model_validate_json(str(arrays["bearings"])), state)


def truncate_incomplete_rows(run_directory: Path) -> None:
    """Remove whatever follows the last line break of each CSV file."""
    for path in filter(Path.exists, (run_directory / READS_FILE, run_directory / TRAJECTORY_FILE)):
        with path.open("r+b") as file:
            tail_offset = file.seek(max(path.stat().st_size - MAX_INCOMPLETE_BYTES, 0))
            file.truncate(tail_offset + file.read().rfind(b"\n") + 1)


def iter_recorded_steps(
    reads: ReadTable, trajectory_rows: FloatArray
) -> Iterator[tuple[float, Pose2D, list[Read]]]:
    """Yield the time and pose of each trajectory row, with the reads since the previous row.

    The last row also gets all later reads.
    """
    split_indices = np.searchsorted(reads.t, trajectory_rows[:-1, 0], "right")
    groups = np.split(np.column_stack([reads.tag_indices, reads.ports]), split_indices)
    for (t, x, y, yaw), group in zip(trajectory_rows[:, :4].tolist(), groups, strict=True):
        yield (
            t,
            (x, y, yaw),
            [Read(reads.epcs[tag_index], antenna=port) for tag_index, port in group.tolist()],
        )
