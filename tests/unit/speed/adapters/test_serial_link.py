import pytest

from roundsman.speed.adapters.serial_link import split_token


@pytest.mark.parametrize(
    "url",
    ["COM3", "/dev/serial/by-path/pci-0:1:1.0", "spy:///dev/ttyUSB0", "socket://[::1]:7070?logging=info"],
)
def test_serial_device_or_plain_address_has_no_token(url):
    assert split_token(url) == (url, "")


def test_token_is_removed_and_query_is_kept():
    url = "socket://127.0.0.1:7070/0123abcd?logging=info"
    assert split_token(url) == ("socket://127.0.0.1:7070?logging=info", "0123abcd")
