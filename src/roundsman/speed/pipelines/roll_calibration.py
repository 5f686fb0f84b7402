"""Measurement of a vehicle's roll limits while it is tilted by hand.

The apparent tilt in a curve tips a vehicle at the same angle as a true tilt does at rest.
"""

import statistics
from collections import deque
from typing import NamedTuple

from pydantic import Field

from roundsman.speed.protocol import Reading
from roundsman.speed.reports.summary import SummaryModel


class RollCalibrationConfig(NamedTuple):
    hold_duration: float = 1.0  # s for which a tilt must be steady
    max_hold_std: float = 0.5  # degrees; the largest standard deviation of a steady tilt
    min_tilt: float = 3.0  # degrees
    max_tilt: float = 70.0  # degrees; beyond it, the vehicle is lying on its side
    # Fractions of the tipping angle, which leave a margin for the jolts of a moving vehicle.
    critical_fraction: float = 0.6
    flip_fraction: float = 0.7


class RollCalibrationSummary(SummaryModel):
    """The result of `speed check`. Angles are in degrees; a value that was not measured is None."""

    reading_rate: float | None = Field(serialization_alias="rate")  # Hz
    roll_bias: float | None = Field(serialization_alias="level")
    roll_noise: float | None = Field(serialization_alias="noise")  # standard deviation
    segments_seen: list[int]
    max_tilts: dict[str, float] = Field(serialization_alias="tilts")
    critical_roll: float | None
    flip_roll: float | None


class RollCalibration:
    """Takes the first steady roll as the bias, and the largest steady tilts as the tipping angles."""

    def __init__(self, config: RollCalibrationConfig = RollCalibrationConfig()) -> None:
        self.elapsed_time = 0.0  # s on the vehicle's clock
        self.max_tilts = {"left": 0.0, "right": 0.0}  # degrees
        self._config = config
        self._window: deque[Reading] = deque()
        self._start_time: float | None = None
        self._reading_count = 0
        self._segments_seen: set[int] = set()
        self._roll_bias: float | None = None
        self._roll_noise: float | None = None

    def update(self, reading: Reading, is_tilted_by_hand: bool = True) -> None:
        """Unless `is_tilted_by_hand`, a steady roll may be a curve, so only the bias is measured."""
        if self._start_time is None:
            self._start_time = reading.t
        self.elapsed_time = reading.t - self._start_time
        self._reading_count += 1
        self._segments_seen.add(reading.segment)
        self._window.append(reading)
        if reading.t - self._window[0].t < self._config.hold_duration:
            return
        self._window.popleft()
        rolls = [sample.roll for sample in self._window]
        roll_std = statistics.pstdev(rolls)
        if roll_std <= self._config.max_hold_std and (is_tilted_by_hand or self._roll_bias is None):
            self._record_steady_roll(statistics.fmean(rolls), roll_std)

    def get_summary(self) -> RollCalibrationSummary:
        """Return the measurements so far. The roll limits need a steady tilt to both sides."""
        tipping_angle = min(self.max_tilts.values())
        reading_rate = None
        if self.elapsed_time > 0:
            reading_rate = round((self._reading_count - 1) / self.elapsed_time, 1)
        return RollCalibrationSummary(
            reading_rate=reading_rate,
            roll_bias=self._roll_bias,
            roll_noise=self._roll_noise,
            segments_seen=sorted(self._segments_seen),
            max_tilts=self.max_tilts,
            critical_roll=round(self._config.critical_fraction * tipping_angle, 1) or None,
            flip_roll=round(self._config.flip_fraction * tipping_angle, 1) or None,
        )

    def _record_steady_roll(self, roll: float, roll_std: float) -> None:
        if self._roll_bias is None:
            self._roll_bias = round(roll, 2)
            self._roll_noise = round(roll_std, 2)
            return
        tilt = abs(roll - self._roll_bias)
        if self._config.min_tilt < tilt < self._config.max_tilt:
            side = "right" if roll > self._roll_bias else "left"
            self.max_tilts[side] = max(self.max_tilts[side], round(tilt, 1))
