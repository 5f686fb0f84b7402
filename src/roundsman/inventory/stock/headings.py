"""The columns of reader exports and of stock lists, and the headings that vendors give them."""

import re
from collections.abc import Callable

from roundsman.inventory.rfid.epc import is_epc_text, normalize_epc
from roundsman.inventory.stock.table_options import TableOptions
from roundsman.storage.csv_io import parse_number
from roundsman.storage.table_columns import Column, TiePolicy

EPC_PATTERNS = (
    "epchex|hexepc",
    "(rfid|tag)?epc(id|code|value|data|number|96)?",
    "epc(tag|pureidentity)?ur[in]",
    "tagid|idhex|rfid(tag)?(id)?",
)
NOT_HEXADECIMAL = "ascii|base64|decimal|binary"
TIME_PATTERNS = (
    "t",
    "timestamp(utc|ms|us)?",
    "time",
    "datetime",
    "(read|scan|event)(date)?time",
    "firstseen(time|timestamp)?(utc)?|firstread",
    "lastseen(time|timestamp)?(utc)?|lastread",
)
PHASE_PATTERN = "(impinj)?(rf)?phase(angle)?(in)?(rad|radians|deg|degrees)?"
CHANNEL_PATTERNS = ("(channel)?freq(uency)?([km]?hz)?", "channel(in)?mhz", "channel(index)?")
BARCODE = "(gtin|ean|upc|jan)(8|12|13|14|a|e)?|barcodes?|isbn(13)?"
GTIN_PATTERN = (
    f"(variant|product|item)?(({BARCODE})(or)?){{1,4}}(code|number|no|value)?"
    "|productcode(ean|upc|gtin)|codebarres?|codigodebarras|strichcode"
)
PACKAGING = "cases?|cartons?|box|boxes|packs?|pallets?|outer|inner"
QUANTITY = "(quantity|quantities|qty|units|pieces|pcs|stock|inventory)"
ON_HAND_PATTERN = f"(.*onhand|current{QUANTITY}|{QUANTITY}?instock).*|soh|qoh"
QUANTITY_PATTERN = (
    f"(variant|item|total|store|shop|system|book|stock|inventory|expected|available)*{QUANTITY}"
    "(level|count|quantity|qty|available|expected|[0-9]+)?"
    "|expected|available|remaining|count|(lager)?bestand|menge|anzahl|quantite|quantita|cantidad|aantal"
)
NOT_UNITS_ON_HAND = (
    f"{PACKAGING}|orders?|ordered|reorder|incoming|outgoing|transit|new|committed|reserved|sold|damaged"
    "|min|minimum|max|maximum|alert|value|cost|price|retail|date|days|status|kg|lbs?"
)
NAME_PATTERNS = (
    "(product|item|display)?(name|title)",
    "product|produit|producto|produkt|nom|nombre|bezeichnung|designation",
    "itemdescription|productdescription|description",
    "item|article|artikel",
)
TID_PREFIXES = ("E0", "E2")  # ISO/IEC 15963 allocation classes
DATE = re.compile(r"(\d{4}[./-]\d{1,2}[./-]\d{1,2}|\d{1,2}[./-]\d{1,2}[./-](\d\d|\d{4}))")
TIME_OF_DAY = re.compile(r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M)?", re.IGNORECASE)
# Or Unix time in seconds, milliseconds or microseconds, from 2017 to 2033.
DATE_AND_TIME = re.compile(r".{5,20}\d[ T,]+\d{1,2}:\d\d.*|1[5-9]\d{8}([.,]\d+|\d{3}|\d{6})?")
MIN_RSSI = -120  # dBm
MAX_RSSI = -10  # dBm


def get_read_columns(options: TableOptions, is_timed: bool) -> dict[str, Column]:
    """Return the columns of an export: its EPC and read count and, if `is_timed`, those that locate a tag."""
    columns = {
        "epc": Column((*EPC_PATTERNS, "tag"), NOT_HEXADECIMAL, "--epc-column", options.epc_column),
        "count": Column(
            ("(tag)?(read|seen)count|reads|times(read|seen)", "count|found"),
            option="--count-column",
            heading=options.count_column,
            is_numeric=True,
        ),
    }
    timed_columns = {
        "time": Column(TIME_PATTERNS, option="--time-column", heading=options.time_column),
        "date": Column(("(read|scan)?date",), tie_policy=TiePolicy.USE_FIRST),
        "rssi": Column(("rssi(dbm)?", "peakrssi(c?dbm)?", "(max|last|avg)rssi|rssi(max|avg)")),
        "antenna": Column(("antenna", "antenna(id|port|number|no)", "port", "ant(id)?")),
        "phase": Column((PHASE_PATTERN,), tie_policy=TiePolicy.USE_FIRST, is_numeric=True),
        "channel": Column(CHANNEL_PATTERNS, tie_policy=TiePolicy.USE_FIRST, is_numeric=True),
    }
    return columns | timed_columns if is_timed else columns


def get_stock_columns(options: TableOptions) -> dict[str, Column]:
    """Return the columns of a stock list. `gtin` is last, since it may give several cells."""
    return {
        "epc": Column(EPC_PATTERNS, NOT_HEXADECIMAL, "--expected-epc-column", options.expected_epc_column),
        "quantity": Column(
            (ON_HAND_PATTERN, QUANTITY_PATTERN),
            NOT_UNITS_ON_HAND,
            "--quantity-column",
            options.quantity_column,
            is_numeric=True,
            is_required=True,
        ),
        "name": Column(NAME_PATTERNS, "", "--name-column", options.name_column, TiePolicy.USE_FIRST),
        "handle": Column(("(url)?handle",), tie_policy=TiePolicy.USE_FIRST),
        "x": Column(("x", "xm")),
        "y": Column(("y", "ym")),
        "error": Column(("error", "errorm"), tie_policy=TiePolicy.USE_FIRST, is_numeric=True),
        "zone": Column(
            ("expectedzone", "(store)?zone(name)?|zona"), option="--zone-column", heading=options.zone_column
        ),
        "gtin": Column((GTIN_PATTERN,), PACKAGING, "--gtin-column", options.gtin_column, TiePolicy.USE_ALL),
    }


def infer_read_columns(rows: list[list[str]]) -> dict[str, list[int]]:
    """Return the candidate indices of each column in the first `rows` of a headerless file."""
    first_row = [cell.strip() for cell in rows[0]]
    epc_indices = _find_matching_indices(first_row, is_epc_text)
    if not epc_indices:
        return {}
    non_tid_indices = [index for index in epc_indices if not _is_tid_column(rows, index)]
    date_indices = _find_matching_indices(first_row, DATE.fullmatch)
    time_pattern = TIME_OF_DAY if date_indices else DATE_AND_TIME
    time_indices = _find_matching_indices(first_row, time_pattern.fullmatch)
    rssi_indices = {index for row in rows for index in _find_matching_indices(row, _is_rssi)}
    return {
        "epc": non_tid_indices or epc_indices,
        "time": time_indices[:1],  # first seen, as in a file with a header
        "date": date_indices[:1] if time_indices else [],
        "rssi": list(rssi_indices) if len(rssi_indices) == 1 else [],
    }


def _find_matching_indices(cells: list[str], is_match: Callable[[str], object]) -> list[int]:
    return [index for index, cell in enumerate(cells) if is_match(cell)]


def _is_rssi(cell: str) -> bool:
    return MIN_RSSI <= parse_number(cell) <= MAX_RSSI


def _is_tid_column(rows: list[list[str]], index: int) -> bool:
    return all(_is_tid(row[index]) for row in rows if index < len(row))


def _is_tid(cell: str) -> bool:
    try:
        return normalize_epc(cell).startswith(TID_PREFIXES)
    except ValueError:
        return True  # an empty cell or an error text, where the TID was not read
