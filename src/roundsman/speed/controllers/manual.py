"""Throttle control by a person."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from roundsman.speed.controllers.base import ControllerConfig, SpeedController
from roundsman.speed.controllers.startup_ramp import StartupRamp, StartupRampConfig
from roundsman.speed.lap import Lap
from roundsman.speed.protocol import READING_PERIOD, Handshake, Reading


class ManualControllerConfig(NamedTuple):
    idle_throttle_fraction: float = 0.4  # of the lap's highest throttle
    max_idle_duration: float = 1.5  # s in one lap; with more, its segment durations are not checked
    common: ControllerConfig = ControllerConfig(marker_timeout=math.inf)


class _ManualApproach(StartupRamp):
    """Measures `rest_roll`, but lets the person drive the approach to the start marker."""

    def __init__(
        self, critical_roll: float, get_throttle: Callable[[], int], config: StartupRampConfig
    ) -> None:
        super().__init__(critical_roll, config)
        self._get_throttle = get_throttle

    def compute_throttle(self, reading: Reading) -> int:
        super().compute_throttle(reading)
        return self._get_throttle()


class ManualController(SpeedController):
    """Sends the value of `get_throttle`. With `check_markers`, laps are checked for miscounted markers."""

    uses_gyro = False

    def __init__(
        self,
        handshake: Handshake,
        get_throttle: Callable[[], int],
        check_markers: bool,
        config: ManualControllerConfig = ManualControllerConfig(),
    ) -> None:
        super().__init__(handshake, config.common)
        self._get_throttle = get_throttle
        self._check_markers = check_markers
        self._config = config
        self.startup_ramp = _ManualApproach(handshake.critical_roll, get_throttle, config.common.startup_ramp)

    @property
    def config(self) -> ManualControllerConfig:
        return self._config

    @property
    def profile(self) -> None:
        return None

    @property
    def is_ready_to_start(self) -> bool:
        return self._get_throttle() > 0

    def begin_lap(self, lap: Lap) -> None:
        pass

    def compute_throttle(self, reading: Reading) -> int:
        return self._get_throttle()

    def end_lap(self, lap: Lap) -> None:
        """Check the markers, unless a pause makes the segment durations meaningless."""
        is_idle = np.array(lap.throttle) < self._config.idle_throttle_fraction * max(lap.throttle)
        idle_duration = np.count_nonzero(is_idle) * READING_PERIOD
        if self._check_markers and idle_duration < self._config.max_idle_duration:
            super().end_lap(lap)

    def learn_from_laps(self, laps: list[Lap]) -> None:
        pass
