import pytest
from support.stock_files import SECOND_SHIRT_EPC, SHIRT_EPC, TID, write_file

from roundsman.inventory.stock.expected_stock import load_expected_stock
from roundsman.inventory.stock.read_table import load_reads
from roundsman.inventory.stock.stock_count import StockCount
from roundsman.inventory.stock.tag_table import Run
from roundsman.inventory.verdict import Problem, ProblemCode


def summarize_count(directory, epcs, listed_epcs, problems=()):
    reads = load_reads(write_file(directory, "\n".join(epcs)), is_timed=False)
    expected_stock = None
    if listed_epcs:
        expected_stock = load_expected_stock(write_file(directory, "\n".join(["epc", *listed_epcs])))
    return StockCount([Run(reads)], expected_stock, problems).summarize()


def test_summary_keys_have_stored_order(tmp_path):
    keys = ["valid", "problems", "tags", "reads", "products", "undecoded", "placed", "columns", "outside"]
    reconciliation_keys = [
        "expected",
        "missing",
        "unverified",
        "never_near",
        "unexpected",
        "skipped_rows",
        "moved",
    ]
    assert list(summarize_count(tmp_path, [SHIRT_EPC], []).model_dump()) == keys
    assert (
        list(summarize_count(tmp_path, [SHIRT_EPC], [SHIRT_EPC]).model_dump()) == keys + reconciliation_keys
    )


def test_other_serial_of_listed_product_is_missing_and_unexpected(tmp_path):
    summary = summarize_count(tmp_path, [SECOND_SHIRT_EPC], [SHIRT_EPC, SHIRT_EPC])
    assert (summary.expected, summary.missing, summary.unexpected) == (1, 1, 1)


def test_epcs_that_differ_only_in_filter_value_are_one_item(tmp_path):
    epcs = [SHIRT_EPC, f"3034{SHIRT_EPC[4:]}", SECOND_SHIRT_EPC]
    summary = summarize_count(
        tmp_path, epcs, ["urn:epc:id:sgtin:0614141.812345.6789", f"3054{SHIRT_EPC[4:]}"]
    )
    assert (summary.tags, summary.reads) == (2, 3)
    assert (summary.expected, summary.missing, summary.unexpected) == (1, 0, 1)


@pytest.mark.parametrize(
    ("code", "expected"), [(ProblemCode.CONTACT, (True, 1, 0)), (ProblemCode.READER_FAULT, (False, 0, 1))]
)
def test_run_problem_decides_between_missing_and_unverified(tmp_path, code, expected):
    summary = summarize_count(tmp_path, [TID], [TID, SHIRT_EPC], [Problem(code=code, message="Fault.")])
    assert (summary.valid, summary.missing, summary.unverified) == expected
