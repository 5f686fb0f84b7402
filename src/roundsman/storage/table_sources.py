"""Presents text files, workbooks and JSON logs as delimited text."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import charset_normalizer
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from roundsman.errors import InputError

MAX_BYTES = 1_000_000_000
MAX_WORKBOOK_BYTES = 100_000_000
MAX_JSON_KEYS = 500
MAX_VECTOR_LENGTH = 4  # an array of up to this many numbers gives a column for each index
SPREADSHEET_DIGITS = 15  # significant digits that a spreadsheet keeps of a number
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_START = re.compile(r'\s*+\[?\s*+\{\s*+"')
WHITESPACE = re.compile(r"\s*")


class TableSource(NamedTuple):
    """`open_text` returns a new stream at each call. The headings of a JSON source are dotted key paths."""

    open_text: Callable[[], TextIO]
    sheet_name: str = ""
    is_json: bool = False


def load_table_sources(path: Path) -> list[TableSource]:
    """Return a source for each visible sheet of a workbook, or the single source of any other file."""
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    max_bytes = MAX_WORKBOOK_BYTES if is_workbook else MAX_BYTES
    if path.stat().st_size > max_bytes:
        raise InputError(f"{path}: larger than {max_bytes:,} bytes. Split it.")
    if path.is_fifo() or path.is_char_device():  # it is opened more than once
        raise InputError(f"{path}: a pipe or a device. Save its contents first, and give that file.")
    if is_workbook:
        return _load_sheets(path)
    open_text = partial(path.open, encoding=_detect_encoding(path), newline="")
    with open_text() as file:
        start = file.read(1000)
        if not JSON_START.match(start):
            return [TableSource(open_text)]
        return [TableSource(_convert_json(path, start + file.read()), is_json=True)]


def _detect_encoding(path: Path) -> str:
    # Without `cp_isolation` and `threshold`, short Western text is taken for an Asian code page or rejected.
    matches = charset_normalizer.from_bytes(
        path.read_bytes(),
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        threshold=1.0,
        preemptive_behaviour=False,
    )
    if not matches:
        raise InputError(f"{path}: not UTF-8, UTF-16 or Windows-1252 text. Save it as CSV UTF-8.")
    # `best()` ranks by language statistics, and decodes some short UTF-8 files as Windows-1252.
    encoding = max(matches, key=lambda match: match.multi_byte_usage).encoding
    return "utf_8_sig" if encoding == "utf_8" else encoding


def _load_sheets(path: Path) -> list[TableSource]:
    sources = []
    try:
        with CalamineWorkbook.from_path(path) as workbook:
            for sheet in workbook.sheets_metadata:
                if sheet.visible == SheetVisibleEnum.Visible and sheet.typ == SheetTypeEnum.WorkSheet:
                    cells = workbook.get_sheet_by_name(sheet.name, load_merged_cells=False)
                    rows = cells.to_python(skip_empty_area=False)
                    text = _join_rows(map(_format_workbook_cell, row) for row in rows)
                    sources.append(TableSource(partial(io.StringIO, text, newline=""), sheet.name))
    except CalamineError as error:
        raise InputError(f"{path}: not a readable workbook ({error}). Save it again, or as CSV.") from None
    return sources


def _format_workbook_cell(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return f"{value:.0f}" if abs(value) < 10**SPREADSHEET_DIGITS else f"{value:.14E}"
    return _format_cell(value)


def _format_cell(value: object) -> str:
    """Return `value` on one line, so that line numbers are row numbers."""
    return "" if value is None else " ".join(str(value).splitlines())


def _join_rows(rows: Iterable[Iterable[str]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer, delimiter="\t").writerows(rows)
    return buffer.getvalue()


def _convert_json(path: Path, text: str) -> Callable[[], TextIO]:
    """Return a function that opens the JSON `text` as a table with a column for each key path."""
    key_paths: dict[str, None] = {}  # an ordered set

    def iter_rows() -> Iterator[list[str]]:
        for record in (record for value in _iter_json_values(text) for record in _flatten_json(value, "")):
            key_paths.update(dict.fromkeys(record))
            if len(key_paths) > MAX_JSON_KEYS:
                raise InputError(f"{path}: more than {MAX_JSON_KEYS} JSON keys. Give an object for each row.")
            yield [_format_cell(record.get(key_path)) for key_path in key_paths]

    try:
        body = _join_rows(iter_rows())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: invalid JSON: {error}. Correct or remove that line.") from None
    header = _join_rows([map(_format_cell, key_paths)])
    return partial(io.StringIO, header + body, newline="")


def _iter_json_values(text: str) -> Iterator[Any]:
    """Yield each of the concatenated JSON values in `text`."""
    decoder = json.JSONDecoder()
    text = text.rstrip()
    index = 0
    while index < len(text):
        whitespace = WHITESPACE.match(text, index)
        value, index = decoder.raw_decode(text, whitespace.end() if whitespace else index)
        yield value


def _flatten_json(value: Any, prefix: str) -> list[dict[str, Any]]:
    """Return a record for each object of `value`. An object in an array inherits its parents' scalars."""
    if isinstance(value, list):
        return [record for element in value for record in _flatten_json(element, prefix)]
    if not isinstance(value, dict):
        return []
    fields: dict[str, Any] = {}
    children = []
    for key, child in value.items():
        if not isinstance(child, dict | list):
            fields[prefix + key] = child
            continue
        if _is_vector(child):
            fields |= {f"{prefix}{key}.{index}": number for index, number in enumerate(child)}
            continue
        records = _flatten_json(child, f"{prefix}{key}.")
        if len(records) == 1:
            fields |= records[0]
        else:
            children += records
    return [fields | child for child in children] or [fields]


def _is_vector(value: object) -> bool:
    if not isinstance(value, list) or len(value) > MAX_VECTOR_LENGTH:
        return False
    return all(isinstance(element, int | float) for element in value)
