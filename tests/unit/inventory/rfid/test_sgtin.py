import pytest
from biip.checksums import gs1_standard_check_digit
from hypothesis import given
from hypothesis import strategies as st
from support.stock_files import SGTIN_198_EPC, SHIRT_EPC, SHIRT_GTIN, TID

from roundsman.inventory.rfid.epc import normalize_gtin
from roundsman.inventory.rfid.sgtin import compute_check_digit, decode_sgtin, encode_sgtin_uri


def test_decode_sgtin_matches_tag_data_standard_examples():
    assert decode_sgtin(SHIRT_EPC) == (SHIRT_GTIN, "6789")
    assert decode_sgtin(SGTIN_198_EPC) == ("70614141123451", "32a/b")


@pytest.mark.parametrize("epc", [TID, "331A5952C3C1D75B3022D66B", "303C" + "F" * 20])
def test_decode_sgtin_of_other_scheme_or_invalid_partition_is_empty(epc):
    assert decode_sgtin(epc) == ("", "")


@given(
    header=st.sampled_from(["30", "36", "E2"]),
    body=st.binary(min_size=11, max_size=11) | st.binary(min_size=25, max_size=25),
)
def test_decode_sgtin_of_random_epc_gives_valid_gtin_or_none(header, body):
    gtin, _ = decode_sgtin(header + body.hex().upper())
    assert gtin == "" or normalize_gtin(gtin) == gtin


@given(
    digits=st.from_regex(r"[0-9]{13}", fullmatch=True),
    prefix_length=st.integers(6, 12),
    serial=st.from_regex(r"[0-9]{1,13}|[A-Za-z/.]{1,20}", fullmatch=True),
)
def test_sgtin_uri_round_trips_in_every_partition(digits, prefix_length, serial):
    company_prefix = digits[1 : prefix_length + 1]
    item_reference = digits[0] + digits[prefix_length + 1 :]
    epc = encode_sgtin_uri(f"urn:epc:id:sgtin:{company_prefix}.{item_reference}.{serial}")
    gtin, decoded_serial = decode_sgtin(epc)
    assert (gtin[:13], decoded_serial) == (digits, serial)
    assert normalize_gtin(gtin) == gtin


def test_check_digit_agrees_with_biip():
    for digits in (str(7**exponent)[:17] for exponent in range(60)):
        assert compute_check_digit(digits) == gs1_standard_check_digit(digits)
