"""The records that rank zero writes during training: TensorBoard log, learning curve and checkpoints."""

from pathlib import Path

from torch.utils.tensorboard import SummaryWriter

from roundsman.inventory.training.checkpoint import CHECKPOINT_FILE, TrainingProgress, save_checkpoint
from roundsman.inventory.training.trainer import Trainer

TENSORBOARD_DIRECTORY = "tensorboard"
MAX_CURVE_POINT_COUNT = 2000  # bounds the cost of a checkpoint in a long run


class TrainingLogger:
    """Records each iteration's metrics, and saves a checkpoint every `checkpoint_period` seconds."""

    def __init__(
        self, run_directory: Path, trainer: Trainer, progress: TrainingProgress, checkpoint_period: float
    ) -> None:
        self._checkpoint_path = run_directory / CHECKPOINT_FILE
        self._trainer = trainer
        self._progress = progress
        self._checkpoint_period = checkpoint_period
        self._last_checkpoint_time = progress.elapsed_time
        # `purge_step` hides the events that a killed run logged after its last checkpoint.
        self._writer = SummaryWriter(
            str(run_directory / TENSORBOARD_DIRECTORY), purge_step=progress.step_count + 1, flush_secs=5
        )

    def record_iteration(self, metrics: dict[str, float], is_last: bool) -> None:
        """Record `metrics` at the current progress. The last iteration is always checkpointed."""
        progress = self._progress
        for name, value in metrics.items():
            self._writer.add_scalar(name, value, progress.step_count)
        append_curve_point(progress, metrics)
        if is_last or progress.elapsed_time - self._last_checkpoint_time > self._checkpoint_period:
            self._writer.flush()
            self._last_checkpoint_time = progress.elapsed_time
            save_checkpoint(self._checkpoint_path, self._trainer.networks, self._trainer.optimizers, progress)

    def close(self) -> None:
        self._writer.close()


def append_curve_point(progress: TrainingProgress, metrics: dict[str, float]) -> None:
    """Append `metrics` to `progress.curve`. A full curve drops the point whose neighbors are closest."""
    curve = progress.curve
    if len(curve) >= MAX_CURVE_POINT_COUNT:
        inner_indices = range(1, len(curve) - 1)
        del curve[min(inner_indices, key=lambda index: curve[index + 1]["steps"] - curve[index - 1]["steps"])]
    rounded_metrics = {name: round(value, 5) for name, value in metrics.items()}
    curve.append({"steps": progress.step_count, "seconds": round(progress.elapsed_time, 1)} | rounded_metrics)
