"""Finds the sheet, the header row and the delimiter of a table."""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from roundsman.errors import InputError
from roundsman.storage.csv_io import DELIMITERS, rank_delimiters, split_row
from roundsman.storage.table_columns import Column
from roundsman.storage.table_sources import TableSource, load_table_sources

MAX_HEADER_ROW = 50
MIN_SAMPLE_ROW_COUNT = 10
MAX_LINE_LENGTH = 100_000
COLUMN_MATCH_SCORE = 1000  # per recognized column; each cell scores 1, which breaks ties
COMMENT_PREFIXES = ("//", "#", "sep=")
TAG_CODE = re.compile(r"[0-9A-F]{12}|[0-9]E\+|([0-9A-F]{2,4}[ :-]){6}", re.IGNORECASE)

type ColumnInference = Callable[[list[list[str]]], dict[str, list[int]]]
"""Takes the first rows of a file with no header, and returns the candidate indices of each column."""


class TableSchema(NamedTuple):
    """What a file is expected to contain."""

    description: str  # for error messages, such as "a reader's export"
    columns: Mapping[str, Column]
    key_columns: Sequence[str]  # at least one must be present
    infer_columns: ColumnInference | None  # None if a header is required


class TableLayout(NamedTuple):
    """How to read the rows of a table."""

    source: TableSource
    skipped_line_count: int  # before the first data row
    delimiter: str
    headings: list[str]  # "1", "2" and so on if the file has no header
    sample_rows: list[list[str]]
    inferred_indices: dict[str, list[int]] | None = None  # None if the file has a header

    def find_column_indices(self, name: str, column: Column) -> list[int]:
        """Return the best candidates for the column `name`."""
        if self.inferred_indices is not None and column.heading is None:
            return self.inferred_indices.get(name, [])
        return _match_headings(column, self.source, self.headings, self.sample_rows)


def detect_layout(path: Path, schema: TableSchema) -> TableLayout:
    """Return the layout of the table in `path`. Raises `InputError` unless exactly one sheet fits."""
    layouts = []
    first_line = ""
    for source in load_table_sources(path):
        with source.open_text() as file:
            lines = [file.readline(MAX_LINE_LENGTH) for _ in range(MAX_HEADER_ROW + MIN_SAMPLE_ROW_COUNT)]
        first_line = first_line or next(filter(_has_content, lines), "")
        header_layout = _detect_header_layout(source, lines, schema)
        layout = _detect_headerless_layout(source, lines, schema, header_layout) or header_layout
        if layout:
            layouts.append(layout)
    if not layouts:
        raise _create_missing_header_error(path, schema, first_line)
    if len(layouts) > 1:
        names = " and ".join(repr(layout.source.sheet_name) for layout in layouts)
        raise InputError(f"{path}: the sheets {names} each have the required columns. Save one by itself.")
    return layouts[0]


def _detect_header_layout(source: TableSource, lines: list[str], schema: TableSchema) -> TableLayout | None:
    """Return the layout whose header row and delimiter match the most columns. A title may match some."""
    best_score = 0
    best_header = None
    for line_number, line in enumerate(lines[: 1 if source.is_json else MAX_HEADER_ROW], 1):
        for delimiter in DELIMITERS:
            cells = split_row(line, delimiter)
            score = _score_header(source, cells, schema)
            if score > best_score:
                best_score = score
                best_header = (line_number, delimiter, cells)
    if best_header is None:
        return None
    line_number, delimiter, headings = best_header
    sample_lines = list(filter(_has_content, lines[line_number:]))
    if sample_lines:
        delimiter = _select_row_delimiter(sample_lines[0], delimiter, len(headings))
    sample_rows = [split_row(line, delimiter) for line in sample_lines]
    return TableLayout(source, line_number, delimiter, headings, sample_rows)


def _score_header(source: TableSource, cells: list[str], schema: TableSchema) -> int:
    """Return how well `cells` fit as the header, or 0 if they have no key column."""
    if not any(_match_headings(schema.columns[name], source, cells) for name in schema.key_columns):
        return 0
    match_count = sum(1 for column in schema.columns.values() if _match_headings(column, source, cells))
    return COLUMN_MATCH_SCORE * match_count + len(cells)


def _select_row_delimiter(first_row: str, header_delimiter: str, column_count: int) -> str:
    """Return the delimiter of the data rows. Impinj ItemTest's header has commas, whatever its rows have."""
    if column_count > 1:
        for delimiter in header_delimiter + DELIMITERS:
            if len(split_row(first_row, delimiter)) == column_count:
                return delimiter
    return header_delimiter


def _detect_headerless_layout(
    source: TableSource, lines: list[str], schema: TableSchema, header_layout: TableLayout | None
) -> TableLayout | None:
    """Return the layout of a file with no header, or None. Comments and a title may precede its rows."""
    content_indices = [
        index
        for index, line in enumerate(lines)
        if _has_content(line) and not line.startswith(COMMENT_PREFIXES)
    ]
    if schema.infer_columns is None or source.is_json or not content_indices:
        return None
    if header_layout and header_layout.skipped_line_count <= content_indices[0]:
        return None  # the header is a comment, as in Impinj ItemTest files
    start_indices = content_indices[:1]
    if not header_layout:
        start_indices += _find_title_end(lines, content_indices)
    for start_index in start_indices:
        for delimiter in (*rank_delimiters(lines[start_index]), " "):
            rows = [split_row(lines[index], delimiter) for index in content_indices if index >= start_index]
            inferred_indices = schema.infer_columns(rows)
            if inferred_indices.keys() & schema.key_columns:
                headings = [str(index + 1) for index in range(max(map(len, rows)))]
                return TableLayout(source, start_index, delimiter, headings, rows, inferred_indices)
    return None


def _find_title_end(lines: list[str], content_indices: list[int]) -> list[int]:
    """Return the index of the first line after a title, if any. A title has no codes and ends at a gap."""
    for previous_index, index in pairwise(content_indices):
        if index > previous_index + 1:
            return [] if TAG_CODE.search("".join(lines[:index])) else [index]
    return []


def _match_headings(
    column: Column, source: TableSource, headings: list[str], sample_rows: Sequence[list[str]] = ()
) -> list[int]:
    """Return the indices of `column`. A JSON key path matches by its last key, unless it is named in full."""
    if source.is_json and column.heading not in headings:
        headings = [key_path.rpartition(".")[2] for key_path in headings]
    return column.find_indices(headings, sample_rows)


def _has_content(line: str) -> bool:
    return bool(line.strip('\r\n\t ,;|"'))


def _create_missing_header_error(path: Path, schema: TableSchema, first_line: str) -> InputError:
    columns = {name: schema.columns[name] for name in schema.key_columns}
    expected_headings = " or ".join(column.heading or name for name, column in columns.items())
    options = " or ".join(column.option for column in columns.values() if column.option)
    excerpt = f" It begins {first_line.strip()[:200]!r}." if first_line else ""
    option_hint = f", or name the column with {options}" if options else ""
    return InputError(
        f"{path}: no column is headed {expected_headings} in the first {MAX_HEADER_ROW} rows.{excerpt} "
        f"Give {schema.description}{option_hint}."
    )
