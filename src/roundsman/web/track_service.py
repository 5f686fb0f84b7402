"""One track on the page: its vehicle, simulated or real, and the directory of all laps driven on it."""

import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roundsman.errors import InputError
from roundsman.speed.estimation.track_map import TrackMap
from roundsman.speed.lap import Lap, find_best_lap, get_segment_count, load_laps
from roundsman.speed.pipelines.config import SpeedSettings
from roundsman.speed.pipelines.finalize import is_run_complete
from roundsman.speed.pipelines.learn import DEFAULT_LAP_COUNT, LapCallback, LinkWrapper, run_learning
from roundsman.speed.pipelines.run_profile import load_learned_track
from roundsman.speed.protocol import Handshake, VehicleError
from roundsman.speed.reports.summary import LearningSummary
from roundsman.speed.reports.track_map import LearnedTrack, get_marker_fractions, sample_outline
from roundsman.speed.sim.vehicle import load_simulator_track
from roundsman.speed.tracks.loader import BUILTIN_TRACKS
from roundsman.speed.tracks.track import Track
from roundsman.storage.run_directory import create_or_resume_run_directory

REAL_VEHICLE_NAME = "vehicle"
LEARNER_DIRECTORY = "learner"
PEOPLE_DIRECTORY = "people"
OUTLINE_POINT_COUNT = 601
VEHICLE_LOCK_TIMEOUT = 1.5  # s; the previous client's link may still be closing


class Ghost(NamedTuple):
    marker_times: list[float] | None = None  # s at which the lap passed each marker
    learned_track: LearnedTrack | None = None


class TrackLayout(NamedTuple):
    outline: list[list[float]]  # evenly spaced x, y points
    marker_fractions: list[float]  # of each segment's start, and a final 1


class TrackService:
    """Each client gets its own simulated vehicle. The real vehicle at `url` serves one client at a time."""

    def __init__(self, settings: SpeedSettings, url: str | None, output_directory: Path) -> None:
        self.settings = settings
        self.url = url
        self.name = REAL_VEHICLE_NAME if url else Path(settings.run.track or "").stem
        self.track = load_simulator_track(settings.run.track) if settings.run.track else None
        self.directory = output_directory / self.name
        if self.track and not url and settings.run.track not in BUILTIN_TRACKS:
            # Laps on an edited track file are not comparable with the earlier ones.
            self.directory = output_directory / f"{self.name}-{_compute_checksum(self.track):08x}"
        self._vehicle_lock = threading.Lock()
        self._directory_lock = threading.Lock()
        self._background_run_lock = threading.Lock()
        self._last_run_number = 0
        if self.directory.exists():
            create_or_resume_run_directory(self.directory, settings)

    @property
    def has_real_vehicle(self) -> bool:
        return bool(self.url)

    @contextmanager
    def reserve_vehicle(self) -> Iterator[None]:
        """Create the track's directory, and hold a real vehicle's lock. Raise `InputError` if it is held."""
        if self.has_real_vehicle and not self._vehicle_lock.acquire(timeout=VEHICLE_LOCK_TIMEOUT):
            raise InputError("Someone else is driving the vehicle. Wait for their turn to end.")
        try:
            with self._directory_lock:
                create_or_resume_run_directory(self.directory, self.settings)
            yield
        finally:
            if self.has_real_vehicle:
                self._vehicle_lock.release()

    def run_learner(
        self, on_lap: LapCallback, wrap_link: LinkWrapper = lambda link, controller: link
    ) -> tuple[int, LearningSummary]:
        """Add one run with its own seed, and return its number. Raise `VehicleError` if it stops early."""
        with self.reserve_vehicle():
            run_number = self._allocate_run_number()
            run_settings = self.settings.run.model_copy(update={"seed": self.settings.run.seed + run_number})
            settings = self.settings.model_copy(update={"run": run_settings})
            run_directory = self.get_run_directory(run_number)
            result = run_learning(settings, run_directory, self.url, on_lap=on_lap, wrap_link=wrap_link)
        if result.summary.fault:
            raise VehicleError(result.summary.fault)
        return run_number, result.summary

    def ensure_learner_runs(self, run_count: int, on_progress: Callable[[float], None]) -> None:
        """Add learning runs until `run_count` are complete. A real vehicle is never driven by this.

        After each lap, `on_progress` gets the fraction that is done. It may raise `VehicleError` to cancel.
        """

        def report_progress(complete_count: int, laps: list[Lap]) -> None:
            on_progress((complete_count + min(len(laps) / DEFAULT_LAP_COUNT, 1.0)) / run_count)

        if self.has_real_vehicle:
            return
        while (complete_count := len(self._find_complete_runs())) < run_count:
            with self._background_run_lock:
                # Another client may have completed a run before the lock was acquired.
                if len(self._find_complete_runs()) < run_count:
                    self.run_learner(partial(report_progress, complete_count))

    def load_ghost(self) -> Ghost:
        """Return the learner's best lap, and the map of the run that drove it. Invalid files are skipped."""
        best_laps = {
            path: find_best_lap(load_laps(path, on_error=lambda error: None))
            for path in self._find_complete_runs()
        }
        candidates = [(lap, path) for path, lap in best_laps.items() if lap]
        if not candidates:
            return Ghost()
        lap, run_directory = min(candidates, key=lambda candidate: candidate[0].duration)
        marker_times = [lap.t[index] - lap.t[0] for index in lap.marker_indices]
        with suppress(InputError):
            return Ghost(marker_times, load_learned_track(run_directory))
        return Ghost(marker_times)

    def get_layout(self, handshake: Handshake, learned_track: LearnedTrack | None) -> TrackLayout:
        """Return what the page draws: the track file if it describes the vehicle, or else `learned_track`."""
        shape: Track | TrackMap | None = self.track
        marker_fractions = get_marker_fractions(self.track, handshake.segment_count)
        if marker_fractions is None and learned_track and self.has_real_vehicle:
            shape, marker_fractions = learned_track
        if marker_fractions is None:
            marker_fractions = np.linspace(0, 1, get_segment_count(handshake) + 1)
        return TrackLayout(_sample_outline(shape), marker_fractions.tolist())

    def compute_outline(self) -> list[list[float]]:
        """Return the outline of the track file, or a circle, to draw before the vehicle is connected."""
        return _sample_outline(self.track)

    def get_run_directory(self, run_number: int) -> Path:
        return self.directory / LEARNER_DIRECTORY / f"run-{run_number}"

    def _allocate_run_number(self) -> int:
        with self._directory_lock:
            self._last_run_number += 1
            while self.get_run_directory(self._last_run_number).exists():
                self._last_run_number += 1
            return self._last_run_number

    def _find_complete_runs(self) -> list[Path]:
        return [path for path in self.directory.glob(f"{LEARNER_DIRECTORY}/*") if _is_usable_run(path)]


def _is_usable_run(run_directory: Path) -> bool:
    """A run with an invalid summary counts as unfinished, so that another replaces it."""
    try:
        return is_run_complete(run_directory)
    except InputError:
        return False


def _compute_checksum(track: Track) -> int:
    """Return the CRC-32 of the track's geometry, rounded to millimeters."""
    geometry = np.concatenate([track.points.ravel(), track.markers, track.switches])
    return zlib.crc32((1000 * geometry).round().astype("<i8").tobytes())


def _sample_outline(shape: Track | TrackMap | None) -> list[list[float]]:
    points = sample_outline(shape, np.linspace(0, 1, OUTLINE_POINT_COUNT))
    return [list(point) for point in points.round(4).tolist()]
