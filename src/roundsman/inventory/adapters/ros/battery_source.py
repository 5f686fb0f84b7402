"""The battery's charge, from `BatteryState` messages."""

import math
from typing import Any

from roundsman.inventory.adapters.base import BatteryReading, SensorUnavailableError

STATUS_DISCHARGING = 2  # `BatteryState.POWER_SUPPLY_STATUS_DISCHARGING`
BATTERY_TIMEOUT = 60.0  # s; some bases publish only every few seconds
MAX_FRACTION = 1.5  # a greater `percentage` shows that the driver counts to 100, and not to 1


class BatterySource:
    """`reading` is None until the first message that gives a charge."""

    def __init__(self, topic: str) -> None:
        self.topic = topic
        self.reading: BatteryReading | None = None
        self._received_at: float | None = None  # until the first message, the time of the first check
        self._full_percentage = 1.0

    def on_message(self, message: Any, received_at: float) -> None:
        if message.percentage > MAX_FRACTION:
            self._full_percentage = 100.0
        charge = message.percentage / self._full_percentage
        if math.isnan(charge) and message.capacity > 0:
            charge = message.charge / message.capacity
        if 0 <= charge <= MAX_FRACTION:
            self.reading = BatteryReading(min(charge, 1.0), message.power_supply_status == STATUS_DISCHARGING)
            self._received_at = received_at

    def check_messages(self, now: float) -> None:
        if self._received_at is None:
            self._received_at = now
        if now - self._received_at > BATTERY_TIMEOUT:
            raise SensorUnavailableError(
                f"no BatteryState with a percentage has arrived on {self.topic} for {BATTERY_TIMEOUT:g} s"
            )
