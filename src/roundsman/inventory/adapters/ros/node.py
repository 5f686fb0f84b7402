"""The rclpy node and executor that the robot, the tag topics, the services and the status topics share."""

import importlib
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import rclpy
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions
from std_srvs.srv import Trigger

from roundsman.errors import InputError
from roundsman.inventory.adapters.base import DeviceUnavailableError, SensorUnavailableError

MAX_DRAIN_DURATION = 0.02  # s that `spin` may spend on queued messages, beyond its timeout
CLOCK_TIMEOUT = 2.0  # s of wall time for which simulated time may stand still

type MessageCallback = Callable[[Any, float], object]
"""Receives a message, and its arrival time by `RosNode.get_time`."""


def create_best_effort_qos(depth: int) -> QoSProfile:
    """A best-effort subscription also matches reliable publishers."""
    return QoSProfile(depth=depth, reliability=ReliabilityPolicy.BEST_EFFORT)


def create_latched_qos(depth: int) -> QoSProfile:
    return QoSProfile(depth=depth, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class RosNode:
    """`handle` is the rclpy node, and `ros_arguments` are its `--ros-args` sections.

    The methods take topic names that `resolve_topic` has returned.
    """

    def __init__(self, ros_arguments: Sequence[str] = ()) -> None:
        try:
            rclpy.init(args=list(ros_arguments), signal_handler_options=SignalHandlerOptions.NO)
            self.handle = rclpy.create_node("roundsman")
        except (RuntimeError, InvalidParameterTypeException) as error:
            raise InputError(f"ROS did not start with the arguments {list(ros_arguments)}: {error}") from None
        self.uses_sim_time = bool(self.handle.get_parameter("use_sim_time").value)
        self._unresolved_topics: dict[str, str] = {}  # rclpy would remap a resolved name a second time
        self._callback_count = 0
        self._sim_time = 0.0
        self._sim_time_changed_at = -CLOCK_TIMEOUT
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.handle)

    def resolve_topic(self, topic: str) -> str:
        """Return the absolute name of `topic`, after the namespace and the remapping rules."""
        resolved_topic: str = self.handle.resolve_topic_name(topic)
        self._unresolved_topics[resolved_topic] = topic
        return resolved_topic

    def get_time(self) -> float:
        """Return the time by which messages age: simulated with `use_sim_time`, and otherwise monotonic."""
        return self._sim_time if self.uses_sim_time else time.monotonic()

    def convert_to_monotonic(self, node_time: float) -> float:
        """Convert a time by `get_time`, as if that clock ran at the rate of wall time."""
        return node_time - self._sim_time + time.monotonic() if self.uses_sim_time else node_time

    def check_clock(self) -> None:
        """Raise `SensorUnavailableError` if simulated time stands still: no message would ever age."""
        if self.uses_sim_time and time.monotonic() - self._sim_time_changed_at > CLOCK_TIMEOUT:
            raise SensorUnavailableError("use_sim_time is set, but /clock does not advance")

    def create_publisher(self, message_type: Any, topic: str, qos: QoSProfile | int) -> Any:
        return self.handle.create_publisher(message_type, self._unresolved_topics[topic], qos)

    def get_subscribed_types(self, topic: str) -> set[str]:
        subscriptions = self.handle.get_subscriptions_info_by_topic(self._unresolved_topics[topic])
        return {subscription.topic_type for subscription in subscriptions}

    def get_publishers(self, topic: str) -> list[Any]:
        return list(self.handle.get_publishers_info_by_topic(self._unresolved_topics[topic]))

    def subscribe(self, message_type: Any, topic: str, callback: MessageCallback, qos: QoSProfile) -> None:
        def on_message(message: Any) -> None:
            self._callback_count += 1
            callback(message, self.get_time())

        self.handle.create_subscription(message_type, self._unresolved_topics[topic], on_message, qos)

    def create_trigger_service(self, name: str, callback: Callable[[], tuple[bool, str]]) -> None:
        """`callback` returns the response's `success` and `message`."""

        def on_request(_: Any, response: Any) -> Any:
            self._callback_count += 1
            response.success, response.message = callback()
            return response

        self.handle.create_service(Trigger, name, on_request)

    def spin(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for a message, and process all that are queued."""
        deadline = time.monotonic() + timeout + MAX_DRAIN_DURATION
        has_received = self._spin_once(timeout)
        while has_received and time.monotonic() < deadline:
            has_received = self._spin_once(0.0)

    def _spin_once(self, timeout: float) -> bool:
        """Return whether a message was processed."""
        previous_count = self._callback_count
        self._executor.spin_once(timeout)
        if self.uses_sim_time and (now := 1e-9 * self.handle.get_clock().now().nanoseconds) != self._sim_time:
            self._sim_time = now
            self._sim_time_changed_at = time.monotonic()
            return True
        return self._callback_count > previous_count

    def close(self) -> None:
        self._executor.shutdown()
        self.handle.destroy_node()
        rclpy.shutdown()


@dataclass
class DynamicSubscription:
    """Subscribes once a publisher shows the topic's type, with the strongest QoS that all publishers offer.

    With `is_latched`, that includes a latched message. Faults are raised as `error_type`.
    """

    node: RosNode
    topic: str
    callback: MessageCallback
    depth: int
    error_type: type[DeviceUnavailableError]
    is_latched: bool = False
    _is_subscribed: bool = field(default=False, init=False)

    def ensure_subscribed(self) -> bool:
        """Return False while nothing publishes on the topic."""
        if not self.node.handle.count_publishers(self.topic):
            return False
        if not self._is_subscribed and (publishers := self.node.get_publishers(self.topic)):
            message_type = self._import_message_type(publishers[0].topic_type)
            self.node.subscribe(message_type, self.topic, self.callback, self._select_qos(publishers))
            self._is_subscribed = True
        return self._is_subscribed

    def _select_qos(self, publishers: list[Any]) -> QoSProfile:
        offers = [publisher.qos_profile for publisher in publishers]
        if any(offer.reliability != ReliabilityPolicy.RELIABLE for offer in offers):
            return create_best_effort_qos(self.depth)
        if self.is_latched and all(offer.durability == DurabilityPolicy.TRANSIENT_LOCAL for offer in offers):
            return create_latched_qos(self.depth)
        return QoSProfile(depth=self.depth)

    def _import_message_type(self, type_name: str) -> Any:
        package, *_, name = type_name.split("/")
        try:
            return getattr(importlib.import_module(f"{package}.msg"), name)
        except (ImportError, AttributeError):
            raise self.error_type(
                f"{self.topic} has the type {package}/{name}, which is not installed; source its workspace"
            ) from None
