"""Builds a simulated episode and its pilot from the settings."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from roundsman.inventory.mapping.static_layer import Prior
from roundsman.inventory.navigation.pilot import Pilot
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.pipelines.prior_setup import create_prior_mismatch_error, load_configured_prior
from roundsman.inventory.sim.episode import Episode, EpisodeStep
from roundsman.inventory.sim.stores.factory import build_store
from roundsman.inventory.status import StopReason


class Simulation(NamedTuple):
    """Iterating over `steps` advances `episode` and `pilot`."""

    episode: Episode
    pilot: Pilot
    steps: Iterator[EpisodeStep]


def create_simulation(
    settings: SimulationConfig, seed: int, time_limit: float, unaided: bool = False
) -> Simulation:
    """With a prior map, run until the pilot has localized, and raise `InputError` if it cannot."""
    prior = _load_simulation_prior(settings, seed)
    scenario = settings.without_overhangs() if unaided else settings  # a policy observes only the lidar
    episode = Episode(scenario, seed, prior.start if prior else None)
    # An unaided policy is evaluated on the poses that it was trained with, unless they drift.
    localize = settings.run.localize and (settings.pose_noise.has_drift or not unaided)
    pilot = Pilot(
        settings.robot,
        settings.run.pilot,
        prior=prior,
        target_read_fraction=settings.run.target_read_fraction,
        localize=localize,
        unaided=unaided,
    )
    steps = episode.run(pilot, settings.run.rate, time_limit)
    localization_steps = []
    while pilot.is_localizing and (step := next(steps, None)):
        localization_steps.append(step)
    if prior and pilot.stop_reason == StopReason.WRONG_PRIOR:
        raise create_prior_mismatch_error(settings.run, prior)
    return Simulation(episode, pilot, chain(localization_steps, steps))


def _load_simulation_prior(settings: SimulationConfig, seed: int) -> Prior | None:
    """A ROS map has no start pose, so the store's true one is the default for it."""
    options = settings.run
    needs_start = options.prior and not options.start and not Path(options.prior).is_dir()
    default_start = build_store(settings, seed).start_pose if needs_start else None
    return load_configured_prior(options, default_start)
