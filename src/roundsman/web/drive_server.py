"""The process that serves a drive's live page. It reads the status from standard input until that closes."""

import base64
import io
import json
import os
import socket
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
import uvicorn
from fastapi import FastAPI
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from PIL import Image
from starlette.types import ASGIApp

from roundsman.inventory.mapping import map_io
from roundsman.web.drive_page import read_frame
from roundsman.web.security import SecurityMiddleware

STATIC_DIRECTORY = Path(__file__).parent / "drive_static"
NICENESS = 10
LINGER_DURATION = 1.0  # s in which an open page fetches the last status
PALETTE = bytes.fromhex("dde1e6 ffffff c9ecdf 1b2630")  # unknown, free, covered and occupied


class PageState:
    """The latest status, and the JSON body of the latest map."""

    def __init__(self) -> None:
        self._status: dict[str, object] | None = None
        self._received_at = 0.0
        self.map = b"null"

    def get_status(self) -> dict[str, object] | None:
        """Include the status's `age` in seconds, which shows a drive that hangs."""
        return self._status and self._status | {"age": time.monotonic() - self._received_at}

    def receive_updates(self, pipe: IO[bytes]) -> None:
        """Return when `pipe` closes."""
        map_version = 0
        with suppress(EOFError):
            while True:
                status = json.loads(read_frame(pipe))
                if archive := read_frame(pipe):
                    self.map = _render_map(archive)
                    map_version += 1
                self._received_at = time.monotonic()
                self._status = status | {"map_version": map_version}


def _render_map(archive: bytes) -> bytes:
    with np.load(io.BytesIO(archive), allow_pickle=False) as arrays:
        occupancy = arrays["occupancy"]
        conditions = [occupancy == map_io.OCCUPIED, arrays["coverage"] > 0, occupancy == map_io.FREE]
        image = Image.fromarray(np.select(conditions, [3, 2, 1]).astype(np.uint8)[::-1])
        image.putpalette(PALETTE)
        buffer = io.BytesIO()
        image.save(buffer, "PNG")
        values = {
            "image": f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}",
            "origin": arrays["origin"].tolist(),
            "resolution": float(arrays["resolution"]),
            "tag_positions": arrays["tag_positions"].round(2).tolist(),
        }
    return json.dumps(values).encode()


def create_app(state: PageState, bind_host: str, token: str | None) -> ASGIApp:
    """Return the application, wrapped in `SecurityMiddleware`. No request changes anything."""
    app = FastAPI(openapi_url=None)

    @app.get("/status")
    async def get_status() -> Response:
        return JSONResponse(state.get_status())

    @app.get("/map")
    async def get_map() -> Response:
        return Response(state.map, media_type="application/json")

    app.mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True))
    return SecurityMiddleware(app, bind_host, token)


def main() -> None:
    """The arguments are the descriptor of the listening socket, and its address."""
    os.nice(NICENESS)
    descriptor, bind_host = sys.argv[1:]
    state = PageState()
    app = create_app(state, bind_host, read_frame(sys.stdin.buffer).decode())
    server = uvicorn.Server(
        uvicorn.Config(app, lifespan="off", log_level="error", ws="none", proxy_headers=False)
    )
    threading.Thread(target=server.run, args=([socket.socket(fileno=int(descriptor))],), daemon=True).start()
    state.receive_updates(sys.stdin.buffer)
    time.sleep(LINGER_DURATION)


if __name__ == "__main__":
    main()
