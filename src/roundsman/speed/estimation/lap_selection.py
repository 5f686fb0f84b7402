"""Selection of the laps of a run that can be fitted together."""

from typing import NamedTuple

import numpy as np

from roundsman.speed.lap import Lap, LapStart

MIN_TRAINING_LAP_COUNT = 2  # a model needs laps at two speeds


class LapSelectionConfig(NamedTuple):
    max_marker_fault_count: int = 3  # consecutive laps, after which the model is discarded
    max_rest_roll_change: float = 0.25  # degrees between sessions, while there is no model
    rest_reading_count: int = 25  # at the beginning of a standing start


class LapSelection(NamedTuple):
    laps: list[Lap]  # since learning last restarted, invalid ones included
    rest_roll: float  # degrees, as last read at rest before the first valid lap among them


def select_laps(laps: list[Lap], config: LapSelectionConfig = LapSelectionConfig()) -> LapSelection:
    """Drop the laps that precede the last restart of learning."""
    restart_index = _find_restart_index(laps, config)
    valid_indices = (index for index in range(restart_index, len(laps)) if laps[index].is_valid)
    first_valid_index = next(valid_indices, len(laps))
    return LapSelection(laps[restart_index:], _get_last_rest_roll(laps[: first_valid_index + 1], config))


def count_training_laps(laps: list[Lap]) -> int:
    """Count the valid laps, except a first one without yaw rate whose throttle rose past half distance.

    That happens on very short tracks, and such a lap contains no steady speed.
    """
    training_laps = [lap for lap in laps if lap.is_valid]
    if not training_laps:
        return 0
    first_lap = training_laps[0]
    halfway_index = int(first_lap.marker_indices[len(first_lap.marker_indices) // 2])
    is_ramp_lap = not first_lap.yaw_rate and first_lap.throttle[-2] > first_lap.throttle[halfway_index] + 1
    return len(training_laps) - is_ramp_lap


def _find_restart_index(laps: list[Lap], config: LapSelectionConfig) -> int:
    """Learning restarts after repeated marker faults, or after any fault or bias change without a model."""
    restart_index = 0
    marker_fault_count = 0
    has_model = False
    for index, lap in enumerate(laps):
        has_model = has_model or count_training_laps(laps[restart_index:index]) >= MIN_TRAINING_LAP_COUNT
        if not has_model:  # with a model, `BiasEstimator` compensates for the change
            change = _get_last_rest_roll(laps[: index + 1], config) - _get_last_rest_roll(
                laps[:index], config
            )
            if abs(change) > config.max_rest_roll_change:
                restart_index = index
        marker_fault_count = marker_fault_count + 1 if lap.marker_fault else 0
        has_fault = lap.marker_fault or lap.gyro_fault
        if marker_fault_count == config.max_marker_fault_count or (has_fault and not has_model):
            restart_index = index + 1
            marker_fault_count = 0
            has_model = False
    return restart_index


def _get_last_rest_roll(laps: list[Lap], config: LapSelectionConfig) -> float:
    """Return the roll read before the last start from rest, or 0 if there is none."""
    lap = next((lap for lap in reversed(laps) if lap.start != LapStart.FLYING), None)
    if lap is None:
        return 0.0
    if lap.rest_roll is not None:
        return lap.rest_roll
    return float(np.median(lap.roll[: config.rest_reading_count]))
