"""The SRRL paper's method comparison: each method is trained with several seeds, then evaluated."""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, field_validator

from roundsman.core.parallel import parallel_map
from roundsman.errors import InputError
from roundsman.inventory.recording.study_results import (
    COMPLEX_STORE,
    SIMPLE_STORE,
    StoreEvaluation,
    StudyRunResult,
    StudySummary,
    summarize_study,
)
from roundsman.inventory.reports.study_report import render_study_report
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.training.config import PLANNER_EXPERT, RANDOM_EXPERT, TrainingRunConfig
from roundsman.inventory.training.distributed import select_device, use_single_thread
from roundsman.inventory.training.evaluation import evaluate_policy
from roundsman.inventory.training.networks import ActorCritic
from roundsman.inventory.training.runner import TrainingBudget, train_policy
from roundsman.inventory.training.stored_runs import load_agent, restore_stored_defaults
from roundsman.reporting.html import REPORT_FILE
from roundsman.storage.atomic import write_file_atomically
from roundsman.storage.config_loader import ConfigModel, merge_config, read_json_model, serialize_config
from roundsman.storage.run_directory import create_or_resume_run_directory, lock_directory, write_summary

PAPER_SRRL = {"method": "srrl", "faithful": True}
METHOD_OVERRIDES: dict[str, dict[str, Any]] = {
    "srrl": PAPER_SRRL,
    "rirl": {"method": "rirl", "faithful": True},
    "ppo": {"method": "ppo", "faithful": True},
    "gail": {"method": "gail", "faithful": True},
    "ours": {"method": "srrl", "faithful": False},
    "junk": PAPER_SRRL | {"demonstrations": RANDOM_EXPERT},
    "occupancy-only": PAPER_SRRL | {"maps": "occupancy"},
    "radio-only": PAPER_SRRL | {"maps": "radio"},
    "no-lstm": PAPER_SRRL | {"lstm": False},
}
"""The `[training]` settings of each compared method."""
FORMAT_1_METHOD_COUNT = 6  # a stored study without `training.encoder` has the first six

EVALUATION_STORES = (SIMPLE_STORE, COMPLEX_STORE)
EVALUATION_RACK_COUNTS = (2, 3, 4, 5)
FIRST_EVALUATION_SEED = 3_000_000
RESULT_FILE = "result.json"


class StudyConfig(ConfigModel):
    """The `[study]` table."""

    methods: tuple[str, ...] = Field(default=tuple(METHOD_OVERRIDES), min_length=1)  # may change on resuming
    steps: int = Field(default=1_200_000, ge=1)  # training steps of each run
    ours_steps: int | None = Field(default=None, ge=1)  # a smaller budget for "ours", whose steps cost more
    seeds: int = Field(default=5, ge=1, le=100)  # runs of each method
    episodes: int = Field(default=100, ge=1, le=2000)  # for each evaluation store and rack count

    @field_validator("methods")
    @classmethod
    def _check_methods(cls, methods: tuple[str, ...]) -> tuple[str, ...]:
        if unknown_methods := set(methods) - METHOD_OVERRIDES.keys():
            raise ValueError(f"{min(unknown_methods)!r} is not one of {', '.join(METHOD_OVERRIDES)}")
        return methods

    def get_step_count(self, method: str) -> int:
        """Return the training steps of each run of `method`, a key of `METHOD_OVERRIDES`."""
        return min(self.steps, self.ours_steps) if method == "ours" and self.ours_steps else self.steps


class StudyRunConfig(TrainingRunConfig):
    """The settings file of a study."""

    study: StudyConfig = StudyConfig()


class _Job(NamedTuple):
    seed_index: int
    method: str


def run_study(
    config: StudyRunConfig,
    study_directory: Path,
    device_name: str = "auto",
    process_count: int | None = 1,
    on_progress: Callable[[int, int], None] = lambda completed_count, total_count: None,
) -> StudySummary:
    """Train and evaluate the runs that `study_directory` lacks, then write the summary and the report.

    Worker processes use one thread each. With `process_count=1`, the runs use the caller's thread count.
    """
    select_device(device_name)  # rejects a missing GPU before the directory is created
    config, ignored_keys = restore_stored_defaults(config, study_directory)
    create_or_resume_run_directory(study_directory, config, [*ignored_keys, "study.methods"])
    methods = _select_methods(config.study, study_directory, is_format_1="training.encoder" in ignored_keys)
    jobs = [_Job(index, method) for index, method in product(range(config.study.seeds), methods)]
    results_by_method: dict[str, list[StudyRunResult]] = {method: [] for method in methods}
    with lock_directory(study_directory):
        on_progress(0, len(jobs))
        run_job = partial(_load_or_compute_result, config, study_directory, device_name)
        results = parallel_map(run_job, jobs, process_count, initializer=use_single_thread)
        for completed_count, (job, result) in enumerate(zip(jobs, results, strict=True), start=1):
            results_by_method[job.method].append(result)
            on_progress(completed_count, len(jobs))
        summary = summarize_study(results_by_method)
        write_summary(study_directory, summary.model_dump())
        step_counts = {method: config.study.get_step_count(method) for method in methods}
        report = render_study_report(results_by_method, step_counts, serialize_config(config))
        write_file_atomically(study_directory / REPORT_FILE, report.encode())
    return summary


def _select_methods(study: StudyConfig, study_directory: Path, is_format_1: bool) -> list[str]:
    """Return `study.methods`, and the others that `study_directory` has a result of for every seed."""
    available_methods = list(METHOD_OVERRIDES)[: FORMAT_1_METHOD_COUNT if is_format_1 else None]
    unavailable_methods = set(study.methods).difference(available_methods)
    if unavailable_methods and "methods" in study.model_fields_set:
        raise InputError(
            f"{study_directory}: this study gave its methods fused maps, so {min(unavailable_methods)} "
            "does not compare with them. Give a new --out."
        )
    return [
        method
        for method in available_methods
        if method in study.methods
        or all(
            _get_result_path(study_directory, _Job(index, method)).exists() for index in range(study.seeds)
        )
    ]


def _get_result_path(study_directory: Path, job: _Job) -> Path:
    return study_directory / f"{job.method}-{job.seed_index}" / RESULT_FILE


def _load_or_compute_result(
    config: StudyRunConfig, study_directory: Path, device_name: str, job: _Job
) -> StudyRunResult:
    result_path = _get_result_path(study_directory, job)
    if not result_path.exists():
        run_directory = result_path.parent
        run_config = _create_run_config(config, job)
        budget = TrainingBudget(steps=config.study.get_step_count(job.method))
        progress = train_policy(run_config, run_directory, budget, device_name)
        agent = load_agent(run_directory)  # on the CPU, because the batches are small
        evaluations = [
            _evaluate_in_store(agent, config, store, rack_count)
            for store, rack_count in product(EVALUATION_STORES, EVALUATION_RACK_COUNTS)
        ]
        result = StudyRunResult(curve=progress.curve, trials=evaluations)
        write_file_atomically(result_path, result.model_dump_json().encode())
    return read_json_model(StudyRunResult, result_path)


def _create_run_config(config: StudyRunConfig, job: _Job) -> TrainingRunConfig:
    # Each method gets its own defaults for the keys that the user did not set.
    hyperparameters = config.training.model_dump(exclude_unset=True)
    hyperparameters["demonstrations"] = PLANNER_EXPERT
    hyperparameters["seed"] = (config.training.seed + job.seed_index) % 2**32
    hyperparameters |= METHOD_OVERRIDES[job.method]
    return TrainingRunConfig.model_validate(
        config.model_dump(exclude={"study"}) | {"training": hyperparameters}
    )


def _evaluate_in_store(
    agent: ActorCritic, config: StudyRunConfig, store: str, rack_count: int
) -> StoreEvaluation:
    scenario_values = config.model_dump(exclude={"study", "training"})
    overrides = {"store": {"name": store, "racks": rack_count}}
    scenario = ScenarioConfig.model_validate(merge_config(scenario_values, overrides))
    seeds = range(FIRST_EVALUATION_SEED, FIRST_EVALUATION_SEED + config.study.episodes)
    result = evaluate_policy(agent, scenario, seeds)
    return StoreEvaluation(
        store=store,
        racks=rack_count,
        success=result.is_success.tolist(),
        steps=result.step_counts.tolist(),
        collisions=result.collision_counts.tolist(),
        unread=result.unread_fractions.tolist(),
    )
