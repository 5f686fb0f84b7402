"""Tag reads as columns, loaded from a reader export or from a run's `reads.csv`."""

import math
import re
from collections.abc import Callable, Sequence
from copy import copy
from functools import cache, lru_cache, partial
from itertools import starmap
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.inventory.rfid.epc import normalize_epc, parse_base64_epc, parse_epc_cell
from roundsman.inventory.rfid.sgtin import SGTIN_96_LENGTH
from roundsman.inventory.stock.headings import get_read_columns, infer_read_columns
from roundsman.inventory.stock.summary import ColumnUsage
from roundsman.inventory.stock.table_options import DEFAULT_TABLE_OPTIONS, DateOrder, TableOptions
from roundsman.inventory.stock.timestamps import (
    AmbiguousDateError,
    convert_serial_dates,
    convert_to_seconds,
    has_serial_dates,
    infer_date_order,
    join_date_and_time,
    parse_timestamp,
)
from roundsman.inventory.stock.trajectory import PORT_COUNT
from roundsman.storage.csv_io import parse_number
from roundsman.storage.regular_rows import Cells
from roundsman.storage.run_directory import SETTINGS_FILE
from roundsman.storage.table_reader import TableReader

READS_FILE = "reads.csv"
NUMERIC_COLUMNS = frozenset({"time", "rssi", "antenna", "phase", "channel"})
PLAIN_NUMBER = re.compile(r"[0-9]{1,20}+\.?[0-9]*+")
# A tag event of Impinj's IoT interface has the EPC in base64, in hexadecimal, or both.
IMPINJ_BASE64_HEADING = re.compile(r"(.*\.)?tagInventoryEvent\.epc", re.IGNORECASE)
IMPINJ_HEX_HEADING = re.compile(rf"({IMPINJ_BASE64_HEADING.pattern})Hex", re.IGNORECASE)

type _Batch = tuple[IntArray, FloatArray, FloatArray, IntArray, IntArray, FloatArray]
"""The arrays of `ReadTable`, in its order."""


class ReadTable(NamedTuple):
    """Tag reads, with one element of each array per row."""

    epcs: list[str]  # distinct and normalized
    tag_indices: IntArray  # into `epcs`
    t: FloatArray  # s; NaN if unknown
    rssi: FloatArray  # dBm; NaN if unknown
    ports: IntArray  # antenna port; 0 if unknown
    read_counts: IntArray  # 1, unless the export aggregates the reads of a tag
    column_usages: tuple[ColumnUsage, ...] = ()  # one for each export
    phases: FloatArray | None = None  # (n, 2): phase and channel in the reader's units; NaN if unknown

    def select_rows(self, rows: BoolArray | IntArray) -> "ReadTable":
        """Return the table of `rows`, a mask or indices, without the EPCs that no longer occur."""
        kept_tags, tag_indices = np.unique(self.tag_indices[rows], return_inverse=True)
        return self._replace(
            epcs=[self.epcs[index] for index in kept_tags],
            tag_indices=tag_indices,
            t=self.t[rows],
            rssi=self.rssi[rows],
            ports=self.ports[rows],
            read_counts=self.read_counts[rows],
            phases=None if self.phases is None else self.phases[rows],
        )


def load_reads(path: Path, is_timed: bool, options: TableOptions = DEFAULT_TABLE_OPTIONS) -> ReadTable:
    """Load a reader export or a run's `READS_FILE`. Raises `InputError` if it is ambiguous or invalid.

    Times, RSSI, ports and phases are parsed only if `is_timed`, so an error in them does not prevent a plain
    count. `options` apply only to exports.
    """
    is_run_file = path.name == READS_FILE and path.with_name(SETTINGS_FILE).exists()
    columns = get_read_columns(DEFAULT_TABLE_OPTIONS if is_run_file else options, is_timed)
    table = TableReader(
        path, "a reader's export", columns, ["epc"], infer_read_columns, allow_truncation=is_run_file
    )
    hex_heading = IMPINJ_HEX_HEADING.fullmatch(table.used_headings["epc"][0])
    if hex_heading and options.epc_column is None:
        table.add_heading("epc", hex_heading[1])
    parser = _ReadParser(table, options.date_order, is_export=not is_run_file)
    # A time is joined to its date as text.
    numeric_columns = NUMERIC_COLUMNS - {"time"} if "date" in table.column_indices else NUMERIC_COLUMNS
    batches = table.iter_parsed_batches(parser.parse_batch, list(columns), numeric_columns)
    tag_indices, t, rssi, ports, read_counts, phases = map(
        np.concatenate, zip(_create_batch(0), *batches, strict=True)
    )
    reads = ReadTable(
        epcs=list(parser.indices_by_epc),
        tag_indices=tag_indices,
        t=t,
        rssi=rssi,
        ports=ports,
        read_counts=read_counts,
        column_usages=() if is_run_file else (ColumnUsage(file=path.name, headings=table.used_headings),),
        phases=phases if np.isfinite(phases.sum(axis=1)).any() else None,
    )
    if _is_last_epc_truncated(reads):
        raise table.create_row_error(
            "the last EPC is shorter than all others, so the file is truncated", "Remove that row"
        )
    if not is_run_file and has_serial_dates(reads.t):
        reads = reads._replace(t=convert_serial_dates(reads.t))
    return reads if reads.read_counts.all() else reads.select_rows(reads.read_counts > 0)


def concatenate_reads(tables: Sequence[ReadTable]) -> ReadTable:
    """Return the rows of all `tables`, with one tag index for each distinct EPC."""
    if len(tables) == 1:
        return tables[0]
    has_phases = any(table.phases is not None for table in tables)
    indices_by_epc: dict[str, int] = {}
    tag_indices = []
    for table in tables:
        new_indices = [indices_by_epc.setdefault(epc, len(indices_by_epc)) for epc in table.epcs]
        tag_indices.append(np.array(new_indices, np.int64)[table.tag_indices])
    return ReadTable(
        epcs=list(indices_by_epc),
        tag_indices=np.concatenate(tag_indices),
        t=np.concatenate([table.t for table in tables]),
        rssi=np.concatenate([table.rssi for table in tables]),
        ports=np.concatenate([table.ports for table in tables]),
        read_counts=np.concatenate([table.read_counts for table in tables]),
        column_usages=tuple(usage for table in tables for usage in table.column_usages),
        phases=np.concatenate(list(map(_get_phases, tables))) if has_phases else None,
    )


def select_evenly(tag_indices: IntArray, max_row_count: int) -> IntArray:
    """Return at most `max_row_count` evenly spaced rows of each tag. The rows are sorted."""
    row_counts = np.bincount(tag_indices)
    ranks = np.arange(len(tag_indices))
    if row_counts.max(initial=0) <= max_row_count:
        return ranks
    ranks -= (row_counts.cumsum() - row_counts)[tag_indices]
    strides = (row_counts + max_row_count - 1) // max_row_count
    return np.flatnonzero(ranks % strides[tag_indices] == 0)


def _is_last_epc_truncated(reads: ReadTable) -> bool:
    """Return whether the last row has a new EPC that is shorter than 96 bits and than all others."""
    if len(reads.epcs) < 2 or reads.tag_indices.argmax() != len(reads.tag_indices) - 1:
        return False
    return len(reads.epcs[-1]) < min(SGTIN_96_LENGTH, min(map(len, reads.epcs[:-1])))


def _get_phases(reads: ReadTable) -> FloatArray:
    return np.full((len(reads.t), 2), math.nan) if reads.phases is None else reads.phases


def _create_batch(row_count: int) -> _Batch:
    """Return single reads with no time, RSSI or port. The phases have no rows."""
    tag_indices, ports = np.zeros((2, row_count), np.int64)
    t, rssi = np.full((2, row_count), math.nan)
    return tag_indices, t, rssi, ports, np.ones(row_count, np.int64), np.empty((0, 2))


def _parse_cells(cells: Cells, parse_cell: Callable[[str], float]) -> FloatArray:
    return cells if isinstance(cells, np.ndarray) else np.fromiter(map(parse_cell, cells), float, len(cells))


class _ReadParser:
    """Converts batches of cells to numbers. Most cells repeat, so each conversion is memoized."""

    def __init__(self, table: TableReader, date_order: DateOrder | None, is_export: bool) -> None:
        self.indices_by_epc: dict[str, int] = {}
        self._table = table
        parse_hex_epc = parse_epc_cell if is_export else normalize_epc
        self._epc_parsers: list[Callable[[str], str]] = [
            parse_base64_epc if IMPINJ_BASE64_HEADING.fullmatch(heading) else parse_hex_epc
            for heading in table.used_headings["epc"]
        ]
        rssi_heading = "".join(table.used_headings.get("rssi", ()))
        self._rssi_units_per_dbm = 100 if "cdbm" in rssi_heading.lower() else 1
        self._get_date_order = cache(lambda: date_order or self._infer_date_order())
        self._get_tag_index = cache(self._register_epc)
        self._parse_rssi = cache(partial(table.parse_float, column="rssi"))
        self._parse_port = cache(partial(table.parse_float, column="antenna"))
        self._parse_number = lru_cache(2**16)(parse_number)
        self._parse_read_count = cache(lambda cell: table.parse_count(cell, "count") if cell.strip() else 1)

    def parse_batch(self, columns: Sequence[Cells]) -> _Batch:
        """Parse the columns of `get_read_columns`."""
        epc_columns = columns[: len(self._epc_parsers)]
        count_cells, *timed_columns = columns[len(self._epc_parsers) :]
        tag_indices, t, rssi, ports, read_counts, phases = _create_batch(len(count_cells))
        tag_indices[:] = np.fromiter(map(self._get_tag_index, *epc_columns), np.int64, len(count_cells))
        if any(count_cells):
            read_counts[:] = _parse_cells(count_cells, self._parse_read_count)
        if timed_columns:
            time_cells, date_cells, rssi_cells, port_cells, *phase_columns = timed_columns
            if any(date_cells):
                time_cells = list(map(join_date_and_time, date_cells, time_cells))
            t[:] = self._parse_times(time_cells)
            rssi[:] = _parse_cells(rssi_cells, self._parse_rssi) / self._rssi_units_per_dbm
            ports[:] = np.nan_to_num(_parse_cells(port_cells, self._parse_port)).clip(0, PORT_COUNT - 1)
            if "phase" in self._table.column_indices:
                phases = np.column_stack([_parse_cells(cells, self._parse_number) for cells in phase_columns])
        return tag_indices, t, rssi, ports, read_counts, phases

    def _register_epc(self, cell: str, fallback_cell: str = "") -> int:
        """Return the tag index of a row's EPC, which is the next free one if the EPC is new."""
        try:
            epc = (
                self._epc_parsers[1](fallback_cell)
                if fallback_cell and not cell
                else self._epc_parsers[0](cell)
            )
        except ValueError as error:
            raise self._table.create_row_error(
                str(error), "Export it again, with that column as text"
            ) from None
        return self.indices_by_epc.setdefault(epc, len(self.indices_by_epc))

    def _parse_times(self, cells: Cells) -> FloatArray:
        is_plain = isinstance(cells, np.ndarray) or all(map(PLAIN_NUMBER.fullmatch, cells))
        return convert_to_seconds(_parse_cells(cells, float if is_plain else cache(self._parse_time)))

    def _parse_time(self, cell: str) -> float:
        number = parse_number(cell)
        if not math.isnan(number) or not cell.strip():
            return number
        try:
            return parse_timestamp(cell.strip(), self._get_date_order)
        except AmbiguousDateError:
            raise self._table.create_row_error(
                f"the time {cell[:40]!r} may have the day or the month first",
                "Give --date-order day-first or --date-order month-first",
            ) from None
        except (ValueError, OverflowError):
            raise self._table.create_row_error(
                f"the time {cell[:40]!r} is not valid", "Write it as 2027-01-31T22:15:00.5+01:00"
            ) from None

    def _infer_date_order(self) -> DateOrder | None:
        # Iterating a copy preserves the original's `row_number`, which its error messages need.
        return infer_date_order(starmap(join_date_and_time, copy(self._table).iter_rows("date", "time")))
