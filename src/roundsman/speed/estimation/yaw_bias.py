"""Removal of the yaw rate's bias, which is measured at rest when a session begins."""

import statistics
from typing import NamedTuple

from roundsman.speed.protocol import Reading


class YawBiasConfig(NamedTuple):
    rest_duration: float = 0.5  # s; no vehicle reaches a curve sooner
    max_bias: float = 30.0  # degrees/s; a higher rate is motion


class YawBiasEstimator:
    """The bias is the median yaw rate in the first `rest_duration` seconds."""

    def __init__(self, config: YawBiasConfig = YawBiasConfig()) -> None:
        self._config = config
        self._start_time: float | None = None
        self._samples: list[float] = []
        self._bias = 0.0

    def remove_bias(self, reading: Reading) -> Reading:
        """Return `reading`, the session's next, with the bias subtracted from any yaw rate."""
        if reading.yaw_rate is None:
            return reading
        if self._start_time is None:
            self._start_time = reading.t
        is_at_rest = reading.t - self._start_time <= self._config.rest_duration
        if is_at_rest and abs(reading.yaw_rate) < self._config.max_bias:
            self._samples.append(reading.yaw_rate)
            self._bias = statistics.median(self._samples)
        t, segment, roll, flipped, _ = reading
        return Reading(t, segment, roll, flipped, round(reading.yaw_rate - self._bias, 2))
