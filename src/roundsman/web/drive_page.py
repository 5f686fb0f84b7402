"""The drive's side of its live page: a thread sends the latest status to the process that serves it.

Requests therefore never compete with the control loop for the interpreter, and a stalled or dead server
blocks only that thread.
"""

import io
import json
import math
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

import numpy as np

from roundsman.inventory.adapters.drive_status import DriveStatus, MapView
from roundsman.inventory.status import StopReason, explain_stop

SERVER_MODULE = "roundsman.web.drive_server"
LENGTH_BYTE_COUNT = 8
EXIT_TIMEOUT = 3.0  # s for the server to show the last status and exit


def serialize_status(status: DriveStatus) -> bytes:
    """Return the JSON object that the page shows, without the map."""
    has_pose = math.isfinite(sum(status.pose))
    values = status._asdict() | {
        "checks": [check.model_dump() for check in status.checks],
        "explanation": status.stop_reason and explain_stop(StopReason(status.stop_reason), status.fault),
        "pose": status.pose if has_pose else None,
        "path": status.path.round(2).tolist(),
    }
    for key in ("stamp", "pose_correction", "map_view"):
        del values[key]
    return json.dumps(values).encode()


def serialize_map_view(view: MapView) -> bytes:
    """Return an `.npz` archive."""
    buffer = io.BytesIO()
    np.savez(
        buffer,
        occupancy=view.occupancy.cells,
        coverage=view.coverage.cells,
        origin=view.occupancy.origin[:2],
        resolution=view.occupancy.resolution,
        tag_positions=view.tag_positions,
    )
    return buffer.getvalue()


def write_frame(pipe: IO[bytes], data: bytes) -> None:
    pipe.write(len(data).to_bytes(LENGTH_BYTE_COUNT))
    pipe.write(data)
    pipe.flush()


def read_frame(pipe: IO[bytes]) -> bytes:
    """Return the data of one `write_frame`, or raise `EOFError`."""
    header = pipe.read(LENGTH_BYTE_COUNT)
    data = pipe.read(int.from_bytes(header))
    if len(header) < LENGTH_BYTE_COUNT or len(data) < int.from_bytes(header):
        raise EOFError
    return data


class DrivePage:
    """A `StatusObserver` that writes two frames to `pipe`: the status, and its map view if that is new."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self._pipe = pipe
        self._status: DriveStatus | None = None
        self._is_closing = False
        self._has_update = threading.Event()
        self._thread = threading.Thread(target=self._send_updates, daemon=True)
        self._thread.start()

    def publish_status(self, status: DriveStatus) -> None:
        self._status = status
        self._has_update.set()

    def close(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for the last status to be sent, and the pipe to be closed."""
        self._is_closing = True
        self._has_update.set()
        self._thread.join(timeout)

    def _send_updates(self) -> None:
        sent_view = None
        is_last = False
        with suppress(BrokenPipeError), self._pipe:  # the drive goes on without its page
            while not is_last:
                self._has_update.wait()
                self._has_update.clear()
                is_last = self._is_closing
                if status := self._status:
                    view = status.map_view
                    write_frame(self._pipe, serialize_status(status))
                    write_frame(
                        self._pipe, serialize_map_view(view) if view and view is not sent_view else b""
                    )
                    sent_view = view


@contextmanager
def open_drive_page(listener: socket.socket, bind_host: str, token: str | None) -> Iterator[DrivePage]:
    """Serve the page on `listener` until the block exits, or this process is killed."""
    server = subprocess.Popen(
        [sys.executable, "-m", SERVER_MODULE, str(listener.fileno()), bind_host],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        pass_fds=[listener.fileno()],
        start_new_session=True,  # so that it can show the status after a Ctrl-C
    )
    assert server.stdin
    write_frame(server.stdin, (token or "").encode())  # a command line is visible to other users
    page = DrivePage(server.stdin)
    try:
        yield page
    finally:
        page.close(EXIT_TIMEOUT)
        with suppress(subprocess.TimeoutExpired):
            server.wait(EXIT_TIMEOUT)
        server.kill()
        server.wait()
