"""Publishes velocities on the base's command topic."""

import time
from enum import StrEnum
from typing import Any, NamedTuple

from geometry_msgs.msg import Twist, TwistStamped


class TwistType(StrEnum):
    """The name of a message type in `geometry_msgs`."""

    UNSTAMPED = "Twist"
    STAMPED = "TwistStamped"


class CommandTopic(NamedTuple):
    name: str
    twist_type: TwistType
    base_frame: str


def set_stamp(header: Any, seconds: float) -> None:
    header.stamp.sec, header.stamp.nanosec = divmod(max(int(1e9 * seconds), 0), 10**9)


class VelocityPublisher:
    """`node` is a `RosNode` or rclpy's. `clock_offset` is ROS time minus monotonic time, in seconds."""

    def __init__(self, node: Any, topic: CommandTopic) -> None:
        self._is_stamped = topic.twist_type is TwistType.STAMPED
        self._publisher = node.create_publisher(TwistStamped if self._is_stamped else Twist, topic.name, 1)
        self._message = TwistStamped()
        self._message.header.frame_id = topic.base_frame
        self.clock_offset = time.time() - time.monotonic()

    def has_subscribers(self) -> bool:
        return bool(self._publisher.get_subscription_count())

    def publish_velocity(self, linear: float, angular: float) -> None:
        message = self._message
        message.twist.linear.x = linear
        message.twist.angular.z = angular
        set_stamp(message.header, time.monotonic() + self.clock_offset)
        self._publisher.publish(message if self._is_stamped else message.twist)

    def publish_stop(self) -> None:
        self.publish_velocity(0.0, 0.0)
