"""Detection of a gyro whose reading has stopped changing."""

import math
import statistics
from dataclasses import dataclass, field
from typing import NamedTuple

from roundsman.speed.lap import Lap, get_segment_count
from roundsman.speed.protocol import Handshake, Reading, VehicleError


class GyroMonitorConfig(NamedTuple):
    min_repeat_count: int = 12  # consecutive equal readings
    repeat_factor: int = 4  # times the longest earlier sequence of equal readings
    min_sample_count: int = 50  # readings before the noise statistics are used
    # Of readings at which the roll reverses direction. White noise gives 2/3, and a quantized value that
    # alternates at random between two levels gives at most 1/4.
    min_reversal_fraction: float = 0.35
    min_expected_change: float = 0.4  # of critical_roll
    max_constant_lap_count: int = 2  # a coarse gyro may resolve nothing at the speed of the first lap
    confirmation_duration: float = 3.0  # s at throttle 0


class FrozenGyroError(VehicleError):
    """The gyro repeated one value while the roll must have changed."""


@dataclass(slots=True)
class _ConstantSequence:
    """Consecutive readings with the same roll."""

    start_time: float
    repeat_count: int = 0
    marker_count: int = 0
    suspect_since: float | None = None
    expected_rolls: list[float] = field(default_factory=list)  # one per reading since the last marker
    segment_rolls: list[float] = field(default_factory=list)  # median expected roll of each complete segment
    laps: list[Lap] = field(default_factory=list)  # that ended during the sequence


class GyroMonitor:
    """Detects a frozen gyro. Equal readings alone are normal for a quiet or quantized gyro on a straight.

    They are suspect if this gyro's noise rules them out, if they span complete segments whose expected rolls
    differ, or if they span `max_constant_lap_count` laps. The vehicle then coasts, which changes the roll in
    a curve, and the fault is confirmed if the reading still does not change.
    """

    def __init__(self, handshake: Handshake, config: GyroMonitorConfig = GyroMonitorConfig()) -> None:
        self._handshake = handshake
        self._config = config
        self._last_reading = Reading(0.0, 0, math.nan, False)
        self._last_change = 0.0
        self._sample_count = 0
        self._reversal_count = 0
        self._max_repeat_count = 0
        self._sequence = _ConstantSequence(0.0)

    @property
    def is_suspect(self) -> bool:
        """Whether the throttle must be 0."""
        return self._sequence.suspect_since is not None

    def update(self, reading: Reading, expected_roll: float | None = None) -> None:
        """Raise `FrozenGyroError` once the fault is confirmed. `expected_roll` is an absolute value."""
        previous = self._last_reading
        self._last_reading = reading
        if reading.roll != previous.roll:
            self._update_noise_statistics(reading.roll - previous.roll)
            self._sequence = _ConstantSequence(reading.t)
            return
        sequence = self._sequence
        sequence.repeat_count += 1
        if reading.segment != previous.segment:
            if sequence.marker_count and sequence.expected_rolls:
                sequence.segment_rolls.append(statistics.median(sequence.expected_rolls))
            sequence.marker_count += 1
            sequence.expected_rolls.clear()
        if expected_roll is not None:
            sequence.expected_rolls.append(expected_roll)
        if sequence.suspect_since is None:
            sequence.suspect_since = reading.t if self._is_sequence_implausible() else None
        elif reading.t - sequence.suspect_since > self._config.confirmation_duration:
            raise self._confirm_fault("while the vehicle moved")

    def record_lap(self, lap: Lap) -> None:
        """Keep a lap that has just ended, to set its `gyro_fault` if the fault is confirmed later."""
        lap.gyro_fault = self.is_suspect
        if self._sequence.repeat_count:
            self._sequence.laps.append(lap)

    def check_flip(self, reading: Reading) -> None:
        """Raise `FrozenGyroError` if a flip has not changed the reading. Call it while the flip lasts."""
        previous = self._last_reading
        self._last_reading = reading
        if reading.roll != previous.roll or abs(reading.roll) > self._handshake.flip_roll:
            self._sequence = _ConstantSequence(reading.t)
        self._sequence.repeat_count += 1
        if previous.flipped and self._sequence.repeat_count >= self._config.min_repeat_count:
            raise self._confirm_fault("although the vehicle flipped")

    def check_stall(self, duration: float) -> None:
        """Raise `FrozenGyroError` if the reading was constant for most of a stall of `duration` seconds.

        A controller holds the throttle at 0 for a gyro that is frozen at a high roll.
        """
        if self._last_reading.t - self._sequence.start_time > duration / 2:
            raise self._confirm_fault(
                f"and no marker came for {duration:.0f} s", alternative_cause="the vehicle has stalled or "
            )

    def _update_noise_statistics(self, roll_change: float) -> None:
        repeat_count = self._sequence.repeat_count
        self._sample_count += repeat_count + 1
        if repeat_count == 0 and roll_change * self._last_change < 0:
            self._reversal_count += 1
        self._max_repeat_count = max(self._max_repeat_count, repeat_count)
        self._last_change = roll_change

    def _is_sequence_implausible(self) -> bool:
        config = self._config
        sequence = self._sequence
        if sequence.marker_count >= config.max_constant_lap_count * get_segment_count(self._handshake):
            return True
        rolls = sequence.segment_rolls
        if rolls and max(rolls) - min(rolls) > config.min_expected_change * self._handshake.critical_roll:
            return True
        is_noisy_gyro = (
            self._sample_count >= config.min_sample_count
            and self._reversal_count > config.min_reversal_fraction * self._sample_count
        )
        repeat_limit = max(config.min_repeat_count, config.repeat_factor * self._max_repeat_count)
        return is_noisy_gyro and sequence.repeat_count >= repeat_limit

    def _confirm_fault(self, evidence: str, alternative_cause: str = "") -> FrozenGyroError:
        """Set `gyro_fault` on the affected laps, and return the error to raise."""
        for lap in self._sequence.laps:
            lap.gyro_fault = True
        duration = self._last_reading.t - self._sequence.start_time
        return FrozenGyroError(
            f"{alternative_cause}the gyro is frozen: it read roll = {self._last_reading.roll:g} for "
            f"{duration:.1f} s {evidence}. Check the gyro and its wiring"
        )
