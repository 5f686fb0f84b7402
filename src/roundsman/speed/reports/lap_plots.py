"""Charts of laps, shared by the lap report and the comparison report."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from roundsman.reporting.charts import Axis, Mark, Series, create_level, render_chart
from roundsman.reporting.colors import GREEN, ORANGE, RED
from roundsman.speed.lap import LapOutcome
from roundsman.speed.protocol import MAX_THROTTLE, Handshake
from roundsman.speed.reports.lap_metrics import LapMetrics, find_fastest_lap

LAP_AXIS = Axis("lap", is_integer=True)
SEGMENT_AXIS = Axis("segment", is_integer=True)
THROTTLE_AXIS = Axis("mean throttle", maximum=MAX_THROTTLE)
MAX_ROLL_RATIO = 1.25  # the top of the roll axis, over flip_roll


class LapSeries(NamedTuple):
    """The laps of one run or participant, with their color and legend label."""

    laps: list[LapMetrics]
    color: str
    label: str


def render_lap_times(title: str, runs: Iterable[LapSeries], optimal_lap_time: float | None = None) -> Markup:
    """Plot lap time against lap number, with a cross for each flip."""
    series = []
    for laps, color, label in runs:
        finished_numbers = _find_lap_numbers(laps, LapOutcome.FINISHED)
        lap_times = [laps[number - 1].duration for number in finished_numbers]
        flipped_numbers = _find_lap_numbers(laps, LapOutcome.FLIPPED)
        series += [
            Series(finished_numbers, lap_times, color, label, Mark.DOTTED_LINE),
            Series(flipped_numbers, np.zeros(len(flipped_numbers)), color, "flip", Mark.CROSS),
        ]
    if optimal_lap_time:
        series.append(create_level(optimal_lap_time, GREEN, "optimum"))
    return render_chart(title, LAP_AXIS, Axis("seconds"), series)


def render_roll_against_throttle(title: str, runs: Iterable[LapSeries], handshake: Handshake) -> Markup:
    """Plot one point for each segment of each lap, and the vehicle's roll limits."""
    series = []
    for laps, color, label in runs:
        throttles = [throttle for lap in laps for throttle in lap.segment_mean_throttles]
        rolls = [roll for lap in laps for roll in lap.segment_peak_rolls]
        series.append(Series(throttles, rolls, color, label, Mark.DOT, opacity=0.55))
    series += [
        create_level(handshake.critical_roll, ORANGE, "critical"),
        create_level(handshake.flip_roll, RED, "flip"),
    ]
    roll_axis = Axis("a segment's peak roll, degrees", maximum=MAX_ROLL_RATIO * handshake.flip_roll)
    return render_chart(title, THROTTLE_AXIS, roll_axis, series)


def render_throttles(title: str, run: LapSeries) -> Markup:
    """Plot throttle against segment for every lap, and highlight the fastest."""
    opacities = np.linspace(0.1, 0.5, len(run.laps)).round(2).tolist()
    series = [
        _create_throttle_series(lap, run.color)._replace(opacity=opacity, mark=Mark.LINE)
        for lap, opacity in zip(run.laps, opacities, strict=True)
    ]
    if best_lap := find_fastest_lap(run.laps):
        series.append(_create_throttle_series(best_lap, GREEN, "best lap; later laps are darker"))
    return render_chart(title, SEGMENT_AXIS, THROTTLE_AXIS, series)


def render_best_lap_throttles(title: str, runs: Iterable[LapSeries]) -> Markup:
    """Plot throttle against segment for the fastest lap of each of `runs` that has throttles."""
    series = [
        _create_throttle_series(best_lap, color, f"{label}, {best_lap.duration:.2f} s")
        for laps, color, label in runs
        if (best_lap := find_fastest_lap(lap for lap in laps if lap.segment_mean_throttles))
    ]
    return render_chart(title, SEGMENT_AXIS, THROTTLE_AXIS, series)


def _create_throttle_series(lap: LapMetrics, color: str, label: str = "") -> Series:
    throttles = lap.segment_mean_throttles
    return Series(np.arange(len(throttles)), throttles, color, label, Mark.DOTTED_LINE)


def _find_lap_numbers(laps: list[LapMetrics], outcome: LapOutcome) -> list[int]:
    return [number for number, lap in enumerate(laps, 1) if lap.outcome is outcome]
