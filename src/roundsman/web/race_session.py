"""Laps by a person or by the learner, streamed to a client as they are driven."""

from functools import partial
from urllib.parse import urlencode

from roundsman.errors import INTERRUPTED
from roundsman.speed.controllers.base import SpeedController
from roundsman.speed.controllers.manual import ManualController
from roundsman.speed.lap import Lap, find_best_lap
from roundsman.speed.pipelines.factory import open_vehicle
from roundsman.speed.pipelines.manual_session import ManualSession, run_manual_session
from roundsman.speed.protocol import MAX_THROTTLE, VehicleError, VehicleLink
from roundsman.speed.reports.findings import describe_learning
from roundsman.speed.reports.speed_map_figure import LEGEND_COLORS, compute_speed_colors
from roundsman.speed.reports.track_map import LearnedTrack, compute_speed_map, get_learned_track
from roundsman.web.client import Client
from roundsman.web.streaming_link import StreamingLink
from roundsman.web.track_service import PEOPLE_DIRECTORY, TrackService


def stream_manual_session(
    service: TrackService, client: Client, session: ManualSession, timed_lap_count: int
) -> None:
    """Drive with the client's throttle: `timed_lap_count` laps, or in practice until the client stops.

    Without markers, the laps are timed on the ghost's map, or else on one that the first lap makes.
    """
    prepare_learner_runs(service, client, 1)  # for the ghost
    with service.reserve_vehicle():
        # Loading laps and compiling are slow, so they precede the handshake, which starts the watchdog.
        ghost = service.load_ghost()
        client.send_event({"type": "ghost", "times": ghost.marker_times})
        with open_vehicle(service.settings, service.url, is_manual=True) as link:
            controller = ManualController(
                link.handshake, partial(_get_throttle, client), check_markers=service.has_real_vehicle
            )
            if ghost.learned_track:
                controller.virtual_markers.set_track_map(ghost.learned_track.track_map)
            stream = _RaceStream(service, client, ghost.learned_track)
            run_manual_session(
                link=stream.wrap_link(link, controller),
                settings=service.settings,
                parent_directory=service.directory / PEOPLE_DIRECTORY,
                session=session,
                controller=controller,
                lap_count=None if session.practice else timed_lap_count,
                on_lap=stream.on_lap,
            )


def stream_learning_run(service: TrackService, client: Client) -> None:
    """Add one learning run to the track, and send what it learned. Raise `VehicleError` if it stops early."""
    client.send_event({"type": "ghost", "times": None})
    stream = _RaceStream(service, client)
    run_number, summary = service.run_learner(stream.on_lap, stream.wrap_link)
    best_lap = find_best_lap(stream.laps)
    speed_map = compute_speed_map(best_lap, stream.controller, service.track) if best_lap else None
    client.send_event(
        {
            "type": "learned",
            "findings": describe_learning(summary, stream.laps, speed_map),
            "speedColors": compute_speed_colors(speed_map.speeds) if speed_map else [],
            "legendColors": LEGEND_COLORS,
            "reportUrl": f"report?{urlencode({'track': service.name, 'run': run_number})}",
        }
    )


def prepare_learner_runs(service: TrackService, client: Client, run_count: int) -> None:
    """Complete `run_count` learning runs, and send the progress. Raise `VehicleError` on a stop request."""

    def send_progress(fraction: float) -> None:
        if client.is_stop_requested:
            raise VehicleError(INTERRUPTED)
        client.send_event({"type": "progress", "fraction": fraction})

    service.ensure_learner_runs(run_count, send_progress)


class _RaceStream:
    """Sends each lap's result and, unless `learned_track` is given, the track as the controller learns it."""

    def __init__(
        self, service: TrackService, client: Client, learned_track: LearnedTrack | None = None
    ) -> None:
        self._service = service
        self._client = client
        self._learned_track = learned_track
        self.laps: list[Lap] = []

    def wrap_link(self, link: VehicleLink, controller: SpeedController) -> StreamingLink:
        self.controller = controller
        layout = self._service.get_layout(link.handshake, self._learned_track)
        self._link = StreamingLink(link, self._client, layout, controller)
        return self._link

    def on_lap(self, laps: list[Lap]) -> None:
        self.laps = laps
        lap = laps[-1]
        if not lap.flipped:
            self._link.start_lap_clock(lap.t[-1])
        if self._learned_track is None and self._service.has_real_vehicle:
            self._link.set_layout(self._service.get_layout(lap.vehicle, get_learned_track(self.controller)))
        event = {"type": "lap", "number": len(laps), "seconds": lap.duration, "outcome": lap.outcome}
        self._client.send_event(event)


def _get_throttle(client: Client) -> int:
    forward, _ = client.input.get_axes()
    return round(MAX_THROTTLE * max(forward, 0.0))
