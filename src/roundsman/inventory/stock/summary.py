"""The stock figures. Field names are the keys of `summary.json` and `--json`, in their order."""

from pydantic import BaseModel, Field

from roundsman.inventory.verdict import Problem

_OPTIONAL = Field(default=None, exclude_if=lambda value: value is None)


class ColumnUsage(BaseModel, frozen=True):
    """The headings that were used for each column of an input file."""

    file: str
    headings: dict[str, list[str]]


class SkippedRow(BaseModel, frozen=True):
    """A row of a stock list that has no usable barcode or quantity. `row` counts from 1."""

    row: int
    name: str
    reason: str


class StockSummary(BaseModel, frozen=True):
    """The verdict and the totals of a count."""

    valid: bool
    problems: list[Problem]
    tags: int
    reads: int
    products: int  # GTINs with at least one tag
    undecoded: int  # tags with no GTIN
    placed: int  # tags with an estimated position
    columns: list[ColumnUsage]
    outside: int = 0  # tags located outside the store, which no other figure but `reads` includes
    zones: dict[str, int] | None = _OPTIONAL  # tags in each zone
    restock: int | None = _OPTIONAL  # products in a stockroom and not on the sales floor
    changes: dict[str, int] | None = _OPTIONAL  # items by `change`, since the previous count


class ReconciledStockSummary(StockSummary, frozen=True):
    """The summary of a count with a stock list. Quantities are numbers of items."""

    expected: int
    missing: int  # unread items of a valid count
    unverified: int  # unread items of an invalid count
    never_near: int  # unread items whose listed position was not covered
    unexpected: int
    skipped_rows: list[SkippedRow]
    moved: int = 0  # items outside their listed zone, or far from their listed position
