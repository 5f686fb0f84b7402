from types import SimpleNamespace

import pytest
from playwright.sync_api import expect
from support.web_page import WAIT_TIMEOUT_MS
from support.web_server import OVAL_TRACK_TOML, run_web_server

expect.set_options(timeout=WAIT_TIMEOUT_MS)


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server that tests share, with a short oval as its first track and three timed laps."""
    output_directory = tmp_path_factory.mktemp("web")
    track_path = output_directory / "oval.toml"
    track_path.write_text(OVAL_TRACK_TOML)
    with run_web_server(track_path, "--out", output_directory, "--laps", 3) as url:
        yield SimpleNamespace(url=url, output_directory=output_directory)
