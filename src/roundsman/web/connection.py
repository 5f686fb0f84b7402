"""One client's WebSocket, and the worker thread that executes its requests."""

import asyncio
import logging
import threading
from contextlib import suppress

from fastapi import WebSocket, WebSocketDisconnect
from pydantic import ValidationError

from roundsman.errors import INTERRUPTED, InputError
from roundsman.speed.pipelines.learn import DEFAULT_LAP_COUNT
from roundsman.speed.protocol import VehicleError
from roundsman.web.app_state import MAX_WORKER_COUNT, AppState
from roundsman.web.client import Client
from roundsman.web.input_state import NEUTRAL_AXES
from roundsman.web.messages import ControlsMessage, Request, ServerMessage, StopMessage, parse_client_message
from roundsman.web.request_handler import RequestHandler

MAX_QUEUED_MESSAGE_COUNT = 10  # frames are dropped while this many messages are unsent


class ClientConnection:
    """Receives on the event loop, and runs one request at a time on a thread.

    Each accepted request is answered by one `ended` message, whose `error` is empty on success.
    """

    def __init__(self, websocket: WebSocket, state: AppState) -> None:
        self._websocket = websocket
        self._state = state
        self._loop = asyncio.get_running_loop()
        self._send_queue = asyncio.Queue[ServerMessage]()
        self._client = Client(self._send_event, self._send_frame)
        self._handler = RequestHandler(state, self._client)
        self._worker: threading.Thread | None = None
        self._is_busy = False

    async def serve(self) -> None:
        """Accept the WebSocket and handle its messages. When it closes, stop the active request."""
        await self._websocket.accept()
        send_task = asyncio.create_task(self._send_queued_messages())
        self._send_event(_create_config_message(self._state))
        try:
            while (message := await self._websocket.receive())["type"] == "websocket.receive":
                self._on_message(message.get("text") or "")
        finally:
            self._client.input.update(*NEUTRAL_AXES)
            self._client.is_stop_requested = True
            send_task.cancel()
            threading.Thread(target=self._clean_up).start()

    def _send_event(self, message: ServerMessage) -> None:
        with suppress(RuntimeError):  # the event loop is closed
            self._loop.call_soon_threadsafe(self._send_queue.put_nowait, message)

    def _send_frame(self, message: ServerMessage) -> None:
        if self._send_queue.qsize() < MAX_QUEUED_MESSAGE_COUNT:
            self._send_event(message)

    async def _send_queued_messages(self) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            while True:
                await self._websocket.send_json(await self._send_queue.get())

    def _on_message(self, text: str) -> None:
        try:
            message = parse_client_message(text)
        except ValidationError as error:
            self._client.input.update(*NEUTRAL_AXES)
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            reply_type = "rejected" if self._is_busy else "ended"
            self._send_frame({"type": reply_type, "error": f"Invalid request: {reason}."})
            return
        if isinstance(message, ControlsMessage):
            self._client.input.update(message.forward, message.turn)
            self._client.playback_speed = message.playback_speed
        elif isinstance(message, StopMessage):
            self._client.is_stop_requested = True
        else:
            self._start_worker(message)

    def _start_worker(self, request: Request) -> None:
        if self._is_busy:
            self._send_frame({"type": "rejected", "error": "A session is running. Stop it first."})
            return
        if not self._state.worker_slots.acquire(blocking=False):
            error = f"The server is running its maximum of {MAX_WORKER_COUNT} sessions. Try again soon."
            self._send_event({"type": "ended", "error": error})
            return
        self._is_busy = True
        self._client.is_stop_requested = False
        self._client.input.update(*NEUTRAL_AXES)
        # Not a daemon thread: on exit, the process waits for it to stop the motor and save its laps.
        self._worker = threading.Thread(target=self._run_worker, args=(request,))
        self._worker.start()

    def _run_worker(self, request: Request) -> None:
        reply: ServerMessage = {"type": "ended", "error": ""}
        try:
            reply |= self._handler.execute_request(request)
        except (InputError, VehicleError, OSError) as error:
            if str(error) != INTERRUPTED:
                reply["error"] = str(error)
        except Exception:
            logging.exception("%s failed", request.type)
            reply["error"] = "The request failed. The server's terminal shows the error."
        finally:
            self._is_busy = False
            self._state.worker_slots.release()
            self._send_event(reply)

    def _clean_up(self) -> None:
        if self._worker:
            self._worker.join()
        self._handler.save_undecided_episode()


def _create_config_message(state: AppState) -> ServerMessage:
    tracks = [
        {"name": name, "real": track.has_real_vehicle, "outline": track.compute_outline()}
        for name, track in state.tracks.items()
    ]
    return {
        "type": "config",
        "tracks": tracks,
        "stores": list(state.stores),
        "laps": state.timed_lap_count,
        "learnerLaps": DEFAULT_LAP_COUNT,
    }
