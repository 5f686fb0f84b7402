"""The participants of a comparison, loaded from manual sessions, learning runs and CSV files."""

from collections.abc import Sequence
from pathlib import Path

from roundsman.errors import InputError
from roundsman.speed.lap import LAPS_DIRECTORY, load_laps
from roundsman.speed.pipelines.config import LearningMethod, RunSettings, SpeedSettings
from roundsman.speed.pipelines.finalize import is_run_complete
from roundsman.speed.pipelines.lap_time_table import read_lap_time_table
from roundsman.speed.pipelines.manual_session import SESSION_FILE, ManualSession
from roundsman.speed.reports.lap_metrics import LapMetrics, compute_lap_metrics
from roundsman.speed.reports.participant import Participant
from roundsman.speed.reports.summary import LEARNER_GROUP, PEOPLE_GROUP
from roundsman.storage.config_loader import read_config_file, read_json_model, validate_model
from roundsman.storage.run_directory import SETTINGS_FILE


class ParticipantSet:
    """The participants in `sources`, which are CSV files, and directories that are searched for runs.

    A stored file that is missing or invalid excludes only its lap or its run, with a note. So does a run that
    is not comparable with `settings`. Without `settings`, runs that are not comparable raise `InputError`.
    """

    def __init__(self, sources: Sequence[Path], settings: SpeedSettings | None = None) -> None:
        self.notes: list[str] = []  # which runs and laps were excluded, and why
        self.settings = settings  # by default, those of the first run directory
        self._first_directory: Path | None = None  # the source of `settings`
        self._participants: dict[tuple[str, str], Participant] = {}
        self._included_runs: set[SpeedSettings] = set()
        for path in _find_source_paths(sources):
            if path.is_dir():
                self._add_directory(path)
            else:
                self._add_table(path)

    @property
    def participants(self) -> list[Participant]:
        return list(self._participants.values())

    def _add_directory(self, directory: Path) -> None:
        settings_path = directory / SETTINGS_FILE
        session_path = directory / SESSION_FILE
        try:
            settings = validate_model(SpeedSettings, read_config_file(settings_path), str(settings_path))
            session = read_json_model(ManualSession, session_path) if session_path.exists() else None
            is_complete = session is not None or is_run_complete(directory)
        except InputError as error:
            self.notes.append(f"{directory.name} is left out: {error}")
            return
        if not self._check_comparable(directory, settings):
            self.notes.append(f"{directory.name} is left out: it has another track or vehicle.")
        elif session:
            self._add_laps(
                PEOPLE_GROUP, session.name, self._load_laps(directory, session.name), session.practice
            )
        elif not is_complete:
            self.notes.append(f"{directory.name} is left out: that run of the learner did not finish.")
        elif settings.run.simulated and settings in self._included_runs:
            self.notes.append(f"{directory.name} is left out: it repeats a simulated run with the same seed.")
        else:
            self._included_runs.add(settings)
            group = _get_group_name(settings.run)
            laps = self._load_laps(directory, directory.name)
            self._participants[group, str(directory)] = Participant(group, directory.name, laps)

    def _check_comparable(self, directory: Path, settings: SpeedSettings) -> bool:
        if self.settings is None:
            self.settings = settings
            self._first_directory = directory
        is_comparable = _is_comparable(settings, self.settings)
        if self._first_directory and not is_comparable:
            raise InputError(
                f"{directory} and {self._first_directory} differ in track or vehicle, so their laps "
                "are not comparable. Give the directories of one track and vehicle."
            )
        return is_comparable

    def _load_laps(self, directory: Path, name: str) -> list[LapMetrics]:
        laps = load_laps(directory, lambda error: self.notes.append(f"A lap of {name} is left out: {error}"))
        return [compute_lap_metrics(lap) for lap in laps]

    def _add_table(self, path: Path) -> None:
        for row in read_lap_time_table(path):
            self._add_laps(row.group, row.name, [row.lap], row.is_practice)

    def _add_laps(self, group: str, name: str, laps: list[LapMetrics], is_practice: bool) -> None:
        """Add `laps` to the participant called `name`, ignoring case."""
        participant = self._participants.setdefault((group, name.casefold()), Participant(group, name))
        if is_practice:
            participant.practice_laps += laps
        else:
            participant.laps += laps


def _find_source_paths(sources: Sequence[Path]) -> list[Path]:
    """Replace each directory with the run directories in it, and remove duplicates."""
    paths = []
    for source in sources:
        if source.is_dir():
            paths += sorted(path.parent for path in source.rglob(LAPS_DIRECTORY) if path.is_dir())
        else:
            paths.append(source)
    return list({path.resolve(): path for path in paths}.values())


def _is_comparable(first: SpeedSettings, second: SpeedSettings) -> bool:
    """Return whether both runs are real, or both simulate the same track and vehicle.

    A real vehicle's track setting is used only for drawing.
    """
    if not (first.run.simulated and second.run.simulated):
        return first.run.simulated == second.run.simulated
    is_same_track = Path(first.run.track or "").name == Path(second.run.track or "").name
    return is_same_track and first.vehicle == second.vehicle


def _get_group_name(settings: RunSettings) -> str:
    match settings.method:
        case LearningMethod.MODEL_BASED:
            return LEARNER_GROUP
        case LearningMethod.Q_LEARNING:
            return f"Q-learning with Eq. {settings.reward}"
        case LearningMethod.FIXED_SPEED:
            return "fixed speed"
