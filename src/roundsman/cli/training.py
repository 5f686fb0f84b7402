"""The commands `roundsman inventory train` and `roundsman inventory study`."""

import importlib.util
import math
import shlex
import statistics
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Option

from roundsman.cli.console import JsonOption, format_percent, open_progress_bar, print_result
from roundsman.cli.options import (
    RESUMABLE_DIRECTORY_HELP,
    AreaOption,
    JobsOption,
    PaperStoreArgument,
    RacksOption,
    SeedOption,
    SettingsFileOption,
    load_scenario_config,
)
from roundsman.errors import InputError

if TYPE_CHECKING:
    from roundsman.inventory.training.checkpoint import TrainingProgress

TRAINING_DEPENDENCIES = ("onnx", "onnxscript", "safetensors", "tensorboard", "torch")
DEFAULT_MINUTES = 10.0
MAX_MINUTES = 1_000_000

DeviceOption = Annotated[
    Literal["auto", "cpu", "cuda"], Option("--device", help="auto takes CUDA when present.")
]

app = typer.Typer()


@app.command("train")
def run_train_command(
    output_directory: Annotated[Path, Option("--out", help=RESUMABLE_DIRECTORY_HELP)],
    store: PaperStoreArgument = None,
    method: Annotated[
        Literal["srrl", "rirl", "ppo", "gail", "guided"] | None, Option(help="Default: srrl.")
    ] = None,
    faithful: Annotated[bool, Option("--faithful", help="Skip the imitation phase.")] = False,
    demonstration_path: Annotated[
        Path | None,
        Option("--demos", help="Episodes recorded in `roundsman web`, to imitate instead of the planner."),
    ] = None,
    initial_policy: Annotated[
        str | None,
        Option("--from", help="A policy to fine-tune: srrl, a training directory or its ONNX file."),
    ] = None,
    minutes: Annotated[float | None, Option(help="Total wall time, across resumes. Default: 10.")] = None,
    steps: Annotated[int | None, Option(min=1, help="Total steps, as a budget instead of time.")] = None,
    seed: SeedOption = None,
    racks: RacksOption = None,
    area: AreaOption = None,
    settings_path: SettingsFileOption = None,
    device_name: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Train a policy, and export it as OUT/policy.onnx."""
    started_at = time.monotonic()
    if minutes is None:
        minutes = math.inf if steps else DEFAULT_MINUTES
    elif not 0 < minutes < MAX_MINUTES:
        raise InputError(f"--minutes {minutes} is invalid. Use a number above 0 and below {MAX_MINUTES:,}.")
    _check_training_dependencies()
    from roundsman.inventory.training.config import TrainingRunConfig
    from roundsman.inventory.training.distributed import is_main_process
    from roundsman.inventory.training.runner import POLICY_FILE, TrainingBudget, train_policy

    overrides = {
        "method": method,
        "faithful": faithful or None,
        "seed": seed,
        "initial_policy": initial_policy,
        "demonstrations": str(demonstration_path.absolute()) if demonstration_path else None,
    }
    default_store = "retail" if method == "guided" else "paper-simple"
    config = load_scenario_config(
        TrainingRunConfig, settings_path, default_store, store, racks, area, training=overrides
    )
    budget = TrainingBudget(minutes, steps or math.inf)
    with open_progress_bar(enabled=is_main_process()) as update_progress:

        def show_progress(progress: "TrainingProgress") -> None:
            spent_fraction = budget.compute_spent_fraction(progress.elapsed_time, progress.step_count)
            update_progress(spent_fraction, _format_training_status(progress))

        progress = train_policy(config, output_directory, budget, device_name, started_at, show_progress)
    if is_main_process():
        policy_path = output_directory / POLICY_FILE
        values = {"steps": progress.step_count, "policy": str(policy_path)}
        print_result(as_json, values, f"Trained for {progress.step_count:,} steps: {policy_path}")


@app.command("study")
def run_study_command(
    output_directory: Annotated[
        Path, Option("--out", help="The study's directory. One with the same settings is resumed.")
    ],
    steps: Annotated[int | None, Option(help="Training steps for each run. Default: 1,200,000.")] = None,
    seeds: Annotated[int | None, Option(help="Runs of each method. Default: 5.")] = None,
    episodes: Annotated[int | None, Option(help="Tests for each store and rack count. Default: 100.")] = None,
    settings_path: SettingsFileOption = None,
    device_name: DeviceOption = "auto",
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Repeat the SRRL paper's comparison, and draw its figures."""
    _check_training_dependencies()
    from roundsman.inventory.pipelines.study import StudyRunConfig, run_study
    from roundsman.inventory.training.distributed import use_single_thread
    from roundsman.reporting.html import REPORT_FILE

    config = load_scenario_config(
        StudyRunConfig,
        settings_path,
        default_store="paper-simple",
        store=None,
        racks=None,
        area=None,
        training={},
        study={"steps": steps, "seeds": seeds, "episodes": episodes},
    )
    if not config.is_paper_store:
        raise InputError(
            f"{settings_path}: a study trains in a paper store, not {config.store.name}. Name one."
        )
    use_single_thread()  # as the workers do, so that the results do not depend on --jobs
    with open_progress_bar() as update_progress:

        def show_progress(completed_count: int, total_count: int) -> None:
            status = f"{completed_count} of {total_count} runs trained and evaluated"
            update_progress(completed_count / total_count, status)

        summary = run_study(config, output_directory, device_name, jobs, show_progress)
    report_path = output_directory / REPORT_FILE
    method_lines = [
        f"{method}: {format_percent(statistics.fmean(method_summary.success_simple))} simple, "
        f"{format_percent(statistics.fmean(method_summary.success_complex))} complex"
        for method, method_summary in summary.rows.items()
    ]
    values = summary.model_dump() | {"report": str(report_path)}
    print_result(
        as_json, values, "Simulated episodes with every tag read:", *method_lines, f"Report: {report_path}"
    )


def _format_training_status(progress: "TrainingProgress") -> str:
    phase = "imitation" if progress.imitation_end_step is None else "reinforcement"
    status = f"{progress.elapsed_time / 60:.1f} min, {phase}: {progress.step_count:,} steps"
    success_rate = progress.curve[-1].get("episode/success")
    return status if success_rate is None else f"{status}, success {success_rate:.0%}"


def _check_training_dependencies() -> None:
    """Raise an `InputError` with the install command if a package of the `train` extra is missing."""
    missing_names = [name for name in TRAINING_DEPENDENCIES if not importlib.util.find_spec(name)]
    if missing_names:
        command = shlex.join([sys.executable, "-m", "pip", "install", "roundsman[train]"])
        raise InputError(f"training needs {', '.join(missing_names)}. Run: {command}")
