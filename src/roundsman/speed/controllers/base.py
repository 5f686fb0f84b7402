"""The interface between the lap runner and a speed controller."""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from roundsman.core.typing import FloatArray
from roundsman.speed.controllers.startup_ramp import StartupRamp, StartupRampConfig
from roundsman.speed.estimation.gyro_monitor import GyroMonitorConfig
from roundsman.speed.estimation.marker_monitor import MarkerMonitor, MarkerMonitorConfig
from roundsman.speed.estimation.virtual_markers import VirtualMarkerConfig, VirtualMarkers, create_track_map
from roundsman.speed.lap import Lap, get_segment_count
from roundsman.speed.protocol import Handshake, Reading


class ControllerConfig(NamedTuple):
    """The tuning values that every controller has."""

    marker_timeout: float = 160.0  # s, without a model; slightly longer than the complete startup ramp
    startup_ramp: StartupRampConfig = StartupRampConfig()
    marker_monitor: MarkerMonitorConfig = MarkerMonitorConfig()
    gyro_monitor: GyroMonitorConfig = GyroMonitorConfig()
    virtual_markers: VirtualMarkerConfig = VirtualMarkerConfig()


class SpeedController(ABC):
    """Chooses a throttle for each reading, and learns between laps.

    For each lap, the lap runner calls `begin_lap`, then `compute_throttle` for each reading, then `end_lap`.
    `learn_from_laps` may run in another thread meanwhile, so it must publish its result in one assignment.
    """

    uses_gyro = True

    def __init__(self, handshake: Handshake, config: ControllerConfig = ControllerConfig()) -> None:
        self.handshake = handshake
        self.common_config = config
        self.segment_count = get_segment_count(handshake)
        self.virtual_markers = VirtualMarkers(config.virtual_markers)  # used only without markers
        self._was_lost = False  # on the last lap, without markers
        self.startup_ramp = self._create_startup_ramp()
        self._marker_monitor = MarkerMonitor(config.marker_monitor)

    @property
    def config(self) -> tuple[object, ...]:
        """All of the controller's tuning values, as a nested named tuple."""
        return self.common_config

    @property
    @abstractmethod
    def profile(self) -> BaseModel | None:
        """The best learned policy in storable form, or None if there is none yet."""

    @property
    def marker_timeout(self) -> float:
        """Seconds without a marker after which the vehicle counts as stalled."""
        return self.common_config.marker_timeout

    @property
    def expected_roll(self) -> float | None:
        """The absolute roll in degrees that the controller's model predicts now, if it has a prediction."""
        return None

    @property
    def is_finished(self) -> bool:
        """Whether further laps cannot improve `profile`."""
        return False

    @property
    def is_ready_to_start(self) -> bool:
        """Whether the lap after a flip, and its clock, may start."""
        return True

    def assign_segment(self, reading: Reading, throttle: int) -> int:
        """Return the virtual segment of a reading without markers. `throttle` is the last one sent."""
        return self.virtual_markers.update(reading, throttle)

    def restore_track_map(self, laps: list[Lap]) -> None:
        """Without markers and without a map, take the map from the first valid one of `laps`."""
        lap = next((lap for lap in laps if lap.is_valid), None)
        if lap and not self.handshake.has_markers and self.virtual_markers.track_map is None:
            self.virtual_markers.set_track_map(create_track_map(lap))

    @abstractmethod
    def begin_lap(self, lap: Lap) -> None:
        """Start `lap`. The lap runner appends each reading to it.

        It is empty, except for the second lap without markers, which began before the first one was found.
        """

    @abstractmethod
    def compute_throttle(self, reading: Reading) -> int:
        """Return the throttle, from 0 to `MAX_THROTTLE`, for the lap's newest reading."""

    def end_lap(self, lap: Lap) -> None:
        """Set the fault flags of `lap`, which has ended and is about to be saved."""
        is_contradicted = self.virtual_markers.contradicts_track_map(lap)
        is_map_false = self.profile is None and (is_contradicted or (self._was_lost and lap.marker_fault))
        lap.marker_fault |= is_contradicted
        self._was_lost = lap.marker_fault and not self.handshake.has_markers
        if is_map_false:  # the first lap was closed too early
            self.virtual_markers.discard_track_map()
        if lap.flipped:
            self.startup_ramp = self._create_startup_ramp()
        elif lap.has_valid_markers and self.handshake.has_markers:
            self._marker_monitor.record_lap(lap)

    @abstractmethod
    def learn_from_laps(self, laps: list[Lap]) -> None:
        """Learn from the last of `laps`. Each of the others was the last in an earlier call."""

    def resume_from_laps(self, laps: list[Lap]) -> None:
        """Learn from the laps of earlier sessions."""
        self.restore_track_map(laps)
        for lap_count in range(1, len(laps) + 1):
            self.learn_from_laps(laps[:lap_count])

    def check_flips(self, laps: list[Lap]) -> None:  # noqa: B027
        """Raise `VehicleError` if `laps`, those of this session, have too many flips for the method."""

    def estimate_progress(self, lap: Lap) -> FloatArray:
        """Return the fraction of the distance covered at each reading of a valid lap."""
        t = np.array(lap.t)
        return np.asarray((t - t[0]) / (t[-1] - t[0]))

    def _create_startup_ramp(self) -> StartupRamp:
        handshake = self.handshake
        return StartupRamp(handshake.critical_roll, self.common_config.startup_ramp, handshake.has_markers)
