"""Construction of vehicle links and controllers from a run's settings."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from roundsman.errors import InputError
from roundsman.speed.adapters.flip_monitor import FlipMonitor
from roundsman.speed.adapters.serial_link import open_serial_link
from roundsman.speed.controllers.base import SpeedController
from roundsman.speed.controllers.fixed_speed import FixedSpeedController
from roundsman.speed.controllers.model_based.learner import ModelBasedLearner
from roundsman.speed.controllers.q_learning import QLearningController
from roundsman.speed.estimation.virtual_markers import localize_log
from roundsman.speed.lap import Lap
from roundsman.speed.lap_runner import drive_laps
from roundsman.speed.pipelines.config import DEFAULT_TRACK, LearningMethod, RunSettings, SpeedSettings
from roundsman.speed.protocol import READING_PERIOD, Handshake, VehicleLink
from roundsman.speed.sim.vehicle import SimulatedVehicle, load_simulator_track

WARMUP_LAP_COUNT = 3  # the third lap is the first that tracks a speed profile
WARMUP_LAP_TIME = 6.0  # s


def create_controller(settings: RunSettings, handshake: Handshake) -> SpeedController:
    """Return an untrained controller for `settings.method`."""
    match settings.method:
        case LearningMethod.MODEL_BASED:
            return ModelBasedLearner(handshake)
        case LearningMethod.Q_LEARNING:
            return QLearningController(handshake, settings.reward)
        case LearningMethod.FIXED_SPEED:
            return FixedSpeedController(handshake)


def create_simulated_vehicle(settings: SpeedSettings) -> SimulatedVehicle:
    track = load_simulator_track(settings.run.track or DEFAULT_TRACK)
    return SimulatedVehicle(track, settings.vehicle, settings.run.seed)


@contextmanager
def open_vehicle(settings: SpeedSettings, url: str | None, is_manual: bool = False) -> Iterator[VehicleLink]:
    """Yield a link to the vehicle at `url`, or a simulated vehicle if `url` is None.

    A moving vehicle cannot wait for kernels to compile, so they first run on the simulator.
    """
    if url is None:
        yield create_simulated_vehicle(settings)
        return
    _warm_up_localizer()
    if not is_manual:
        _warm_up_learner()
    with open_serial_link(url) as link:
        yield FlipMonitor(link)


def learn_in_lockstep(link: VehicleLink, controller: SpeedController, max_lap_count: int) -> list[Lap]:
    """Train `controller` on a lockstep vehicle until it is finished, and return the laps without saving."""
    laps: list[Lap] = []
    for lap in itertools.islice(drive_laps(link, controller), max_lap_count):
        laps.append(lap)
        controller.learn_from_laps(laps)
        if controller.is_finished:
            break
    return laps


def check_same_vehicle(expected: Handshake, actual: Handshake, source: Path) -> None:
    """Raise `InputError` unless the vehicle has the segments and roll limits that `source` was learned on."""
    expected_values = expected.model_dump()
    actual_values = actual.model_dump()
    for key in ("segments", "critical_roll", "flip_roll"):
        if expected_values[key] != actual_values[key]:
            raise InputError(
                f"{source}: was learned with {key} = {expected_values[key]}, but this vehicle has "
                f"{actual_values[key]}. Learn again, into another --out."
            )


def _warm_up_localizer() -> None:
    t = np.arange(0, 3 * WARMUP_LAP_TIME, READING_PERIOD)
    is_in_curve = t % (WARMUP_LAP_TIME / 2) > WARMUP_LAP_TIME / 4  # of an oval
    localize_log(t, is_in_curve * 720 / WARMUP_LAP_TIME)


def _warm_up_learner() -> None:
    vehicle = create_simulated_vehicle(SpeedSettings())
    learn_in_lockstep(vehicle, ModelBasedLearner(vehicle.handshake), WARMUP_LAP_COUNT)
