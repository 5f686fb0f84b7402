"""The bumpers and emergency stops of a ROS 2 robot."""

from roundsman.inventory.adapters.base import BaseUnavailableError, SensorUnavailableError
from roundsman.inventory.adapters.ros.config import SensorsConfig
from roundsman.inventory.adapters.ros.node import DynamicSubscription, RosNode
from roundsman.inventory.adapters.ros.switches import Switch

QUEUE_DEPTH = 100  # messages
MAX_BUMPER_PRESS_DURATION = 3.0  # s in which backing away must release a bumper


class SwitchMonitor:
    """A switch without a publisher is a fault, because it could not stop the robot."""

    def __init__(self, node: RosNode, settings: SensorsConfig) -> None:
        self._node = node
        self._bearings = {Switch(bumper): bumper.bearing for bumper in settings.bumpers}
        self.bumpers = list(self._bearings)
        self.emergency_stops = [Switch(stop) for stop in settings.emergency_stops]
        self._subscriptions = {
            switch: DynamicSubscription(
                node, switch.settings.topic, switch.on_message, QUEUE_DEPTH, SensorUnavailableError, True
            )
            for switch in (*self.emergency_stops, *self.bumpers)
        }

    def check_switch(self, switch: Switch) -> None:
        """Raise `DeviceUnavailableError` if `switch` forbids motion, or its state is unknown."""
        topic = switch.settings.topic
        if not self._subscriptions[switch].ensure_subscribed():
            raise SensorUnavailableError(f"nothing publishes on {topic}")
        now = self._node.get_time()
        switch.check_messages(now)
        if switch.pressed_at is None:
            return
        if switch not in self._bearings:
            raise BaseUnavailableError(f"the emergency stop on {topic} is pressed")
        if now - switch.pressed_at > MAX_BUMPER_PRESS_DURATION:
            raise BaseUnavailableError(f"the bumper on {topic} stays pressed")

    def check_all_switches(self) -> None:
        for switch in self._subscriptions:
            self.check_switch(switch)

    def take_contacts(self) -> list[float | None]:
        return [bearing for bumper, bearing in self._bearings.items() if bumper.take_press()]
