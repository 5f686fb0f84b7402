"""A session in which a person controls the throttle. Every lap is saved."""

import itertools
import unicodedata
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, Field

from roundsman.speed.controllers.manual import ManualController
from roundsman.speed.lap import Lap, save_lap
from roundsman.speed.lap_runner import drive_laps
from roundsman.speed.pipelines.config import SpeedSettings
from roundsman.speed.protocol import VehicleLink
from roundsman.storage.atomic import write_file_atomically
from roundsman.storage.run_directory import create_run_directory, create_timestamped_directory

SESSION_FILE = "turn.json"
SESSION_DIRECTORY_PREFIX = "turn"
MAX_NAME_LENGTH = 60
UNPRINTABLE_CATEGORIES = ("Cc", "Cs")  # Unicode control characters and surrogates


def normalize_name(name: str) -> str:
    """Remove unprintable characters, collapse whitespace and apply NFKC. Raise `ValueError` if empty."""
    printable_name = "".join(
        character
        for character in name
        if character.isspace() or unicodedata.category(character) not in UNPRINTABLE_CATEGORIES
    )
    normalized_name = unicodedata.normalize("NFKC", " ".join(printable_name.split()))
    if not normalized_name:
        raise ValueError("name must not be empty")
    return normalized_name


ParticipantName = Annotated[str, Field(max_length=MAX_NAME_LENGTH), AfterValidator(normalize_name)]


class ManualSession(BaseModel):
    """The contents of `SESSION_FILE`. Practice laps are excluded from comparisons."""

    format: Literal[1] = 1
    name: ParticipantName
    practice: bool


def run_manual_session(
    link: VehicleLink,
    settings: SpeedSettings,
    parent_directory: Path,
    session: ManualSession,
    controller: ManualController,
    lap_count: int | None,
    on_lap: Callable[[list[Lap]], None],
) -> None:
    """Drive `lap_count` laps, or indefinitely if it is None, starting at the first nonzero throttle.

    The session's directory is created in `parent_directory` when the first lap ends.
    """
    _wait_for_throttle(link, controller)
    writer = _SessionWriter(parent_directory, settings, session)
    laps: list[Lap] = []
    pending: list[Future[None]] = []
    with ThreadPoolExecutor(1) as io_executor:  # a moving vehicle cannot wait for the disk
        for lap in itertools.islice(drive_laps(link, controller), lap_count):
            while pending and pending[0].done():
                pending.pop(0).result()
            laps.append(lap)
            pending.append(io_executor.submit(writer.write_lap, len(laps), lap))
            on_lap(laps)
    for future in pending:
        future.result()


def _wait_for_throttle(link: VehicleLink, controller: ManualController) -> None:
    """Reply to each reading with the person's throttle, up to the first that is not 0."""
    throttle = 0
    while throttle == 0:
        throttle = controller.compute_throttle(link.receive_reading())
        link.send_throttle(throttle)


class _SessionWriter:
    def __init__(self, parent_directory: Path, settings: SpeedSettings, session: ManualSession) -> None:
        self._parent_directory = parent_directory
        self._settings = settings
        self._session = session
        self._directory: Path | None = None

    def write_lap(self, lap_number: int, lap: Lap) -> None:
        if self._directory is None:
            self._directory = create_timestamped_directory(self._parent_directory, SESSION_DIRECTORY_PREFIX)
            create_run_directory(self._directory, self._settings)
            write_file_atomically(self._directory / SESSION_FILE, self._session.model_dump_json().encode())
        save_lap(self._directory, lap_number, lap)
