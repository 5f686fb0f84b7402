"""Reading lap times that were typed into a CSV file."""

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from roundsman.speed.lap import LapOutcome
from roundsman.speed.pipelines.manual_session import normalize_name
from roundsman.speed.reports.lap_metrics import LapMetrics
from roundsman.speed.reports.summary import LEARNER_GROUP, PEOPLE_GROUP
from roundsman.storage.csv_io import unescape_cell
from roundsman.storage.table_reader import TableReader

COLUMN_HEADERS = {
    "name": ("name", "participant", "driver", "person", "student"),
    "seconds": ("seconds", "laptime", "laptimes", "time", "times", "finishtime", "finish"),
    "flipped": ("flipped", "flip", "flips", "failed", "failure", "failures", "derailed", "dnf"),
    "practice": ("practice", "practise", "practicelap", "practicelaps", "warmup"),
    "group": ("group", "kind", "type"),
}
GROUP_BY_VALUE = {
    "": PEOPLE_GROUP,
    "people": PEOPLE_GROUP,
    "person": PEOPLE_GROUP,
    "human": PEOPLE_GROUP,
    "learner": LEARNER_GROUP,
    "learning": LEARNER_GROUP,
}
TRUE_VALUES = ("1", "yes", "y", "true", "x")
FALSE_VALUES = ("", "0", "no", "n", "false")
FLIP_VALUES = ("flip", "flipped", "dnf", "x", "failed", "derailed")  # accepted instead of a time
MIN_LAP_TIME = 0.5  # s
MAX_LAP_TIME = 3600.0  # s
MAX_ROW_COUNT = 100_000
UNIT_SUFFIX = re.compile(r"\s*(s|sec|seconds)$")
# Only 0 or 1 minutes: 10:44 may mean seconds and hundredths.
UNAMBIGUOUS_MINUTES = re.compile("(00?:)?0?[01]")


class LapTimeRow(NamedTuple):
    name: str
    group: str
    lap: LapMetrics
    is_practice: bool


def read_lap_time_table(path: Path) -> Iterator[LapTimeRow]:
    """Yield one lap for each row. Raise an `InputError` that names the row if it is invalid or ambiguous."""
    table = TableReader(
        path, "a CSV file of names and lap times, or a run directory", COLUMN_HEADERS, ["seconds"]
    )
    if "name" not in table.column_indices:
        raise table.create_row_error("no column is headed name", "Add one: each participant is one sample")
    for row_count, cells in enumerate(table.iter_rows(*COLUMN_HEADERS), 1):
        if row_count > MAX_ROW_COUNT:
            raise table.create_row_error(f"more than {MAX_ROW_COUNT:,} laps", "Compare fewer")
        yield _parse_row(table, *cells)


def _parse_row(
    table: TableReader, name: str, seconds: str, flipped: str, practice: str, group: str
) -> LapTimeRow:
    has_name = any(character.isprintable() for character in name.strip())
    group_name = GROUP_BY_VALUE.get(group.strip().lower())
    if not has_name or group_name is None:
        raise table.create_row_error(
            f"name = {name!r}, group = {group!r}", "Give a name, and person or learner"
        )
    if table.has_ambiguous_comma("seconds"):
        raise table.create_row_error(
            f"{seconds} and the next value may be one time with a decimal comma",
            f"Separate with semicolons, or write {seconds}.0",
        )
    if _parse_boolean(table, flipped, "flipped") or seconds.strip().lower() in FLIP_VALUES:
        lap = LapMetrics(math.nan, LapOutcome.FLIPPED)
    else:
        lap = LapMetrics(_parse_lap_time(table, seconds), LapOutcome.FINISHED)
    is_practice = _parse_boolean(table, practice, "practice")
    return LapTimeRow(normalize_name(unescape_cell(name) or name), group_name, lap, is_practice)


def _parse_boolean(table: TableReader, cell: str, column: str) -> bool:
    value = cell.strip().lower()
    if value not in TRUE_VALUES + FALSE_VALUES:
        raise table.create_row_error(f"{column} = {cell[:40]!r}", "Write yes or no")
    return value in TRUE_VALUES


def _parse_lap_time(table: TableReader, cell: str) -> float:
    """Return the seconds in a cell such as `12.3`, `12,3 s` or `0:12.3`."""
    minutes, separator, seconds = UNIT_SUFFIX.sub("", cell.strip().lower()).rpartition(":")
    lap_time = table.parse_float(seconds, "seconds")
    if separator:
        is_unambiguous = UNAMBIGUOUS_MINUTES.fullmatch(minutes) and 0 <= lap_time < 60
        lap_time = lap_time + 60 * int(minutes[-1]) if is_unambiguous else math.nan
    if not MIN_LAP_TIME <= lap_time <= MAX_LAP_TIME:
        raise table.create_row_error(
            f"{cell[:40]!r} is not a valid lap time", "Give seconds, such as 12.3, or flip"
        )
    return lap_time
