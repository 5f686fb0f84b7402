import math
import re

import numpy as np
import pytest
from support.stock_files import write_file

from roundsman.errors import InputError
from roundsman.inventory.stock.zones import load_zones

SQUARE = "[[0, 0], [10, 0], [10, 10], [0, 10]]"


def test_point_is_in_smallest_zone_or_near_one(tmp_path):
    text = f'\ufeff[Zones]\r\nFloor = {SQUARE}\r\n"Café" = [[1, 1], [3, 1], [3, 3], [1, 1]]'
    zones = load_zones(write_file(tmp_path, text))
    points = np.array([(2.5, 1.5), (5, 5), (10.5, 5), (13, 5), (math.nan, math.nan)])
    assert zones.get_names(zones.locate_points(points)) == ["Café", "Floor", "", "", ""]
    assert zones.get_names(zones.locate_points(points, 1.0)) == ["Café", "Floor", "Floor", "", ""]
    assert zones.find_index(" CAFE\u0301 ") == 1


@pytest.mark.parametrize(
    ("header", "expected"), [("", [0, 1]), ("stockrooms = []", []), ('stockrooms = ["food storage"]', [2])]
)
def test_stockrooms_are_listed_or_recognized_by_name(tmp_path, header, expected):
    lines = [
        f'"{name}" = {SQUARE}' for name in ("Stock_Room 2", "back-of-house", "Food storage", "Stockings")
    ]
    assert (
        load_zones(write_file(tmp_path, "\n".join([header, "[zones]", *lines]))).stockroom_indices == expected
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "zones is missing"),
        (f"[zones]\nSales floor = {SQUARE}", "not valid TOML"),
        ("[zones]\nA = [[0, 0], [1, 1]]", "zones.A"),
        ("[zones]\nA = [[0, 0], [1, 1], [nan, 0]]", "zones.A.2.0"),
        ("[zones]\nA = [[0, 0], [1, 1], [1, 0], [0, 1]]", "'A' crosses itself"),
        (f"[zones]\nA = {SQUARE}\na = {SQUARE}", "the same name"),
        (f"[zones]\nboundary = {SQUARE}", "Move it above"),
        (f"stockrooms = ['B']\n[zones]\nA = {SQUARE}", "'B', which is not under"),
        (f"format = 2\n[zones]\nA = {SQUARE}", "Upgrade"),
    ],
)
def test_invalid_file_error_names_the_cause(tmp_path, text, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_zones(write_file(tmp_path, text))
