"""Loads the items of an earlier stock report, for a comparison with it."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from roundsman.errors import InputError
from roundsman.inventory.rfid.epc import normalize_gtin, parse_epc_cell
from roundsman.inventory.rfid.sgtin import ItemKey, create_item_key
from roundsman.inventory.status import StopReason
from roundsman.inventory.stock.expected_stock import parse_position
from roundsman.inventory.stock.stock_changes import ChangeType, EarlierCount, KnownItem
from roundsman.storage.config_loader import read_json_model
from roundsman.storage.csv_io import unescape_cell
from roundsman.storage.run_directory import SUMMARY_FILE
from roundsman.storage.table_reader import TableReader

TAGS_FILE = "tags.csv"
CHANGES_FILE = "changes.csv"
CARRIED_CHANGES = (ChangeType.NOT_READ, ChangeType.NOT_COVERED, ChangeType.NOT_VERIFIED)
CARRIED_POSITION_ERROR = 1.0  # m; `CHANGES_FILE` does not have the error of an absent item's last position


class _Verdict(BaseModel):
    valid: bool | None = None  # absent from summaries of release 0.3.0
    stop_reason: str = StopReason.COMPLETE


def load_earlier_count(directory: Path) -> EarlierCount:
    """Load a run directory or the output of `count`. Raises `InputError` if it has no stock report."""
    if not (directory / TAGS_FILE).is_file():
        raise InputError(f"{directory}: no {TAGS_FILE} there. Give --previous a finished run or a count.")
    verdict = read_json_model(_Verdict, directory / SUMMARY_FILE)
    has_finished = verdict.stop_reason in (StopReason.COMPLETE, StopReason.END_OF_BAG)
    items = (
        dict(_iter_items(directory / CHANGES_FILE, "previous"))
        if (directory / CHANGES_FILE).is_file()
        else {}
    )
    items.update(_iter_items(directory / TAGS_FILE, ""))
    return EarlierCount(str(directory), has_finished if verdict.valid is None else verdict.valid, items)


def _iter_items(path: Path, position_prefix: str) -> Iterator[tuple[ItemKey, KnownItem]]:
    """Yield the rows of `TAGS_FILE`, or those of `CHANGES_FILE` that have one of `CARRIED_CHANGES`."""
    columns = {name: (name,) for name in ("epc", "gtin", "name", "error", "change", "absences")}
    columns |= {axis: (position_prefix + axis,) for axis in "xy"}
    table = TableReader(path, "a file that Roundsman wrote", columns, ["epc"])
    for epc_cell, gtin_cell, name, error_cell, change, absences, x_cell, y_cell in table.iter_rows(*columns):
        if change and change not in CARRIED_CHANGES:
            continue
        try:
            epc = parse_epc_cell(epc_cell)
            key = create_item_key(epc)
            gtin = key[0] or (gtin_cell and normalize_gtin(gtin_cell))
        except ValueError as error:
            raise table.create_row_error(str(error), "Use the file as Roundsman wrote it") from None
        x, y, position_error = parse_position(table, x_cell, y_cell, error_cell)
        position = (x, y, CARRIED_POSITION_ERROR if change else position_error)
        absence_count = table.parse_count(absences, "absences") if change else 0
        yield key, KnownItem(epc, gtin, name and unescape_cell(name), position, absence_count)
