"""The report of a study: the SRRL paper's Figures 6 to 13, and a table of results beside the paper's."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, PercentFormatter
from scipy import stats

from roundsman.core.typing import FloatArray
from roundsman.inventory.recording.study_results import (
    COMPLEX_STORE,
    SIMPLE_STORE,
    TRAINING_RACK_COUNT,
    EpisodeMetric,
    ResultsByMethod,
    StudyRunResult,
    summarize_study,
)
from roundsman.reporting.html import render_page
from roundsman.reporting.plotting import render_figure

CURVE_SAMPLE_COUNT = 60
SMOOTHING_FRACTION = 0.01  # the smoothing kernel's decay length, as a fraction of the training steps
BAR_GROUP_WIDTH = 0.84  # in units of the horizontal axis


class MethodDisplay(NamedTuple):
    """A method's label and color, and the results that the paper reports for it."""

    label: str
    color: str
    paper_success: str = ""
    paper_worst_unread: str = ""


METHOD_DISPLAYS = {
    "srrl": MethodDisplay("SRRL", "#c92a2a", "95%", "20%"),
    "rirl": MethodDisplay("RIRL", "#e8890c", "84%", "38%"),
    "ppo": MethodDisplay("PPO", "#0b7a5c", "almost none", "almost 90%"),
    "gail": MethodDisplay("GAIL", "#862e9c", "almost none", "almost 90%"),
    "ours": MethodDisplay("Our recipe", "#1c4fd8"),
    "junk": MethodDisplay("SRRL, junk demos", "#5b6875"),
    "occupancy-only": MethodDisplay("SRRL, occupancy map only", "#8a5a2b"),
    "radio-only": MethodDisplay("SRRL, radio map only", "#0c9fb8"),
    "no-lstm": MethodDisplay("SRRL, no LSTM", "#e064a8"),
}


class ConfidenceInterval(NamedTuple):
    mean: FloatArray
    lower: FloatArray
    upper: FloatArray


def render_study_report(results: ResultsByMethod, step_counts: Mapping[str, int], settings_text: str) -> str:
    """Return the report's HTML. `step_counts` has the training steps of each run of a method."""
    plots: dict[str, Callable[[ResultsByMethod, Axes], None]] = {
        "6. Reward for an episode, in training": partial(_plot_learning_curves, "episode/return", "reward"),
        "7. Steps for an episode, in training": partial(_plot_learning_curves, "episode/steps", "steps"),
        "8. The critic's loss, in training": partial(
            _plot_learning_curves, "loss/value", "log10 of the loss"
        ),
        "9. Tags left unread: simple store, 2 racks": _plot_unread_distribution,
        "10. Steps for an episode: simple store": partial(_plot_by_rack_count, "steps", SIMPLE_STORE),
        "11. Collisions: simple store": partial(_plot_by_rack_count, "collisions", SIMPLE_STORE),
        "12. Steps for an episode: complex store": partial(_plot_by_rack_count, "steps", COMPLEX_STORE),
        "13. Collisions: complex store": partial(_plot_by_rack_count, "collisions", COMPLEX_STORE),
    }
    figures = {f"Figure {caption}": render_figure(partial(plot, results)) for caption, plot in plots.items()}
    table_rows = [
        (METHOD_DISPLAYS[method], step_counts[method], summary)
        for method, summary in summarize_study(results).rows.items()
    ]
    seed_results = next(iter(results.values()))
    return render_page(
        "study.html",
        title="the SRRL study",
        seed_count=len(seed_results),
        episode_count=len(seed_results[0].trials[0].success),
        table_rows=table_rows,
        pictures=figures,
        settings=settings_text,
    )


def compute_confidence_interval(
    values_by_seed: FloatArray, bounds: tuple[float, float] = (-np.inf, np.inf)
) -> ConfidenceInterval:
    """Return the mean over axis 0 and its 95% Student's t interval, clipped to `bounds`."""
    seed_count = len(values_by_seed)
    mean = values_by_seed.mean(axis=0)
    half_width = stats.t.ppf(0.975, seed_count - 1) * stats.sem(values_by_seed) if seed_count > 1 else 0.0
    return ConfidenceInterval(mean, np.clip(mean - half_width, *bounds), np.clip(mean + half_width, *bounds))


def _plot_interval(axes: Axes, method: str, x: FloatArray, interval: ConfidenceInterval) -> None:
    display = METHOD_DISPLAYS[method]
    axes.plot(x, interval.mean, color=display.color, label=display.label, linewidth=1.3)
    axes.fill_between(x, interval.lower, interval.upper, color=display.color, alpha=0.12, linewidth=0)


def _plot_learning_curves(metric_name: str, y_label: str, results: ResultsByMethod, axes: Axes) -> None:
    for method, seed_results in results.items():
        curves = [_extract_curve(result, metric_name) for result in seed_results]
        if any(len(steps) == 0 for steps, _ in curves):  # no episode ended in a short run
            continue
        first_step = max(steps[0] for steps, _ in curves)
        last_step = min(steps[-1] for steps, _ in curves)
        sample_steps = np.linspace(first_step, last_step, CURVE_SAMPLE_COUNT)
        values_by_seed = np.array([_smooth_curve(sample_steps, steps, values) for steps, values in curves])
        if metric_name.startswith("loss"):
            values_by_seed = np.log10(values_by_seed + 1e-9)
        _plot_interval(axes, method, sample_steps, compute_confidence_interval(values_by_seed))
    axes.set(xlabel="training steps", ylabel=y_label)
    axes.xaxis.set_major_formatter(EngFormatter())


def _extract_curve(result: StudyRunResult, metric_name: str) -> tuple[FloatArray, FloatArray]:
    """Return the steps at which `metric_name` was logged, and its values."""
    points = [point for point in result.curve if metric_name in point]
    return np.array([point["steps"] for point in points]), np.array([point[metric_name] for point in points])


def _smooth_curve(sample_steps: FloatArray, steps: FloatArray, values: FloatArray) -> FloatArray:
    """Return the mean of `values` around each of `sample_steps`, weighted by an exponential kernel."""
    weights = np.exp(-np.abs(sample_steps[:, None] - steps) / (SMOOTHING_FRACTION * steps[-1]))
    return np.asarray(weights @ values / weights.sum(axis=1))


def _plot_unread_distribution(results: ResultsByMethod, axes: Axes) -> None:
    """Plot the empirical cumulative distribution of the fraction of unread tags."""
    thresholds = np.linspace(0, 1, 201)
    for method, seed_results in results.items():
        unread_fractions = np.array(
            [
                result.get_episode_values("unread", SIMPLE_STORE, TRAINING_RACK_COUNT)
                for result in seed_results
            ]
        )
        distributions = (unread_fractions[..., None] <= thresholds + 1e-9).mean(axis=1)
        _plot_interval(
            axes, method, thresholds, compute_confidence_interval(distributions, bounds=(0.0, 1.0))
        )
    axes.set(
        xlabel="fraction of tags left unread", ylabel="episodes with that fraction or less", ylim=(0, 1.02)
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))


def _plot_by_rack_count(metric: EpisodeMetric, store: str, results: ResultsByMethod, axes: Axes) -> None:
    bar_width = BAR_GROUP_WIDTH / len(results)
    for method_index, (method, seed_results) in enumerate(results.items()):
        rack_counts = sorted({evaluation.racks for evaluation in seed_results[0].trials})
        means_by_seed = [
            [result.get_episode_values(metric, store, rack_count).mean() for rack_count in rack_counts]
            for result in seed_results
        ]
        mean, lower, upper = compute_confidence_interval(np.array(means_by_seed))
        bar_offset = (method_index - (len(results) - 1) / 2) * bar_width
        axes.bar(
            np.array(rack_counts) + bar_offset,
            mean,
            bar_width,
            yerr=(mean - lower, upper - mean),
            color=METHOD_DISPLAYS[method].color,
            label=METHOD_DISPLAYS[method].label,
            error_kw={"elinewidth": 0.7},
        )
    axes.set(xlabel="racks", ylabel=f"mean {metric}", xticks=rack_counts)
    axes.set_ylim(bottom=0)
