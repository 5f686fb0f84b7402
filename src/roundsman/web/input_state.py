"""One client's control input, with a dead-man timeout and a lock."""

import math
import time
from collections.abc import Callable
from typing import NamedTuple

NEUTRAL_AXES = (0.0, 0.0)


class InputConfig(NamedTuple):
    input_timeout: float = 0.25  # s without a message after which the input counts as neutral
    min_neutral_duration: float = 0.25  # s at neutral that release the lock; above a key's repeat interval


class InputState:
    """The forward and turn axes, each from -1 to 1. The event loop writes them; a worker thread reads them.

    `on_reset` is called when a nonzero input is ignored, so that the page can reset its controls.
    """

    def __init__(self, on_reset: Callable[[], None], config: InputConfig = InputConfig()) -> None:
        self._on_reset = on_reset
        self._config = config
        self._axes = NEUTRAL_AXES
        self._received_at = -math.inf
        self._neutral_since = -math.inf
        self._is_locked = False

    @property
    def time_since_input(self) -> float:
        """The seconds since the last `update`."""
        return time.monotonic() - self._received_at

    @property
    def has_timed_out(self) -> bool:
        return self.time_since_input >= self._config.input_timeout

    def get_axes(self) -> tuple[float, float]:
        """Return (forward, turn), which are 0 while the input is locked or has timed out."""
        return NEUTRAL_AXES if self._is_locked or self.has_timed_out else self._axes

    def update(self, forward: float, turn: float) -> None:
        now = time.monotonic()
        if self._axes != NEUTRAL_AXES:
            self._neutral_since = now
        elif now - self._neutral_since >= self._config.min_neutral_duration:
            self._is_locked = False
        elif self._is_locked and (forward, turn) != NEUTRAL_AXES:
            self._on_reset()
        self._axes = (forward, turn)
        self._received_at = now

    def lock_until_neutral(self) -> None:
        """Ignore a nonzero input until it has been neutral for `min_neutral_duration`."""
        if self._axes != NEUTRAL_AXES and not self._is_locked:
            self._is_locked = True
            self._on_reset()
