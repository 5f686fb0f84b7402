"""JSON lines over a non-blocking TCP socket."""

import errno
import json
import socket

MAX_LINE_BYTES = 256


class Connection:
    """A socket error closes the connection, and is not raised."""

    def __init__(self, client_socket):
        client_socket.setblocking(False)
        if hasattr(socket, "TCP_NODELAY"):  # in the ESP32 and Pico W ports from MicroPython 1.23
            client_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket = client_socket
        self._partial_line = b""
        self.is_open = True

    def receive_messages(self):
        """Return one dict for each complete line received. A malformed line gives an empty dict."""
        try:
            data = self._socket.recv(MAX_LINE_BYTES)
        except OSError as error:
            if error.errno == errno.EAGAIN:
                return []
            data = b""
        if not data:
            self.close()
            return []
        lines = (self._partial_line[-MAX_LINE_BYTES:] + data).split(b"\n")
        self._partial_line = lines.pop()
        return [_decode_line(line) for line in lines]

    def send_line(self, line):
        """Send `line` and a newline. Drop it if the send buffer is full."""
        try:
            self._socket.send((line + "\n").encode())
        except OSError as error:
            if error.errno != errno.EAGAIN:
                self.close()

    def close(self):
        if self.is_open:
            self.is_open = False
            self._socket.close()


def _decode_line(line):
    try:
        message = json.loads(line)
    except ValueError:
        return {}
    return message if isinstance(message, dict) else {}
