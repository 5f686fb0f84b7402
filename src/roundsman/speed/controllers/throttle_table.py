"""Open-loop control with one throttle for each segment."""

import math
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from roundsman.speed.controllers.base import ControllerConfig, SpeedController
from roundsman.speed.estimation.track_map import TrackMap
from roundsman.speed.lap import Lap
from roundsman.speed.protocol import MAX_THROTTLE, Handshake, Reading

THROTTLE_INCREMENT = 5  # between two actions of the paper's methods


class ThrottleTable(BaseModel):
    """The stored form of a throttle table."""

    kind: Literal["throttles"] = "throttles"
    by_segment: list[Annotated[int, Field(ge=0, le=MAX_THROTTLE)]]
    track_map: TrackMap | None = None  # for a vehicle without markers


class ThrottleTableController(SpeedController):
    """Drives `throttles`, one for each segment, or the startup ramp while there are none.

    Subclasses learn by replacing `throttles` and `best_throttles`.
    """

    def __init__(
        self,
        handshake: Handshake,
        throttles: list[int] | None = None,
        config: ControllerConfig = ControllerConfig(),
    ) -> None:
        super().__init__(handshake, config)
        self.throttles = throttles
        self.best_throttles = throttles
        self._has_marker_fault = False

    @property
    def profile(self) -> ThrottleTable | None:
        if not self.best_throttles:
            return None
        return ThrottleTable(by_segment=self.best_throttles, track_map=self.virtual_markers.track_map)

    def begin_lap(self, lap: Lap) -> None:
        self._lap = lap
        self._has_marker_fault = False

    def compute_throttle(self, reading: Reading) -> int:
        """After a segment index out of sequence, use the lowest throttle for the rest of the lap."""
        if self.throttles is None:
            return self.startup_ramp.compute_throttle(reading)
        segments = self._lap.segment
        if len(segments) > 1 and reading.segment - segments[-2] not in (0, 1):
            self._has_marker_fault = True
        return min(self.throttles) if self._has_marker_fault else self.throttles[reading.segment]

    def learn_from_laps(self, laps: list[Lap]) -> None:
        pass


def get_segment_throttles(lap: Lap) -> list[int]:
    """Return the throttle at the end of each driven segment, rounded up to `THROTTLE_INCREMENT`."""
    # The last reading of a flipped lap has no command, so the one before it is used.
    final_throttles = [part[max(len(part) - 2, 0)] for part in lap.split_by_segment(lap.throttle)]
    return [THROTTLE_INCREMENT * math.ceil(throttle / THROTTLE_INCREMENT) for throttle in final_throttles]
