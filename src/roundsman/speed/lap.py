"""The record of one lap, and its file in a run directory."""

import math
from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, Field, model_validator

from roundsman.core.typing import IntArray
from roundsman.errors import InputError
from roundsman.speed.protocol import Handshake, Reading
from roundsman.storage.atomic import write_file_atomically
from roundsman.storage.config_loader import read_json_model

LAPS_DIRECTORY = "laps"
LAP_NUMBER_DIGIT_COUNT = 5  # in a file name
VIRTUAL_SEGMENT_COUNT = 16  # of a lap without markers


def get_segment_count(handshake: Handshake) -> int:
    """Return the number of segments in a lap: the vehicle's own, or virtual ones if it has no markers."""
    return handshake.segment_count or VIRTUAL_SEGMENT_COUNT


class LapStart(StrEnum):
    """How the vehicle entered a lap."""

    STANDING = "standing"  # from rest on the start marker
    FLYING = "flying"  # directly from the previous lap
    APPROACH = "approach"  # after driving to the start marker from elsewhere on the track


class LapOutcome(StrEnum):
    """How a lap ended. Only a finished lap has a valid lap time."""

    FINISHED = "finished"
    FLIPPED = "flipped"
    MARKER_FAULT = "marker fault"
    GYRO_FAULT = "gyro fault"


class Lap(BaseModel):
    """The readings of a lap, including the one that ended it, and the throttle sent in reply to each.

    The aliases are the keys of the stored file.
    """

    model_config = ConfigDict(allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True)

    format: Literal[1] = 1
    vehicle: Handshake
    start: LapStart
    rest_roll: float | None = Field(default=None, alias="at_rest")
    """The roll at rest before an approach, in degrees. A standing start has it in `roll`."""
    bias_offset: float = Field(default=0.0, alias="shift")
    """The change of the gyro's bias since learning began, in degrees."""
    flipped: bool = False
    marker_fault: bool = Field(default=False, alias="confused")  # a marker was spurious or missed
    gyro_fault: bool = False  # the gyro was frozen for a part of the lap
    voltage_step: bool = False  # the supply voltage rose during the lap
    t: list[float] = []  # s
    segment: list[int] = []
    roll: list[float] = []  # degrees
    throttle: list[int] = []
    yaw_rate: list[float] = []  # degrees/s, less the bias at rest; empty if the vehicle sends none

    @model_validator(mode="after")
    def _check_column_lengths(self) -> Self:
        if len({len(self.t), len(self.segment), len(self.roll), len(self.throttle)}) > 1:
            raise ValueError("t, segment, roll and throttle differ in length")
        if len(self.yaw_rate) not in (0, len(self.t)):
            raise ValueError("t and yaw_rate differ in length")
        return self

    @property
    def duration(self) -> float:
        """The time from the first reading to the last, in seconds."""
        return round(self.t[-1] - self.t[0], 3)

    def get_reading(self, index: int) -> Reading:
        """Return the reading at `index`, with `flipped` false."""
        yaw_rate = self.yaw_rate[index] if self.yaw_rate else None
        return Reading(self.t[index], self.segment[index], self.roll[index], False, yaw_rate)

    @cached_property
    def marker_indices(self) -> IntArray:
        """The index of the first reading and of each segment change. Cached: read it after the lap ends."""
        return np.concatenate([[0], np.flatnonzero(np.diff(self.segment)) + 1])

    @property
    def has_valid_markers(self) -> bool:
        """Whether the segments were consecutive up to the end of the lap, or up to its flip."""
        if self.marker_fault:
            return False
        visited_segments = [self.segment[index] for index in self.marker_indices]
        expected_segments = [*range(get_segment_count(self.vehicle)), 0]
        if self.flipped:
            expected_segments = expected_segments[: len(visited_segments)]
        return visited_segments == expected_segments

    @property
    def outcome(self) -> LapOutcome:
        if self.flipped:
            return LapOutcome.FLIPPED
        if self.gyro_fault:
            return LapOutcome.GYRO_FAULT
        return LapOutcome.FINISHED if self.has_valid_markers else LapOutcome.MARKER_FAULT

    @property
    def is_valid(self) -> bool:
        """Whether `duration` is a true lap time and the readings are valid."""
        return self.outcome is LapOutcome.FINISHED

    def split_by_segment(self, column: list[float] | list[int]) -> list[NDArray[Any]]:
        """Split `column` into one array for each segment reached. Requires `has_valid_markers`."""
        return np.split(np.array(column), self.marker_indices[1:])[: get_segment_count(self.vehicle)]


def find_best_lap(laps: list[Lap]) -> Lap | None:
    """Return the fastest valid lap, if there is one."""
    return min((lap for lap in laps if lap.is_valid), key=lambda lap: lap.duration, default=None)


def save_lap(run_directory: Path, lap_number: int, lap: Lap) -> None:
    """Write `lap` to its file. `lap_number` starts at 1."""
    laps_directory = run_directory / LAPS_DIRECTORY
    laps_directory.mkdir(exist_ok=True)
    write_file_atomically(laps_directory / _format_file_name(lap_number), lap.model_dump_json().encode())


def load_laps(run_directory: Path, on_error: Callable[[InputError], None] | None = None) -> list[Lap]:
    """Return the run's laps in order.

    A missing or invalid lap file raises `InputError`, or is passed to `on_error` and skipped.
    """
    laps = []
    for result in _read_lap_files(run_directory / LAPS_DIRECTORY):
        if isinstance(result, Lap):
            laps.append(result)
        elif on_error:
            on_error(result)
        else:
            raise InputError(f"{result} Restore the file, or choose another --out.")
    return laps


def _read_lap_files(directory: Path) -> Iterator[Lap | InputError]:
    """Yield each lap or the error of its file, and one error for each gap in the numbering."""
    expected_number = 1
    for path in sorted(directory.glob("[0-9]" * LAP_NUMBER_DIGIT_COUNT + ".json")):
        if int(path.stem) > expected_number:
            yield InputError(f"{directory}: {_format_file_name(expected_number)} is missing.")
        expected_number = int(path.stem) + 1
        try:
            lap = read_json_model(Lap, path)
            if len(lap.t) < 2 or not (lap.flipped or 0 < lap.duration < math.inf):
                raise InputError(f"{path}: t must have at least 2 values, and increase.")
        except InputError as error:
            yield error
        else:
            yield lap


def _format_file_name(lap_number: int) -> str:
    return f"{lap_number:0{LAP_NUMBER_DIGIT_COUNT}}.json"
