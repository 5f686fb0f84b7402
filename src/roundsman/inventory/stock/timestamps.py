"""Parses the timestamps of reader exports."""

import re
from collections.abc import Callable, Iterable
from datetime import datetime, timedelta

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.errors import RoundsmanError
from roundsman.inventory.stock.table_options import DateOrder

YEAR_LAST = re.compile(r"(\d{1,2})([./-])(\d{1,2})\2(\d{4}|\d\d)(?!\d)", re.ASCII)
YEAR_FIRST = re.compile(r"(\d{4})[./-](\d{1,2})[./-](\d{1,2})", re.ASCII)
MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
NAMED_MONTH = re.compile(
    rf"(?:(\d{{1,2}})[ -])?({'|'.join(MONTH_NAMES)})[a-z]*\.?(?(1)| (\d{{1,2}})),?[ -](\d{{4}})",
    re.ASCII | re.IGNORECASE,
)
TIME_OF_DAY = re.compile(
    r"[\sT,]*(?P<hour>\d{1,2})(?P<rest>:\d\d(:\d\d([.,]\d+)?)?)\s*(?P<meridiem>[AP]M)?\s*"
    r"(?P<utc>UTC|GMT|Z)?(?P<offset>[+-]\d\d(:?\d\d)?)?",
    re.IGNORECASE,
)
TIME_WITHOUT_DATE = re.compile(r"\s*\d{1,2}:")
MAX_UNIX_SECONDS = 1e11  # a larger Unix time is in milliseconds, microseconds or nanoseconds
SERIAL_DATE_EPOCH = datetime(1899, 12, 30)  # day 0 of a spreadsheet's dates
MIN_SERIAL_DATE = 40_179  # 2010-01-01
MAX_SERIAL_DATE = 54_789  # 2050-01-01
MAX_SERIAL_DATE_SPAN = 31  # days; times in seconds, such as a reader's uptime, span more units than this
MINUTES_PER_DAY = 1440


class AmbiguousDateError(RoundsmanError, ValueError):
    """A date is valid with the day first and with the month first."""


def convert_to_seconds(unix_times: FloatArray) -> FloatArray:
    """Return `unix_times` in seconds. The unit of each is inferred from its magnitude."""
    seconds = unix_times
    while (seconds > MAX_UNIX_SECONDS).any():
        seconds = np.where(seconds > MAX_UNIX_SECONDS, seconds / 1000, seconds)
    return seconds


def has_serial_dates(times: FloatArray) -> bool:
    """Return whether `times` are a spreadsheet's days since `SERIAL_DATE_EPOCH`. NaN is ignored."""
    times = times[np.isfinite(times)]
    if not len(times) or times.min() < MIN_SERIAL_DATE or times.max() > MAX_SERIAL_DATE:
        return False
    has_time_of_day = (times % 1).any()
    return bool(has_time_of_day and np.ptp(times) <= MAX_SERIAL_DATE_SPAN)


def convert_serial_dates(serial_dates: FloatArray) -> FloatArray:
    """Return the Unix times of `serial_dates`, which are in local time. NaN stays NaN."""
    minutes, minute_fractions = np.divmod(serial_dates * MINUTES_PER_DAY, 1)
    # The UTC offset is constant within a minute, so each distinct minute is converted once.
    distinct_minutes, minute_indices = np.unique(
        np.nan_to_num(minutes, nan=MIN_SERIAL_DATE * MINUTES_PER_DAY), return_inverse=True
    )
    unix_times = np.array(
        [(SERIAL_DATE_EPOCH + timedelta(minutes=minute)).timestamp() for minute in distinct_minutes.tolist()]
    )
    return np.asarray(unix_times[minute_indices] + 60 * minute_fractions)


def join_date_and_time(date_cell: str, time_cell: str) -> str:
    """Return `time_cell`, preceded by `date_cell` if it is only a time of day. A date alone gives ""."""
    if not date_cell or (time_cell and not TIME_WITHOUT_DATE.match(time_cell)):
        return time_cell
    has_time_of_day = bool(time_cell) or ":" in date_cell
    return f"{date_cell.strip()} {time_cell.strip()}" if has_time_of_day else ""


def infer_date_order(cells: Iterable[str]) -> DateOrder | None:
    """Return the order of the first date in `cells` that has a day above 12, or None if there is none."""
    for cell in cells:
        match = YEAR_LAST.match(cell.strip())
        if match and max(int(match[1]), int(match[3])) > 12:
            return "day-first" if int(match[1]) > 12 else "month-first"
    return None


def parse_timestamp(text: str, get_date_order: Callable[[], DateOrder | None]) -> float:
    """Return the Unix time of a date and time, which is local if it has no zone. Raises `ValueError`."""
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        pass
    year, month, day, end_index = _parse_date(text, get_date_order)
    time = TIME_OF_DAY.fullmatch(text, end_index)
    if not time:
        raise ValueError(f"{text!r} has no valid time of day")
    hour = int(time["hour"])
    if time["meridiem"]:
        hour = hour % 12 + (12 if time["meridiem"].upper() == "PM" else 0)
    zone = time["offset"] or ("Z" if time["utc"] else "")
    return datetime.fromisoformat(f"{year:04}-{month:02}-{day:02}T{hour:02}{time['rest']}{zone}").timestamp()


def _parse_date(text: str, get_date_order: Callable[[], DateOrder | None]) -> tuple[int, int, int, int]:
    """Return the year, month and day with which `text` begins, and the index after them."""
    if match := YEAR_FIRST.match(text):
        return int(match[1]), int(match[2]), int(match[3]), match.end()
    if match := NAMED_MONTH.match(text):
        return int(match[4]), MONTH_NAMES.index(match[2].lower()) + 1, int(match[1] or match[3]), match.end()
    match = YEAR_LAST.match(text)
    if not match:
        raise ValueError(f"{text!r} does not begin with a date")
    first_number = int(match[1])
    second_number = int(match[3])
    year = int(match[4]) + (2000 if len(match[4]) == 2 else 0)
    date_order = get_date_order()
    if date_order is None and first_number != second_number:
        raise AmbiguousDateError(text)
    if date_order == "month-first":
        return year, first_number, second_number, match.end()
    return year, second_number, first_number, match.end()
