"""`roundsman inventory scan`, `evaluate` and `compare`: counts in the simulator."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from roundsman.cli.console import (
    EXIT_INTERRUPTED,
    JsonOption,
    format_percent,
    open_progress_bar,
    print_result,
)
from roundsman.cli.options import (
    BUILT_IN_PILOTS,
    AreaOption,
    JobsOption,
    OutputDirectoryOption,
    PaperStoreArgument,
    PilotOption,
    PriorOption,
    RacksOption,
    SeedOption,
    SettingsFileOption,
    StartPoseOption,
    StoreArgument,
    ZonesOption,
    load_scenario_config,
    resolve_file_argument,
)
from roundsman.cli.stock import exit_if_invalid, format_verdict

if TYPE_CHECKING:
    from roundsman.inventory.recording.summary import RunSummary
    from roundsman.inventory.sim.episode import Episode

app = typer.Typer(help="Read every RFID tag in an unknown store.", no_args_is_help=True)


@app.command()
def scan(
    store: StoreArgument = None,
    pilot: PilotOption = None,
    seed: SeedOption = None,
    out: OutputDirectoryOption = None,
    prior: PriorOption = None,
    start: StartPoseOption = None,
    racks: RacksOption = None,
    area: AreaOption = None,
    settings: SettingsFileOption = None,
    zones: ZonesOption = None,
    as_json: JsonOption = False,
) -> None:
    """Count a simulated store, and write a run directory with a report."""
    from roundsman.inventory.pipelines.config import SimulationConfig
    from roundsman.inventory.pipelines.simulate import run_simulation
    from roundsman.inventory.stock.zones import load_zones

    run_overrides = {
        "pilot": resolve_file_argument(pilot, BUILT_IN_PILOTS),
        "seed": seed,
        "prior": prior and str(prior.absolute()),
        "start": start,
    }
    config = load_scenario_config(SimulationConfig, settings, "retail", store, racks, area, run=run_overrides)
    with open_progress_bar() as show_progress:
        result = run_simulation(
            config,
            out,
            lambda episode: show_progress(*_describe_progress(episode)),
            load_zones(zones) if zones else None,
        )
    summary = result.summary
    values = result.serialize()
    read_percent = format_percent(summary.tags_read / summary.tags_total)
    readable_percent = format_percent(summary.readable_tags_read / summary.tags_readable)
    print_result(
        as_json,
        values,
        *format_verdict(values),
        f"Read {summary.tags_read:,} of {summary.tags_total:,} tags ({read_percent}) "
        f"in {summary.seconds:.0f} s of simulated robot time, with {summary.collisions} collisions.",
        f"Of the {summary.tags_readable:,} tags that this robot can read, it read {readable_percent}.",
        format_stop_summary(summary),
        f"Stock: {result.stock_report_path}",
        f"Report: {result.report_path}",
    )
    exit_if_interrupted(summary)
    exit_if_invalid(values)


@app.command()
def evaluate(
    store: PaperStoreArgument = None,
    pilot: PilotOption = None,
    racks: RacksOption = None,
    episodes: Annotated[int, Option(min=1, max=1_000_000)] = 100,
    seed: SeedOption = None,
    unaided: Annotated[
        bool, Option("--unaided", help="Run a policy with no collision monitor and no planner.")
    ] = False,
    area: AreaOption = None,
    settings: SettingsFileOption = None,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure a pilot on many simulated stores."""
    from roundsman.inventory.pipelines.config import SimulationConfig
    from roundsman.inventory.pipelines.evaluate import run_episodes, summarize_episodes

    run_overrides = {"pilot": resolve_file_argument(pilot, BUILT_IN_PILOTS), "seed": seed}
    config = load_scenario_config(
        SimulationConfig, settings, "paper-simple", store, racks, area, run=run_overrides
    )
    results = []
    with open_progress_bar() as show_progress:
        for result in run_episodes(config, episodes, unaided, jobs):
            results.append(result)
            show_progress(len(results) / episodes, f"{len(results)} of {episodes} episodes")
    summary = summarize_episodes(results)
    print_result(
        as_json,
        summary.model_dump(mode="json", by_alias=True),
        f"Success: {sum(result.success for result in results)} of {episodes} simulated episodes.",
        f"Tags read: {format_percent(summary.mean_read_fraction)} on average, "
        f"{format_percent(summary.min_read_fraction)} at least.",
        f"Per episode: {summary.mean_seconds:.0f} s ({summary.mean_step_count:.0f} steps), "
        f"{summary.mean_collision_count:.2f} collisions.",
    )


@app.command()
def compare(
    candidate: Annotated[str, typer.Argument(help="module:Class, an ONNX file, or a shipped policy's name.")],
    out: Annotated[Path, Option(help="A new or empty directory for the summary and the report.")],
    store: Annotated[str | None, Option(help="retail (the default), warehouse, or a ROS map.")] = None,
    episodes: Annotated[int, Option(min=1, max=100_000)] = 20,
    seed: SeedOption = None,
    area: AreaOption = None,
    settings: SettingsFileOption = None,
    jobs: JobsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare a policy or a goal selector with the baselines and the planner, on simulated stores."""
    from roundsman.inventory.pipelines.compare import compare_methods
    from roundsman.inventory.pipelines.config import SimulationConfig
    from roundsman.reporting.html import REPORT_FILE

    sys.path.append(str(Path.cwd()))  # for a module in the working directory
    config = load_scenario_config(SimulationConfig, settings, "retail", store, None, area, run={"seed": seed})
    with open_progress_bar() as show_progress:

        def show_store_count(count: int) -> None:
            show_progress(count / episodes, f"{count} of {episodes} stores")

        comparison = compare_methods(candidate, config, episodes, out, jobs, show_store_count)
    lines = [
        f"{name}: {summary.stop_ratio or 'none'}; read 99% in {summary.success_count} of {episodes}"
        for name, summary in comparison.methods.items()
    ]
    values = comparison.model_dump(mode="json") | {"report": str(out / REPORT_FILE)}
    heading = f"Simulated time to stop, over {comparison.reference}'s, with 95% intervals:"
    print_result(as_json, values, heading, *lines, f"Report: {out / REPORT_FILE}")


def format_stop_summary(summary: "RunSummary") -> str:
    """Return why a run stopped, and how many regions it did not reach."""
    from roundsman.inventory.status import explain_stop

    explanation = explain_stop(summary.stop_reason, summary.fault)
    text = f"{explanation} Regions observed but not reached: {len(summary.unreached)}."
    if summary.unread_estimate is None:
        return text
    return f"{text} Estimated unread tags on the surfaces passed: {summary.unread_estimate.count:.0f}."


def exit_if_interrupted(summary: "RunSummary") -> None:
    from roundsman.inventory.status import StopReason

    if summary.stop_reason is StopReason.INTERRUPTED:
        raise typer.Exit(EXIT_INTERRUPTED)


def _describe_progress(episode: "Episode") -> tuple[float, str]:
    """Return the fraction of the tags that are read, and a line of text."""
    text = f"{episode.tags_read:,} of {episode.tags_total:,} tags, robot time {episode.elapsed_time:.0f} s"
    return episode.tags_read / episode.tags_total, text
