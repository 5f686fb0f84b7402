import pytest
from support.stock_files import (
    HAT_GTIN,
    SECOND_SHIRT_EPC,
    SHIRT_EPC,
    SHIRT_GTIN,
    SOCK_EPC,
    SOCK_GTIN,
    TID,
    read_csv,
    write_file,
)

from roundsman.inventory.reports.stock_report import write_stock_report
from roundsman.inventory.stock.expected_stock import load_expected_stock
from roundsman.inventory.stock.read_table import load_reads
from roundsman.inventory.stock.stock_count import StockCount
from roundsman.inventory.stock.tag_table import Run
from roundsman.inventory.verdict import Problem, ProblemCode

FORMULA_NAME = "=HYPERLINK(1)"
MARKUP_NAME = "</script><b>Hat"
STOCK_LIST = f"gtin,quantity,name\n{SHIRT_GTIN},1,{FORMULA_NAME}\n{HAT_GTIN},2,{MARKUP_NAME}\n{HAT_GTIN},1,\n"


def write_report(directory, problems=()):
    export_path = write_file(directory, "\n".join([SHIRT_EPC, SECOND_SHIRT_EPC, SOCK_EPC, TID]))
    expected_stock = load_expected_stock(write_file(directory, STOCK_LIST, "stock.csv"))
    stock = StockCount([Run(load_reads(export_path, is_timed=False))], expected_stock, problems)
    write_stock_report(directory, stock, "title")
    return stock


def test_products_file_has_quantities_by_gtin_and_escapes_formulas(tmp_path):
    summary = write_report(tmp_path).summarize()
    assert (summary.tags, summary.undecoded) == (4, 1)
    assert (summary.expected, summary.missing, summary.unexpected) == (4, 3, 2)
    assert [list(row.values()) for row in read_csv(tmp_path / "products.csv")] == [
        ["", "", "1", "0", "0", "0"],
        [SOCK_GTIN, "", "1", "0", "0", "1"],
        [HAT_GTIN, MARKUP_NAME, "0", "3", "3", "0"],
        [SHIRT_GTIN, "'" + FORMULA_NAME, "2", "1", "0", "1"],
    ]


def test_missing_items_without_trajectory_have_unknown_position(tmp_path):
    write_report(tmp_path)
    assert {row["why"] for row in read_csv(tmp_path / "missing.csv")} == {"place unknown"}


def test_tags_file_loads_as_stock_list(tmp_path):
    write_report(tmp_path)
    items = load_expected_stock(tmp_path / "tags.csv").items
    shirts = [(item.epc, item.name) for item in items if item.gtin == SHIRT_GTIN]
    assert shirts == [(SHIRT_EPC, FORMULA_NAME), (SECOND_SHIRT_EPC, FORMULA_NAME)]


@pytest.mark.parametrize("code", [ProblemCode.CONTACT, ProblemCode.READER_FAULT])
def test_page_escapes_names_and_problem_messages(tmp_path, code):
    write_report(tmp_path, [Problem(code=code, message="<b>Fault.")])
    page = (tmp_path / "stock.html").read_text()
    assert MARKUP_NAME not in page
    assert "&lt;b&gt;Fault." in page
