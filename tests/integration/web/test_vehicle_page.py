"""The Race tab in Chromium with `--vehicle`: every way in which the throttle must return to 0."""

import itertools
import json
import socket
import threading
import time
from contextlib import suppress

import pytest
from playwright.sync_api import expect
from support.polling import wait_until
from support.web_page import start_manual_session, wait_for_text
from support.web_server import run_web_server

from roundsman.speed.protocol import READING_PERIOD
from roundsman.web.input_state import InputConfig

FAKE_GAMEPAD_SCRIPT = """
window.gamepad = { connected: true, axes: [0, 0], buttons: Array.from({ length: 8 }, () => ({ value: 0 })) };
navigator.getGamepads = () => [window.gamepad];
"""
SET_HIDDEN_SCRIPT = """hidden => {
    Object.defineProperty(document, "hidden", { value: hidden, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
}"""
BLOCK_PAGE_SCRIPT = "() => { const end = Date.now() + 700; while (Date.now() < end); }"
GAMEPAD_POLL_WAIT_MS = 100  # long enough for the page to see a released control


class StationaryVehicle:
    """A lockstep vehicle on loopback that never moves, and records the throttles that it receives."""

    def __init__(self):
        self.throttles = []
        self.is_flipped = False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._serve_hosts, daemon=True).start()

    def wait_for_throttle(self, expected):
        wait_until(lambda: self.throttles[-1:] == [expected], timeout=20)

    def assert_stays_stopped(self):
        self.wait_for_throttle(0)
        start_index = len(self.throttles)
        time.sleep(0.3)  # not a count of readings, since the host may have disconnected
        assert not any(self.throttles[start_index:])

    def _serve_hosts(self):
        while True:
            connection, _ = self._listener.accept()
            with connection, suppress(OSError), connection.makefile("w") as output:
                for index, line in enumerate(connection.makefile()):
                    if "hello" in line:
                        print(json.dumps({"hello": 1, "segments": 4, "lockstep": True}), file=output)
                    self.throttles.append(json.loads(line).get("throttle", 0))
                    t = index * READING_PERIOD
                    reading = {"t": t, "segment": 0, "roll": 0.0, "flipped": self.is_flipped}
                    print(json.dumps(reading), file=output, flush=True)


class HeldKey:
    def __init__(self, page, key):
        self.page = page
        self.key = key

    def press(self):
        self.page.focus("#throttle-slider")
        self.repeat()

    def repeat(self):
        self.page.keyboard.down(self.key)  # Playwright sets `repeat` on every call after the first

    def release(self):
        self.page.keyboard.up(self.key)


class HeldSlider:
    def __init__(self, page):
        self.page = page
        self.offsets = itertools.cycle([20, 30])

    def press(self):
        self.repeat()
        self.page.mouse.down()

    def repeat(self):
        box = self.page.locator("#throttle-slider").bounding_box()
        self.page.mouse.move(box["x"] + box["width"] - next(self.offsets), box["y"] + box["height"] / 2)

    def release(self):
        self.page.mouse.up()


class HeldTrigger:
    def __init__(self, page):
        self.page = page

    def press(self):
        self.page.evaluate("gamepad.buttons[7].value = 1")

    repeat = press

    def release(self):
        self.page.evaluate("gamepad.buttons[7].value = 0")


@pytest.fixture
def vehicle():
    return StationaryVehicle()


def start_practice(page, url):
    page.add_init_script(FAKE_GAMEPAD_SCRIPT)
    start_manual_session(page, url, "#practise")
    wait_for_text(page, "#status", "practise for as long")


def test_input_held_through_flip_is_ignored_until_released(page, vehicle, tmp_path):
    held_keys = [HeldKey(page, key) for key in ("9", "ArrowUp", "End")]

    def hold_until(held_input, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            held_input.repeat()
            page.wait_for_timeout(30)

    def hold_for_readings(held_input, reading_count):
        end_index = len(vehicle.throttles) + reading_count
        hold_until(held_input, lambda: len(vehicle.throttles) >= end_index)

    with run_web_server("--vehicle", vehicle.url, "--out", tmp_path) as url:
        start_practice(page, url)
        for held_input in (*held_keys, HeldSlider(page), HeldTrigger(page)):
            page.wait_for_timeout(GAMEPAD_POLL_WAIT_MS)
            vehicle.throttles.clear()
            held_input.press()
            hold_until(held_input, lambda: any(vehicle.throttles))
            vehicle.is_flipped = True
            hold_until(held_input, lambda: page.is_visible("#flip-banner"))
            flip_index = len(vehicle.throttles)
            hold_for_readings(held_input, 20)
            vehicle.is_flipped = False
            hold_for_readings(held_input, 20)
            assert not any(vehicle.throttles[flip_index:])
            assert page.input_value("#throttle-slider") == "0"
            held_input.release()


def test_vehicle_has_one_client_and_stops_when_its_input_is_lost(page, vehicle, tmp_path):
    slider = page.locator("#throttle-slider")
    with run_web_server("--vehicle", vehicle.url, "--out", tmp_path) as url:
        start_practice(page, url)
        second_page = page.context.new_page()
        start_manual_session(second_page, url, "#race", "Second")
        wait_for_text(second_page, "#status", "Someone else is driving")

        # The tab is hidden, and shown again with the trigger still held.
        page.bring_to_front()
        page.evaluate("gamepad.buttons[7].value = 0.4")
        vehicle.wait_for_throttle(102)
        page.evaluate(SET_HIDDEN_SCRIPT, True)
        vehicle.assert_stays_stopped()
        page.evaluate(SET_HIDDEN_SCRIPT, False)
        vehicle.assert_stays_stopped()

        # The gamepad is unplugged.
        page.evaluate("gamepad.buttons[7].value = 0")
        page.wait_for_timeout(GAMEPAD_POLL_WAIT_MS)
        page.evaluate("gamepad.axes[1] = -1")
        vehicle.wait_for_throttle(255)
        page.evaluate("window.gamepad = null")
        vehicle.assert_stays_stopped()

        # The page's main thread blocks for longer than the input timeout.
        slider.fill("120")
        vehicle.wait_for_throttle(120)
        page.evaluate(BLOCK_PAGE_SCRIPT)
        vehicle.assert_stays_stopped()
        expect(slider).to_have_value("0")

        # The tab is closed, which frees the vehicle for the second client.
        page.wait_for_timeout(2 * 1000 * InputConfig().min_neutral_duration)
        slider.fill("120")
        vehicle.wait_for_throttle(120)
        page.close()
        vehicle.assert_stays_stopped()
        second_page.click("#race")
        wait_for_text(second_page, "#status", "the clock starts")

        # The server shuts down.
        second_page.keyboard.press("9")
        vehicle.wait_for_throttle(255)
    assert vehicle.throttles[-1] == 0
