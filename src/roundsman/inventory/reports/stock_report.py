"""Writes a `StockCount` as CSV files and as a page."""

from pathlib import Path

from roundsman.inventory.reports.stock_page import render_stock_page
from roundsman.inventory.reports.stock_tables import USER_TEXT_HEADINGS, Table, iter_tables
from roundsman.inventory.stock.stock_count import StockCount
from roundsman.storage.atomic import write_file_atomically
from roundsman.storage.csv_io import write_csv_columns

STOCK_REPORT_FILE = "stock.html"
VERDICT_TABLES = ("unverified", "outside", "restock")  # present or absent according to the reads


def write_stock_report(output_directory: Path, stock: StockCount, title: str) -> dict[str, Table]:
    """Write the CSV files and the page of `stock`, which is headed `title`. Return the tables by name."""
    tables = dict(iter_tables(stock))
    for name, table in tables.items():
        write_csv_columns(output_directory / f"{name}.csv", table, USER_TEXT_HEADINGS)
    for name in set(VERDICT_TABLES).difference(tables):
        (output_directory / f"{name}.csv").unlink(missing_ok=True)  # written before the run was resumed
    page = render_stock_page(stock, tables, title)
    write_file_atomically(output_directory / STOCK_REPORT_FILE, page.encode())
    return tables
