"""Waiting for another thread or process."""

import time

POLL_INTERVAL = 0.005  # s


def wait_until(condition, timeout=120):
    """Return once `condition()` is true. Fail if that takes more than `timeout` seconds."""
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline, f"the condition was still false after {timeout} s"
        time.sleep(POLL_INTERVAL)
