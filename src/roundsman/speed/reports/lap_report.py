"""The HTML report of a learning run: the paper's figures, and the track colored by speed."""

from typing import NamedTuple

from roundsman.reporting.colors import BLUE, GRAY
from roundsman.reporting.html import render_page
from roundsman.speed.lap import Lap
from roundsman.speed.protocol import Handshake
from roundsman.speed.reports.findings import describe_learning
from roundsman.speed.reports.lap_metrics import compute_lap_metrics
from roundsman.speed.reports.lap_plots import (
    LapSeries,
    render_lap_times,
    render_roll_against_throttle,
    render_throttles,
)
from roundsman.speed.reports.speed_map_figure import render_speed_chart, render_speed_map
from roundsman.speed.reports.summary import LearningSummary
from roundsman.speed.reports.track_map import SpeedMap


class LapReportData(NamedTuple):
    summary: LearningSummary
    handshake: Handshake
    laps: list[Lap]
    fixed_speed_laps: list[Lap]  # the baseline; empty for a real vehicle
    speed_map: SpeedMap | None  # of the best lap


def render_lap_report(title: str, data: LapReportData, settings_toml: str) -> str:
    """Return the report as a self-contained HTML page."""
    laps = [compute_lap_metrics(lap) for lap in data.laps]
    fixed_speed_laps = [compute_lap_metrics(lap) for lap in data.fixed_speed_laps]
    summary = data.summary
    run = LapSeries(laps, BLUE, "this run")
    runs = [LapSeries(fixed_speed_laps, GRAY, "fixed speed"), run]
    figures = []
    if data.speed_map and summary.best_lap_time:
        figures += [
            render_speed_map("The best lap", data.speed_map, summary.best_lap_time),
            render_speed_chart("Speed along the best lap", data.speed_map),
        ]
    figures += [
        render_lap_times("Lap time by lap", runs, summary.optimal_lap_time),
        render_throttles("Throttle by segment, for each lap", run),
        render_roll_against_throttle("Roll against throttle", runs, data.handshake),
    ]
    return render_page(
        "laps.html",
        title=title,
        summary=summary,
        findings=describe_learning(summary, data.laps, data.speed_map),
        laps=laps,
        figures=figures,
        settings=settings_toml,
    )
