"""The HTML report of a replayed log: the learned track, and the position over time."""

import numpy as np
from scipy import ndimage

from roundsman.core.typing import FloatArray
from roundsman.reporting.charts import Axis, Series, render_chart
from roundsman.reporting.colors import BLUE
from roundsman.reporting.html import render_page
from roundsman.speed.estimation.virtual_markers import LogLocalization
from roundsman.speed.lap import LapOutcome
from roundsman.speed.reports.lap_metrics import LapMetrics
from roundsman.speed.reports.speed_map_figure import render_speed_chart, render_speed_map
from roundsman.speed.reports.summary import ReplaySummary
from roundsman.speed.reports.track_map import create_speed_map

CURVE_YAW_FRACTION = 0.3  # of the 95th percentile of the yaw rate


def render_replay_report(
    title: str, summary: ReplaySummary, t: FloatArray, yaw_rate: FloatArray, localization: LogLocalization
) -> str:
    """Return the report as a self-contained HTML page. `t` and `yaw_rate` have a value per position."""
    best_index = int(np.argmin(summary.lap_times))
    boundaries = [0, *localization.lap_end_indices]
    best_lap = slice(boundaries[best_index], boundaries[best_index + 1] + 1)
    lap_fractions = _smooth_positions(t, yaw_rate, localization.position)[best_lap] - best_index
    speed_map = create_speed_map(localization.track_map, t[best_lap], lap_fractions, np.zeros(1))
    positions = Series(t - t[0], localization.position, BLUE)
    figures = [
        render_speed_map("The best lap", speed_map, summary.lap_times[best_index]),
        render_speed_chart("Speed along the best lap", speed_map),
        render_chart("Estimated position", Axis("seconds"), Axis("laps"), [positions]),
    ]
    laps = [LapMetrics(lap_time, LapOutcome.FINISHED) for lap_time in summary.lap_times]
    return render_page(
        "log_replay.html", title=title, summary=summary, laps=laps, figures=figures, settings=""
    )


def _smooth_positions(t: FloatArray, yaw_rate: FloatArray, position: FloatArray) -> FloatArray:
    """Interpolate between the curves' centers. The localizer's jump on entering a curve is not a speed."""
    turn_rate = np.abs(yaw_rate)
    labels, curve_count = ndimage.label(turn_rate > CURVE_YAW_FRACTION * np.quantile(turn_rate, 0.95))
    centers = np.ravel(ndimage.center_of_mass(turn_rate, labels, range(1, curve_count + 1)))
    indices = np.unique([0, *centers.astype(int), len(t) - 1])
    return np.asarray(np.interp(t, t[indices], position[indices]))
