import csv

import numpy as np
import pytest

from roundsman.storage.regular_rows import IrregularRowsError, RegularRows


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize("names", [("abc", "a c"), ("", "Café", "東京")])
def test_cells_equal_those_of_the_csv_module(line_end, names):
    rng = np.random.default_rng(0)
    numbers = [f"{rng.normal() * 10.0 ** rng.integers(9):.{rng.integers(7)}f}" for _ in range(200)]
    numbers += [".5", "-5.", "007", "1799366400123456"]
    lines = [f"{number};{rng.choice(names)};{number}{line_end}" for number in numbers]
    rows = RegularRows("".join(lines), ";", 3)
    for index, cells in enumerate(zip(*csv.reader(lines, delimiter=";"), strict=True)):
        assert rows.get_cells(index, is_numeric=False) == list(cells)
    assert rows.get_cells(2, is_numeric=True).tolist() == list(map(float, numbers))


@pytest.mark.parametrize(
    "cell", ["", "-", ".", "1.2.3", "1-2", "1e3", "1,5", "5 ", "\u22125", "9" * 300, "1\0"]
)
def test_column_with_another_notation_stays_text(cell):
    assert RegularRows(f"1;a\n{cell};b\n", ";", 2).get_cells(0, is_numeric=True) == ["1", cell]


@pytest.mark.parametrize("text", ["a,b", 'a,"b"\n', "a, b\n", "//a,b\n", "a,b,c\nd\n", "a\rb,c\n", "a,b\n\n"])
def test_irregular_rows_are_rejected(text):
    with pytest.raises(IrregularRowsError):
        RegularRows(text, ",", 2)
