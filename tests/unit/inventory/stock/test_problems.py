import pytest

from roundsman.inventory.stock.expected_stock import load_expected_stock
from roundsman.inventory.stock.read_table import load_reads
from roundsman.inventory.stock.stock_count import StockCount
from roundsman.inventory.stock.tag_table import Run
from roundsman.inventory.verdict import Problem


@pytest.mark.parametrize(
    ("read_count", "code", "is_valid"),
    [
        (50, "unreached_regions", False),
        (50, "partial_run", False),
        (95, "open_exit", True),
        (50, "contact", True),
    ],
)
def test_large_shortfall_with_coverage_gap_invalidates_count(tmp_path, read_count, code, is_valid):
    epcs = [f"E280{index:020X}" for index in range(100)]
    (tmp_path / "stock.csv").write_text("\n".join(["epc", *epcs]))
    (tmp_path / "reads.csv").write_text("\n".join(["epc", *epcs[:read_count]]))
    reads = load_reads(tmp_path / "reads.csv", is_timed=False)
    count = StockCount(
        [Run(reads)], load_expected_stock(tmp_path / "stock.csv"), [Problem(code=code, message="Text.")]
    )
    assert count.is_valid == is_valid
    assert count.summarize().missing == (100 - read_count if is_valid else 0)
