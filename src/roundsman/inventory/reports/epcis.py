"""Writes a count as a GS1 EPCIS 2.0 document in JSON-LD."""

import json
import re
from collections import defaultdict
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from roundsman.errors import InputError
from roundsman.inventory.rfid.sgtin import compute_check_digit, format_sgtin_uri
from roundsman.inventory.stock.stock_count import StockCount
from roundsman.inventory.stock.zones import NO_ZONE
from roundsman.storage.atomic import write_file_atomically

EPCIS_FILE = "epcis.jsonld"
CONTEXT = [
    "https://ref.gs1.org/standards/epcis/2.0.0/epcis-context.jsonld",
    {"roundsman": "urn:roundsman:epcis:"},
]
URI = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:([A-Za-z0-9._~:/?#@!$&'()*+,;=-]|%[0-9A-Fa-f]{2})+")


def parse_location(text: str) -> str:
    """Return the URI of a store's GLN, or `text` if it is a URI. Raises `InputError` if it is neither."""
    if URI.fullmatch(text):
        return text
    gln = text.replace(" ", "")
    if not re.fullmatch("[0-9]{13}", gln) or compute_check_digit(gln[:-1]) != int(gln[-1]):
        raise InputError(
            f"--location {text!r} is invalid. Give a GLN of 13 digits with its check digit, or a URI such as "
            "urn:epc:id:sgln:0614141.00777.0."
        )
    return f"https://id.gs1.org/414/{gln}"


def write_epcis_document(path: Path, stock: StockCount, event_time: float, location: str | None) -> None:
    """Write an `ObjectEvent` for each zone's tags, at the Unix time `event_time` and the URI `location`."""
    uris_by_zone = defaultdict(list)
    for epc, zone_index in zip(stock.tags.epcs, stock.zone_indices.tolist(), strict=True):
        uris_by_zone[zone_index].append(format_sgtin_uri(epc) or f"urn:epc:raw:{4 * len(epc)}.x{epc}")
    local_time = datetime.fromtimestamp(event_time).astimezone().isoformat(timespec="milliseconds")
    events = []
    for zone_index, uris in sorted(uris_by_zone.items()):
        event: dict[str, Any] = {
            "type": "ObjectEvent",
            "eventTime": local_time,
            "eventTimeZoneOffset": local_time[-6:],
            "action": "OBSERVE",
            "bizStep": "cycle_counting",
            "roundsman:countValid": stock.is_valid,
        }
        if location:
            event["readPoint"] = event["bizLocation"] = {"id": location}
        if stock.zones and zone_index != NO_ZONE:
            event["roundsman:zone"] = stock.zones.names[zone_index]
            if stock.zones.stockroom_indices:
                is_stockroom = zone_index in stock.zones.stockroom_indices
                event["disposition"] = "sellable_not_accessible" if is_stockroom else "sellable_accessible"
        events.append(event | {"epcList": uris})
    document = {
        "@context": CONTEXT,
        "type": "EPCISDocument",
        "schemaVersion": "2.0",
        "creationDate": datetime.now(UTC).isoformat(timespec="milliseconds"),
        "epcisBody": {"eventList": events},
    }
    write_file_atomically(path, json.dumps(document, indent=1, ensure_ascii=False).encode())
