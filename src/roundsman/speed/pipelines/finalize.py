"""Writing the summary and the report of a learning run."""

from pathlib import Path

from pydantic import BaseModel

from roundsman.reporting.html import REPORT_FILE
from roundsman.speed.controllers.base import SpeedController
from roundsman.speed.controllers.fixed_speed import FixedSpeedController
from roundsman.speed.lap import Lap, find_best_lap
from roundsman.speed.pipelines.config import LearningMethod, SpeedSettings
from roundsman.speed.pipelines.factory import create_simulated_vehicle, learn_in_lockstep
from roundsman.speed.protocol import VehicleError
from roundsman.speed.reports.lap_report import LapReportData, render_lap_report
from roundsman.speed.reports.summary import LearningSummary
from roundsman.speed.reports.track_map import compute_speed_map
from roundsman.speed.sim.optimal_lap import compute_optimal_lap_time
from roundsman.speed.tracks.track import Track
from roundsman.storage.atomic import write_file_atomically
from roundsman.storage.config_loader import read_json_model, serialize_config
from roundsman.storage.run_directory import SUMMARY_FILE, write_summary

MAX_BASELINE_LAP_COUNT = 60


class _StoredFault(BaseModel):
    """The one key of summary.json that is read back."""

    fault: str


def is_run_complete(run_directory: Path) -> bool:
    """Return whether the learning run has a summary that reports no fault."""
    path = run_directory / SUMMARY_FILE
    return path.exists() and not read_json_model(_StoredFault, path).fault


def finalize_run(
    run_directory: Path,
    settings: SpeedSettings,
    controller: SpeedController,
    laps: list[Lap],
    track: Track | None,
    fault: str,
) -> LearningSummary:
    """Write summary.json and the report, with baselines if the vehicle is simulated; return the summary."""
    run = settings.run
    optimal_lap_time = None
    fixed_speed_laps = []
    if run.simulated:
        optimal_lap_time = round(compute_optimal_lap_time(create_simulated_vehicle(settings)), 3)
        if run.method is not LearningMethod.FIXED_SPEED:
            fixed_speed_laps = _run_fixed_speed_baseline(settings)
    best_fixed_speed_lap = find_best_lap(fixed_speed_laps)
    summary = LearningSummary.from_laps(
        laps,
        simulated=run.simulated,
        fault=fault,
        optimal_lap_time=optimal_lap_time,
        fixed_speed_lap_time=best_fixed_speed_lap.duration if best_fixed_speed_lap else None,
    )
    write_summary(run_directory, summary.model_dump())

    best_lap = find_best_lap(laps)
    speed_map = None
    if best_lap:
        speed_map = compute_speed_map(best_lap, controller, track)
    title = f"{Path(run.track).name}, {run.method}" if run.track else run.method
    data = LapReportData(summary, controller.handshake, laps, fixed_speed_laps, speed_map)
    page = render_lap_report(title, data, serialize_config(settings))
    write_file_atomically(run_directory / REPORT_FILE, page.encode())
    return summary


def _run_fixed_speed_baseline(settings: SpeedSettings) -> list[Lap]:
    """Return the laps of the fixed-speed method on a new simulated vehicle, or none if it has a fault."""
    vehicle = create_simulated_vehicle(settings)
    try:
        return learn_in_lockstep(vehicle, FixedSpeedController(vehicle.handshake), MAX_BASELINE_LAP_COUNT)
    except VehicleError:
        return []
