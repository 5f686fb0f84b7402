"""Reading centerline points in meters from a CSV file, whose header may be a comment or absent."""

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.storage.config_loader import read_text_file
from roundsman.storage.csv_io import detect_delimiter, parse_number, split_row

MAX_FILE_BYTES = 50_000_000
MAX_LINE_LENGTH = 10_000
MAX_COORDINATE = 1e9  # m
MAX_UNNAMED_COLUMN_COUNT = 4  # x, y and two track widths
DELIMITERS = ";\t,"  # a line with none of these is split at whitespace

# A column is the elevation if its extent is below this fraction of that of the other two. An unnamed third
# column may be a speed or a time, so it replaces only a constant column.
MAX_ELEVATION_FRACTION = 0.2
MAX_CONSTANT_FRACTION = 1e-6

SPREADSHEET_ERROR = re.compile(r'"?#(N/A|[A-Z/0]+[!?])')
WHITESPACE_DELIMITER = re.compile(r"\s++(?![(\[])")  # a unit in brackets belongs to its heading
AXIS_HEADING = re.compile(
    r"(?:pos_)?(?P<axis>[xyz])(?:_ref|_pos)?(?P<meters>[_ /(\[]*(?:in )?m(?:etres?|eters?)?[)\]]?)?"
)
UNSUPPORTED_HEADING = re.compile(r"[xy]([_ /(\[]+\w+\W?|mm|cm|km|px|in|ft)|lat(itude)?([_ (\[].*)?")
# A unit that follows a number, as in "Monza, 5.8 km", does not describe the columns.
UNSUPPORTED_UNIT = re.compile(
    r"(?<![a-z\d])(?<!\d )([mck]m|px|pixels?|ft|feet|inch(es)?|(milli|centi|kilo)met(re|er)s?)(?![a-z/])"
)


class _Layout(NamedTuple):
    delimiter: str | None
    column_count: int
    x_index: int = 0
    y_index: int = 1
    third_index: int | None = 2  # the column headed z or, in a file with no header, the third
    is_third_z: bool = False


def read_centerline_points(path: Path) -> FloatArray:
    """Return the [point, (x, y)] coordinates of `path` in its ground plane, in meters."""
    lines = read_text_file(path, "a CSV file of x and y in meters", MAX_FILE_BYTES).splitlines()
    preamble: list[str] = []
    layout: _Layout | None = None
    coordinates: list[tuple[float, float]] = []
    third_values: list[float] = []
    for row_number, line in enumerate(lines, 1):
        if not line.strip(' \t,;"'):
            continue
        location = f"{path}, row {row_number}"
        if layout is None:
            if not _is_data_row(line):
                preamble.append(line[:MAX_LINE_LENGTH].lower())
                continue
            layout = _detect_layout(preamble, line, location)
        elif _is_comment(line):
            continue
        cells = _split_cells(line, layout.delimiter)
        coordinates.append(_parse_point(cells, layout, location))
        if layout.third_index is not None and layout.third_index < layout.column_count:
            third_values.append(parse_number(cells[layout.third_index]))
    points = np.array(coordinates, np.float64).reshape(-1, 2)
    if layout is None or not third_values:
        return points
    return _select_ground_plane(path, points, np.array(third_values), layout)


def _is_comment(line: str) -> bool:
    return line.lstrip('" ').startswith("#") and not SPREADSHEET_ERROR.match(line)


def _is_data_row(line: str) -> bool:
    """Return whether `line` has at least two cells, with a number in one of the first two."""
    cells = _split_cells(line, detect_delimiter(line, DELIMITERS))
    if _is_comment(line) or len(cells) < 2:
        return False
    return not all(math.isnan(parse_number(cell)) for cell in cells[:2])


def _split_cells(line: str, delimiter: str | None) -> list[str]:
    """Return the stripped cells of `line`, without trailing empty ones."""
    parts = (
        split_row(line[:MAX_LINE_LENGTH], delimiter)
        if delimiter
        else WHITESPACE_DELIMITER.split(line.strip())
    )
    cells = [part.strip() for part in parts]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _detect_layout(preamble: list[str], first_row: str, location: str) -> _Layout:
    """Find the x and y columns from `preamble`, the lowercase lines before the first data row."""
    delimiter = detect_delimiter(first_row, DELIMITERS)
    column_count = len(_split_cells(first_row, delimiter))
    layout = None
    is_in_meters = False
    has_other_headings = False
    for line in preamble:
        line_delimiter = detect_delimiter(line, DELIMITERS)
        headings = [cell.lstrip("# ") for cell in _split_cells(line.lstrip("# "), line_delimiter)]
        indices, metric_axes = _find_axis_headings(headings)
        is_prose = line_delimiter is None and len(headings) != column_count
        if "x" in indices and "y" in indices and not is_prose:
            layout = _Layout(
                delimiter, column_count, indices["x"], indices["y"], indices.get("z"), "z" in indices
            )
            is_in_meters = {"x", "y"} <= metric_axes
        elif len(headings) > 1:
            has_other_headings |= not _is_comment(line) or any(map(UNSUPPORTED_HEADING.fullmatch, headings))

    unit = None if is_in_meters else UNSUPPORTED_UNIT.search("\n".join(preamble))
    if unit:
        raise InputError(
            f"{location}: the preceding lines mention the unit {unit[0]}. "
            "Give x and y in meters, with the headings x_m and y_m."
        )
    if layout is not None:
        return layout
    may_have_decimal_commas = column_count == 4 and "." not in first_row
    if has_other_headings or column_count > MAX_UNNAMED_COLUMN_COUNT or may_have_decimal_commas:
        raise InputError(
            f"{location}: cannot determine which columns are x and y in meters. Use the headings x_m and y_m."
        )
    return _Layout(delimiter, column_count)


def _find_axis_headings(headings: list[str]) -> tuple[dict[str, int], set[str]]:
    """Return the index of the last heading of each axis, and the axes whose heading states meters."""
    indices = {}
    states_meters = {}
    for index, heading in enumerate(headings):
        match = AXIS_HEADING.fullmatch(heading)
        if match:
            indices[match["axis"]] = index
            states_meters[match["axis"]] = bool(match["meters"])
    return indices, {axis for axis in indices if states_meters[axis]}


def _parse_point(cells: list[str], layout: _Layout, location: str) -> tuple[float, float]:
    expected_count = max(layout.column_count, layout.x_index + 1, layout.y_index + 1)
    if len(cells) != layout.column_count or len(cells) < expected_count:
        raise InputError(
            f"{location}: {len(cells)} values where {expected_count} are expected. "
            "Correct the row; with decimal commas, separate values with semicolons."
        )
    return _parse_coordinate(cells[layout.x_index], location), _parse_coordinate(
        cells[layout.y_index], location
    )


def _parse_coordinate(cell: str, location: str) -> float:
    value = parse_number(cell)
    if math.isnan(value) or abs(value) >= MAX_COORDINATE:
        raise InputError(f"{location}: {cell!r} is not a valid coordinate. Expected meters, such as 12.5.")
    return value


def _select_ground_plane(
    path: Path, points: FloatArray, third_values: FloatArray, layout: _Layout
) -> FloatArray:
    """Return `points` or, if one of their columns is the elevation (y-up), the other and `third_values`."""
    extents = np.ptp(points, axis=0)
    third_extent = np.ptp(third_values)  # NaN if a value is not a number
    fraction = MAX_ELEVATION_FRACTION if layout.is_third_z else MAX_CONSTANT_FRACTION
    has_elevation_column = extents.min() < fraction * min(third_extent, extents.max())
    if not (has_elevation_column and third_extent < MAX_COORDINATE):
        return points
    horizontal = points[:, extents.argmax()]
    steps = np.diff(horizontal)
    if (steps >= 0).all() or (steps <= 0).all():
        flat_index = (layout.x_index, layout.y_index)[extents.argmin()]
        raise InputError(
            f"{path}: column {flat_index + 1} is constant or nearly so. The path is straight, or lies in the "
            "other two columns. Keep only the two columns of the ground plane."
        )
    return np.column_stack([horizontal, third_values])
