"""A TCP server that speaks the vehicle protocol for a simulated vehicle, to one client at a time."""

import contextlib
import select
import socket
import time

from roundsman.speed.protocol import (
    MAX_LINE_BYTES,
    MAX_THROTTLE,
    decode_message,
    encode_message,
    format_reading,
)
from roundsman.speed.sim.vehicle import SimulatedVehicle

WATCHDOG_TIMEOUT = 0.3  # s without a command, after which the motor is off until the next handshake


def serve_vehicle(listener: socket.socket, vehicle: SimulatedVehicle, lockstep: bool) -> None:
    """Serve clients until interrupted. After each one, the vehicle coasts to a stop and stays there."""
    while True:
        connection, _ = listener.accept()
        with connection, contextlib.suppress(OSError):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            _ClientSession(connection, vehicle, lockstep).serve_until_closed()
        vehicle.send_throttle(0)
        while vehicle.speed > 0:
            vehicle.send_throttle(0)


class _ClientSession:
    """Steps the vehicle once for each command in lockstep, and otherwise in real time."""

    def __init__(self, connection: socket.socket, vehicle: SimulatedVehicle, lockstep: bool) -> None:
        self._connection = connection
        self._vehicle = vehicle
        self._lockstep = lockstep
        self._has_handshake = False
        self._has_watchdog_expired = False
        self._throttle = 0
        self._last_command_time = 0.0
        self._partial_line = b""

    def serve_until_closed(self) -> None:
        next_step_time = time.monotonic()
        while True:
            is_clock_running = self._has_handshake and not self._lockstep
            timeout = max(next_step_time - time.monotonic(), 0) if is_clock_running else None
            readable, _, _ = select.select([self._connection], [], [], timeout)
            if readable:
                data = self._connection.recv(MAX_LINE_BYTES)
                if not data:
                    return
                self._handle_data(data)
            now = time.monotonic()
            if not is_clock_running:
                next_step_time = now + self._vehicle.next_interval
            elif now >= next_step_time:
                if now - self._last_command_time > WATCHDOG_TIMEOUT:
                    self._has_watchdog_expired = True
                self._step_vehicle()
                next_step_time += self._vehicle.next_interval

    def _handle_data(self, data: bytes) -> None:
        *lines, self._partial_line = (self._partial_line[-MAX_LINE_BYTES:] + data).split(b"\n")
        for line in lines:
            message = decode_message(line) or {}
            throttle = message.get("throttle")
            if "hello" in message:
                self._handle_handshake()
            elif self._has_handshake and isinstance(throttle, int) and 0 <= throttle <= MAX_THROTTLE:
                self._handle_throttle(throttle)

    def _handle_handshake(self) -> None:
        session_fields = {"lockstep": self._lockstep, "at_start": self._vehicle.position == 0}
        self._connection.sendall(encode_message(self._vehicle.handshake.model_dump() | session_fields))
        self._throttle = 0
        self._last_command_time = time.monotonic()
        self._has_watchdog_expired = False
        if not self._has_handshake:
            self._has_handshake = True
            self._send_reading()

    def _handle_throttle(self, throttle: int) -> None:
        self._throttle = throttle
        self._last_command_time = time.monotonic()
        if self._lockstep:
            self._step_vehicle()

    def _step_vehicle(self) -> None:
        self._vehicle.send_throttle(0 if self._has_watchdog_expired else self._throttle)
        self._send_reading()

    def _send_reading(self) -> None:
        message = format_reading(self._vehicle.receive_reading(), self._vehicle.handshake.has_markers)
        self._connection.sendall(encode_message(message))
