"""The user's choices for reading exports and stock lists."""

from typing import Literal, NamedTuple

type DateOrder = Literal["day-first", "month-first"]


class TableOptions(NamedTuple):
    """Each `_column` field is a heading, or a number from 1 in a headerless file. None means detection."""

    # Reader exports
    epc_column: str | None = None
    time_column: str | None = None
    count_column: str | None = None
    date_order: DateOrder | None = None
    # The stock list
    gtin_column: str | None = None
    quantity_column: str | None = None
    name_column: str | None = None
    expected_epc_column: str | None = None
    zone_column: str | None = None


DEFAULT_TABLE_OPTIONS = TableOptions()
