import json
import re

import pytest
from support.stock_files import HAT_GTIN, SHIRT_EPC, SOCK_GTIN, write_file

from roundsman.errors import InputError
from roundsman.inventory.pipelines.stock_report import create_stock_report


def test_summary_file_has_format_version_and_figures(tmp_path):
    create_stock_report([write_file(tmp_path, SHIRT_EPC)], output_directory=tmp_path / "out")
    summary = json.loads((tmp_path / "out/summary.json").read_text())
    assert (summary["format"], summary["tags"]) == (1, 1)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("3.03E+12;1", "row 3: GTIN 3.03E+12 has been rounded by a spreadsheet"),
        ("3,03E+12;1", "row 3: GTIN 3,03E+12 has been rounded"),
        ("614141000013;1", "row 3: GTIN '614141000013' has the wrong check digit"),
        (f"{SOCK_GTIN};1.200", "row 3: quantity = '1.200'"),
    ],
)
def test_invalid_stock_list_error_names_row_and_creates_no_output(tmp_path, row, message):
    stock_list_path = write_file(tmp_path, f"gtin;quantity\n{HAT_GTIN};1\n{row}\n", "stock.csv")
    with pytest.raises(InputError, match=re.escape(message)):
        create_stock_report(
            [write_file(tmp_path, SHIRT_EPC)], stock_list_path, output_directory=tmp_path / "out"
        )
    assert not (tmp_path / "out").exists()
