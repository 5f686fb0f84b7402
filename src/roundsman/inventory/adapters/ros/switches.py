"""The state of a bumper or an emergency stop, from the messages on its topic."""

import math
from typing import Any

from roundsman.inventory.adapters.base import SensorUnavailableError
from roundsman.inventory.adapters.ros.config import SwitchConfig

CONTACT_HAZARD_TYPES = (1, 2, 4)  # BUMP, CLIFF and WHEEL_DROP of `irobot_create_msgs/HazardDetection`


class Switch:
    """`pressed_at` is the time since which the switch has been pressed, or None while it is released."""

    def __init__(self, settings: SwitchConfig) -> None:
        self.settings = settings
        self.pressed_at: float | None = None
        self._received_at = -math.inf
        self._has_new_press = False
        self._fault = ""

    def on_message(self, message: Any, received_at: float) -> None:
        self._received_at = received_at
        is_pressed = self._read_state(message)
        if is_pressed is None:
            self._fault = f"the messages on {self.settings.topic} have no boolean field {self.settings.field}"
        elif not is_pressed:
            self.pressed_at = None
        elif self.pressed_at is None:
            self.pressed_at = received_at
            self._has_new_press = True

    def _read_state(self, message: Any) -> bool | None:
        if hasattr(message, "detections"):
            return any(detection.type in CONTACT_HAZARD_TYPES for detection in message.detections)
        value = getattr(message, self.settings.field, None)
        return bool(value) != self.settings.inverted if isinstance(value, int) else None

    def check_messages(self, now: float) -> None:
        """Raise `SensorUnavailableError` if the state is unknown."""
        topic, timeout = self.settings.topic, self.settings.timeout
        if self._fault:
            raise SensorUnavailableError(self._fault)
        if timeout is not None and now - self._received_at > timeout:
            raise SensorUnavailableError(f"no message has arrived on {topic} for {timeout:g} s")

    def take_press(self) -> bool:
        """Return whether the switch has been pressed since the previous call, however briefly."""
        has_new_press, self._has_new_press = self._has_new_press, False
        return has_new_press
