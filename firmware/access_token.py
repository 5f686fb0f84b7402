"""The token that a host must send in its hello."""

import binascii
import os

TOKEN_FILE = "token.txt"
TOKEN_BYTE_COUNT = 16


def load_or_create_token():
    """Return the token in `TOKEN_FILE`. Create it if the file is missing or truncated.

    Call this with WiFi active: without it, `os.urandom` on an ESP32 is only pseudo-random.
    """
    try:
        with open(TOKEN_FILE) as file:  # noqa: PTH123 (MicroPython has no pathlib)
            token = file.read().strip()
    except OSError:
        token = ""
    if len(token) != 2 * TOKEN_BYTE_COUNT:
        token = binascii.hexlify(os.urandom(TOKEN_BYTE_COUNT)).decode()
        with open(TOKEN_FILE, "w") as file:  # noqa: PTH123
            file.write(token)
    return token


def is_token_equal(candidate, token):
    """Compare in a time that does not depend on the number of matching characters."""
    if not isinstance(candidate, str):
        return False
    candidate_bytes = candidate.encode()
    token_bytes = token.encode()
    if len(candidate_bytes) != len(token_bytes):
        return False
    return sum(candidate_bytes[index] ^ byte for index, byte in enumerate(token_bytes)) == 0
