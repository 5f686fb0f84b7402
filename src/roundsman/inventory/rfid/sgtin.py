"""SGTIN-96 and SGTIN-198, as defined by the GS1 EPC Tag Data Standard.

Both have an 8-bit header, a 3-bit filter value, a 3-bit partition value, 44 bits that the partition divides
between the GS1 Company Prefix and the indicator with the item reference, and then the serial.
"""

import re
from functools import lru_cache
from urllib.parse import quote, unquote

SGTIN_96_HEADER = "30"
SGTIN_96_LENGTH = 24  # hexadecimal digits
SGTIN_96_SERIAL_BITS = 38
SGTIN_198_HEADER = "36"
SGTIN_198_LENGTH = 52  # hexadecimal digits
SGTIN_198_SERIAL_BITS = 140
SGTIN_198_PADDING_BITS = 10  # to a whole number of 16-bit words
GTIN_BITS = 44
ITEM_REFERENCE_BITS = (4, 7, 10, 14, 17, 20, 24)  # by partition; the company prefix has 12 - partition digits
CHARACTER_BITS = 7
MAX_SERIAL_LENGTH = 20
SERIAL = re.compile(r"""[!"%-?A-Z_a-z]{1,20}""")  # GS1 character set 82
SGTIN_URI = re.compile(
    r"urn:epc:(?:id:sgtin:|tag:sgtin-(?P<bits>96|198):(?P<filter>[0-7])\.)"
    r"(?P<prefix>[0-9]{6,12})\.(?P<item>[0-9]{1,7})\.(?P<serial>\S{1,60})",
    re.IGNORECASE | re.ASCII,
)

type ItemKey = tuple[str, str]
"""The GTIN and the serial of an SGTIN, or an empty string and any other EPC."""


def compute_check_digit(digits: str) -> int:
    """Return the GS1 check digit of the ASCII `digits`, whose weights alternate 3 and 1 from the right."""
    codes = digits.encode()
    tripled_codes = codes[::-2]
    return -(sum(codes) + 2 * sum(tripled_codes) - ord("0") * (len(codes) + 2 * len(tripled_codes))) % 10


def decode_sgtin(epc: str) -> tuple[str, str]:
    """Return the GTIN-14 and the serial of a hexadecimal `epc`, or two empty strings if it is no SGTIN."""
    if len(epc) == SGTIN_96_LENGTH and epc.startswith(SGTIN_96_HEADER):
        serial = str(int(epc[14:], 16) % 2**SGTIN_96_SERIAL_BITS)
    elif len(epc) == SGTIN_198_LENGTH and epc.startswith(SGTIN_198_HEADER):
        serial = _decode_serial(int(epc, 16) >> SGTIN_198_PADDING_BITS)
    else:
        return "", ""
    gtin = _decode_gtin(epc[:15])
    return (gtin, serial) if gtin and serial else ("", "")


@lru_cache(maxsize=2**17)
def _decode_gtin(first_60_bits: str) -> str:
    fields, value = divmod(int(first_60_bits, 16) >> 2, 2**GTIN_BITS)
    partition = fields % 8
    if partition >= len(ITEM_REFERENCE_BITS):
        return ""
    prefix, item = divmod(value, 2 ** ITEM_REFERENCE_BITS[partition])
    item_digits = f"{item:0{partition + 1}}"
    digits = f"{item_digits[0]}{prefix:0{12 - partition}}{item_digits[1:]}"
    return f"{digits}{compute_check_digit(digits)}" if len(digits) == 13 else ""


def _decode_serial(value: int) -> str:
    shifts = range(SGTIN_198_SERIAL_BITS - CHARACTER_BITS, -1, -CHARACTER_BITS)
    serial = "".join(chr((value >> shift) % 2**CHARACTER_BITS) for shift in shifts).rstrip("\0")
    return serial if SERIAL.fullmatch(serial) else ""


def encode_sgtin_uri(uri: str) -> str:
    """Return the hexadecimal EPC of a pure identity URI (with filter value 0) or a tag URI.

    Raises `ValueError` if `uri` is neither.
    """
    match = SGTIN_URI.fullmatch(uri)
    if not match or len(match["prefix"] + match["item"]) != 13:
        raise ValueError(f"{uri[:80]!r} is not an SGTIN URI, such as urn:epc:id:sgtin:0614141.812345.6789")
    serial = unquote(match["serial"])
    partition = 12 - len(match["prefix"])
    gtin_bits = int(match["prefix"]) << ITEM_REFERENCE_BITS[partition] | int(match["item"])
    value = (int(match["filter"] or 0) << 3 | partition) << GTIN_BITS | gtin_bits
    is_integer = re.fullmatch("0|[1-9][0-9]*", serial) and int(serial) < 2**SGTIN_96_SERIAL_BITS
    if is_integer and match["bits"] != "198":
        return f"{SGTIN_96_HEADER}{value << SGTIN_96_SERIAL_BITS | int(serial):022X}"
    if match["bits"] == "96" or not SERIAL.fullmatch(serial):
        raise ValueError(f"serial {serial!r} of {uri[:80]!r} is not valid in that SGTIN scheme")
    for character in serial.ljust(MAX_SERIAL_LENGTH, "\0"):
        value = value << CHARACTER_BITS | ord(character)
    return f"{SGTIN_198_HEADER}{value << SGTIN_198_PADDING_BITS:050X}"


def create_item_key(epc: str) -> ItemKey:
    """Return a key that is equal for all encodings of one GTIN and serial, such as other filter values."""
    key = decode_sgtin(epc)
    return key if key[0] else ("", epc)


def format_sgtin_uri(epc: str) -> str:
    """Return the pure identity URI of a hexadecimal `epc`, or an empty string if it is no SGTIN."""
    gtin, serial = decode_sgtin(epc)
    if not gtin:
        return ""
    prefix_end = 13 - (int(epc[2:4], 16) >> 2) % 8
    escaped_serial = serial if serial.isalnum() else quote(serial, safe="!'()*+,:;=")
    return f"urn:epc:id:sgtin:{gtin[1:prefix_end]}.{gtin[0]}{gtin[prefix_end:13]}.{escaped_serial}"
