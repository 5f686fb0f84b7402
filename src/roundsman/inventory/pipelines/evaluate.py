"""Evaluates a pilot over many simulated stores."""

import math
from collections.abc import Iterator
from enum import StrEnum
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from pydantic import BaseModel, Field, field_serializer

from roundsman.core.parallel import parallel_map
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.pipelines.simulation_setup import Simulation, create_simulation
from roundsman.inventory.policy.observation import DECISION_PERIOD
from roundsman.inventory.sim.batch import MAX_COLLISIONS
from roundsman.inventory.status import StopReason

MIN_PARALLEL_EPISODES = 4  # fewer do not repay the start of the worker processes


class Termination(StrEnum):
    """A reason for which the simulator, and not the pilot, ends an episode."""

    COLLISIONS = "collisions"
    ALL_READ = "all_read"


class EpisodeResult(NamedTuple):
    """The field names are keys of the `--json` output."""

    seed: int
    success: bool
    tags_read: int
    tags_total: int
    tags_readable: int
    readable_tags_read: int
    collisions: int
    seconds: float
    t99: float | None  # seconds until 99% of the readable tags were read
    stop_reason: StopReason | Termination


class EvaluationSummary(BaseModel, frozen=True):
    """Statistics over the episodes. The aliases are the keys of the `--json` output."""

    success_rate: float = Field(serialization_alias="success")
    mean_step_count: float = Field(serialization_alias="steps")
    mean_collision_count: float = Field(serialization_alias="collisions")
    mean_seconds: float = Field(serialization_alias="seconds")
    mean_read_fraction: float = Field(serialization_alias="read_share")
    min_read_fraction: float = Field(serialization_alias="least_read_share")
    episode_count: int = Field(serialization_alias="episodes")
    results: list[EpisodeResult]

    @field_serializer("results")
    def _serialize_results(self, results: list[EpisodeResult]) -> list[dict[str, Any]]:
        return [result._asdict() for result in results]


def run_episode(settings: SimulationConfig, unaided: bool, seed: int) -> EpisodeResult:
    """Run one episode, with no recording.

    In the paper's stores, and with `unaided`, the paper's rules apply: an episode succeeds, and ends, when
    every readable tag is read. Otherwise it succeeds if the pilot stops with 99% of them and no collision.
    """
    uses_paper_rules = settings.is_paper_store or unaided
    time_limit = min(settings.run.time_limit, settings.time_limit if uses_paper_rules else math.inf)
    simulation = create_simulation(settings, seed, time_limit, unaided)
    stop_reason = _run_until_stopped(simulation, uses_paper_rules)
    episode, pilot, _ = simulation
    if uses_paper_rules:
        is_success = stop_reason is Termination.ALL_READ
    else:
        is_success = bool(pilot.stop_reason) and episode.collisions == 0 and episode.t99 is not None
    return EpisodeResult(
        seed=seed,
        success=is_success,
        tags_read=episode.tags_read,
        tags_total=episode.tags_total,
        tags_readable=episode.tags_readable,
        readable_tags_read=episode.readable_tags_read,
        collisions=episode.collisions,
        seconds=episode.elapsed_time,
        t99=episode.t99,
        stop_reason=stop_reason,
    )


def _run_until_stopped(simulation: Simulation, uses_paper_rules: bool) -> StopReason | Termination:
    episode, pilot, steps = simulation
    for _ in steps:
        if episode.collisions >= MAX_COLLISIONS:
            return Termination.COLLISIONS
        if uses_paper_rules and episode.read_fraction == 1:
            return Termination.ALL_READ
    return pilot.stop_reason or StopReason.TIME_LIMIT


def run_episodes(
    settings: SimulationConfig, episode_count: int, unaided: bool = False, process_count: int | None = 1
) -> Iterator[EpisodeResult]:
    """Yield the results in order. Episode i has the store that `scan` builds for `settings.run.seed + i`."""
    run_with_seed = partial(run_episode, settings, unaided)
    first_seed, *other_seeds = range(settings.run.seed, settings.run.seed + episode_count)
    # The first episode runs in this process, so that input is validated and kernels are compiled only once.
    yield run_with_seed(first_seed)
    if len(other_seeds) < MIN_PARALLEL_EPISODES:
        process_count = 1
    yield from parallel_map(run_with_seed, other_seeds, process_count)


def summarize_episodes(results: list[EpisodeResult]) -> EvaluationSummary:
    read_fractions = [result.readable_tags_read / result.tags_readable for result in results]
    mean_seconds = fmean(result.seconds for result in results)
    return EvaluationSummary(
        success_rate=fmean(result.success for result in results),
        mean_step_count=round(mean_seconds / DECISION_PERIOD, 2),
        mean_collision_count=fmean(result.collisions for result in results),
        mean_seconds=round(mean_seconds, 2),
        mean_read_fraction=fmean(read_fractions),
        min_read_fraction=min(read_fractions),
        episode_count=len(results),
        results=results,
    )
