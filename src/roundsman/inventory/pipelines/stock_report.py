"""Creates the stock report from run directories and reader exports."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from roundsman.errors import InputError
from roundsman.inventory.recording.earlier_count import load_earlier_count
from roundsman.inventory.recording.read_merger import collect_runs
from roundsman.inventory.reports.epcis import EPCIS_FILE, parse_location, write_epcis_document
from roundsman.inventory.reports.stock_report import STOCK_REPORT_FILE, write_stock_report
from roundsman.inventory.stock.expected_stock import load_expected_stock
from roundsman.inventory.stock.read_table import READS_FILE
from roundsman.inventory.stock.stock_changes import merge_earlier_counts
from roundsman.inventory.stock.stock_count import StockCount
from roundsman.inventory.stock.table_options import DEFAULT_TABLE_OPTIONS, TableOptions
from roundsman.inventory.stock.zones import load_zones
from roundsman.storage.run_directory import check_directory_empty, ensure_output_directory, write_summary

UNIX_STAMP_RANGE = (1e9, 1e10)  # s; other stamps are a simulator's time or an uptime


class ExportOptions(NamedTuple):
    """The files to write besides the page and the CSV files. `location` is the store's GLN or URI."""

    has_workbook: bool = False
    has_epcis: bool = False
    location: str | None = None


def create_stock_report(
    sources: Sequence[Path],
    stock_list_path: Path | None = None,
    run_directory: Path | None = None,
    output_directory: Path | None = None,
    clock_offset: float = 0.0,
    table_options: TableOptions = DEFAULT_TABLE_OPTIONS,
    zones_path: Path | None = None,
    previous_directories: Sequence[Path] = (),
    export_options: ExportOptions = ExportOptions(),
) -> dict[str, Any]:
    """Write the stock report of `sources`, and return the object that `inventory count --json` prints.

    `sources` are run directories and reader exports. `run_directory` is the run during which the exports were
    recorded, and `clock_offset` the seconds to add to their timestamps. `previous_directories` have earlier
    reports, oldest first. `output_directory` defaults to a new directory under runs/, and is not created if
    an input is invalid.
    """
    if output_directory:
        check_directory_empty(output_directory)
    if export_options.location and not export_options.has_epcis:
        raise InputError("--location is written to the EPCIS document. Give --epcis too, or omit it.")
    location = parse_location(export_options.location) if export_options.location else None
    zones = load_zones(zones_path) if zones_path else None
    expected_stock = load_expected_stock(stock_list_path, table_options) if stock_list_path else None
    earlier_counts = list(
        map(load_earlier_count, {path.resolve(): path for path in previous_directories}.values())
    )
    history = merge_earlier_counts(earlier_counts) if earlier_counts else None
    runs, problems = collect_runs(sources, run_directory, clock_offset, table_options)
    stock = StockCount(runs, expected_stock, problems, zones, history)
    del runs  # the reads are most of the memory

    output_directory = ensure_output_directory(output_directory, "count")
    title = ", ".join(source.resolve().name for source in sources)
    tables = write_stock_report(output_directory, stock, title)
    summary = stock.summarize()
    paths = {"folder": output_directory, "stock_report": output_directory / STOCK_REPORT_FILE}
    if export_options.has_workbook:
        from roundsman.inventory.reports.stock_workbook import WORKBOOK_FILE, write_stock_workbook

        paths["workbook"] = output_directory / WORKBOOK_FILE
        write_stock_workbook(paths["workbook"], summary, tables)
    if export_options.has_epcis:
        paths["epcis"] = output_directory / EPCIS_FILE
        write_epcis_document(paths["epcis"], stock, _find_end_time(stock, sources), location)
    values = summary.model_dump(mode="json")
    write_summary(output_directory, values)
    return values | {key: str(path) for key, path in paths.items()}


def _find_end_time(stock: StockCount, sources: Sequence[Path]) -> float:
    """Return the Unix time of the robots' last pose or, without one, of the last change to the reads."""
    stamps = np.concatenate([[], *(trajectory.stamps for trajectory, _ in stock.trajectories)])
    stamps = stamps[(stamps > UNIX_STAMP_RANGE[0]) & (stamps < UNIX_STAMP_RANGE[1])]
    if len(stamps):
        return float(stamps.max())
    return max((source / READS_FILE if source.is_dir() else source).stat().st_mtime for source in sources)
