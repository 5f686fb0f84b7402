"""Parses the tag reads in ROS messages."""

import json
import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from roundsman.inventory.messages import Read
from roundsman.inventory.rfid.epc import normalize_epc

FIELD_DELIMITER = re.compile(r"[,;\t]")
SUPPORTED_FORMATS = (
    'lines of "EPC,RSSI,ANTENNA", JSON objects with those keys in lower case, or messages with such fields'
)


class TagParser:
    """Counts the accepted and rejected reads of one topic. `first_error` describes the first rejection."""

    def __init__(self, topic: str) -> None:
        self._topic = topic
        self.accepted_count = 0
        self.rejected_count = 0
        self.first_error = ""

    def parse_message(self, message: Any) -> list[Read]:
        """Return the valid reads in `message`. An invalid entry does not affect the others."""
        reads = []
        with self._count_rejection():
            for entry in _split_entries(message):
                with self._count_rejection():
                    reads.append(_parse_read(**entry))
        self.accepted_count += len(reads)
        return reads

    @contextmanager
    def _count_rejection(self) -> Iterator[None]:
        """Suppress and count a parsing error, and log the first one."""
        try:
            yield
        except (AttributeError, TypeError, ValueError, OverflowError, RecursionError) as error:
            self.rejected_count += 1
            if not self.first_error:
                self.first_error = f"a read on {self._topic} is invalid ({error}); send {SUPPORTED_FORMATS}"
                logging.warning(self.first_error)


def _split_entries(message: Any) -> list[Any]:
    """Return the unvalidated fields of each read in `message`, by name."""
    if hasattr(message, "epc"):
        return [{name: getattr(message, name, None) for name in Read._fields}]
    text = message.data.strip()
    if text.startswith(("{", "[")):
        entries = json.loads(text)
        return entries if isinstance(entries, list) else [entries]
    rows = [FIELD_DELIMITER.split(line) for line in text.splitlines() if line.strip()]
    return [dict(zip(Read._fields, row, strict=False)) for row in rows]


def _parse_read(epc: Any, rssi: Any = None, antenna: Any = None, **_: object) -> Read:
    """`epc` is hexadecimal text or a sequence of bytes."""
    rssi_dbm = float(rssi or math.nan)
    port = int(float(antenna or 0))
    epc_text = epc if isinstance(epc, str) else bytes(list(epc)).hex()
    return Read(normalize_epc(epc_text), round(rssi_dbm, 2) if math.isfinite(rssi_dbm) else math.nan, port)
