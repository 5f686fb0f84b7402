"""The listening socket of a page's server."""

import socket

from roundsman.errors import InputError


def create_listener(host: str, port: int) -> socket.socket:
    """Return a listening TCP socket, or raise `InputError`. Port 0 selects a free port."""
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"cannot listen on {host}, port {port}: {error.strerror}. Choose another port."
        ) from None
