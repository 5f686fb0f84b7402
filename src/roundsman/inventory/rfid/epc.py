"""Normalizes EPCs and GTINs from the notations of files and readers."""

import base64
import re
import unicodedata
from contextlib import suppress

from roundsman.errors import RoundsmanError
from roundsman.inventory.rfid.sgtin import (
    SGTIN_96_LENGTH,
    SGTIN_198_HEADER,
    SGTIN_198_LENGTH,
    compute_check_digit,
    decode_sgtin,
    encode_sgtin_uri,
)
from roundsman.storage.csv_io import unescape_cell
from roundsman.storage.table_sources import SPREADSHEET_DIGITS

SCIENTIFIC_NOTATION = re.compile(r"\d+([.,]\d+[eE]\+?|[eE]\+)\d{1,2}")
HEX_WORDS = re.compile(r"([0-9A-F]{4})+")
EPC_96 = re.compile(r"[0-9A-F]{24}")
GTIN_DIGITS = re.compile(r"[0-9]{7,14}")
GTIN_FORMATTING = re.compile(r"[\s-]|[.,]0{1,2}$|[.,](?=\d{3}\b)")  # spacing, decimals, thousands
MAX_EPC_LENGTH = 124  # hexadecimal digits
BYTES_LITERAL = re.compile(r"b'(.*)'")
URL_SAFE_TO_STANDARD = str.maketrans("-_", "+/")
PC_USER_MEMORY_BIT = 0x0400
PC_LENGTH_SHIFT = 11
# 15 significant digits, the last few of which may be 0, or an SGTIN-96 with serial 0.
TRUNCATED_NUMBER = re.compile(r"(30[0-9]{13}|[1-9][0-9]{10}(?!0000)[0-9]{4})0{9,}")
UNAMBIGUOUS_EPC = re.compile(
    r"urn:epc:\S+|(0x)?([0-9a-f]{24,}|([0-9a-f]{2}[ :-]){11,}[0-9a-f]{2}"
    r"|([0-9a-f]{4}[ :-]){5,}[0-9a-f]{4}|([0-9a-f]{8}[ :-]){2,}[0-9a-f]{8})",
    re.IGNORECASE,
)


class RoundedCodeError(RoundsmanError, ValueError):
    """A spreadsheet has treated a code as a number."""


class CheckDigitError(RoundsmanError, ValueError):
    """A code has the length of a GTIN and the wrong check digit."""


def normalize_epc(text: str) -> str:
    """Return upper-case hexadecimal with no separators, PC word or padding. Raises `ValueError`."""
    if EPC_96.fullmatch(text):
        return text
    unquoted = _unquote_bytes(_unescape_code(text, "EPC"))
    if unquoted.lower().startswith("urn:"):
        return encode_sgtin_uri(unquoted)
    epc = re.sub(r"0X|[\s:-]", "", unquoted.upper())
    if len(epc) == SGTIN_198_LENGTH - 2 and epc.startswith(SGTIN_198_HEADER):  # padded to bytes, not to words
        epc += "00"
    if not HEX_WORDS.fullmatch(epc) or len(epc) > MAX_EPC_LENGTH:
        raise ValueError(f"{text[:60]!r} is not an EPC; expected groups of four hexadecimal digits")
    return _strip_padding(_strip_pc_word(epc))


def parse_epc_cell(cell: str) -> str:
    """As `normalize_epc`, for a file that a spreadsheet may have saved."""
    if cell.rstrip('" ').endswith("0" * 9):  # faster than the pattern
        text = unescape_cell(cell)
        if TRUNCATED_NUMBER.fullmatch(text):
            raise RoundedCodeError(
                f"EPC {text} has been rounded by a spreadsheet, which kept {SPREADSHEET_DIGITS} digits"
            )
    return normalize_epc(cell)


def parse_base64_epc(text: str) -> str:
    """As `normalize_epc`, for base64 in either alphabet, with or without padding. Hexadecimal is kept."""
    if is_epc_text(text):
        return normalize_epc(text)
    digits = text.strip().rstrip("=")
    try:
        data = base64.b64decode(
            digits.translate(URL_SAFE_TO_STANDARD) + "=" * (-len(digits) % 4), validate=True
        )
    except ValueError:
        raise ValueError(f"EPC {text[:60]!r} is not base64") from None
    return normalize_epc(data.hex())


def is_epc_text(cell: str) -> bool:
    """Return whether `cell` has the form of an EPC or a TID of 96 bits or more."""
    return bool(UNAMBIGUOUS_EPC.fullmatch(_unquote_bytes(unescape_cell(cell))))


def _unquote_bytes(text: str) -> str:
    match = BYTES_LITERAL.fullmatch(text)
    return match[1] if match else text


def _strip_pc_word(epc: str) -> str:
    """Remove a leading Protocol Control word, which states the length of the rest."""
    first_word = int(epc[:4], 16)
    remainder = epc[4:]
    expected_pc_word = (len(remainder) // 4) << PC_LENGTH_SHIFT
    if first_word & ~PC_USER_MEMORY_BIT != expected_pc_word:
        return epc
    is_known_format = len(remainder) == SGTIN_96_LENGTH or decode_sgtin(_strip_padding(remainder))[0]
    return remainder if is_known_format else epc


def _strip_padding(epc: str) -> str:
    for length in (SGTIN_96_LENGTH, SGTIN_198_LENGTH):
        if len(epc) > length and not epc[length:].strip("0") and decode_sgtin(epc[:length])[0]:
            return epc[:length]
    return epc


def normalize_gtin(text: str) -> str:
    """Return 14 digits, with lost zeros restored and UPC-E expanded. Raises `ValueError` with the cause."""
    digits = text
    if not GTIN_DIGITS.fullmatch(digits):
        digits = GTIN_FORMATTING.sub("", unicodedata.normalize("NFKC", _unescape_code(text, "GTIN")))
        if not GTIN_DIGITS.fullmatch(digits):
            raise ValueError(f"{text[:60]!r} is not a GTIN, which has 8 to 14 digits")
    # An EAN-8 that begins with 0 is for restricted circulation and is no GTIN, so UPC-E takes precedence.
    if len(digits) <= 8 and digits.zfill(8).startswith("0"):
        from biip import ParseError  # its import takes 0.1 s
        from biip.upc import Upc

        with suppress(ParseError):
            digits = Upc.parse(digits.zfill(8)).as_upc_a()
    gtin = digits.zfill(14)
    if compute_check_digit(gtin[:-1]) != int(gtin[-1]):
        raise CheckDigitError(f"GTIN {text!r} has the wrong check digit")
    return gtin


def _unescape_code(cell: str, code_type: str) -> str:
    """Return the text of `cell`. Raises `RoundedCodeError` if it is in scientific notation."""
    text = unescape_cell(cell)
    if SCIENTIFIC_NOTATION.fullmatch(text):
        raise RoundedCodeError(
            f"{code_type} {text} has been rounded by a spreadsheet, and its digits are lost"
        )
    return text
