import pytest
from support.stock_files import SGTIN_198_EPC, SHIRT_EPC, TID

from roundsman.inventory.rfid.epc import normalize_epc, normalize_gtin

ASCII_EPC = b"12045678901234".hex()  # its first word resembles a PC word


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"b'{SHIRT_EPC.lower()}'", SHIRT_EPC),
        (f"3000{SHIRT_EPC}", SHIRT_EPC),
        (f"3400 {SHIRT_EPC}", SHIRT_EPC),
        (f"{SHIRT_EPC}00000000", SHIRT_EPC),
        (f"4000{SHIRT_EPC}00000000", SHIRT_EPC),
        (f"6800{SGTIN_198_EPC}", SGTIN_198_EPC),
        (SGTIN_198_EPC[:50], SGTIN_198_EPC),
        ("urn:epc:tag:sgtin-96:3.0614141.812345.6789", SHIRT_EPC),
        ("urn:epc:tag:sgtin-198:3.0614141.712345.32a%2Fb", SGTIN_198_EPC),
        (f"{TID}00000000", f"{TID}00000000"),
        (ASCII_EPC, ASCII_EPC),
    ],
)
def test_normalize_epc_of_each_notation_gives_plain_hexadecimal(text, expected):
    assert normalize_epc(text) == expected


@pytest.mark.parametrize("text", ["04252614", "4252614"])
def test_normalize_gtin_expands_upc_e(text):
    assert normalize_gtin(text) == "00042100005264"


def test_normalize_gtin_only_pads_ean_8():
    assert normalize_gtin("96385074") == "00000096385074"
