"""CSV dialect detection, conversion of cells, and CSV output that is safe to open in a spreadsheet."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Container, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from roundsman.storage.atomic import write_file_atomically

DELIMITERS = ";\t,|"  # by priority: a comma beside a semicolon or a tab is a decimal separator
FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")
QUOTED_CHARACTER = re.compile(r'[",\r\n]')
NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)


def rank_delimiters(line: str, candidates: str = DELIMITERS) -> list[str]:
    """Return the `candidates` that occur in `line`, then the others, each group in its given order."""
    return sorted(candidates, key=lambda delimiter: delimiter not in line)


def detect_delimiter(line: str, candidates: str = DELIMITERS) -> str | None:
    """Return the first of `candidates` that occurs in `line`, or None."""
    delimiter = rank_delimiters(line, candidates)[0]
    return delimiter if delimiter in line else None


def split_row(line: str, delimiter: str) -> list[str]:
    """Return the cells of one `line`, unquoted and without leading spaces.

    Raises `csv.Error` if a cell is longer than `csv.field_size_limit()`.
    """
    return next(csv.reader([line.rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True), [])


def parse_number(cell: str) -> float:
    """Parse a number with a decimal point or comma. Return NaN if `cell` is not a finite number."""
    text = cell.strip().replace("\N{MINUS SIGN}", "-")
    value = float(text.replace(",", ".")) if NUMBER.fullmatch(text) else math.nan
    return value if math.isfinite(value) else math.nan


def unescape_cell(cell: str) -> str:
    """Return `cell` in NFC, without whitespace or the `="..."` or `'` that marks spreadsheet text."""
    text = unicodedata.normalize("NFC", cell.strip())
    if text.startswith('="') and text.endswith('"') and text[2:-1].isalnum():
        return text[2:-1]
    if text.startswith("'") and (text[1:].startswith(FORMULA_PREFIXES) or text[1:].isalnum()):
        return text[1:]
    return text


def escape_cell(text: str) -> str:
    """Prefix `text` with `'` if a spreadsheet would evaluate it as a formula."""
    return "'" + text if text.lstrip(" ").startswith(FORMULA_PREFIXES) else text


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Write a CSV file atomically, in UTF-8 with the byte-order mark that Excel needs to detect it."""
    buffer = io.StringIO()
    csv.writer(buffer).writerows(chain([header], rows))
    write_file_atomically(path, buffer.getvalue().encode("utf-8-sig"))


def write_csv_columns(
    path: Path, columns: Mapping[str, Sequence[object]], text_headings: Container[str]
) -> None:
    """As `write_csv`, for cells by heading, and faster. `escape_cell` is applied under `text_headings`.

    A column holds either text, or numbers of one type and None.
    """
    formatted_columns = [
        _format_column(cells, heading in text_headings) for heading, cells in columns.items()
    ]
    lines = chain([",".join(columns)], map(",".join, zip(*formatted_columns, strict=True)), [""])
    write_file_atomically(path, "\r\n".join(lines).encode("utf-8-sig"))


def _format_column(cells: Sequence[Any], is_user_text: bool) -> Iterable[str]:
    """Return `cells` as CSV fields. Each distinct value is converted once."""
    if not cells or (isinstance(cells[0], str) and "".join(cells).isalnum()):
        return cells
    fields = {}
    for cell in set(cells):
        field = "" if cell is None else escape_cell(cell) if is_user_text else str(cell)
        fields[cell] = '"{}"'.format(field.replace('"', '""')) if QUOTED_CHARACTER.search(field) else field
    return map(fields.__getitem__, cells)
