"""The live page of a drive in Chromium, with scripted statuses."""

import math
import os
import urllib.error
import urllib.request
from http import HTTPStatus

import numpy as np
import pytest
from playwright.sync_api import expect
from support.web_page import HTML_NAME, wait_for_text

from roundsman.inventory.adapters.drive_status import CheckResult, DriveStatus, MapView
from roundsman.inventory.mapping.map_io import RosMap
from roundsman.web.drive_page import DrivePage, open_drive_page
from roundsman.web.listener import create_listener

TOKEN = "a-token-of-the-test"
FREE_MAP = RosMap(np.zeros((400, 400), np.int8), 0.1, (-20.0, -20.0, 0.0))
STATUS = DriveStatus(
    state="covering",
    fault="",
    stop_reason="",
    run_time=75.0,
    time_to_limit=9000.0,
    time_left=3900.0,
    tag_count=1234,
    battery_charge=0.5,
    checks=[CheckResult(component="reader", is_ready=False, message=HTML_NAME)],
    stamp=0.0,
    pose=(math.nan,) * 3,
    pose_correction=(0.0, 0.0, 0.0),
    path=np.empty((0, 2)),
    map_view=MapView(FREE_MAP, FREE_MAP, np.array([(0.0, 10.0)]), 50.0, 100.0),
)
GET_TAG_PIXEL = """canvas => {
    const y = canvas.height / 2 - Math.min(canvas.width, canvas.height) / 4;
    return [...canvas.getContext("2d").getImageData(canvas.width / 2, y, 1, 1).data];
}"""


def test_page_shows_the_status_only_to_a_client_with_the_token(page):
    with (
        create_listener("127.0.0.1", 0) as listener,
        open_drive_page(listener, "127.0.0.1", TOKEN) as drive_page,
    ):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
        for path, headers in (("status", {}), (f"map?token={TOKEN}", {"Origin": "http://other.invalid"})):
            with pytest.raises(urllib.error.HTTPError) as error:
                urllib.request.urlopen(urllib.request.Request(url + path, headers=headers))
            assert error.value.code == HTTPStatus.FORBIDDEN
            error.value.close()

        drive_page.publish_status(STATUS)
        page.goto(f"{url}?token={TOKEN}")
        expect(page.locator("dd")).to_have_text(["1,234", "1 min", "1 h 5 min", "50%"])
        expect(page.locator("li.error span")).to_have_text(HTML_NAME)
        assert page.locator("#map").evaluate(GET_TAG_PIXEL) == [240, 116, 19, 255]
        drive_page.publish_status(STATUS._replace(stop_reason="reader_fault", fault=HTML_NAME))
        wait_for_text(
            page, "#banner", f"stopped reporting tags. The robot was standing still because {HTML_NAME}."
        )


def test_server_that_reads_nothing_or_exits_does_not_block_the_drive():
    read_descriptor, write_descriptor = os.pipe()
    drive_page = DrivePage(os.fdopen(write_descriptor, "wb"))
    for _ in range(100):  # each view is larger than the pipe's buffer
        drive_page.publish_status(STATUS._replace(map_view=STATUS.map_view._replace()))
    drive_page.close(timeout=0.05)
    assert os.read(read_descriptor, 20).endswith(b'{"state": "c')
    os.close(read_descriptor)
    drive_page.close(timeout=60)
    with pytest.raises(OSError, match="Bad file descriptor"):
        os.fstat(write_descriptor)
