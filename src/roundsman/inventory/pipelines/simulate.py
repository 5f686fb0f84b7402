"""One simulated count, recorded in a run directory."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from roundsman.core.signals import defer_signals
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.pipelines.finalize import StockInputs, finalize_run
from roundsman.inventory.pipelines.simulation_setup import Simulation, create_simulation
from roundsman.inventory.recording.recorder import RunRecorder
from roundsman.inventory.recording.summary import RunResult, SimulationSummary
from roundsman.inventory.recording.tag_history_file import save_tag_history
from roundsman.inventory.sim.episode import Episode
from roundsman.inventory.sim.stores.store import Store
from roundsman.inventory.status import StopReason
from roundsman.inventory.stock.expected_stock import load_expected_stock
from roundsman.inventory.stock.zones import Zones
from roundsman.storage.csv_io import write_csv
from roundsman.storage.run_directory import (
    check_directory_empty,
    create_run_directory,
    ensure_output_directory,
)
from roundsman.storage.tuning import save_tuning

TRUE_STOCK_FILE = "shelved.csv"


def run_simulation(
    settings: SimulationConfig,
    output_directory: Path | None = None,
    on_progress: Callable[[Episode], None] = lambda _: None,
    zones: Zones | None = None,
) -> RunResult[SimulationSummary]:
    """Count a simulated store into `output_directory`, or into a new directory under runs/.

    `on_progress` is called once per simulated second. SIGINT ends the count with its files written.
    """
    if output_directory:
        check_directory_empty(output_directory)
    simulation = create_simulation(settings, settings.run.seed, settings.run.time_limit)
    episode, pilot, steps = simulation
    run_directory = ensure_output_directory(output_directory, "scan")
    create_run_directory(run_directory, settings)
    save_tuning(run_directory, pilot.config)
    _write_true_stock(run_directory / TRUE_STOCK_FILE, episode.store)

    with defer_signals() as pending_signals:
        recorder = RunRecorder(run_directory, has_stamps=False)
        fault = ""
        for step in steps:
            command = step.command
            recorder.record_reads(step.t, step.reads)
            velocity = (command.linear, command.angular)
            if recorder.record_step(step.t, step.pose, pilot.maps, step.requested_velocity, velocity):
                on_progress(episode)
            fault = "" if command.done else command.reason
            if pending_signals:
                break
        summary = _summarize_simulation(simulation, fault, is_interrupted=bool(pending_signals))
        stock_inputs = StockInputs(load_expected_stock(run_directory / TRUE_STOCK_FILE), zones=zones)
        true_tags = np.column_stack([episode.store.tags[:, :2], episode.world.first_read_times])
        save_tag_history(run_directory, pilot.get_prior().tags)
        return finalize_run(recorder, pilot.maps, summary, _format_title(settings), stock_inputs, true_tags)


def _write_true_stock(path: Path, store: Store) -> None:
    positions = store.tags[:, :2].round(2).tolist()
    rows = ((epc, x, y) for epc, (x, y) in zip(store.generate_epcs(), positions, strict=True))
    write_csv(path, ("epc", "x", "y"), rows)


def _summarize_simulation(simulation: Simulation, fault: str, is_interrupted: bool) -> SimulationSummary:
    episode, pilot, _ = simulation
    external_reason = StopReason.INTERRUPTED if is_interrupted else StopReason.TIME_LIMIT
    stop_reason = pilot.stop_reason or external_reason
    return SimulationSummary(
        seconds=episode.elapsed_time,
        stop_reason=stop_reason,
        fault=fault,
        policy_seconds=round(pilot.policy_seconds, 1),
        position_std=round(pilot.position_std, 3),
        unread_estimate=pilot.estimate_unread_tags(),
        unreached=pilot.unreached(),
        problems=pilot.get_problems(stop_reason),
        tags_read=episode.tags_read,
        tags_total=episode.tags_total,
        tags_readable=episode.tags_readable,
        readable_tags_read=episode.readable_tags_read,
        collisions=episode.collisions,
        t99=episode.t99,
    )


def _format_title(settings: SimulationConfig) -> str:
    store_name = Path(settings.store.name).name
    pilot_name = Path(settings.run.pilot).name
    return f"{store_name}, seed {settings.run.seed}, pilot {pilot_name}, simulated"
