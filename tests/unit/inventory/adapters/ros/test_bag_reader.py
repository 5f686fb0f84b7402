"""Bags in which rosbag2 could not record the definition of a type."""

import sqlite3
from contextlib import closing

import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from support.bag_writer import create_scan_message

from roundsman.errors import InputError
from roundsman.inventory.adapters.ros.bag_reader import iter_bag_messages
from roundsman.inventory.adapters.ros.config import HardwareConfig
from roundsman.inventory.messages import Scan

pytestmark = pytest.mark.parametrize("storage", StoragePlugin)

SETTINGS = HardwareConfig.model_validate({"robot": {}})
TAG_TYPE = "vendor/msg/Tag"
STATUS_TYPE = "vendor/msg/Status"
TAG_IDL = "module vendor { module msg { struct Tag { string epc; }; }; };"


def write_bag(path, storage, unknown_types=(), definitions=None):
    """Write a scan, a tag and an unrelated message. `definitions` replaces those of the given types."""
    typestore = get_typestore(Stores.ROS2_JAZZY)
    typestore.register(get_types_from_msg("string epc", TAG_TYPE))
    typestore.register(get_types_from_msg("int32 code", STATUS_TYPE))
    contents = {
        "/status": typestore.types[STATUS_TYPE](7),
        "/scan": create_scan_message(1, "laser", Scan([1, 1, 1, 1], 0.0, 0.1, 0.1, 10.0)),
        "/tags": typestore.types[TAG_TYPE]("ABCD"),
    }
    # The writer picks the encoding from the text: an IDL header marks the definitions to be rewritten below.
    definitions = (definitions or {}) | {name: f"{'=' * 80}\nIDL: {name}\n" for name in unknown_types}
    with Writer(path, version=8, storage_plugin=storage) as writer:
        for index, (topic, content) in enumerate(contents.items()):
            name = content.__msgtype__
            definition = definitions.get(name) or typestore.generate_msgdef(name, ros_version=2)[0]
            connection = writer.add_connection(
                topic, name, msgdef=definition, rihs01=typestore.hash_rihs01(name)
            )
            writer.write(connection, 10**9 + index, typestore.serialize_cdr(content, name))
    if not unknown_types:
        return
    for file in path.glob("*.mcap"):
        file.write_bytes(file.read_bytes().replace(b"ros2idl", b"unknown"))
    for file in path.glob("*.db3"):
        with closing(sqlite3.connect(file)) as database, database:
            database.execute("UPDATE message_definitions SET encoding = 'unknown' WHERE encoding = 'ros2idl'")


@pytest.mark.parametrize(
    "options",
    [
        {"unknown_types": [STATUS_TYPE]},
        {"unknown_types": ["sensor_msgs/msg/LaserScan"]},
        {"definitions": {STATUS_TYPE: "not a [definition"}},
        {"definitions": {TAG_TYPE: f"{'=' * 80}\nIDL: {TAG_TYPE}\n{TAG_IDL}"}},
    ],
)
def test_only_the_definitions_of_custom_types_in_use_are_needed(tmp_path, storage, options):
    write_bag(tmp_path / "bag", storage, **options)
    contents = {message.role: message.content for message in iter_bag_messages(tmp_path / "bag", SETTINGS)}
    assert list(contents) == ["scan", "tags"]
    assert (contents["scan"].ranges.tolist(), contents["tags"].epc) == ([1, 1, 1, 1], "ABCD")


def test_tag_type_without_a_definition_error_names_type_and_topic(tmp_path, storage):
    write_bag(tmp_path / "bag", storage, [TAG_TYPE])
    with pytest.raises(InputError, match=f"no definition of {TAG_TYPE}, the type of /tags"):
        list(iter_bag_messages(tmp_path / "bag", SETTINGS))
