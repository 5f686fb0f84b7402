"""The worker thread's view of one browser tab."""

import math
import time
from collections.abc import Callable

from roundsman.web.input_state import InputState
from roundsman.web.messages import ServerMessage

MAX_CATCH_UP = 0.1  # s of delay that a paced loop makes up for


class Client:
    """`send_event` is reliable; `send_frame` drops the message if the client is behind."""

    def __init__(
        self, send_event: Callable[[ServerMessage], None], send_frame: Callable[[ServerMessage], None]
    ) -> None:
        self.send_event = send_event
        self.send_frame = send_frame
        self.input = InputState(on_reset=lambda: send_event({"type": "inputReset"}))
        self.playback_speed = 1.0  # multiple of real time, while the learner drives a simulated vehicle
        self.is_stop_requested = False
        self._next_step_time = -math.inf

    def wait_for_next_step(self, period: float) -> None:
        """Sleep so that consecutive calls return `period` seconds apart on average."""
        now = time.monotonic()
        self._next_step_time = max(self._next_step_time + period, now - MAX_CATCH_UP)
        time.sleep(max(self._next_step_time - now, 0.0))
