"""The TCP server, which authenticates clients and serves one host at a time. No call blocks."""

import socket
import time

import config
from access_token import is_token_equal
from connection import Connection

MAX_PENDING_CLIENTS = 3  # the board has few sockets
HELLO_TIMEOUT_MS = 50  # after this, a pending client may be closed to accept another
LISTEN_BACKLOG = 4
TOKEN_ERROR_LINE = '{"error": "invalid_token"}'


class HostServer:
    """A client is pending until its first line, and becomes the host if that is a hello with `token`."""

    def __init__(self, ip_address, token):
        self._listener = socket.socket()
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._listener.bind(socket.getaddrinfo(ip_address, config.PORT)[0][-1])
        self._listener.listen(LISTEN_BACKLOG)
        self._listener.setblocking(False)
        self._token = token
        self._host = None
        self._pending_clients = []  # (connection, ticks_ms when accepted), oldest first

    @property
    def is_connected(self):
        return self._host is not None and self._host.is_open

    def receive_messages(self, allow_new_host):
        """Return the host's messages. Unless `allow_new_host`, no time is spent on other clients."""
        if allow_new_host:
            messages = self._authenticate_clients()
            if messages:
                return messages
            self._accept_client()
        return self._host.receive_messages() if self.is_connected else []

    def send_line(self, line):
        if self.is_connected:
            self._host.send_line(line)

    def _authenticate_clients(self):
        """Return the first messages of a client that has become the host, or an empty list."""
        for index, (client, _) in enumerate(self._pending_clients):
            messages = client.receive_messages()
            if client.is_open and not messages:
                continue
            del self._pending_clients[index]
            if messages and "hello" in messages[0] and is_token_equal(messages[0].get("token"), self._token):
                if self._host is not None:
                    self._host.close()
                self._host = client
                return messages
            if client.is_open:
                client.send_line(TOKEN_ERROR_LINE)
            client.close()
            break
        return []

    def _accept_client(self):
        now = time.ticks_ms()
        is_full = len(self._pending_clients) == MAX_PENDING_CLIENTS
        # The difference is negative for a client that has been pending for half the tick period.
        if is_full and 0 <= time.ticks_diff(now, self._pending_clients[0][1]) < HELLO_TIMEOUT_MS:
            return
        try:
            client_socket, _ = self._listener.accept()
        except OSError:
            return
        if is_full:
            self._pending_clients.pop(0)[0].close()
        try:
            self._pending_clients.append((Connection(client_socket), now))
        except OSError:  # the client has already reset the connection
            client_socket.close()
