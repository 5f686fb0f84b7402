"""Reads a recorded drive as a sequence of readings: a run directory, or any table of gyro data."""

import math
import re
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.speed.lap import LAPS_DIRECTORY, Lap, LapStart, load_laps
from roundsman.speed.protocol import MAX_THROTTLE, MAX_YAW_RATE, READING_PERIOD
from roundsman.storage.table_columns import Column
from roundsman.storage.table_reader import TableReader

LOG_DESCRIPTION = "a run directory, or a CSV or JSON log with a time and a yaw rate in each row"
COLUMN_NAMES = ("time", "yaw_rate", "roll", "throttle")
MAX_ROW_COUNT = 2_000_000
MIN_ROW_COUNT = 50
DEFAULT_FLIP_ROLL = 70.0  # degrees: only a vehicle on its side
TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
# The range spans less than a factor of 1,000, so only one time unit can fit.
MIN_SAMPLE_INTERVAL = 0.0004  # s
MAX_SAMPLE_INTERVAL = 0.25
TIME_SUFFIX = "(s|secs?|seconds?|ms|millis|milliseconds?|[uμ]s|micros|microseconds?|ns|nanos|nanoseconds?)?"
ANGLE_SUFFIX = "(deg|degrees?|rad|radians?|dps|rps)?(per)?(s|sec|second)?"
RADIANS = re.compile(r"(?<![a-z])rad(ians?)?(ps|s)?(?![a-z])")
YAW_RATE_PATTERNS = (
    "yaw(rate|speed|velocity)",
    "(gyro|gyr|gyroscope|g|w|omega|angularvelocity|angularrate|rotationrate)z|zgyro",
)


class LogOptions(NamedTuple):
    """The user's description of a table. A heading that is None is found by its usual names."""

    time: str | None = None
    yaw_rate: str | None = None
    yaw_scale: float | None = None  # logged units per degree/s; None: from the heading, or 1
    flip_roll: float | None = None  # degrees; None: the run's own, or `DEFAULT_FLIP_ROLL`


class DriveLog(NamedTuple):
    """Columns of equal length. `t` increases, and is on the log's clock."""

    t: FloatArray  # s
    yaw_rate: FloatArray  # degrees/s
    roll: FloatArray | None  # degrees
    throttle: FloatArray | None
    flip_roll: float  # degrees


def read_log(path: Path, options: LogOptions) -> DriveLog:
    """Read a run directory or a table. Raise `InputError` if it is invalid."""
    log = _read_run_directory(path) if path.is_dir() else _read_table(path, options)
    return log._replace(flip_roll=options.flip_roll or log.flip_roll)


def _read_run_directory(path: Path) -> DriveLog:
    """Return the longest sequence of consecutive laps that have a yaw rate."""
    drives: list[list[Lap]] = [[]]
    for lap in load_laps(path):
        if lap.start is not LapStart.FLYING:
            drives.append([])
        if lap.yaw_rate:
            drives[-1].append(lap)
    laps = max(drives, key=len)
    if not laps:
        raise InputError(f"{path}: no file in {LAPS_DIRECTORY}/ has a yaw_rate. Give {LOG_DESCRIPTION}.")
    columns = np.hstack([np.array([lap.t, lap.yaw_rate, lap.roll, lap.throttle]) for lap in laps])
    is_last_copy = np.append(np.diff(columns[0]) > 0, True)  # a lap's last reading is also the next's first
    t, yaw_rate, roll, throttle = columns[:, is_last_copy]
    return DriveLog(t, yaw_rate, roll, throttle, laps[0].vehicle.flip_roll)


def _read_table(path: Path, options: LogOptions) -> DriveLog:
    """Read the rows that have a yaw rate. The time's unit follows from the interval between them."""
    time_patterns = ("(t|time|timestamp|elapsed|elapsedtime|timeelapsed)" + TIME_SUFFIX, TIME_SUFFIX[:-1])
    yaw_rate_patterns = tuple(f"({pattern}){ANGLE_SUFFIX}" for pattern in YAW_RATE_PATTERNS)
    reader = TableReader(
        path,
        LOG_DESCRIPTION,
        {
            "time": Column(time_patterns, option="--time", heading=options.time, is_numeric=True),
            "yaw_rate": Column(yaw_rate_patterns, option="--yaw-rate", heading=options.yaw_rate),
            "roll": Column(("roll(deg|degrees?|rad|radians?)?",)),
            "throttle": Column(("throttle",)),
        },
        key_columns=["yaw_rate"],
        allow_truncation=True,
    )
    if "time" not in reader.column_indices:
        raise reader.create_column_error("time")
    units = _read_unit_row(reader)
    t, yaw_rate, roll, throttle = _read_rows(reader, skipped_row_count=1 if units else 0).T
    headings = {
        name: f"{headings[0]} {units.get(name, '')}".strip()
        for name, headings in reader.used_headings.items()
    }
    yaw_rate = yaw_rate / (options.yaw_scale or _get_units_per_degree(headings["yaw_rate"]))
    if np.abs(yaw_rate).max() > MAX_YAW_RATE:
        raise InputError(
            f"{path}: {headings['yaw_rate']} reaches {np.abs(yaw_rate).max():g} degrees/s. "
            "Give the gyro's counts per degree/s with --yaw-scale."
        )
    if np.nanmax(np.abs(throttle), initial=0) > MAX_THROTTLE:
        raise InputError(
            f"{path}: {headings['throttle']} exceeds {MAX_THROTTLE}. Scale or remove the column."
        )
    roll = roll / _get_units_per_degree(headings.get("roll", ""))
    t = t * _infer_time_unit(path, t)
    block_size = max(round(READING_PERIOD / float(np.median(np.diff(t)))), 1)
    return DriveLog(
        _average_blocks(t, block_size),
        _average_blocks(yaw_rate, block_size),
        _resample_optional_column(t, roll, block_size),
        _resample_optional_column(t, throttle, block_size),
        DEFAULT_FLIP_ROLL,
    )


def _read_unit_row(reader: TableReader) -> dict[str, str]:
    """Return the first row by column if it has units, such as `ms,rad/s`, and otherwise nothing."""
    row = dict(zip(COLUMN_NAMES, next(reader.iter_rows(*COLUMN_NAMES), ()), strict=False))
    has_digit = any(character.isdecimal() for cell in row.values() for character in cell)
    return {} if has_digit else row


def _read_rows(reader: TableReader, skipped_row_count: int) -> FloatArray:
    """Return rows of time, yaw rate, roll and throttle, with NaN for a missing value of the last two."""
    rows: list[list[float]] = []
    for cells in islice(reader.iter_rows(*COLUMN_NAMES), skipped_row_count, None):
        row = [reader.parse_float(cell, name) for cell, name in zip(cells, COLUMN_NAMES, strict=True)]
        if math.isnan(row[1]):
            continue
        if math.isnan(row[0]):
            raise reader.create_row_error("the time is missing", "Give a time in each row with a yaw rate")
        if rows and row[0] < rows[-1][0]:
            raise reader.create_row_error(
                f"the time goes back from {rows[-1][0]:g} to {cells[0]!r}",
                "Give one drive, in order of time and without thousands separators",
            )
        if len(rows) == MAX_ROW_COUNT:
            raise InputError(f"{reader.path}: more than {MAX_ROW_COUNT:,} rows. Split it.")
        if not rows or row[0] > rows[-1][0]:
            rows.append(row)
    if len(rows) < MIN_ROW_COUNT:
        raise InputError(
            f"{reader.path}: only {len(rows)} rows have a yaw rate and a new time; at least {MIN_ROW_COUNT} "
            f"are required. Give {LOG_DESCRIPTION}."
        )
    return np.array(rows)


def _get_units_per_degree(heading: str) -> float:
    return math.pi / 180 if RADIANS.search(heading.lower()) else 1.0


def _infer_time_unit(path: Path, t: FloatArray) -> float:
    """Return the seconds per unit of `t`."""
    interval = float(np.median(np.diff(t)))
    for unit in TIME_UNITS.values():
        if MIN_SAMPLE_INTERVAL <= interval * unit <= MAX_SAMPLE_INTERVAL:
            return unit
    raise InputError(
        f"{path}: the time advances by {interval:g} per row, which in {', '.join(TIME_UNITS)} is not "
        f"{1 / MAX_SAMPLE_INTERVAL:g} to {1 / MIN_SAMPLE_INTERVAL:,g} rows a second. "
        "Name the right column with --time."
    )


def _average_blocks(values: FloatArray, block_size: int) -> FloatArray:
    """Downsample a fast log to the rate of readings for which the estimators are made."""
    block_count = len(values) // block_size
    return np.asarray(values[: block_count * block_size].reshape(block_count, block_size).mean(axis=1))


def _resample_optional_column(t: FloatArray, values: FloatArray, block_size: int) -> FloatArray | None:
    """Interpolate over NaN, and downsample. Return None if there is no value at all."""
    is_present = ~np.isnan(values)
    if not is_present.any():
        return None
    return _average_blocks(np.interp(t, t[is_present], values[is_present]), block_size)
