import math

import pytest

from roundsman.storage.csv_io import detect_delimiter, escape_cell, parse_number, split_row, unescape_cell


@pytest.mark.parametrize(
    ("line", "expected"),
    [("1,5;2,5", ";"), ("1,5\t2,5", "\t"), ("1.5,2.5", ","), ("1|2", "|"), ("1 2", None)],
)
def test_detect_delimiter_prefers_other_delimiters_to_comma(line, expected):
    assert detect_delimiter(line) == expected


def test_detect_delimiter_ignores_characters_outside_candidates():
    assert detect_delimiter("1|2", ";,") is None


def test_split_row_keeps_quoted_delimiter():
    assert split_row('1, "Sock, wool",\r\n', ",") == ["1", "Sock, wool", ""]


@pytest.mark.parametrize(("cell", "expected"), [(" 1,5 ", 1.5), ("\N{MINUS SIGN}.5", -0.5), ("2e3", 2000)])
def test_parse_number_accepts_decimal_point_and_comma(cell, expected):
    assert parse_number(cell) == expected


@pytest.mark.parametrize("cell", ["", "inf", "1e999", "1_000", "1.2.3"])
def test_parse_number_of_other_text_is_nan(cell):
    assert math.isnan(parse_number(cell))


@pytest.mark.parametrize("text", ["=SUM(A1)", "+1", "-1", "@name"])
def test_escape_cell_marks_formula_and_round_trips(text):
    assert escape_cell(text) == "'" + text
    assert unescape_cell(escape_cell(text)) == text
