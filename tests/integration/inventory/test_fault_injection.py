"""Each fault of the `[faults]` table, from the product's simulator to the verdict of `scan`."""

import csv
import html
import json

import pytest
from support.cli_runner import inventory_cli

SMALL_SHOP = "[store]\narea = 70\n[faults]\n"


def run_scan(directory, fault_settings, *options):
    """Return the exit code and the summary."""
    settings_path = directory / "settings.toml"
    settings_path.write_text(SMALL_SHOP + fault_settings)
    exit_code, output, _ = inventory_cli.run_in_process(
        "scan", "--settings", settings_path, "--out", directory / "run", "--json", *options
    )
    return exit_code, json.loads(output)


def get_problem_codes(summary):
    return [problem["code"] for problem in summary["problems"]]


@pytest.mark.parametrize(
    ("fault_settings", "stop_reason"),
    [
        ("reader_outages = [{ start = 15 }]", "reader_fault"),
        ("base_outages = [{ start = 15 }]", "base_fault"),
    ],
)
def test_permanent_fault_gives_invalid_count_without_missing_stock(tmp_path, fault_settings, stop_reason):
    exit_code, summary = run_scan(tmp_path, fault_settings)
    assert (exit_code, summary["valid"], summary["stop_reason"]) == (1, False, stop_reason)
    assert stop_reason in get_problem_codes(summary)
    assert (summary["missing"], summary["unverified"]) == (0, summary["tags_total"] - summary["tags_read"])
    assert summary["unverified"] > 0
    assert list(csv.DictReader((tmp_path / "run/missing.csv").read_text().splitlines())) == []
    for report in ("report.html", "stock.html"):
        assert summary["problems"][0]["message"] in html.unescape((tmp_path / "run" / report).read_text())


@pytest.mark.parametrize(
    ("fault_settings", "expected_codes"),
    [
        ("reader_outages = [{ start = 5, duration = 25 }]", ["reader_outage"]),
        (
            "scan_outages = [{ start = 10, duration = 2 }]\nmissing_return = 'inf'\n[lidar]\ndropout = 0.25",
            [],
        ),
        ("door_width = 1.5", ["open_exit"]),
    ],
)
def test_tolerated_fault_gives_valid_complete_count(tmp_path, fault_settings, expected_codes):
    exit_code, summary = run_scan(tmp_path, fault_settings)
    assert (exit_code, summary["stop_reason"], summary["collisions"]) == (0, "complete", 0)
    assert get_problem_codes(summary) == expected_codes
    # In a store this small, 1% is three tags. A valid count has at least 98%.
    assert summary["readable_tags_read"] >= 0.98 * summary["tags_readable"]
