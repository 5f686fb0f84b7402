"""The Teach tab in Chromium. Every episode is driven by a script."""

import signal
from urllib.parse import urlsplit

from playwright.sync_api import expect
from support.cli_runner import inventory_cli
from support.polling import wait_until
from support.web_page import HTML_NAME, WAIT_TIMEOUT_MS, wait_for_text
from support.web_server import run_web_server

from roundsman.inventory.policy.onnx_policy import Policy
from roundsman.inventory.recording.demonstrations import find_demonstration_files, load_demonstration


def open_teach_tab(page, url, name):
    page.goto(url)
    page.click("text=Teach")
    page.fill("#name", name)


def start_episode(page, view="store"):
    page.select_option("#view", view)
    page.click("#teach")
    wait_for_text(page, "#status", "read every tag")
    wait_for_text(page, "#elapsed-time", "0")  # replaces the previous episode's time


def wait_for_elapsed_time(page, seconds):
    page.wait_for_function(
        "seconds => Number(document.getElementById('elapsed-time').value) >= seconds",
        arg=seconds,
        timeout=WAIT_TIMEOUT_MS,
    )


def drive_arc(page, seconds):
    """Hold the joystick to the left and the forward key."""
    page.hover("#joystick", position={"x": 20, "y": 100})
    page.mouse.down()
    page.keyboard.down("ArrowUp")
    wait_for_elapsed_time(page, seconds)
    page.keyboard.up("ArrowUp")
    page.mouse.up()


def record_unreviewed_episode(page, url):
    open_teach_tab(page, url, "Unreviewed")
    start_episode(page)
    page.keyboard.down("ArrowLeft")
    wait_for_elapsed_time(page, 1)
    page.keyboard.up("ArrowLeft")


def test_only_kept_episode_is_saved_and_can_be_trained_on(page, server, tmp_path):
    open_teach_tab(page, server.url, HTML_NAME)
    for view, seconds, review_button in (("store", 1, "#discard"), ("maps", 2, "#keep")):
        start_episode(page, view)
        drive_arc(page, seconds)
        assert page.is_visible("#coverage-canvas") == (view == "maps")
        page.click("#stop")
        page.click(review_button)
    expect(page.locator("#status")).to_have_text("Kept. Episodes kept in this store: 1.")

    (path,) = find_demonstration_files(server.output_directory / "demonstrations")
    demonstration = load_demonstration(path)
    assert (demonstration.metadata.name, demonstration.metadata.view) == (HTML_NAME, "maps")
    assert demonstration.ranges.shape[1] == 360
    assert demonstration.commands[10].tolist() == [1.0, 1.5]

    summary = inventory_cli.run_json("train", "--demos", path.parent, "--steps", 8000, "--out", tmp_path)
    training_settings = Policy(summary["policy"]).description["training"]["settings"]["training"]
    assert training_settings["demonstrations"] == "paper-simple"


def test_page_reports_whether_episode_was_saved_after_server_restart(page, tmp_path):
    page.on("dialog", lambda dialog: dialog.accept())
    with run_web_server("--out", tmp_path, stop_signal=signal.SIGKILL) as url:
        record_unreviewed_episode(page, url)
    port = urlsplit(url).port
    with run_web_server("--out", tmp_path, port=port):
        wait_for_text(page, "#status", "The episode was not saved")
        assert not any(tmp_path.rglob("*.npz"))
        record_unreviewed_episode(page, url)
    with run_web_server("--out", tmp_path, port=port):
        wait_for_text(page, "#status", "The episode is set aside")
        assert len(find_demonstration_files(tmp_path / "undecided")) == 1


def test_unreviewed_episode_is_saved_when_tab_closes(page, server):
    undecided_directory = server.output_directory / "undecided"
    record_unreviewed_episode(page, server.url)
    page.close()
    wait_until(lambda: any(undecided_directory.glob("[!.]*.npz")), timeout=30)
    (path,) = find_demonstration_files(undecided_directory)
    assert load_demonstration(path).metadata.name == "Unreviewed"
