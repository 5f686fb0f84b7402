"""Sessions of `ModelBasedLearner` on a simulated vehicle, scored against its optimal lap time."""

import contextlib
import itertools
import math
from typing import NamedTuple

from roundsman.speed.controllers.model_based.learner import ModelBasedLearner
from roundsman.speed.controllers.model_based.speed_profile import SpeedProfile
from roundsman.speed.estimation.track_localizer import wrap_position
from roundsman.speed.lap import Lap, find_best_lap
from roundsman.speed.lap_runner import drive_laps
from roundsman.speed.protocol import VehicleError
from roundsman.speed.sim.optimal_lap import compute_optimal_lap_time
from support.vehicle_models import update_vehicle_config

FAILED_GAP = 10.0  # the gap of a run without a valid lap
VOLTAGE_STEP = 0.05


class LearningResult(NamedTuple):
    lap_count: int
    flip_count: int
    best_lap_time: float | None
    gap: float  # the best valid lap's time over the optimum, minus 1
    strict_gap: float = FAILED_GAP  # the same among the laps whose true roll stayed under critical_roll
    peak_roll: float = 0.0  # the true roll of the best valid lap
    has_fault: bool = False
    driving_time: float = 0.0  # s, of all laps


class SessionResult(NamedTuple):
    laps: list[Lap]
    profile: SpeedProfile | None
    flip_count: int
    has_fault: bool
    gap: float  # of the best lap after any voltage step, to the optimum at the final voltage


class _LapRecord(NamedTuple):
    duration: float
    voltage_scale: float
    peak_roll: float


def iter_learning_laps(link, controller=None, history=()):
    """Yield laps without end, each after the controller has learned from it. `history` is resumed first."""
    controller = controller or ModelBasedLearner(link.handshake)
    laps = list(history)
    if laps:
        controller.resume_from_laps(laps)
    for lap in drive_laps(link, controller):
        laps.append(lap)
        controller.learn_from_laps(laps)
        yield lap


def take_laps(laps, count):
    return list(itertools.islice(laps, count))


def evaluate_learner(vehicle, lap_count=10):
    """Learn from scratch. Each gap refers to the optimum at the voltage at which its lap ended.

    A lap's time is scaled to the distance really driven, so that a misplaced end cannot shorten it.
    """
    start_position = vehicle.position
    laps = []
    records = []
    with contextlib.suppress(VehicleError):
        for lap in itertools.islice(iter_learning_laps(vehicle), lap_count):
            laps.append(lap)
            distance = 1 + wrap_position((vehicle.position - start_position) / vehicle.track.length)
            is_reported_late = vehicle.t > lap.t[-1] + 0.01  # as the first lap without markers is
            start_position = 0.0 if lap.flipped or is_reported_late else vehicle.position
            distance = 1.0 if is_reported_late else distance
            if lap.is_valid:
                records.append(_LapRecord(lap.duration / distance, vehicle.voltage_scale, vehicle.peak_roll))
            vehicle.peak_roll = 0.0

    def compute_gap(record):
        if record is None:
            return FAILED_GAP
        vehicle.voltage_scale = record.voltage_scale
        return record.duration / compute_optimal_lap_time(vehicle) - 1

    best = min(records, default=None)
    strict_records = [record for record in records if record.peak_roll <= vehicle.handshake.critical_roll]
    return LearningResult(
        lap_count=len(laps),
        flip_count=sum(lap.flipped for lap in laps),
        best_lap_time=best.duration if best else None,
        gap=compute_gap(best),
        strict_gap=compute_gap(min(strict_records, default=None)),
        peak_roll=best.peak_roll if best else 0.0,
        has_fault=len(laps) < lap_count,
        driving_time=sum(lap.duration for lap in laps),
    )


def run_session(vehicle, lap_count, *, profile=None, history=(), step_lap=None, step_fraction=0.0):
    """Drive `profile` without learning, or learn on from `history`.

    With `step_lap`, the voltage rises by `VOLTAGE_STEP` at `step_fraction` of that lap's time after its end.
    """
    learner = ModelBasedLearner(vehicle.handshake, profile)
    lap_iterator = drive_laps(vehicle, learner) if profile else iter_learning_laps(vehicle, learner, history)
    laps = []
    with contextlib.suppress(VehicleError):
        for lap in itertools.islice(lap_iterator, lap_count):
            laps.append(lap)
            if len(laps) == step_lap:
                step_time = vehicle.t + step_fraction * lap.duration
                update_vehicle_config(vehicle, voltage_step=VOLTAGE_STEP, voltage_step_time=step_time)
    best_lap = find_best_lap(laps[step_lap:])
    return SessionResult(
        laps=laps,
        profile=learner.profile,
        flip_count=sum(lap.flipped for lap in laps),
        has_fault=len(laps) < lap_count,
        gap=best_lap.duration / compute_optimal_lap_time(vehicle) - 1 if best_lap else math.inf,
    )
