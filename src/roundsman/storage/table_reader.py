"""Reads named columns from a user's CSV file, workbook or JSON log."""

import csv
import math
import re
import string
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import batched, islice
from operator import itemgetter
from pathlib import Path

from roundsman.errors import InputError
from roundsman.storage.csv_io import parse_number
from roundsman.storage.regular_rows import Cells, IrregularRowsError, RegularRows
from roundsman.storage.table_columns import Column, TiePolicy
from roundsman.storage.table_layout import ColumnInference, TableSchema, detect_layout

BATCH_ROW_COUNT = 500  # few enough to stay in the processor's cache
BATCH_CHARACTER_COUNT = 400_000
COUNT = re.compile(r"([0-9]{1,9})([.,](0{1,2}|0{4,}))?")  # three zeros may be a thousands group
MISSING_VALUES = ("", "nan", "n/a")
FOOTER_LABELS = {"total", "totals", "grand total", "sum", "average", "mean"}
BRACKETED_UNIT = re.compile(r"[(\[]\s*(.*?)\s*[)\]]")
METER_SPELLINGS = ("metres", "meters", "m")
UNITS_BY_COLUMN = {"x": METER_SPELLINGS, "y": METER_SPELLINGS, "seconds": ("seconds", "s", "sec", "secs")}


class TableReader:
    """Locates `columns` in the file at `path`, and iterates over its data rows. Raises `InputError`.

    `description` names the expected file in error messages. `columns` maps each name to a `Column` or to its
    `patterns`, and at least one of `key_columns` must be present. The file has no header if `infer_columns`
    finds a key column in its first row. With `allow_truncation`, an incomplete last line is ignored.

    `column_indices` has the indices of each column that is present, usually one.
    `row_number` is the current row, counted from 1.
    """

    def __init__(
        self,
        path: Path,
        description: str,
        columns: Mapping[str, Column | Sequence[str]],
        key_columns: Sequence[str],
        infer_columns: ColumnInference | None = None,
        allow_truncation: bool = False,
    ) -> None:
        self.path = path
        self.row_number = 0
        self._allow_truncation = allow_truncation
        self._current_cells: list[str] = []
        columns_by_name = {
            name: column if isinstance(column, Column) else Column(tuple(column))
            for name, column in columns.items()
        }
        self._schema = TableSchema(description, columns_by_name, key_columns, infer_columns)
        with self._translate_errors():
            self._layout = detect_layout(path, self._schema)
        self._row_offset = 0 if self._layout.source.is_json else self._layout.skipped_line_count
        self.row_number = self._row_offset
        candidates = {name: self._resolve_column(name) for name in columns}
        self.column_indices = {name: indices for name, indices in candidates.items() if indices}

    @property
    def used_headings(self) -> dict[str, list[str]]:
        """The headings of each column in `column_indices`."""
        prefix = "" if self._layout.inferred_indices is None else "column "
        return {
            name: [prefix + self._layout.headings[index].strip() for index in indices]
            for name, indices in self.column_indices.items()
        }

    def add_heading(self, name: str, heading: str) -> None:
        """Give the column `name` a further cell in each row, if the file has exactly that `heading`."""
        if heading in self._layout.headings:
            self.column_indices[name] = [*self.column_indices[name], self._layout.headings.index(heading)]

    def iter_rows(self, *columns: str, first_line: int = 0) -> Iterator[tuple[str, ...]]:
        """Yield the cells of two or more `columns` in each data row, and update `row_number`.

        An absent column gives an empty cell, and one with several `column_indices` gives a cell for each.
        `first_line` is the number of lines to skip after the header.
        """
        layout = self._layout
        width = len(layout.headings)
        padding = [""] * (width + 1)  # absent columns read index `width`
        select_cells = itemgetter(
            *(index for name in columns for index in self.column_indices.get(name, [width]))
        )
        # Fast path: a full row that begins with a digit is data, unless the header begins with that digit.
        data_initials = set(string.digits)
        if layout.inferred_indices is None:
            data_initials.discard(layout.headings[0][:1])
        is_json = layout.source.is_json
        last_data_row = self.row_number
        with self._translate_errors(), layout.source.open_text() as file:
            lines: Iterable[str] = islice(file, layout.skipped_line_count + first_line, None)
            if self._allow_truncation:
                lines = (line for line in lines if line[-1] in "\r\n" or self._is_complete_line(line))
            reader = csv.reader(lines, delimiter=layout.delimiter, skipinitialspace=True, strict=True)
            for cells in reader:
                self.row_number = self._row_offset + first_line + reader.line_num
                self._current_cells = cells
                if is_json and self._get_filled_columns(cells).isdisjoint(self._schema.key_columns):
                    continue  # a log also has events of other types
                if (len(cells) == width and cells[0][:1] in data_initials) or self._is_data_row(cells):
                    last_data_row = self.row_number
                    cells += padding[len(cells) :]
                    yield select_cells(cells)
        self.row_number = last_data_row

    def iter_parsed_batches[Batch](
        self,
        parse_batch: Callable[[Sequence[Cells]], Batch],
        columns: Sequence[str],
        numeric_columns: Container[str],
    ) -> Iterator[Batch]:
        """Yield `parse_batch(cells by column)` for each batch of rows. It may see a row more than once.

        `parse_batch` must raise `InputError` for a row with no valid key, such as a footer or an empty row.
        The batch is then parsed again without such rows, and at last row by row, to name an error's row.
        One of `numeric_columns` may arrive as an array of its values.
        """
        line_count = 0
        with suppress(InputError, IrregularRowsError):
            for cells_by_column in self._iter_regular_batches(columns, numeric_columns):
                yield parse_batch(cells_by_column)
                line_count += len(cells_by_column[0])
                self.row_number = self._row_offset + line_count
            return
        parsed_row_count = 0
        for rows in batched(self.iter_rows(*columns, first_line=line_count), BATCH_ROW_COUNT):
            try:
                yield parse_batch(list(zip(*rows, strict=True)))
            except InputError:
                for row in islice(self.iter_rows(*columns, first_line=line_count), parsed_row_count, None):
                    parse_batch([[cell] for cell in row])
                raise
            parsed_row_count += len(rows)

    def _iter_regular_batches(
        self, columns: Sequence[str], numeric_columns: Container[str]
    ) -> Iterator[list[Cells]]:
        """Yield the cells of `columns`, up to the first batch that raises `IrregularRowsError`."""
        layout = self._layout
        with self._translate_errors(), layout.source.open_text() as file:
            for _ in range(layout.skipped_line_count):
                file.readline()
            while text := file.read(BATCH_CHARACTER_COUNT) + file.readline():
                rows = RegularRows(text, layout.delimiter, len(layout.headings))
                empty_cells = [""] * rows.row_count
                yield [
                    empty_cells if index is None else rows.get_cells(index, name in numeric_columns)
                    for name in columns
                    for index in self.column_indices.get(name, [None])
                ]

    def parse_count(self, cell: str, column: str) -> int:
        """Parse a non-negative integer in the current row."""
        match = COUNT.fullmatch(cell.strip())
        if not match:
            raise self.create_row_error(
                f"{column} = {cell[:40]!r} is not valid",
                "Give a whole number, 0 or more, with no thousands separator",
            )
        return int(match[1])

    def parse_float(self, cell: str, column: str) -> float:
        """Parse a number in the current row. Return NaN for one of `MISSING_VALUES`."""
        value = parse_number(cell)
        if math.isnan(value) and cell.strip().lower() not in MISSING_VALUES:
            raise self.create_row_error(f"{column} = {cell[:40]!r} is not a number", "Write only the number")
        return value

    def has_ambiguous_comma(self, column: str) -> bool:
        """Return whether the delimiter after `column` in the current row could be a decimal comma."""
        index = self.column_indices[column][0]
        cells = self._current_cells[index : index + 2]
        return self._layout.delimiter == "," and len(cells) == 2 and all(cell.isdecimal() for cell in cells)

    def create_row_error(self, problem: str, hint: str) -> InputError:
        """Return an error that names the file and the current row."""
        return InputError(f"{self.path}, row {self.row_number}: {problem}. {hint}.")

    def create_column_error(self, name: str) -> InputError:
        """Return the error for a column that the file does not have."""
        column = self._schema.columns[name]
        headings = ", ".join(heading.strip() for heading in self._layout.headings)
        return self.create_row_error(
            f"no column is headed {name if column.heading is None else repr(column.heading)}",
            f"Name one of these with {column.option}: {headings[:1000]}",
        )

    def _resolve_column(self, name: str) -> list[int]:
        """Return the indices of the column `name`, after applying its tie policy and checking its unit."""
        column = self._schema.columns[name]
        indices = self._layout.find_column_indices(name, column)
        if column.heading is not None and not indices:
            raise self.create_column_error(name)
        headings = [self._layout.headings[index].strip() for index in indices]
        if len(indices) > 1 and column.tie_policy is TiePolicy.REJECT:
            raise self._create_tie_error(name, headings)
        for heading in headings:
            self._check_unit(name, heading)
        return indices[:1] if column.tie_policy is TiePolicy.USE_FIRST else indices

    def _create_tie_error(self, name: str, headings: list[str]) -> InputError:
        option = self._schema.columns[name].option
        if option and len(set(headings)) > 1:
            return self.create_row_error(
                f"the columns {' and '.join(map(repr, headings))} could each be the {name}",
                f"Choose one with {option}",
            )
        return self.create_row_error(
            f"more than one column is headed {headings[0]}", "Keep one, with a row for each"
        )

    def _check_unit(self, name: str, heading: str) -> None:
        if name not in UNITS_BY_COLUMN:
            return
        unit = BRACKETED_UNIT.search(heading.lower())
        if unit and unit[1] not in UNITS_BY_COLUMN[name]:
            raise self.create_row_error(
                f"{heading} is in another unit", f"Give it in {UNITS_BY_COLUMN[name][0]}"
            )

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        description = self._schema.description
        try:
            yield
        except OSError as error:
            raise InputError(f"{self.path}: {error.strerror or error}. Give {description}.") from None
        except UnicodeError:
            raise InputError(f"{self.path}: mixed encodings. Give {description}, as CSV UTF-8.") from None
        except csv.Error as error:
            raise InputError(
                f"{self.path}, after row {self.row_number}: {error}. Check its quotes."
            ) from None

    def _is_complete_line(self, line: str) -> bool:
        return line[-1].isdecimal() and line.count(self._layout.delimiter) == len(self._layout.headings) - 1

    def _get_filled_columns(self, cells: list[str], first_index: int = 0) -> set[str]:
        return {
            name
            for name, indices in self.column_indices.items()
            if any(first_index <= index < len(cells) and cells[index].strip() for index in indices)
        }

    def _is_data_row(self, cells: list[str]) -> bool:
        """Return False for an empty row, a comment, a repeated header or a footer."""
        headings = self._layout.headings
        if not "".join(cells).strip() or cells[0].startswith("//") or cells == headings:
            return False
        if cells[0].strip(" :").lower() in FOOTER_LABELS and self._is_footer(cells):
            return False
        if "".join(cells[len(headings) :]).strip():
            raise self.create_row_error(
                f"{len(cells)} values under {len(headings)} headings",
                "Quote text that holds the separator; with decimal commas, separate with semicolons",
            )
        return True

    def _is_footer(self, cells: list[str]) -> bool:
        """Check a row that begins with one of `FOOTER_LABELS`, which may also name a product or a person."""
        filled_columns = self._get_filled_columns(cells, first_index=1)
        if "seconds" in filled_columns and cells[0].strip().lower() == "sum":
            raise self.create_row_error(
                "Sum may be a name or a row of totals", "Add an initial, or delete the row"
            )
        return filled_columns.isdisjoint({"epc", "gtin"})
