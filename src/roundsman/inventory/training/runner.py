"""A resumable training run: its budget, the schedule of its phases, and the export of its policy."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

from roundsman.core.jit import compile_in_background
from roundsman.errors import InputError
from roundsman.inventory.policy.route_observer import warm_up_routes
from roundsman.inventory.sim.env import InventoryVectorEnv
from roundsman.inventory.sim.stores.factory import build_store
from roundsman.inventory.training import distributed
from roundsman.inventory.training.checkpoint import CHECKPOINT_FILE, TrainingProgress, load_checkpoint
from roundsman.inventory.training.config import TrainingRunConfig
from roundsman.inventory.training.demonstration_env import load_demonstration_dataset
from roundsman.inventory.training.logger import TrainingLogger
from roundsman.inventory.training.onnx_export import export_policy
from roundsman.inventory.training.stored_runs import copy_architecture, load_agent, restore_stored_defaults
from roundsman.inventory.training.trainer import Trainer
from roundsman.storage.run_directory import create_or_resume_run_directory, lock_directory
from roundsman.storage.tuning import save_tuning

POLICY_FILE = "policy.onnx"
CHECKPOINT_PERIOD = 5.0  # s
EXPORT_DURATION = 8.0  # s of the budget that are reserved for the export
MAX_EXPORTED_POINT_COUNT = 100  # of the learning curve in the policy's metadata

type ProgressCallback = Callable[[TrainingProgress], None]


class TrainingBudget(NamedTuple):
    """Limits on the totals over all sessions of a run. The run ends at whichever is reached first."""

    minutes: float = math.inf
    steps: float = math.inf

    @property
    def learning_duration(self) -> float:
        """The seconds of wall time that are available before the export."""
        return max(60 * self.minutes - EXPORT_DURATION, 1e-3)

    def compute_spent_fraction(self, elapsed_time: float, step_count: int) -> float:
        return max(elapsed_time / self.learning_duration, step_count / self.steps)


def train_policy(
    run_config: TrainingRunConfig,
    run_directory: Path,
    budget: TrainingBudget,
    device_name: str = "auto",
    started_at: float | None = None,
    on_progress: ProgressCallback = lambda progress: None,
) -> TrainingProgress:
    """Start or resume the run in `run_directory`, train until `budget` is spent, and export the policy.

    Wall time counts from `started_at`, a value of `time.monotonic()` that defaults to now. Rank zero calls
    `on_progress` after each iteration.
    """
    if started_at is None:
        started_at = time.monotonic()
    # Invalid stores and demonstrations are rejected before the directory is created.
    build_store(run_config, 0)
    run_config, ignored_keys = restore_stored_defaults(run_config, run_directory)
    initial_agent = None
    if run_config.training.initial_policy:
        is_resumed = (run_directory / CHECKPOINT_FILE).is_file()
        initial_agent = load_agent(run_directory if is_resumed else run_config.training.initial_policy)
        run_config = copy_architecture(initial_agent, run_config)
    dataset = None
    if run_config.training.has_recorded_demonstrations:
        dataset = load_demonstration_dataset(
            Path(run_config.training.demonstrations), run_config.reward, run_config.training.routes
        )
    with (
        distributed.join_process_group(device_name) as device,
        _acquire_run_directory(run_directory, run_config, ignored_keys, device),
    ):
        trainer = Trainer(run_config, device, dataset)
        if initial_agent:
            trainer.agent.load_state_dict(initial_agent.state_dict())
        runner = _Runner(run_config, run_directory, trainer, budget, started_at)
        runner.learn(on_progress)
        if distributed.is_main_process():
            metadata = _describe_training(run_config, runner.progress, device)
            export_policy(
                trainer.agent, run_directory / POLICY_FILE, metadata, run_config.training.is_residual
            )
        return runner.progress


@contextmanager
def _acquire_run_directory(
    run_directory: Path, run_config: TrainingRunConfig, ignored_keys: list[str], device: torch.device
) -> Iterator[None]:
    """Create or resume and lock the directory on rank zero. If that fails, raise on every rank."""
    with ExitStack() as stack:
        is_acquired = False
        try:
            if distributed.is_main_process():
                create_or_resume_run_directory(run_directory, run_config, ignored_keys)
                stack.enter_context(lock_directory(run_directory))
            is_acquired = True
        finally:  # the other ranks block in this broadcast, so rank zero must reach it after an error too
            is_acquired = bool(distributed.broadcast_from_rank_zero(is_acquired, device))
        if not is_acquired:
            raise InputError(f"{run_directory}: rejected by the process of rank 0. See its error message.")
        yield


class _Runner:
    """Runs training iterations, from the directory's checkpoint if there is one."""

    def __init__(
        self,
        run_config: TrainingRunConfig,
        run_directory: Path,
        trainer: Trainer,
        budget: TrainingBudget,
        started_at: float,
    ) -> None:
        self._hyperparameters = run_config.training
        self._run_directory = run_directory
        self._trainer = trainer
        self._budget = budget
        self._startup_time = 0.0
        self.progress = self._restore_progress()
        step_count = self.progress.step_count
        if distributed.broadcast_from_rank_zero(step_count, trainer.agent.device) != step_count:
            raise InputError(f"{run_directory}: differs between the processes. Put it on a shared disk.")
        self._time_origin = started_at - self.progress.elapsed_time

    def learn(self, on_progress: ProgressCallback) -> None:
        """Iterate until the budget is spent. A new run makes at least one iteration."""
        progress = self.progress
        budget = self._budget
        hyperparameters = self._hyperparameters
        spent_fraction = budget.compute_spent_fraction(self._get_elapsed_time(), progress.step_count)
        if progress.step_count > 0 and spent_fraction >= 1:
            return
        _warm_up_simulator()
        self._trainer.create_environments(progress.step_count)
        progress.elapsed_time = self._get_elapsed_time()
        if progress.step_count == 0:
            self._startup_time = min(progress.elapsed_time, budget.learning_duration / 2)
        steps_per_iteration = hyperparameters.envs * hyperparameters.horizon * distributed.get_world_size()
        with self._open_logger() as logger:
            is_last = False
            while not is_last:
                iteration_start_time = progress.elapsed_time
                metrics = self._run_iteration()
                progress.step_count += steps_per_iteration
                progress.elapsed_time = self._get_elapsed_time()
                # Stop now if another iteration of the same duration would exceed the budget.
                next_end_time = 2 * progress.elapsed_time - iteration_start_time
                is_last = budget.compute_spent_fraction(next_end_time, progress.step_count) >= 1
                if logger is not None:
                    logger.record_iteration(metrics, is_last)
                    on_progress(progress)

    def _run_iteration(self) -> dict[str, float]:
        """Run one iteration of the current phase, and return its metrics."""
        progress = self.progress
        hyperparameters = self._hyperparameters
        budget = self._budget
        # The schedule covers only the time that remains after start-up.
        time_scale = 1 / (1 - self._startup_time / budget.learning_duration)
        scheduled_time = time_scale * (progress.elapsed_time - self._startup_time)
        spent_fraction = min(budget.compute_spent_fraction(scheduled_time, progress.step_count), 1.0)
        imitation_fraction = hyperparameters.imitation_share if hyperparameters.has_imitation_phase else 0.0
        if progress.imitation_end_step is None:
            if spent_fraction < imitation_fraction or progress.step_count == 0 or imitation_fraction == 1:
                return self._trainer.run_dagger_iteration(min(spent_fraction / imitation_fraction, 1.0))
            progress.imitation_end_step = progress.step_count
        if hyperparameters.gail_weight and not self._trainer.has_demonstrations:
            fraction = self._trainer.config.gail.demonstration_budget_fraction * (1 - imitation_fraction)
            self._trainer.collect_demonstrations(fraction * budget.learning_duration, fraction * budget.steps)
        # After a budget is extended, `spent_fraction` can be below `imitation_fraction` again.
        # The divisor exceeds the phase's length slightly, so that the learning rate never reaches 0.
        phase_progress = max(spent_fraction - imitation_fraction, 0.0) / (1.001 - imitation_fraction)
        return self._trainer.run_ppo_iteration(phase_progress)

    def _restore_progress(self) -> TrainingProgress:
        """Load the checkpoint into the trainer if it exists, and return the progress so far."""
        checkpoint_path = self._run_directory / CHECKPOINT_FILE
        if checkpoint_path.exists():
            return load_checkpoint(checkpoint_path, self._trainer.networks, self._trainer.optimizers)
        if (self._run_directory / POLICY_FILE).exists():
            raise InputError(
                f"{self._run_directory}: contains a policy but no {CHECKPOINT_FILE} to resume from. "
                "Choose another --out."
            )
        return TrainingProgress(imitation_end_step=None if self._hyperparameters.has_imitation_phase else 0)

    @contextmanager
    def _open_logger(self) -> Iterator[TrainingLogger | None]:
        """On rank zero, save the tuning values and yield a logger. On other ranks, yield None."""
        if not distributed.is_main_process():
            yield None
            return
        save_tuning(self._run_directory, self._trainer.config)
        logger = TrainingLogger(self._run_directory, self._trainer, self.progress, CHECKPOINT_PERIOD)
        with closing(logger):
            yield logger

    def _get_elapsed_time(self) -> float:
        """Return rank zero's elapsed seconds, so that all ranks change phase and stop together."""
        elapsed_time = time.monotonic() - self._time_origin
        return distributed.broadcast_from_rank_zero(elapsed_time, self._trainer.agent.device)


def _warm_up_simulator() -> None:
    """If the kernels need compiling, a second process does those of the routes."""
    with compile_in_background(warm_up_routes), closing(InventoryVectorEnv()) as env:
        env.reset(seed=0)
        env.step(np.zeros((1, 2)))


def _describe_training(
    run_config: TrainingRunConfig, progress: TrainingProgress, device: torch.device
) -> dict[str, Any]:
    """Return the `training` entry of the policy's metadata."""
    settings = run_config.model_dump(mode="json")
    # Policies are shared, so they must not contain this computer's directory names.
    for table_name, key in (
        ("store", "name"),
        ("training", "demonstrations"),
        ("training", "initial_policy"),
    ):
        if path := settings[table_name][key]:
            settings[table_name][key] = Path(path).name
    for store in (tables.get("store", {}) for tables in settings["training"]["stores"]):
        store["name"] = Path(store.get("name", "paper-simple")).name
    stride = 1 + len(progress.curve) // MAX_EXPORTED_POINT_COUNT
    first_index = (len(progress.curve) - 1) % stride  # keeps the last point
    return {
        "settings": settings,
        "steps": progress.step_count,
        "minutes": round(progress.elapsed_time / 60, 1),
        "device": device.type,
        "processes": distributed.get_world_size(),
        "curve": progress.curve[first_index::stride],
    }
