"""The paper's baseline: one throttle for the complete lap."""

from roundsman.speed.controllers.base import ControllerConfig
from roundsman.speed.controllers.throttle_table import (
    THROTTLE_INCREMENT,
    ThrottleTableController,
    get_segment_throttles,
)
from roundsman.speed.lap import Lap
from roundsman.speed.protocol import MAX_THROTTLE, Handshake


class FixedSpeedController(ThrottleTableController):
    """Raises the throttle by `THROTTLE_INCREMENT` after each lap, until the first flip."""

    def __init__(self, handshake: Handshake, config: ControllerConfig = ControllerConfig()) -> None:
        super().__init__(handshake, config=config)
        self._is_finished = False

    @property
    def is_finished(self) -> bool:
        return self._is_finished

    def learn_from_laps(self, laps: list[Lap]) -> None:
        lap = laps[-1]
        if self._is_finished or lap.gyro_fault or not lap.has_valid_markers:
            return
        if lap.flipped:
            self.throttles = self.best_throttles
            self._is_finished = self.best_throttles is not None
            return
        throttle = get_segment_throttles(lap)[-1]
        segment_count = self.segment_count
        self.best_throttles = [throttle] * segment_count
        self.throttles = [min(throttle + THROTTLE_INCREMENT, MAX_THROTTLE)] * segment_count
        self._is_finished = throttle == MAX_THROTTLE
