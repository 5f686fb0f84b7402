"""Writes the tables of a stock report as an Excel workbook."""

import io
from collections.abc import Iterator, Mapping
from pathlib import Path

from xlsxwriter import Workbook

from roundsman.inventory.reports.stock_tables import Table
from roundsman.inventory.stock.summary import StockSummary
from roundsman.storage.atomic import write_file_atomically

WORKBOOK_FILE = "stock.xlsx"
MAX_SHEET_ROW_COUNT = 1_048_575  # Excel's limit, less the header
MAX_COLUMN_WIDTH = 60  # characters
WIDTH_SAMPLE_COUNT = 1000  # rows


def write_stock_workbook(path: Path, summary: StockSummary, tables: Mapping[str, Table]) -> None:
    """Write a sheet for `summary` and for each table. Text cells are never formulas, numbers or links."""
    buffer = io.BytesIO()
    with Workbook(buffer, {"constant_memory": True}) as workbook:
        header_format = workbook.add_format({"bold": True, "bottom": 1})
        # With this number format, a code stays text when its cell is edited.
        text_format = workbook.add_format({"num_format": "@"})
        for name, table in _iter_sheets({"summary": _list_figures(summary), **tables}):
            sheet = workbook.add_worksheet(name)
            for column, (heading, cells) in enumerate(table.items()):
                width = max(len(str(cell)) for cell in (heading + "__", *cells[:WIDTH_SAMPLE_COUNT]))
                sheet.set_column(column, column, min(1.15 * width + 2, MAX_COLUMN_WIDTH))
                sheet.write_string(0, column, heading, header_format)
            row = 0
            for row, row_cells in enumerate(zip(*table.values(), strict=True), 1):
                for column, cell in enumerate(row_cells):
                    if isinstance(cell, str):
                        if cell:
                            sheet.write_string(row, column, cell, text_format)
                    elif cell is not None:
                        sheet.write_number(row, column, cell)
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, row, len(table) - 1)
            sheet.ignore_errors({"number_stored_as_text": "A1:XFD1048576"})
    write_file_atomically(path, buffer.getvalue())


def _list_figures(summary: StockSummary) -> Table:
    rows: list[tuple[str, object]] = [("valid", "yes" if summary.valid else "NO")]
    rows += [(problem.code.value, problem.message) for problem in summary.problems]
    rows += [(key, value) for key, value in summary if type(value) is int]
    rows += [(f"zone: {name}", count) for name, count in (summary.zones or {}).items()]
    rows += [(f"change: {name}", count) for name, count in (summary.changes or {}).items()]
    return {"figure": [key for key, _ in rows], "value": [value for _, value in rows]}


def _iter_sheets(tables: Mapping[str, Table]) -> Iterator[tuple[str, Table]]:
    """Yield each table, in numbered parts if it has more than `MAX_SHEET_ROW_COUNT` rows."""
    for name, table in tables.items():
        row_count = len(next(iter(table.values())))
        for number, start in enumerate(range(0, max(row_count, 1), MAX_SHEET_ROW_COUNT), 1):
            part = {heading: cells[start : start + MAX_SHEET_ROW_COUNT] for heading, cells in table.items()}
            yield name if number == 1 else f"{name} {number}", part
