"""Measurement of the voltage scale after a start from rest, when the battery may have been replaced."""

from typing import NamedTuple

import numpy as np

from roundsman.core.jit import kernel
from roundsman.core.typing import FloatArray
from roundsman.speed.estimation.dynamics import (
    ACCELERATION,
    POSITION,
    SPEED,
    CommandHistory,
    Motion,
    VehicleModel,
    compute_steady_speed,
    predict_motion,
)


class VoltageSearchConfig(NamedTuple):
    min_ratio: float = 0.6  # of the learned voltage scale
    max_ratio: float = 1.7
    candidate_count: int = 106  # geometrically spaced


class VoltageSearch:
    """Eliminates candidate voltage scales over the first segment.

    Every candidate is simulated under the commands sent, and is discarded when it passes the first marker
    before the vehicle does. The throttle is chosen for the highest remaining candidate, so it rises from a
    value that is safe for all of them. The highest candidate that remains at the marker is the estimate.
    """

    def __init__(
        self,
        model: VehicleModel,
        learned_scale: float,
        entry_throttle: int,
        marker_position: float,
        config: VoltageSearchConfig = VoltageSearchConfig(),
    ) -> None:
        self._model = model
        self._marker_position = marker_position
        self._scales = learned_scale * np.geomspace(
            config.min_ratio, config.max_ratio, config.candidate_count
        )
        self._motions = np.zeros((config.candidate_count, 3))
        self._motions[:, SPEED] = [
            max(compute_steady_speed(model, entry_throttle * scale), 0.0) for scale in self._scales
        ]

    @property
    def is_exhausted(self) -> bool:
        """Whether only the lowest candidate remains."""
        return len(self._scales) == 1

    def advance_candidates(
        self, commands: CommandHistory, start_time: float, end_time: float
    ) -> tuple[float, Motion]:
        """Simulate the time interval. Return the highest remaining voltage scale and its motion."""
        _predict_candidate_motions(self._model, self._scales, self._motions, commands, start_time, end_time)
        remaining_count = max(int(np.count_nonzero(self._motions[:, POSITION] <= self._marker_position)), 1)
        self._scales = self._scales[:remaining_count]
        self._motions = self._motions[:remaining_count]
        position, speed, acceleration = self._motions[-1].tolist()
        return float(self._scales[-1]), (position, speed, acceleration)


@kernel
def _predict_candidate_motions(
    model: VehicleModel,
    scales: FloatArray,
    motions: FloatArray,
    commands: CommandHistory,
    start_time: float,
    end_time: float,
) -> None:
    for index in range(len(scales)):
        motion = (motions[index, POSITION], motions[index, SPEED], motions[index, ACCELERATION])
        motion = predict_motion(model, motion, scales[index], commands, start_time, end_time)
        for component in range(len(motion)):
            motions[index, component] = motion[component]
