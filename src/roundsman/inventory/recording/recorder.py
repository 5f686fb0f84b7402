"""Appends the reads and the trajectory of a run to its directory, for a simulation, a robot or a bag."""

import csv
import math
import os
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.grid import MapLayers
from roundsman.inventory.messages import Read
from roundsman.inventory.recording.map_history import MapHistory
from roundsman.inventory.recording.run_reader import POSE_COLUMNS, STAMP_COLUMN, TRAJECTORY_FILE
from roundsman.inventory.stock.read_table import READS_FILE

READ_COLUMNS = ("t", *Read._fields)
TRAJECTORY_COLUMNS = (*POSE_COLUMNS, "wanted_linear", "wanted_angular", "linear", "angular")
UNKNOWN_VELOCITY = (math.nan, math.nan)


class RunRecorder:
    """Appends to the two CSV files, and updates `history`, the map history, once a second.

    With `has_stamps`, each trajectory row also has the time on the robot's own clock.
    """

    def __init__(self, run_directory: Path, has_stamps: bool, history: MapHistory | None = None) -> None:
        self.run_directory = run_directory
        self.history = history
        self._has_stamps = has_stamps
        self._history_second = -1
        self._exit_stack = ExitStack()  # closes both files, even if one fails on a full disk
        trajectory_columns = (*TRAJECTORY_COLUMNS, STAMP_COLUMN) if has_stamps else TRAJECTORY_COLUMNS
        self._reads_file = self._open_csv(READS_FILE, READ_COLUMNS)
        self._trajectory_file = self._open_csv(TRAJECTORY_FILE, trajectory_columns)
        self._reads_writer = csv.writer(self._reads_file)
        self._trajectory_writer = csv.writer(self._trajectory_file)
        self.flush()

    def _open_csv(self, name: str, columns: Sequence[str]) -> TextIO:
        path = self.run_directory / name
        file = self._exit_stack.enter_context(path.open("a", newline="", encoding="utf-8"))
        if file.tell() == 0:
            csv.writer(file).writerow(columns)
        return file

    def record_reads(self, t: float, reads: Iterable[Read]) -> None:
        time_cells = (str(round(t, 3)),)
        self._reads_writer.writerows([time_cells + read for read in reads])

    def record_step(
        self,
        t: float,
        pose: Pose2D,
        maps: MapLayers,
        requested_velocity: tuple[float, float] = UNKNOWN_VELOCITY,
        velocity: tuple[float, float] = UNKNOWN_VELOCITY,
        stamp: float = math.nan,
    ) -> bool:
        """Append a trajectory row. Return whether it is the first valid one in its second of run time."""
        row = [t, *pose, *requested_velocity, *velocity]
        if self._has_stamps:
            row.append(stamp)
        self._trajectory_writer.writerow([f"{value:.3f}" for value in row])
        if int(t) == self._history_second or not math.isfinite(sum(pose)):
            return False
        self._history_second = int(t)
        self.history = self.history or MapHistory(maps)
        self.history.update(maps, self._history_second, *pose[:2])
        return True

    def flush(self) -> None:
        """Pass the buffered rows to the operating system, so that they survive a kill."""
        self._reads_file.flush()
        self._trajectory_file.flush()

    def sync_to_disk(self) -> None:
        """Block until the flushed rows would survive a power cut. Another thread may call this."""
        os.fsync(self._reads_file.fileno())
        os.fsync(self._trajectory_file.fileno())

    def close(self) -> None:
        self._exit_stack.close()
