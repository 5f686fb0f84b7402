"""Loads the expected stock: a table of products with quantities, or of single items."""

import logging
import math
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from roundsman.inventory.geometry.transforms import MAX_COORDINATE
from roundsman.inventory.rfid.epc import CheckDigitError, RoundedCodeError, normalize_gtin, parse_epc_cell
from roundsman.inventory.rfid.sgtin import ItemKey, create_item_key, decode_sgtin
from roundsman.inventory.stock.headings import get_stock_columns, infer_read_columns
from roundsman.inventory.stock.summary import ColumnUsage, SkippedRow
from roundsman.inventory.stock.table_options import DEFAULT_TABLE_OPTIONS, TableOptions
from roundsman.storage.csv_io import unescape_cell
from roundsman.storage.table_reader import COUNT, TableReader

FRACTION = re.compile(r"\d*[.,](?!\d{3}$)0*+[1-9]\d*")  # three decimals may be a thousands group
THOUSANDS_SPACE = re.compile(r"(?<=\d)[\s'](?=\d{3}\b)")
TEXT_COLUMN_HINT = "Enter it again, with that column formatted as text"


class ExpectedItem(NamedTuple):
    """A row of a stock list: a single item if it has an `epc`. `x` and `y` are meters, or NaN."""

    gtin: str
    epc: str
    quantity: int
    name: str
    x: float
    y: float
    error: float = 0.0  # m RMS, if the position is an earlier count's estimate
    zone: str = ""


class ExpectedStock(NamedTuple):
    """A stock list."""

    items: list[ExpectedItem]
    skipped_rows: list[SkippedRow]
    column_usage: ColumnUsage


class _UnusableRowError(Exception):
    """The message is the `reason` of a `SkippedRow`."""


def load_expected_stock(path: Path, options: TableOptions = DEFAULT_TABLE_OPTIONS) -> ExpectedStock:
    """Load a stock list. Raises `InputError` if it is ambiguous or damaged, or has no usable row."""
    columns = get_stock_columns(options)
    table = TableReader(path, "a table of the expected stock", columns, ["epc", "gtin"], infer_read_columns)
    if not table.column_indices.keys() & {"epc", "quantity"}:
        raise table.create_column_error("quantity")
    items, skipped_rows = _parse_rows(table, list(columns))
    if not items and skipped_rows:
        raise table.create_row_error(
            f"no row is usable ({skipped_rows[-1].reason})", "Check --gtin-column and --quantity-column"
        )
    if not items:
        raise table.create_row_error("no stock is listed", "Export the list again, or leave --expected out")
    headings = {column: headings for column, headings in table.used_headings.items() if column != "handle"}
    return ExpectedStock(items, skipped_rows, ColumnUsage(file=path.name, headings=headings))


def _parse_rows(table: TableReader, columns: Sequence[str]) -> tuple[list[ExpectedItem], list[SkippedRow]]:
    items = []
    skipped_rows = []
    item_keys: set[ItemKey] = set()
    names_by_handle: dict[str, str] = {}
    for row in table.iter_rows(*columns):
        epc_cell, quantity_cell, name_cell, handle, x_cell, y_cell, error_cell, zone, *barcode_cells = row
        if not "".join((epc_cell, quantity_cell, name_cell, *barcode_cells)).strip():
            continue  # such as Shopify's row for a further image
        name = unescape_cell(name_cell)
        if handle:  # Shopify gives the title only with the first variant
            name = name or names_by_handle.get(handle, "")
            names_by_handle[handle] = name
        try:
            gtin, epc = _parse_codes(table, epc_cell, barcode_cells)
            quantity = _parse_quantity(table, unescape_cell(quantity_cell), is_single_item=bool(epc))
        except _UnusableRowError as error:
            skipped_rows.append(SkippedRow(row=table.row_number, name=name, reason=str(error)))
            continue
        if epc:
            item_key = create_item_key(epc)
            if not quantity or item_key in item_keys:
                continue
            item_keys.add(item_key)
        position = parse_position(table, x_cell, y_cell, error_cell)
        items.append(ExpectedItem(gtin, epc, quantity, name, *position, zone and unescape_cell(zone)))
    return items, skipped_rows


def _parse_codes(table: TableReader, epc_cell: str, barcode_cells: Sequence[str]) -> tuple[str, str]:
    """Return the row's GTIN and EPC, of which one may be empty."""
    try:
        epc = parse_epc_cell(epc_cell) if epc_cell.strip() else ""
    except ValueError as error:
        raise table.create_row_error(str(error), TEXT_COLUMN_HINT) from None
    encoded_gtin, _ = decode_sgtin(epc)
    if encoded_gtin:
        return encoded_gtin, epc
    try:
        return _parse_barcodes(table, barcode_cells), epc
    except _UnusableRowError:
        if epc:
            return "", epc
        raise


def _parse_barcodes(table: TableReader, cells: Sequence[str]) -> str:
    """Return the one GTIN in a row's barcode `cells`. Raises `_UnusableRowError` if there is none."""
    indices_by_gtin: dict[str, int] = {}
    skip_reason = "no barcode"
    for index, cell in enumerate(cells):
        if not cell.strip():
            continue
        try:
            indices_by_gtin[normalize_gtin(cell)] = index
        except ValueError as error:
            # A barcode column may hold the shop's own codes. In a GTIN column, such a code is mistyped.
            heading = table.used_headings["gtin"][index]
            is_mistyped = isinstance(error, CheckDigitError) and heading.lower() == "gtin"
            if is_mistyped or isinstance(error, RoundedCodeError):
                raise table.create_row_error(str(error), TEXT_COLUMN_HINT) from None
            skip_reason = str(error)
    if not indices_by_gtin:
        raise _UnusableRowError(skip_reason)
    if len(indices_by_gtin) > 1:
        headings = " and ".join(
            repr(table.used_headings["gtin"][index]) for index in indices_by_gtin.values()
        )
        raise table.create_row_error(
            f"the columns {headings} give different GTINs", "Choose one with --gtin-column"
        )
    return next(iter(indices_by_gtin))


def _parse_quantity(table: TableReader, text: str, is_single_item: bool) -> int:
    if is_single_item and not text:
        return 1
    if not is_single_item and COUNT.fullmatch(text):
        return table.parse_count(text, "quantity")
    if not is_single_item and (not re.search(r"\d", text) or FRACTION.fullmatch(text)):
        raise _UnusableRowError(f"quantity {text[:40]!r} is not a whole number" if text else "no quantity")
    text = THOUSANDS_SPACE.sub("", text)
    if table.parse_float(text, "quantity") < 0:  # stock systems go below zero when a sale is booked first
        logging.warning("%s, row %d: quantity = %s is taken as 0.", table.path, table.row_number, text)
        return 0
    quantity = table.parse_count(text, "quantity")
    if is_single_item and quantity > 1:
        raise table.create_row_error(f"quantity = {quantity} in a row with an EPC", "An EPC is one item")
    return quantity


def parse_position(
    table: TableReader, x_cell: str, y_cell: str, error_cell: str
) -> tuple[float, float, float]:
    """Return x and y, both NaN unless both are given, and the error, which defaults to 0."""
    if not (x_cell or y_cell):
        return math.nan, math.nan, 0.0
    x, y = table.parse_float(x_cell, "x"), table.parse_float(y_cell, "y")
    if not math.isfinite(x + y):
        return math.nan, math.nan, 0.0
    if max(abs(x), abs(y)) > MAX_COORDINATE:
        raise table.create_row_error(f"x, y = {x:g}, {y:g} is beyond {MAX_COORDINATE:g} m", "Give meters")
    error = table.parse_float(error_cell, "error") if error_cell else 0.0
    return x, y, error if error > 0 else 0.0
