"""Detection of miscounted markers from segment durations, without a vehicle model."""

from collections import deque
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.speed.lap import Lap, LapStart


class MarkerMonitorConfig(NamedTuple):
    max_log_duration_change: float = 1.1  # a factor of 3 in one segment, relative to the lap's median change
    reference_lap_count: int = 2
    startup_segment_count: int = 2  # ignored after a standing start


class MarkerMonitor:
    """A miscount can leave the segment indices in sequence, but it changes the segments' durations."""

    def __init__(self, config: MarkerMonitorConfig = MarkerMonitorConfig()) -> None:
        self._config = config
        self._reference_log_durations: deque[FloatArray] = deque(maxlen=config.reference_lap_count)

    def record_lap(self, lap: Lap) -> None:
        """Set `marker_fault` on a finished lap whose durations differ from those of every reference lap."""
        log_durations = np.log(np.diff(np.take(lap.t, lap.marker_indices)))
        if lap.start == LapStart.STANDING:
            log_durations[: min(self._config.startup_segment_count, len(log_durations) - 1)] = np.nan
        changes = [log_durations - reference for reference in self._reference_log_durations]
        lap.marker_fault = bool(changes) and all(self._has_outlier(change) for change in changes)
        self._reference_log_durations.append(log_durations)

    def _has_outlier(self, log_duration_changes: FloatArray) -> bool:
        deviations = np.abs(log_duration_changes - np.nanmedian(log_duration_changes))
        return bool(np.nanmax(deviations) > self._config.max_log_duration_change)
