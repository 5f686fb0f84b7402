"""`inventory count` on exports and stock lists, and the column options that it shares with `replay`."""

import json

import pytest
from support.cli_runner import inventory_cli
from support.stock_files import (
    SECOND_SHIRT_EPC,
    SHIRT_EPC,
    SHIRT_GTIN,
    SOCK_EPC,
    SOCK_UPC,
    TID,
    read_csv,
    write_file,
)


def create_count_arguments(directory, export, stock_list):
    export_path = write_file(directory, export, "reads.txt")
    stock_list_path = write_file(directory, stock_list, "stock.csv")
    return "count", export_path, "--expected", stock_list_path, "--out", directory / "out"


def test_count_merges_epc_list_and_aggregated_export_once_each(tmp_path):
    epc_list = write_file(tmp_path, f"{SHIRT_EPC}\n{SECOND_SHIRT_EPC}", "epcs.txt")
    aggregated_export = write_file(
        tmp_path, f"EPC,Read count,First seen\n{SHIRT_EPC},40,01/02/2027 10:00\n{TID},2,\n{SOCK_EPC},0,"
    )
    summary = inventory_cli.run_json(
        "count", epc_list, aggregated_export, epc_list, "--out", tmp_path / "out"
    )
    assert (summary["tags"], summary["reads"], summary["products"], summary["undecoded"]) == (3, 44, 1, 1)


@pytest.mark.parametrize(
    ("stock_list", "message", "option", "heading"),
    [
        (
            f"GTIN,Current Quantity A,Current Quantity B\n{SOCK_UPC},9,3",
            "A' and 'Cur",
            "--quantity-column",
            "current quantity b",
        ),
        (f"GTIN,Qty (cases)\n{SOCK_UPC},3", "Qty (cases)", "--quantity-column", "Qty (cases)"),
        (f"UPC,EAN,Qty\n{SOCK_UPC},96385074,3", "'UPC' and 'EAN'", "--gtin-column", "UPC"),
        (f"SKU,Qty\n{SOCK_UPC},3", "SKU", "--gtin-column", "SKU"),
    ],
)
def test_ambiguous_column_error_names_option_that_resolves_it(tmp_path, stock_list, message, option, heading):
    arguments = create_count_arguments(tmp_path, SHIRT_EPC, stock_list)
    error = inventory_cli.run_expecting_error(*arguments)
    assert message in error
    assert option in error
    assert "no column is headed" in inventory_cli.run_expecting_error(*arguments, option, "absent")
    assert inventory_cli.run_json(*arguments, option, heading)["expected"] == 3


@pytest.mark.parametrize(
    ("file_option", "content", "column_option"),
    [
        ("--expected", f"gtin,qty\n{SOCK_UPC},3", "--quantity-column"),
        ("--reads", f"epc\n{SHIRT_EPC}", "--time-column"),
    ],
)
def test_replay_applies_column_option(tmp_path, file_option, content, column_option):
    options = (file_option, write_file(tmp_path, content), column_option, "Absent", "--out", tmp_path / "out")
    assert "headed 'Absent'" in inventory_cli.run_expecting_error("replay", tmp_path / "bag", *options)


def test_unusable_stock_rows_are_skipped_and_reported(tmp_path):
    lines = [
        "Handle,Title,Barcode,Qty",
        f"a,Sock,{SHIRT_GTIN},1",
        "a,,,",
        f"a,,{SOCK_UPC},",
        "b,=Bag,,4",
        "c,Pin,P-1,2",
        "d,Tie,614141000013,1",
        f"e,Wool,{SOCK_UPC},1.5",
    ]
    summary = inventory_cli.run_json(*create_count_arguments(tmp_path, SHIRT_EPC, "\n".join(lines)))
    assert (summary["valid"], summary["expected"], summary["missing"]) == (True, 1, 0)
    skipped_rows = [(row["row"], row["name"]) for row in summary["skipped_rows"]]
    assert skipped_rows == [(4, "Sock"), (5, "=Bag"), (6, "Pin"), (7, "Tie"), (8, "Wool")]
    assert [problem["code"] for problem in summary["problems"]] == ["skipped_rows"]
    assert summary["columns"][-1]["headings"] == {"gtin": ["Barcode"], "quantity": ["Qty"], "name": ["Title"]}
    saved_rows = read_csv(tmp_path / "out/skipped_rows.csv")
    assert saved_rows[1] == {"row": "5", "name": "'=Bag", "reason": "no barcode"}
    assert "5 rows of stock.csv were left out" in (tmp_path / "out/stock.html").read_text()


@pytest.mark.parametrize(("export", "code"), [("epc\n", "no_tags"), (TID, "undecodable_epcs")])
def test_invalid_count_exits_1_and_reports_nothing_as_missing(tmp_path, export, code):
    arguments = create_count_arguments(tmp_path, export, f"gtin,quantity\n{SOCK_UPC},3")
    exit_code, stdout, _ = inventory_cli.run_in_process(*arguments)
    assert exit_code == 1
    assert stdout.startswith("The count is NOT VALID")
    assert "are missing" not in stdout

    output_directory = tmp_path / "out"
    summary = json.loads((output_directory / "summary.json").read_text())
    assert (summary["valid"], summary["missing"], summary["unverified"]) == (False, 0, 3)
    assert [problem["code"] for problem in summary["problems"]] == [code]
    assert read_csv(output_directory / "missing.csv") == []
    assert [row["why"] for row in read_csv(output_directory / "unverified.csv")] == ["not verified"]
    product = read_csv(output_directory / "products.csv")[-1]
    assert (product["expected"], product["missing"], product["unverified"]) == ("3", "0", "3")
    markup = (output_directory / "stock.html").read_text().split("<script")[0]
    assert "missing" not in markup.lower()
