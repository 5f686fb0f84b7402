"""Opens a ROS 2 bag and loads its message types, whatever definitions it has for other topics."""

import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import apsw
from rosbags.interfaces import Connection, MessageDefinition, MessageDefinitionFormat
from rosbags.rosbag2 import Reader, storage_mcap
from rosbags.typesys import get_types_from_idl, get_types_from_msg
from rosbags.typesys.store import Typestore

IDL_SEPARATOR = re.compile(r"={80}\nIDL: .*\n")


@contextmanager
def open_bag(path: Path) -> Iterator[Reader]:
    """Open a bag directory or a single storage file."""
    with ExitStack() as stack:
        with _ignore_unknown_encodings():
            reader = stack.enter_context(Reader(path))
        yield reader


@contextmanager
def _ignore_unknown_encodings() -> Iterator[None]:
    """Treat a definition with the encoding `unknown` as absent.

    rosbag2 writes that encoding for a type whose definition it cannot find. Both storage readers of
    `rosbags` raise `KeyError` for it while they open the bag, and neither has an option to skip it.
    """
    get_definition = storage_mcap.get_msgdef

    def get_known_definition(schema: storage_mcap.Schema | None) -> MessageDefinition:
        return get_definition(None if schema and schema.encoding == "unknown" else schema)

    def hide_unknown_definitions(database: apsw.Connection) -> None:
        # A temporary view shadows the table of the same name, and leaves the file unchanged.
        database.execute(
            "CREATE TEMP VIEW message_definitions AS "
            "SELECT * FROM main.message_definitions WHERE encoding != 'unknown'"
        )

    storage_mcap.get_msgdef = get_known_definition
    apsw.connection_hooks.append(hide_unknown_definitions)
    try:
        yield
    finally:
        apsw.connection_hooks.remove(hide_unknown_definitions)
        storage_mcap.get_msgdef = get_definition


def register_message_type(typestore: Typestore, connection: Connection) -> None:
    """Add the type of `connection` to `typestore` from the bag's definition, if it is new and has one."""
    definition = connection.msgdef
    if connection.msgtype in typestore.types or definition.format == MessageDefinitionFormat.NONE:
        return
    if definition.format == MessageDefinitionFormat.MSG:
        types = get_types_from_msg(definition.data, connection.msgtype)
    else:
        types = {}
        for source in filter(str.strip, IDL_SEPARATOR.split(definition.data)):
            types |= get_types_from_idl(source)
    typestore.register({name: fields for name, fields in types.items() if name not in typestore.types})
