"""Reads the messages of a recorded ROS 2 bag, with no ROS installation."""

from collections.abc import Collection, Container, Iterator
from enum import StrEnum
from pathlib import Path
from typing import Any, NamedTuple

from rosbags.interfaces import Connection
from rosbags.rosbag2 import Reader
from rosbags.typesys import Stores, get_typestore
from rosbags.typesys.store import Typestore

from roundsman.errors import InputError
from roundsman.inventory.adapters.ros.bag_storage import open_bag, register_message_type
from roundsman.inventory.adapters.ros.config import HardwareConfig, RosConfig


class TopicRole(StrEnum):
    """What a topic carries. Each value but the last two is the key under `[ros]` that names the topic."""

    SCAN = "scan"
    ODOMETRY = "odometry"
    TF = "tf"
    TF_STATIC = "tf_static"
    EXTRA_SCAN = "extra_scan"
    TAGS = "tags"


ALL_ROLES = frozenset(TopicRole)
TF_ROLES = (TopicRole.TF, TopicRole.TF_STATIC)
MESSAGE_TYPES = {
    TopicRole.SCAN: "sensor_msgs/msg/LaserScan",
    TopicRole.ODOMETRY: "nav_msgs/msg/Odometry",
    TopicRole.TF: "tf2_msgs/msg/TFMessage",
    TopicRole.TF_STATIC: "tf2_msgs/msg/TFMessage",
}


class BagMessage(NamedTuple):
    role: TopicRole
    content: Any
    received_at: float  # s, on the recorder's clock
    progress: float  # fraction of the bag's duration
    device_index: int  # in `SensorsConfig.lidars` or `ReaderConfig.assignments`, for those two roles


def iter_bag_messages(
    path: Path, settings: HardwareConfig, roles: Container[TopicRole] = ALL_ROLES
) -> Iterator[BagMessage]:
    """Yield the messages with one of `roles`: the static transforms, then the rest in recorded order."""
    bag_path = path.parent if path.name == "metadata.yaml" else path
    try:
        with open_bag(bag_path) as bag:
            yield from _iter_messages(path, bag, settings, roles)
    except InputError:
        raise
    except Exception as error:  # each storage format raises its own exception types
        raise InputError(
            f"{path}: not a complete ROS 2 bag ({error}). Give the directory that `ros2 bag record` created; "
            "if that process was killed, run `ros2 bag reindex` on it first."
        ) from None


def _iter_messages(
    path: Path, bag: Reader, settings: HardwareConfig, roles: Container[TopicRole]
) -> Iterator[BagMessage]:
    topic_types = {connection.topic: connection.msgtype for connection in bag.connections}
    lidar_indices = _assign_extra_lidars(topic_types, settings)
    other_types = {topic: name for topic, name in topic_types.items() if topic not in lidar_indices}
    topic_roles = _assign_roles(path, other_types, settings)
    scan_topic = next(topic for topic, role in topic_roles.items() if role is TopicRole.SCAN)
    reader_indices = _assign_readers(topic_types, scan_topic, settings)
    device_indices = reader_indices | lidar_indices
    topic_roles |= dict.fromkeys(reader_indices, TopicRole.TAGS) | dict.fromkeys(
        lidar_indices, TopicRole.EXTRA_SCAN
    )
    connections = [connection for connection in bag.connections if topic_roles.get(connection.topic) in roles]
    typestore = _create_typestore(path, connections)
    static = [
        connection for connection in connections if topic_roles[connection.topic] is TopicRole.TF_STATIC
    ]
    dynamic = [connection for connection in connections if connection not in static]
    for group in filter(None, (static, dynamic)):  # an empty list would select every connection
        for connection, nanoseconds, data in bag.messages(group):
            yield BagMessage(
                role=topic_roles[connection.topic],
                content=typestore.deserialize_cdr(data, connection.msgtype),
                received_at=nanoseconds / 1e9,
                progress=(nanoseconds - bag.start_time) / max(bag.duration, 1),
                device_index=device_indices.get(connection.topic, 0),
            )


def _create_typestore(path: Path, connections: list[Connection]) -> Typestore:
    typestore = get_typestore(Stores.ROS2_JAZZY)
    for connection in connections:
        register_message_type(typestore, connection)
        if connection.msgtype not in typestore.types:
            raise InputError(
                f"{path}: has no definition of {connection.msgtype}, the type of {connection.topic}. "
                "Source that type's workspace before `ros2 bag record`, or set "
                'source = "export" under [reader] and give the reader\'s file as --reads.'
            )
    return typestore


def _assign_roles(path: Path, topic_types: dict[str, str], settings: HardwareConfig) -> dict[str, TopicRole]:
    """Return the role of each sensor topic. `topic_types` has the message type of every topic in the bag."""
    topic_roles = {}
    for role in MESSAGE_TYPES:
        topic = _select_topic(role, topic_types, settings.ros)
        if topic is not None:
            topic_roles[topic] = role
        elif role is TopicRole.SCAN:
            raise InputError(
                f"{path}: has no LaserScan on {settings.ros.scan}. Its topics are "
                f"{', '.join(topic_types) or 'none'}. Set ros.scan in --settings to the lidar's topic."
            )
    return topic_roles


def _assign_readers(topics: Collection[str], scan_topic: str, settings: HardwareConfig) -> dict[str, int]:
    """Return the index in `ReaderConfig.assignments` for each tag topic among `topics`.

    Tag topics have any type, so a relative name matches only in a namespace that `scan_topic` is in too.
    """
    indices = {}
    for index, (link, *_) in enumerate(settings.reader.assignments):
        candidates = [
            topic
            for topic in topics
            if topic == link.source or scan_topic.startswith(topic.removesuffix(link.source))
        ]
        if link.is_topic and (topic := _find_topic(link.source, candidates)):
            indices[topic] = index
    return indices


def _assign_extra_lidars(topic_types: dict[str, str], settings: HardwareConfig) -> dict[str, int]:
    """Return the index in `SensorsConfig.lidars` for each of their topics that the bag has."""
    candidates = [topic for topic, name in topic_types.items() if name == MESSAGE_TYPES[TopicRole.SCAN]]
    found_topics = [_find_topic(lidar.topic, candidates) for lidar in settings.sensors.lidars]
    return {topic: index for index, topic in enumerate(found_topics) if topic}


def _find_topic(name: str, topics: Collection[str]) -> str | None:
    """Return the topic that `name` denotes. A relative name may be in any one namespace."""
    absolute_name = name if name.startswith("/") else f"/{name}"
    if absolute_name in topics:
        return absolute_name
    matches = [topic for topic in topics if topic.endswith(f"/{name}")]
    return matches[0] if len(matches) == 1 else None


def _select_topic(role: TopicRole, topic_types: dict[str, str], settings: RosConfig) -> str | None:
    """Return the configured topic or, if `settings` leaves it at its default, the only candidate."""
    candidates = [topic for topic, type_name in topic_types.items() if type_name == MESSAGE_TYPES[role]]
    if configured_topic := _find_topic(getattr(settings, role), candidates):
        return configured_topic
    if role in TF_ROLES:  # both have the same message type
        candidates = [topic for topic in candidates if topic.endswith(f"/{role}")]
    if len(candidates) == 1 and role not in settings.model_fields_set:
        return candidates[0]
    return None
