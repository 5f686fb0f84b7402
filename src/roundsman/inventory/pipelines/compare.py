"""Compares a researcher's policy or goal selector with the baselines and the planner, in paired runs."""

import math
import pkgutil
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from pydantic import BaseModel
from scipy import stats

from roundsman.core.parallel import parallel_map
from roundsman.errors import InputError
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.navigation.baselines import BASELINES, TUNED_CONFIGS, BaselineConfig
from roundsman.inventory.navigation.pilot import Pilot
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.sim.episode import Episode
from roundsman.reporting.html import REPORT_FILE, render_page
from roundsman.reporting.plotting import render_figure
from roundsman.storage.atomic import write_file_atomically
from roundsman.storage.config_loader import FORMAT_VERSION, serialize_config
from roundsman.storage.run_directory import check_directory_empty, create_run_directory, write_summary

REFERENCE_METHOD = "greedy"


class CountResult(BaseModel):
    """`t99` is None unless the pilot read 99% of the readable tags and stopped by itself."""

    t99: float | None
    seconds: float
    read_fraction: float
    unread_count: int
    estimated_unread_count: float
    collisions: int
    policy_fraction: float  # of the time


class Ratio(NamedTuple):
    """A geometric mean and its 95% interval. With one pair, the interval is the mean itself."""

    mean: float
    lower: float
    upper: float

    def __str__(self) -> str:
        return f"{self.mean:.2f} ({self.lower:.2f} to {self.upper:.2f})"


class MethodSummary(BaseModel):
    """The ratios are over the stores in which both this method and the reference read 99%."""

    stop_ratio: Ratio | None
    t99_ratio: Ratio | None
    success_count: int
    min_read_fraction: float
    collisions: int
    results: list[CountResult]


class Comparison(BaseModel):
    format: int = FORMAT_VERSION
    simulated: bool = True
    reference: str = REFERENCE_METHOD
    methods: dict[str, MethodSummary]


def create_pilot(method: str, settings: SimulationConfig, config: BaselineConfig | None = None) -> Pilot:
    """`method` is a baseline, "planner", a policy's name or file, or `module:Class`."""
    options: dict[str, Any] = {"target_read_fraction": settings.run.target_read_fraction}
    if method in BASELINES:
        config = config or TUNED_CONFIGS[settings.reader.model]
        return Pilot(settings.robot, navigator_factory=partial(BASELINES[method], config), **options)
    if ":" not in method or Path(method).is_file():
        return Pilot(settings.robot, method, **options)
    try:
        create_candidate = pkgutil.resolve_name(method)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"{method}: cannot be imported ({error}). Give module:Class, or an ONNX file."
        ) from None
    candidate = create_candidate()
    if hasattr(candidate, "select_goal"):
        return Pilot(settings.robot, goal_selector=candidate, **options)
    return Pilot(settings.robot, candidate, **options)


def run_count(
    pilot: Pilot, settings: SimulationConfig, seed: int, dock_pose: Pose2D | None = None
) -> CountResult:
    episode = Episode(settings, seed, dock_pose)
    for _ in episode.run(pilot, settings.run.rate, settings.run.time_limit):
        pass
    return CountResult(
        t99=episode.t99 if pilot.stop_reason else None,
        seconds=episode.elapsed_time,
        read_fraction=episode.read_fraction,
        unread_count=episode.tags_readable - episode.readable_tags_read,
        estimated_unread_count=pilot.estimate_unread_tags().count,
        collisions=episode.collisions,
        policy_fraction=pilot.policy_seconds / max(episode.elapsed_time, 1e-9),
    )


def summarize_method(
    results: Sequence[CountResult], reference_results: Sequence[CountResult]
) -> MethodSummary:
    pairs = zip(results, reference_results, strict=True)
    ratios = [
        (run.seconds / other.seconds, run.t99 / other.t99) for run, other in pairs if run.t99 and other.t99
    ]
    stop_ratio, t99_ratio = map(_compute_mean_ratio, zip(*ratios, strict=True)) if ratios else (None, None)
    return MethodSummary(
        stop_ratio=stop_ratio,
        t99_ratio=t99_ratio,
        success_count=sum(result.t99 is not None for result in results),
        min_read_fraction=min(result.read_fraction for result in results),
        collisions=sum(result.collisions for result in results),
        results=list(results),
    )


def compare_methods(
    candidate: str,
    settings: SimulationConfig,
    episode_count: int,
    output_directory: Path,
    process_count: int | None = 1,
    on_progress: Callable[[int], None] = lambda completed_count: None,
) -> Comparison:
    """Run each method on the same stores, and write the summary and the report."""
    check_directory_empty(output_directory)
    methods = list(dict.fromkeys([*BASELINES, "planner", candidate]))
    create_pilot(candidate, settings)  # validates it, and compiles the kernels once for all processes
    seeds = range(settings.run.seed, settings.run.seed + episode_count)
    rows = []
    for row in parallel_map(partial(_run_methods, methods, settings), seeds, process_count):
        rows.append(row)
        on_progress(len(rows))
    results = dict(zip(methods, zip(*rows, strict=True), strict=True))
    comparison = Comparison(
        methods={name: summarize_method(runs, results[REFERENCE_METHOD]) for name, runs in results.items()}
    )
    create_run_directory(output_directory, settings)
    write_summary(output_directory, comparison.model_dump(mode="json"))
    page = render_page(
        "pilot_comparison.html",
        title="pilots compared",
        comparison=comparison,
        episode_count=episode_count,
        pictures={"Time to stop, store by store": render_figure(partial(_plot_stop_times, comparison))},
        settings=serialize_config(settings),
    )
    write_file_atomically(output_directory / REPORT_FILE, page.encode())
    return comparison


def _run_methods(methods: Sequence[str], settings: SimulationConfig, seed: int) -> list[CountResult]:
    return [run_count(create_pilot(method, settings), settings, seed) for method in methods]


def _compute_mean_ratio(ratios: Sequence[float]) -> Ratio:
    logs = np.log(ratios)
    half_width = stats.t.ppf(0.975, len(logs) - 1) * stats.sem(logs) if len(logs) > 1 else 0.0
    return Ratio(*(math.exp(logs.mean() + offset) for offset in (0.0, -half_width, half_width)))


def _plot_stop_times(comparison: Comparison, axes: Axes) -> None:
    reference_times = [result.seconds for result in comparison.methods[comparison.reference].results]
    for index, summary in enumerate(comparison.methods.values()):
        for result, reference_time in zip(summary.results, reference_times, strict=True):
            axes.plot(
                index, result.seconds / reference_time, "o" if result.t99 else "x", color="0.6", alpha=0.6
            )
        if ratio := summary.stop_ratio:
            errors = [[ratio.mean - ratio.lower], [ratio.upper - ratio.mean]]
            axes.errorbar(index + 0.15, ratio.mean, errors, fmt="s", color="#1c4fd8", capsize=4)
    axes.set_xticks(
        range(len(comparison.methods)), [Path(name).name for name in comparison.methods], parse_math=False
    )
    axes.set(ylabel=f"time to stop, over {comparison.reference}'s", ylim=(0, None))
