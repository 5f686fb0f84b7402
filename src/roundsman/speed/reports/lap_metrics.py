"""The figures of one lap that the reports tabulate and plot."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from roundsman.speed.lap import Lap, LapOutcome


class LapMetrics(NamedTuple):
    """The last two fields have a value for each segment reached, or none if the markers are not known."""

    duration: float  # s
    outcome: LapOutcome
    peak_roll: float = math.nan  # degrees, absolute
    segment_mean_throttles: Sequence[float] = ()
    segment_peak_rolls: Sequence[float] = ()  # degrees, absolute


def compute_lap_metrics(lap: Lap) -> LapMetrics:
    peak_roll = max(map(abs, lap.roll))
    if not lap.has_valid_markers:
        return LapMetrics(lap.duration, lap.outcome, peak_roll)
    mean_throttles = [float(throttles.mean()) for throttles in lap.split_by_segment(lap.throttle)]
    peak_rolls = [float(np.abs(rolls).max()) for rolls in lap.split_by_segment(lap.roll)]
    return LapMetrics(lap.duration, lap.outcome, peak_roll, mean_throttles, peak_rolls)


def find_fastest_lap(laps: Iterable[LapMetrics]) -> LapMetrics | None:
    """Return the fastest finished lap, if there is one."""
    finished_laps = (lap for lap in laps if lap.outcome is LapOutcome.FINISHED)
    return min(finished_laps, key=lambda lap: lap.duration, default=None)
