"""The state that all connections share."""

import threading
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from roundsman.inventory.recording.demonstrations import DEMONSTRATION_SUFFIX
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.web.track_service import TrackService

MAX_WORKER_COUNT = 40
KEPT_DIRECTORY = "demonstrations"
UNDECIDED_DIRECTORY = "undecided"


class EpisodeStatus(StrEnum):
    OPEN = "open"  # a connection may still save it
    UNDECIDED = "undecided"  # saved because its connection closed before the review
    KEPT = "kept"
    MISSING = "missing"


@dataclass
class AppState:
    """The tracks and stores on offer, by name, and the server's shared resources."""

    tracks: dict[str, TrackService]
    stores: dict[str, ScenarioConfig]
    output_directory: Path
    timed_lap_count: int
    worker_slots: threading.Semaphore = field(default_factory=lambda: threading.Semaphore(MAX_WORKER_COUNT))
    open_episode_ids: set[int] = field(default_factory=set)

    def get_episode_status(self, episode_id: int) -> EpisodeStatus:
        """Look for the episode's file too, since an earlier server process may have recorded it."""
        if episode_id in self.open_episode_ids:
            return EpisodeStatus.OPEN
        file_name = f"{episode_id}{DEMONSTRATION_SUFFIX}"
        if any(self.output_directory.glob(f"{KEPT_DIRECTORY}/*/{file_name}")):
            return EpisodeStatus.KEPT
        if any(self.output_directory.glob(f"{UNDECIDED_DIRECTORY}/{file_name}")):
            return EpisodeStatus.UNDECIDED
        return EpisodeStatus.MISSING
