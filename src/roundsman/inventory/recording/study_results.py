"""The files of a study: each training run's result, and the summary over all runs."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from roundsman.core.typing import FloatArray
from roundsman.inventory.policy.observation import DECISION_PERIOD
from roundsman.inventory.sim.config import PAPER_TIME_LIMIT
from roundsman.storage.config_loader import FORMAT_VERSION

SIMPLE_STORE = "paper-simple"
COMPLEX_STORE = "paper-complex"
TRAINING_RACK_COUNT = 2
MAX_STEP_COUNT = round(PAPER_TIME_LIMIT / DECISION_PERIOD)

type EpisodeMetric = Literal["success", "steps", "collisions", "unread"]


class StoreEvaluation(BaseModel):
    """A policy's episodes in one store with one rack count. Each list has one element for each episode."""

    store: str
    racks: int
    success: list[bool]
    steps: list[int]
    collisions: list[int]
    unread: list[float]  # fraction of the store's tags

    @property
    def charged_steps(self) -> list[int]:
        """The steps of each episode, with `MAX_STEP_COUNT` for a failure, so that a crash is not quick."""
        episodes = zip(self.steps, self.success, strict=True)
        return [step_count if is_success else MAX_STEP_COUNT for step_count, is_success in episodes]


class StudyRunResult(BaseModel):
    """The learning curve and the evaluations of one method with one seed."""

    format: int = FORMAT_VERSION
    curve: list[dict[str, float]]
    trials: list[StoreEvaluation]

    def get_episode_values(
        self, metric: EpisodeMetric, store: str, rack_count: int | None = None
    ) -> FloatArray:
        """Return `metric` for each episode in `store` with `rack_count` racks (None: any number)."""
        values = [
            evaluation.charged_steps if metric == "steps" else getattr(evaluation, metric)
            for evaluation in self.trials
            if evaluation.store == store and rack_count in (None, evaluation.racks)
        ]
        return np.concatenate(values).astype(np.float64)


type ResultsByMethod = Mapping[str, Sequence[StudyRunResult]]
"""For each compared method, one result for each seed."""


class MethodSummary(BaseModel):
    """One element for each seed. `as_trained` is the simple store with `TRAINING_RACK_COUNT` racks."""

    success_as_trained: list[float]
    worst_unread_as_trained: list[float]
    success_simple: list[float]
    collisions_simple: list[float]
    success_complex: list[float]
    collisions_complex: list[float]


class StudySummary(BaseModel):
    format: int = FORMAT_VERSION
    simulated: bool = True
    rows: dict[str, MethodSummary]


def summarize_study(results_by_method: ResultsByMethod) -> StudySummary:
    return StudySummary(
        rows={method: _summarize_method(results) for method, results in results_by_method.items()}
    )


def _summarize_method(results: Sequence[StudyRunResult]) -> MethodSummary:
    def compute_means(metric: EpisodeMetric, store: str, rack_count: int | None = None) -> list[float]:
        means = [result.get_episode_values(metric, store, rack_count).mean() for result in results]
        return [round(float(mean), 4) for mean in means]

    max_unread_fractions = [
        result.get_episode_values("unread", SIMPLE_STORE, TRAINING_RACK_COUNT).max() for result in results
    ]
    return MethodSummary(
        success_as_trained=compute_means("success", SIMPLE_STORE, TRAINING_RACK_COUNT),
        worst_unread_as_trained=[round(float(fraction), 4) for fraction in max_unread_fractions],
        success_simple=compute_means("success", SIMPLE_STORE),
        collisions_simple=compute_means("collisions", SIMPLE_STORE),
        success_complex=compute_means("success", COMPLEX_STORE),
        collisions_complex=compute_means("collisions", COMPLEX_STORE),
    )
