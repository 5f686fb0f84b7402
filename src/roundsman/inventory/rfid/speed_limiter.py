"""The speed limit that keeps the reader from saturating."""

import math
from typing import NamedTuple


class SpeedLimiterConfig(NamedTuple):
    """The reader's capacity is the rate of new tags, per second, that it can inventory reliably."""

    time_constant: float = 1.5  # seconds, of the rate averages and of the speed adaptation
    reads_per_new_tag: float = 14.0  # tags contend at random, and a weak tag is energized only briefly
    min_capacity: float = 5.0  # new tags per second
    non_repeating_capacity: float = 12.0  # new tags per second, for a reader that reports each tag once
    max_load: float = 3.0  # new-tag rate divided by capacity; bounds the rate of slowing
    min_speed_scale: float = 0.15


class ReadRateSpeedLimiter:
    """Reduces the speed while the rate of new tags exceeds the reader's capacity.

    Attributes:
        speed_scale: The allowed fraction of the maximum speed.
        time_since_new_tag: In seconds.
    """

    def __init__(self, config: SpeedLimiterConfig = SpeedLimiterConfig()) -> None:
        self.speed_scale = 1.0
        self.time_since_new_tag = 0.0
        self._config = config
        self._is_repeating = False
        self._read_rate = 0.0
        self._new_tag_rate = 0.0

    def update(self, read_count: int, new_tag_count: int, dt: float, effort: float = 1.0) -> None:
        """Update `speed_scale` from the counts of the last `dt` seconds.

        `effort` is `ReadStatistics.effort`, which divides the capacity.
        """
        config = self._config
        self._is_repeating = self._is_repeating or new_tag_count < read_count
        self.time_since_new_tag = 0.0 if new_tag_count else self.time_since_new_tag + dt
        decay = math.exp(-dt / config.time_constant)
        self._read_rate = decay * self._read_rate + read_count / config.time_constant
        self._new_tag_rate = decay * self._new_tag_rate + new_tag_count / config.time_constant
        load = min(self._new_tag_rate / self._estimate_capacity(effort), config.max_load)
        speed_scale = self.speed_scale * math.exp((1.0 - load) * dt / config.time_constant)
        self.speed_scale = min(max(speed_scale, config.min_speed_scale), 1.0)

    def _estimate_capacity(self, effort: float) -> float:
        if not self._is_repeating:
            return self._config.non_repeating_capacity / effort
        return max(self._read_rate / self._config.reads_per_new_tag, self._config.min_capacity) / effort
