"""The vehicle protocol over a serial port, a TCP socket, or any other URL that pyserial opens."""

import contextlib
import re
import time
from collections.abc import Iterator
from typing import NamedTuple

import serial

from roundsman.errors import InputError
from roundsman.speed.protocol import (
    INVALID_TOKEN,
    MAX_LINE_BYTES,
    PROTOCOL_VERSION,
    Handshake,
    Reading,
    VehicleError,
    check_roll_limits,
    decode_message,
    encode_message,
    parse_reading,
)
from roundsman.storage.config_loader import validate_model

BAUD_RATE = 115_200
# The second alternative matches a mistyped scheme, so that its error message omits the token too.
URL_WITH_TOKEN = re.compile(r"(?P<address>socket://[^/?]+|[^/.][^?]*?:\d+)/(?P<token>[^?]*)(?P<query>.*)")


class SerialLinkConfig(NamedTuple):
    max_hello_count: int = 10  # opening a serial port restarts many boards, so the first few are lost
    hello_timeout: float = 1.0  # s for the reply to each hello message
    reading_timeout: float = 3.0  # s without a reading after which the link is lost
    malformed_line_timeout: float = 0.1  # s after which a malformed line is taken for a corrupted reading
    poll_timeout: float = 0.05  # s for one blocking read of the port
    write_timeout: float = 1.0  # s


class SerialLink:
    """A `VehicleLink` over an open pyserial port. The constructor performs the handshake."""

    def __init__(
        self,
        port: serial.SerialBase,
        url: str,
        token: str = "",
        config: SerialLinkConfig = SerialLinkConfig(),
    ) -> None:
        """`url` appears in error messages, so it must not contain `token`."""
        self._port = port
        self._url = url
        self._config = config
        self._buffer = b""
        self.handshake = self._perform_handshake(token)

    def receive_reading(self) -> Reading:
        """Return the next valid reading, skipping other lines."""
        link_deadline = time.monotonic() + self._config.reading_timeout
        line_deadline = link_deadline
        while time.monotonic() < link_deadline:
            line = self._read_line(line_deadline)
            if line is None:
                if line_deadline < link_deadline:
                    # Nothing followed a malformed line: it was a reading, and a lockstep vehicle is waiting.
                    self.send_throttle(0)
                    line_deadline = link_deadline
                continue
            message = decode_message(line)
            reading = parse_reading(message, self.handshake.has_markers)
            if reading is not None:
                return reading
            is_repeated_handshake = message is not None and "hello" in message
            if not is_repeated_handshake:
                line_deadline = min(time.monotonic() + self._config.malformed_line_timeout, link_deadline)
        raise VehicleError(
            f"{self._url}: no reading for {self._config.reading_timeout:g} s, so the link is lost"
        )

    def send_throttle(self, throttle: int) -> None:
        self._send_message({"throttle": throttle})

    def _perform_handshake(self, token: str) -> Handshake:
        hello: dict[str, object] = {"hello": PROTOCOL_VERSION}
        if token:
            hello["token"] = token
        for _ in range(self._config.max_hello_count):
            self._send_message(hello)
            deadline = time.monotonic() + self._config.hello_timeout
            while (line := self._read_line(deadline)) is not None:
                message = decode_message(line) or {}
                if "hello" in message and "segments" in message:
                    handshake = validate_model(Handshake, message, f"{self._url}'s hello")
                    return check_roll_limits(handshake, self._url)
                if message.get("error") == INVALID_TOKEN:
                    raise InputError(
                        f"{self._url}: the vehicle's token is {'incorrect' if token else 'missing'}. "
                        "Give the full address that the board prints at boot: socket://HOST:PORT/TOKEN."
                    )
        total_timeout = self._config.max_hello_count * self._config.hello_timeout
        raise InputError(
            f"{self._url}: no answer to hello in {total_timeout:g} s. Check that the firmware is running."
        )

    def _send_message(self, message: dict[str, object]) -> None:
        try:
            self._port.write(encode_message(message))
        except OSError as error:
            raise VehicleError(f"{self._url}: the link is lost ({error})") from None

    def _read_line(self, deadline: float) -> bytes | None:
        """Return the next line, or None if `time.monotonic()` passes `deadline` first."""
        while b"\n" not in self._buffer:
            if time.monotonic() > deadline:
                return None
            self._buffer = self._buffer[-MAX_LINE_BYTES:] + self._read_available_bytes()
        line, self._buffer = self._buffer.split(b"\n", 1)
        return line

    def _read_available_bytes(self) -> bytes:
        """Wait up to `poll_timeout` for one byte, and return it with all others that have arrived.

        pyserial's `readline` makes system calls for each byte, and each would release the GIL to the thread
        that fits the model.
        """
        try:
            self._port.timeout = self._config.poll_timeout
            received = self._port.read(1)
            self._port.timeout = 0
        except OSError as error:
            raise VehicleError(f"{self._url}: the link is lost ({error})") from None
        with contextlib.suppress(OSError):  # keep the first byte; the next call reports the error
            received += self._port.read(MAX_LINE_BYTES)
        return received


def split_token(url: str) -> tuple[str, str]:
    """Return `url` without its token, and the token, which is empty if `url` has none."""
    match = URL_WITH_TOKEN.fullmatch(url.strip())
    if match is None:
        return url, ""
    return match["address"] + match["query"], match["token"]


@contextlib.contextmanager
def open_serial_link(url: str, config: SerialLinkConfig = SerialLinkConfig()) -> Iterator[SerialLink]:
    """Connect to the vehicle at `url`. Throttle 0 is sent on exit, also after an exception."""
    url, token = split_token(url)
    try:
        port = serial.serial_for_url(url, BAUD_RATE, write_timeout=config.write_timeout)
    except (OSError, ValueError) as error:
        raise InputError(f"{url}: {error}. Give a serial device, or socket://host:port.") from None
    with port:
        try:
            yield SerialLink(port, url, token, config)
        finally:
            with contextlib.suppress(OSError):
                port.write(encode_message({"throttle": 0}))
