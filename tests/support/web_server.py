"""Runs `roundsman web` in a subprocess, on loopback."""

import json
import signal
from contextlib import contextmanager

from support.cli_runner import CommandRunner

OVAL_TRACK_TOML = """pieces = [
    { straight = 0.3 }, { radius = 0.3, degrees = 180, turn = "left" },
    { straight = 0.3 }, { radius = 0.3, degrees = 180, turn = "left" },
]"""


@contextmanager
def run_web_server(*arguments, port=0, stop_signal=signal.SIGINT):
    """Yield the page's URL, and send `stop_signal` to the server on exit."""
    process = CommandRunner("web").start("--port", port, *arguments)
    try:
        yield json.loads(process.stdout.readline())["url"]
    finally:
        process.send_signal(stop_signal)
        process.communicate(timeout=30)
