"""A run's report in Chromium at phone size, with an invented run."""

import numpy as np
from playwright.sync_api import expect
from support.web_page import FIND_SPLIT_WORDS, HTML_NAME

from roundsman.inventory.mapping.map_io import RosMap
from roundsman.inventory.recording.summary import RunResult, RunSummary
from roundsman.inventory.reports.run_report import ReplayData, write_run_report
from roundsman.inventory.stock.summary import StockSummary

SUMMARY = RunSummary.model_validate(
    {
        "seconds": 4000,
        "stop_reason": "time_limit",
        "unread_estimate": {"count": 12.3, "regions": [{"x": 0, "y": 0, "tags": 4.5}]},
        "unreached": [("face", 8, 0, 3.5), ("opening", -8, 0, 1.0)],
        "problems": [{"code": "coverage_incomplete", "message": "A long message. " * 20}] * 4,
    }
)
GET_BADGE_PIXEL = """(canvas, xFraction) => {
    const x = xFraction * canvas.width;
    return [...canvas.getContext("2d").getImageData(x, canvas.height / 2 + 8, 1, 1).data];
}"""
UNREACHED_COLOR = [201, 42, 42, 255]


def test_report_marks_regions_on_every_frame_and_keeps_its_controls_in_view(page, tmp_path):
    (tmp_path / "settings.toml").write_text("format = 1")
    stock = StockSummary.model_construct(valid=False, problems=SUMMARY.problems, tags=1234)
    result = RunResult(SUMMARY, 50.0, stock, tmp_path, tmp_path / "report.html", tmp_path / "stock.html")
    times = np.ones((200, 200), int)
    free_map = RosMap(np.zeros((200, 200), np.int8), 0.1, (-10.0, -10.0, 0.0))
    replay = ReplayData(free_map, times, times, 0.25, np.array([[0.0, 0, 5, 0]]), np.array([[1.0, 5, 9]]))
    write_run_report(result, replay, HTML_NAME)

    page.set_viewport_size({"width": 390, "height": 664})
    page.goto(f"{result.report_path.as_uri()}#t=0")
    expect(page.locator("#clock")).to_have_text("0:00 · 0 tags")
    expect(page.locator("#time")).to_be_in_viewport(ratio=1)
    expect(page.locator("dd")).to_have_text(["1,234", "≈ 12", "1 h 06 min", "50 m"])
    expect(page.locator("#legend")).to_contain_text("not reached")
    expect(page.locator(".regions .badge")).to_have_text(["1", "2", "A"])
    expect(page.locator("#stop-reason")).to_contain_text("The time limit was reached")
    assert "time_limit" not in page.inner_text("main")
    assert (
        page.locator("main > :not(details)").evaluate_all(f"items => items.flatMap({FIND_SPLIT_WORDS})") == []
    )
    assert page.locator("#map").evaluate(GET_BADGE_PIXEL, 0.5 + 8 / 21.1) == UNREACHED_COLOR

    page.click("[data-region='2']")
    expect(page.locator("#map")).to_be_in_viewport(ratio=0.9)
    assert page.locator("#map").evaluate(GET_BADGE_PIXEL, 2.55 / 12) == UNREACHED_COLOR
