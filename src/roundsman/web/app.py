"""The FastAPI application, and the server that runs it."""

import socket
from http import HTTPStatus
from pathlib import Path

import uvicorn
from fastapi import FastAPI, WebSocket
from fastapi.responses import FileResponse, HTMLResponse, PlainTextResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.types import ASGIApp

from roundsman.reporting.html import REPORT_FILE
from roundsman.speed.pipelines.compare import build_comparison
from roundsman.speed.pipelines.manual_session import ParticipantName
from roundsman.web.app_state import AppState, EpisodeStatus
from roundsman.web.connection import ClientConnection
from roundsman.web.security import SecurityMiddleware

MAX_MESSAGE_BYTES = 4096
STATIC_DIRECTORY = Path(__file__).parent / "static"


def create_app(state: AppState, bind_host: str, token: str | None) -> ASGIApp:
    """Return the application, wrapped in `SecurityMiddleware`."""
    app = FastAPI(openapi_url=None)  # the generated documentation pages load scripts from the internet

    @app.websocket("/socket")
    async def serve_websocket(websocket: WebSocket) -> None:
        await ClientConnection(websocket, state).serve()

    @app.get("/comparison")
    def get_comparison(track: str, name: ParticipantName | None = None) -> Response:
        if track not in state.tracks:
            return PlainTextResponse("No such track.", HTTPStatus.NOT_FOUND)
        service = state.tracks[track]
        sources = [service.directory] if service.directory.exists() else []
        return HTMLResponse(build_comparison(sources, settings=service.settings, viewer_name=name or "").page)

    @app.get("/report")
    def get_report(track: str, run: int) -> Response:
        service = state.tracks.get(track)
        if service and (path := service.get_run_directory(run) / REPORT_FILE).is_file():
            return FileResponse(path)
        return PlainTextResponse("No such run.", HTTPStatus.NOT_FOUND)

    @app.get("/episodes/{episode_id}")
    def get_episode_status(episode_id: int) -> dict[str, EpisodeStatus]:
        return {"status": state.get_episode_status(episode_id)}

    app.mount("/", StaticFiles(directory=STATIC_DIRECTORY, html=True))
    return SecurityMiddleware(app, bind_host, token)


def serve_app(app: ASGIApp, listener: socket.socket) -> None:
    """Serve `app` on `listener` until SIGINT or SIGTERM."""
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # accepted connections inherit it
    config = uvicorn.Config(
        app,
        lifespan="off",
        log_level="warning",
        ws_max_size=MAX_MESSAGE_BYTES,
        ws_per_message_deflate=False,
        ws_ping_interval=2,
        ws_ping_timeout=10,
        proxy_headers=False,
        timeout_graceful_shutdown=3,
    )
    uvicorn.Server(config).run([listener])
