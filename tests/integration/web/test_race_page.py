"""The Race, Learner and Results tabs in Chromium, with a simulated vehicle driven by a script."""

from playwright.sync_api import expect
from support.cli_runner import speed_cli
from support.web_page import FIND_SPLIT_WORDS, HTML_NAME, start_manual_session, wait_for_text


def test_timed_laps_and_flip_appear_in_comparison(page, server, tmp_path):
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    start_manual_session(page, server.url, "#race")
    wait_for_text(page, "#status", "the clock starts")
    assert page.inner_text("#status") == f"{HTML_NAME}, the clock starts when you do."
    expect(page.locator("#ghost-label")).to_contain_text(" s")
    for width, height in ((844, 340), (667, 320), (390, 664)):
        page.set_viewport_size({"width": width, "height": height})
        canvas, legend, slider = (
            page.locator(selector).bounding_box()
            for selector in ("#track-canvas", ".legend", "#throttle-slider")
        )
        assert canvas["height"] > 180
        assert canvas["y"] + canvas["height"] <= legend["y"] + 0.5
        assert slider["y"] + slider["height"] <= height
    page.keyboard.press("4")
    wait_for_text(page, "#laps", "Lap 2")
    page.keyboard.press("9")
    wait_for_text(page, "#laps", "Lap 3")
    expect(page.locator("#laps li").first).to_have_text("Lap 3flipped")
    best_lap_time = page.inner_text("#best-lap-time")
    assert 4 < float(best_lap_time) < 9

    page.click("text=Results")
    results = page.frame_locator("#results")
    participant_cells = results.locator("#participants tr", has_text=HTML_NAME).locator("td")
    expect(participant_cells).to_have_text([HTML_NAME, "3", "1", best_lap_time, ""])
    expect(results.locator("#own-laps li")).to_have_count(3)
    expect(results.locator("#own-laps li.best").first).to_have_text(best_lap_time)
    assert results.locator("body").evaluate(FIND_SPLIT_WORDS) == []
    expect(results.locator(".verdict")).to_contain_text("Too few for a test")
    expect(results.locator("#groups")).to_contain_text("learner, average of 5")
    expect(results.locator("svg[role=img]")).to_have_count(5)
    assert all(url.startswith((server.url, "data:")) for url in requested_urls)

    summary = speed_cli.run_json("compare", *server.output_directory.glob("oval-*"), "--out", tmp_path)
    assert summary["groups"]["people"]["best"] == {"laps": 3, "failures": 1, "finish": float(best_lap_time)}

    # Neither Results nor the ghost depends on any one stored file.
    for pattern in ("learner/run-1/summary.json", "learner/*/profile.json", "*/*/laps/00002.json"):
        for path in server.output_directory.glob(f"oval-*/{pattern}"):
            path.write_text("{")
    page.fill("#name", HTML_NAME.upper())
    page.keyboard.press("Enter")
    expect(results.locator("#own-laps li")).to_have_count(2)
    expect(results.locator("#notes")).to_contain_text("00002.json: not valid JSON")
    page.click("text=Race")
    page.click("#practise")
    wait_for_text(page, "#status", "practise for as long")
    expect(page.locator("#ghost-label")).to_contain_text(" s")


def test_watched_learning_run_lists_its_laps(page, server):
    page.goto(server.url)
    page.click("text=Learner")
    page.select_option("#track-select", "simple")
    page.select_option("#playback-speed", "flat out")
    page.click("#watch")
    wait_for_text(page, "#status", "of 10")
    wait_for_text(page, "#laps", "Lap 10")
    expect(page.locator("#laps li")).to_have_count(10)
    best_lap_time = page.text_content("#best-lap-time")
    assert 10 < float(best_lap_time) < 11.5
    wait_for_text(page, "#findings", f"to {best_lap_time} s")
    report = page.request.get(page.locator("#report-link").evaluate("link => link.href"))
    assert page.inner_text("#findings li") in report.text()
