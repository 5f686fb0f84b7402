"""Regenerates the animation and the screenshots of the manual, from simulated runs.

Run `PYTHONPATH=tests python docs/make_images.py`. It needs the `dev` extra and Chromium.
"""

import io
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright
from support.browser import launch_chromium
from support.cli_runner import inventory_cli, speed_cli
from support.web_page import start_manual_session, wait_for_text
from support.web_server import run_web_server

DOCS_DIRECTORY = Path(__file__).parent
SCAN_ARGUMENTS = ("scan", "retail", "--area", 350, "--seed", 3)
FRAME_COUNT = 80
FRAME_DURATION_MS = 100
LAST_FRAME_DURATION_MS = 2500
ANIMATION_STYLE = """
    header, #verdict, .figures, .sidebar, .map-buttons, #curve-card, details, #play,
    #legend input, #legend label:has(#show-unread) { display: none }
    .replay { display: block }
    main { padding: 12px }
"""
GET_ASPECT_RATIO_SCRIPT = "map => map.style.getPropertyValue('--map-aspect-ratio')"
SET_TIME_SCRIPT = """(slider, fraction) => {
    slider.value = fraction * slider.max;
    slider.dispatchEvent(new Event("input"));
}"""


def save_screenshot(page, file_name):
    page.screenshot(path=DOCS_DIRECTORY / file_name)


def save_animation(page, file_name):
    """Step through the report that `page` shows. All frames share a palette, so only changes are stored."""
    page.uncheck("#show-unread")
    page.add_style_tag(content=ANIMATION_STYLE)
    page.set_viewport_size({"width": 800, "height": 800})
    frames = []
    for index in range(1, FRAME_COUNT + 1):
        page.locator("#time").evaluate(SET_TIME_SCRIPT, index / FRAME_COUNT)
        frames.append(Image.open(io.BytesIO(page.locator("main").screenshot())).convert("RGB"))
    palette = frames[FRAME_COUNT // 2].quantize(63, Image.Quantize.FASTOCTREE)
    first, *others = (frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames)
    durations = [FRAME_DURATION_MS] * (FRAME_COUNT - 1) + [LAST_FRAME_DURATION_MS]
    first.save(DOCS_DIRECTORY / file_name, append_images=others, duration=durations, loop=0, optimize=True)


def main():
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        directory = Path(name)
        page = launch_chromium(playwright).new_page(viewport={"width": 1240, "height": 860})

        report_path = inventory_cli.run_json(*SCAN_ARGUMENTS, "--out", directory / "scan")["report"]
        page.goto(f"{Path(report_path).as_uri()}#t=1e9")
        wait_for_text(page, "#clock", "tags")
        aspect_ratio = page.locator("#map").evaluate(GET_ASPECT_RATIO_SCRIPT)
        if float(aspect_ratio) < 1:
            page.click("#rotate")
        save_screenshot(page, "scan-report.png")
        save_animation(page, "count.gif")

        report_path = speed_cli.run_json("learn", "complex", "--out", directory / "learn")["report"]
        page.set_viewport_size({"width": 1240, "height": 960})
        page.goto(Path(report_path).as_uri())
        save_screenshot(page, "speed-report.png")

        with run_web_server("--out", directory / "web") as url:
            page.set_viewport_size({"width": 1240, "height": 760})
            start_manual_session(page, url, "#race", "Script")
            wait_for_text(page, "#status", "the clock starts")
            page.locator("#throttle-slider").fill("135")
            wait_for_text(page, "#laps", "Lap 2")
            wait_for_text(page, "#lap-time", "5.")
            save_screenshot(page, "race.png")


if __name__ == "__main__":
    main()
