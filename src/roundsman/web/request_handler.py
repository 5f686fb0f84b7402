"""Execution of one client's requests, on its worker thread."""

import shlex
from pathlib import Path

from roundsman.errors import InputError
from roundsman.inventory.pipelines.teleoperation import TeleoperationSession
from roundsman.inventory.recording.demonstrations import DEMONSTRATION_SUFFIX
from roundsman.speed.pipelines.manual_session import ManualSession
from roundsman.web.app_state import KEPT_DIRECTORY, UNDECIDED_DIRECTORY, AppState
from roundsman.web.client import Client
from roundsman.web.messages import (
    ManualSessionRequest,
    Request,
    ReviewRequest,
    ServerMessage,
    TeleoperationRequest,
)
from roundsman.web.race_session import prepare_learner_runs, stream_learning_run, stream_manual_session
from roundsman.web.teleoperation_session import stream_teleoperation

COMPARISON_RUN_COUNT = 5  # learning runs in a comparison, as in the paper


class RequestHandler:
    """Executes requests one at a time, and holds the episode that awaits the client's review."""

    def __init__(self, state: AppState, client: Client) -> None:
        self._state = state
        self._client = client
        self._open_session: TeleoperationSession | None = None

    def execute_request(self, request: Request) -> ServerMessage:
        """Block until `request` has ended, and return the result fields of the `ended` message."""
        if isinstance(request, TeleoperationRequest):
            return self._record_episode(request)
        if isinstance(request, ReviewRequest):
            return self._review_episode(keep=request.type == "keep")
        service = _get_by_name(self._state.tracks, request.track)
        if isinstance(request, ManualSessionRequest):
            session = ManualSession(name=request.name, practice=request.type == "practise")
            stream_manual_session(service, self._client, session, self._state.timed_lap_count)
        elif request.type == "watch":
            stream_learning_run(service, self._client)
        else:
            prepare_learner_runs(service, self._client, COMPARISON_RUN_COUNT)
        return {}

    def save_undecided_episode(self) -> None:
        """Save an episode that was neither kept nor discarded. Call this after the connection closes."""
        try:
            if self._open_session and self._open_session.has_started:
                self._open_session.save(self._state.output_directory / UNDECIDED_DIRECTORY)
        finally:
            self._set_open_session(None)

    def _record_episode(self, request: TeleoperationRequest) -> ServerMessage:
        scenario = _get_by_name(self._state.stores, request.store)
        session = TeleoperationSession(scenario, request.name, request.view)
        self._set_open_session(session)
        stream_teleoperation(session, self._client, show_ground_truth=request.view == "store")
        if not session.has_started:
            return {}
        return {"episode": {"read": session.episode.tags_read, "total": session.episode.tags_total}}

    def _review_episode(self, keep: bool) -> ServerMessage:
        """Return the store's number of kept episodes, and the command that trains on them."""
        session = self._open_session
        if session is None or not session.has_started:
            raise InputError("There is no episode to keep or discard.")
        store = session.scenario.store.name
        directory = self._state.output_directory / KEPT_DIRECTORY / Path(store).stem
        if keep:
            session.save(directory)
        self._set_open_session(None)
        kept_count = len(list(directory.glob(f"*{DEMONSTRATION_SUFFIX}")))
        arguments = ["inventory", "train", store, "--demos", str(directory), "--out", "runs/taught"]
        return {"kept": kept_count, "command": shlex.join(["roundsman", *arguments])}

    def _set_open_session(self, session: TeleoperationSession | None) -> None:
        if self._open_session:
            self._state.open_episode_ids.discard(self._open_session.seed)
        if session:
            self._state.open_episode_ids.add(session.seed)
        self._open_session = session


def _get_by_name[Value](values: dict[str, Value], name: str) -> Value:
    if name not in values:
        raise InputError(f"Choose one of {', '.join(values)}.")
    return values[name]
