import pytest

from roundsman.errors import InputError
from roundsman.speed.pipelines.lap_time_table import read_lap_time_table


def read_table(tmp_path, text):
    path = tmp_path / "times.csv"
    path.write_text(text, encoding="utf-8")
    return list(read_lap_time_table(path))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("A,10:44", "not a valid lap time"),
        ("A,-3", "not a valid lap time"),
        ("A,", "not a valid lap time"),
        ("A,10,44", "3 values"),
        (",9", "name"),
    ],
)
def test_invalid_row_error_names_row(tmp_path, row, message):
    with pytest.raises(InputError, match=f"row 2: .*{message}"):
        read_table(tmp_path, f"name,seconds\n{row}")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name,seconds,flipped\nA,12,1", "decimal comma"),
        ("name,time,time\nA,14.0,12.0", "more than one column"),
        ("name,time (min)\nA,0.9", "another unit"),
        ("name,time\nA,0.000143", "not a valid lap time"),
        ("name,time\nA,12:40.0", "not a valid lap time"),
        ("name,seconds\nSum,9.0\nBo,13.1", "row 2: Sum may be a name"),
    ],
)
def test_ambiguous_table_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_table(tmp_path, text)
