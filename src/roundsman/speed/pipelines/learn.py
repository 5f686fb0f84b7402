"""A learning run, which saves every lap and can be resumed from its directory."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from roundsman.errors import INTERRUPTED
from roundsman.speed.controllers.base import SpeedController
from roundsman.speed.estimation.gyro_monitor import FrozenGyroError
from roundsman.speed.lap import Lap, load_laps, save_lap
from roundsman.speed.lap_runner import drive_laps
from roundsman.speed.pipelines.config import LearningMethod, SpeedSettings
from roundsman.speed.pipelines.factory import check_same_vehicle, create_controller, open_vehicle
from roundsman.speed.pipelines.finalize import finalize_run
from roundsman.speed.pipelines.run_profile import PROFILE_FILE, save_profile
from roundsman.speed.protocol import VehicleError, VehicleLink
from roundsman.speed.reports.summary import LearningSummary
from roundsman.speed.sim.config import SESSION_CONFIG_KEYS
from roundsman.speed.sim.vehicle import load_simulator_track
from roundsman.storage.run_directory import (
    SETTINGS_FILE,
    check_directory_empty,
    create_or_resume_run_directory,
    ensure_output_directory,
    lock_directory,
)
from roundsman.storage.tuning import save_tuning

DEFAULT_LAP_COUNT = 10  # of the model-based learner
MAX_DEFAULT_LAP_COUNT = 150  # of the paper's methods, which otherwise run until they are finished

type LapCallback = Callable[[list[Lap]], None]
"""Called after each lap with all laps so far."""
type LinkWrapper = Callable[[VehicleLink, SpeedController], VehicleLink]


class LearningResult(NamedTuple):
    summary: LearningSummary
    run_directory: Path


def run_learning(
    settings: SpeedSettings,
    output_directory: Path | None = None,
    url: str | None = None,
    lap_count: int | None = None,
    on_lap: LapCallback = lambda laps: None,
    wrap_link: LinkWrapper = lambda link, controller: link,
) -> LearningResult:
    """Learn on the vehicle at `url`, or on the simulator, and write the profile, summary and report.

    A run in `output_directory` is resumed; the default is a new directory under runs/. `lap_count` is the
    total across resumes, and its default depends on the method. A `VehicleError` or `KeyboardInterrupt`
    after the handshake is not raised but becomes the summary's `fault`.
    """
    track = load_simulator_track(settings.run.track) if settings.run.track else None
    with ExitStack() as exit_stack:
        run = _LearningRun(settings, output_directory, lap_count, exit_stack)
        fault = ""
        try:
            if not run.has_enough_laps():
                run.drive_session(url, on_lap, wrap_link)
        except (VehicleError, KeyboardInterrupt) as error:
            if run.controller is None:
                raise
            fault = str(error) or INTERRUPTED
            if isinstance(error, FrozenGyroError):
                run.relearn_valid_laps()
        assert run.directory and run.controller
        summary = finalize_run(run.directory, settings, run.controller, run.laps, track, fault)
        return LearningResult(summary, run.directory)


class _LearningRun:
    """A run's laps, controller and directory. A new run has the last two only after the handshake."""

    def __init__(
        self, settings: SpeedSettings, directory: Path | None, lap_count: int | None, exit_stack: ExitStack
    ) -> None:
        """Load or check `directory` now, because the handshake starts the vehicle's watchdog.

        `exit_stack` holds the directory's lock.
        """
        self._settings = settings
        self._lap_count = lap_count
        self._exit_stack = exit_stack
        self._is_resumed = False
        self.directory = directory
        self.controller: SpeedController | None = None
        self.laps: list[Lap] = []
        if directory is None:
            return
        if (directory / SETTINGS_FILE).exists():
            self._resume(directory)
        else:
            check_directory_empty(directory)

    def has_enough_laps(self) -> bool:
        if self._lap_count is not None:
            return len(self.laps) >= self._lap_count
        if self._settings.run.method is LearningMethod.MODEL_BASED:
            return len(self.laps) >= DEFAULT_LAP_COUNT
        is_finished = self.controller is not None and self.controller.is_finished
        return is_finished or len(self.laps) >= MAX_DEFAULT_LAP_COUNT

    def drive_session(self, url: str | None, on_lap: LapCallback, wrap_link: LinkWrapper) -> None:
        """Connect, and drive until the run has enough laps.

        Laps are saved and fitted on background threads, which only a lockstep vehicle waits for.
        """
        resumed_lap_count = len(self.laps)
        with (
            ThreadPoolExecutor(1) as io_executor,
            ThreadPoolExecutor(1) as fit_executor,
            open_vehicle(self._settings, url) as link,
        ):
            directory = self._prepare_directory()
            controller = self.controller or create_controller(self._settings.run, link.handshake)
            self.controller = controller
            check_same_vehicle(controller.handshake, link.handshake, directory)
            pending = [io_executor.submit(save_tuning, directory, controller.config)]
            for lap in drive_laps(wrap_link(link, controller), controller):
                self.laps.append(lap)
                pending.append(io_executor.submit(save_lap, directory, len(self.laps), lap))
                pending.append(fit_executor.submit(_update_profile, directory, controller, self.laps.copy()))
                pending = _collect_results(pending, wait=link.handshake.lockstep)
                on_lap(self.laps)
                controller.check_flips(self.laps[resumed_lap_count:])
                if self.has_enough_laps():
                    break
        _collect_results(pending, wait=True)

    def relearn_valid_laps(self) -> None:
        """Save `gyro_fault` on laps that ended before it was confirmed; rebuild the profile without them."""
        assert self.directory and self.controller
        for lap_number, lap in enumerate(self.laps, 1):
            if lap.gyro_fault:
                save_lap(self.directory, lap_number, lap)
        self.controller = create_controller(self._settings.run, self.controller.handshake)
        self.controller.resume_from_laps(self.laps)
        if self.controller.profile is None:
            (self.directory / PROFILE_FILE).unlink(missing_ok=True)
        save_profile(self.directory, self.controller)

    def _resume(self, directory: Path) -> None:
        create_or_resume_run_directory(directory, self._settings, SESSION_CONFIG_KEYS)
        self._exit_stack.enter_context(lock_directory(directory))
        self._is_resumed = True
        self.laps = load_laps(directory)
        if self.laps:
            self.controller = create_controller(self._settings.run, self.laps[0].vehicle)
            self.controller.resume_from_laps(self.laps)
            save_profile(directory, self.controller)

    def _prepare_directory(self) -> Path:
        """Return the run directory, which is first created and locked unless the run was resumed."""
        self.directory = ensure_output_directory(self.directory, "speed")
        if not self._is_resumed:
            create_or_resume_run_directory(self.directory, self._settings)
            self._exit_stack.enter_context(lock_directory(self.directory))
        return self.directory


def _update_profile(run_directory: Path, controller: SpeedController, laps: list[Lap]) -> None:
    controller.learn_from_laps(laps)
    save_profile(run_directory, controller)


def _collect_results(futures: list[Future[None]], wait: bool) -> list[Future[None]]:
    """Raise the exception of any finished future, and return the unfinished ones. `wait` blocks on all."""
    unfinished = []
    for future in futures:
        if wait or future.done():
            future.result()
        else:
            unfinished.append(future)
    return unfinished
