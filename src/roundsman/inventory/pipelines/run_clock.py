"""The two clocks of a drive, both derived from the stamps of its scans."""

import math
from typing import NamedTuple


class RunClockConfig(NamedTuple):
    min_step_interval: float = 0.024  # s; scans of a faster lidar are skipped
    max_step_interval: float = 3600.0  # s; a longer gap between stamps means that the clock was set
    discontinuity_duration: float = 1.0  # s of run time inserted at a resume, a pause or a change of clock


class RunClock:
    """`pilot_time` follows the robot's clock. `run_time`, which is recorded and limited, omits pauses.

    Both continue from `last_recorded_time`, if an earlier part of the run has one.
    """

    def __init__(self, last_recorded_time: float | None, config: RunClockConfig = RunClockConfig()) -> None:
        self._config = config
        self._step_time: float | None = None  # `pilot_time` at the last step
        self._was_paused = False
        self.run_time = (
            0.0 if last_recorded_time is None else last_recorded_time + config.discontinuity_duration
        )
        self.pilot_time = self.run_time
        self.stamp = math.nan

    def accept_stamp(self, stamp: float) -> bool:
        """Advance `pilot_time` to `stamp`, or return False if that follows the previous one too closely."""
        config = self._config
        dt = stamp - self.stamp
        if 0 <= dt < config.min_step_interval:
            return False
        if not math.isnan(dt):
            self.pilot_time += dt if 0 <= dt < config.max_step_interval else config.discontinuity_duration
        self.stamp = stamp
        return True

    def record_pause(self) -> None:
        self._was_paused = True

    def record_step(self) -> None:
        """Advance `run_time` for a step at the last accepted stamp."""
        if self._step_time is not None:
            elapsed = self.pilot_time - self._step_time
            self.run_time += (
                min(elapsed, self._config.discontinuity_duration) if self._was_paused else elapsed
            )
        self._step_time = self.pilot_time
        self._was_paused = False
