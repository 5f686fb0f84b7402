"""Deferral of SIGINT, SIGTERM and SIGHUP until the caller can stop safely."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

STOP_SIGNAL_NAMES = ("SIGINT", "SIGTERM", "SIGHUP")


@contextmanager
def defer_signals() -> Iterator[list[int]]:
    """Yield a list that collects the numbers of the stop signals received, for the block to poll.

    Without this, a `KeyboardInterrupt` raised during a kernel call becomes a `SystemError`.
    """
    received_signals: list[int] = []

    def record_signal(signal_number: int, frame: FrameType | None) -> None:
        received_signals.append(signal_number)

    previous_handlers = {number: signal.signal(number, record_signal) for number in _get_deferrable_signals()}
    try:
        yield received_signals
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


def _get_deferrable_signals() -> list[int]:
    """Return the platform's stop signals, except those that are ignored, as under `nohup`."""
    if threading.current_thread() is not threading.main_thread():
        return []  # only the main thread can set handlers
    numbers = [getattr(signal, name) for name in STOP_SIGNAL_NAMES if hasattr(signal, name)]
    return [number for number in numbers if signal.getsignal(number) != signal.SIG_IGN]
