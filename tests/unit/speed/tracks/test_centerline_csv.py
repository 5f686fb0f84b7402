import numpy as np
import pytest
from support.centerlines import ANGLES, ELLIPSE, ELLIPSE_CSV, ELLIPSE_ROWS, format_csv

from roundsman.errors import InputError
from roundsman.speed.tracks.centerline_csv import read_centerline_points

X, Y = ELLIPSE.T
ELEVATION = np.sin(3 * ANGLES)
SEMICOLON_CSV = ELLIPSE_CSV.replace(",", ";").replace(".", ",")

DIALECTS = {
    "comment_header": "# x_m,y_m\n" + ELLIPSE_CSV,
    "european_spreadsheet": "\ufeffClub circuit\r\n\r\nX (m);Y (m)\r\n" + SEMICOLON_CSV.replace("\n", "\r\n"),
    "swapped_columns": "# one\n# two\n# s_m; y_m; x_m\n" + "\n".join(f"0;{y};{x}" for x, y in ELLIPSE),
    "tabs_and_empty_rows": "x\ty\n" + ELLIPSE_CSV.replace(",", "\t").replace("\n", "\n\n") + "\n,,\n",
    "spaces": ELLIPSE_CSV.replace(",", "  "),
    "unicode_minus": "# Monza, Italy\n" + ELLIPSE_CSV.replace("-", "\N{MINUS SIGN}"),
    "unit_in_prose": "# Long straight, 0.2 km\n# x and y in metres\n" + ELLIPSE_CSV,
    "unit_in_other_column": "# s_m,x_ref_m,y_ref_m,width_mm\n"
    + "\n".join(f"0,{row},9" for row in ELLIPSE_ROWS),
    "unit_in_parentheses": "# x (meter),y (meter)\n" + ELLIPSE_CSV,
    "unit_in_brackets_with_spaces": "# y [m] x [m]\n" + "\n".join(f"{y} {x}" for x, y in ELLIPSE),
}
THREE_COLUMN_FILES = {
    "y_up": format_csv(X, np.full(len(X), 0.2), Y),
    "constant_first_column": format_csv(np.zeros(len(X)), X, Y),
    "y_up_with_elevation": "x,y,z\n" + format_csv(X, ELEVATION, Y),
    "z_up": "x,y,z\n" + format_csv(X, Y, ELEVATION),
    "time_column": format_csv(X, Y, 1e4 * ANGLES),
}


def read_points_text(directory, text):
    path = directory / "a track.csv"
    path.write_text(text, encoding="utf-8", newline="")
    return read_centerline_points(path)


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_same_points(tmp_path, dialect):
    np.testing.assert_array_equal(read_points_text(tmp_path, DIALECTS[dialect]), ELLIPSE)


@pytest.mark.parametrize("layout", THREE_COLUMN_FILES)
def test_ground_plane_is_selected_from_three_columns(tmp_path, layout):
    np.testing.assert_array_equal(read_points_text(tmp_path, THREE_COLUMN_FILES[layout]), ELLIPSE)


def test_possibly_straight_path_error_names_constant_column(tmp_path):
    with pytest.raises(InputError, match="column 2 is constant"):
        read_points_text(tmp_path, "0,0,1\n50,0,4\n100,0,2")


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1.0,oops", "'oops'"),
        ("nan,2", "'nan'"),
        ("#N/A,2", "'#N/A'"),
        ("1.0", "1 values"),
        ("1,5,2,5", "4 values"),
        (",2", "''"),
    ],
)
def test_invalid_point_error_names_row_and_cause(tmp_path, row, cause):
    with pytest.raises(InputError, match=rf"a track\.csv, row 12: {cause}"):
        read_points_text(tmp_path, "\n".join(["x,y", *ELLIPSE_ROWS[:10], row, *ELLIPSE_ROWS[10:]]))


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("# x_mm,y_mm", "in meters"),
        ("# x [inches],y [inches]", "in meters"),
        ("x,y\nmm,mm", "unit mm"),
        ("# x/cm,y/cm", "unit cm"),
        ("# pos_x_mm,pos_y_mm", "unit mm"),
        ("# Units: Millimetres\n# x,y", "unit millimetres"),
        ("# x (in),y (in)", "in meters"),
        ("# lat_deg,lon_deg", "in meters"),
        ("# Latitude,Longitude", "in meters"),
        ("lat,lon", "which columns"),
    ],
)
def test_header_with_other_unit_is_rejected(tmp_path, header, cause):
    with pytest.raises(InputError, match=cause):
        read_points_text(tmp_path, f"{header}\n{ELLIPSE_CSV}")


def test_decimal_commas_with_comma_delimiter_are_rejected(tmp_path):
    with pytest.raises(InputError, match="which columns"):
        read_points_text(tmp_path, ELLIPSE_CSV.replace(".", ","))
