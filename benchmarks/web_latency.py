"""The page's frame rate and key-to-screen latency, in Chromium on loopback. Needs the `dev` extra."""

import random
import statistics
import tempfile

from playwright.sync_api import sync_playwright
from support.browser import launch_chromium
from support.web_server import run_web_server

KEY_EVENT_COUNT = 100
# Measures from the key event's timestamp until after the frame that draws the server's response to it.
PROBE_SCRIPT = """
window.probe = { frameCount: 0, latencies: [] };
let keyEventTime = null;
let currentInput = "";
let inputBeforeKeyEvent = "";

function recordKeyEvent(event) {
  keyEventTime = event.timeStamp;
  inputBeforeKeyEvent = currentInput;
}

function onMessage({ data }) {
  const message = JSON.parse(data);
  if (message.type !== "frame") return;
  probe.frameCount++;
  currentInput = String(message.throttle ?? message.controls);
  if (keyEventTime === null || currentInput === inputBeforeKeyEvent) return;
  const startTime = keyEventTime;
  keyEventTime = null;
  requestAnimationFrame(() => setTimeout(() => probe.latencies.push(performance.now() - startTime)));
}

addEventListener("keydown", recordKeyEvent, true);
addEventListener("keyup", (event) => event.code === "ArrowLeft" && recordKeyEvent(event), true);
window.WebSocket = class extends WebSocket {
  constructor(url) {
    super(url);
    this.addEventListener("message", onMessage);
  }
};
"""


def open_page(browser, url):
    page = browser.new_page()
    page.add_init_script(PROBE_SCRIPT)
    page.goto(url)
    return page


def measure_latency(page, key_actions):
    """Alternate between `key_actions`, and return the frame rate and latencies as Markdown table cells."""
    page.wait_for_function("() => probe.frameCount > 50")
    start_frame_count, start_ms = page.evaluate("[probe.frameCount, performance.now()]")
    for index in range(KEY_EVENT_COUNT):
        key_actions[index % len(key_actions)]()
        page.wait_for_timeout(random.uniform(80, 120))
    probe, end_ms = page.evaluate("[probe, performance.now()]")
    latencies = sorted(probe["latencies"])
    frame_rate = 1000 * (probe["frameCount"] - start_frame_count) / (end_ms - start_ms)
    values = [frame_rate, statistics.median(latencies), latencies[int(0.95 * len(latencies))], latencies[-1]]
    return " | ".join(f"{value:.1f}" for value in values)


def measure_race_tab(browser, url):
    with open_page(browser, url) as page:
        page.fill("#name", "script")
        page.click("#practise")
        return measure_latency(page, [lambda: page.keyboard.press("3"), lambda: page.keyboard.press("2")])


def measure_teach_tab(browser, url, view):
    with open_page(browser, url) as page:
        page.click("text=Teach")
        page.fill("#name", "script")
        page.select_option("#view", view)
        page.click("#teach")
        key_actions = [lambda: page.keyboard.down("ArrowLeft"), lambda: page.keyboard.up("ArrowLeft")]
        return measure_latency(page, key_actions)


def main():
    with (
        tempfile.TemporaryDirectory() as output_directory,
        run_web_server("--out", output_directory) as url,
        sync_playwright() as playwright,
    ):
        browser = launch_chromium(playwright)
        print("| Page | Updates a second | Median, ms | 95th percentile | Worst |")
        print(f"| Race | {measure_race_tab(browser, url)} |")
        for view in ("store", "maps"):
            print(f"| Teach, {view} | {measure_teach_tab(browser, url, view)} |")


if __name__ == "__main__":
    main()
