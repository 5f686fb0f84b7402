"""The state of a training run in one safetensors file: weights, optimizer state and progress."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open
from torch import nn

from roundsman.errors import InputError
from roundsman.storage.atomic import write_file_atomically

CHECKPOINT_FILE = "checkpoint.safetensors"
CHECKPOINT_FORMAT_VERSION = "1"

STORED_ATTRIBUTE_NAMES = {"lstm": "memory", "bearing_head": "aim", "log_std": "log_spread"}
"""The file format's name for each network attribute that it names differently."""

STORED_PROGRESS_KEYS = {
    "step_count": "steps",
    "elapsed_time": "seconds",
    "imitation_end_step": "imitated",
    "curve": "curve",
}
"""The file format's key for each field of `TrainingProgress`."""


@dataclass
class TrainingProgress:
    """Totals over all sessions of a resumed run."""

    step_count: int = 0  # environment steps of all processes
    elapsed_time: float = 0.0  # s of wall time
    imitation_end_step: int | None = None  # None during the imitation phase
    curve: list[dict[str, float]] = field(default_factory=list)  # `steps`, `seconds` and metrics by iteration


def save_checkpoint(
    path: Path, networks: nn.Module, optimizers: Sequence[torch.optim.Optimizer], progress: TrainingProgress
) -> None:
    """Write a checkpoint atomically."""
    tensors = {_get_weight_key(name): tensor for name, tensor in networks.state_dict().items()}
    for optimizer_index, optimizer in enumerate(optimizers):
        for parameter_index, parameter_state in optimizer.state_dict()["state"].items():
            for name, tensor in parameter_state.items():
                tensors[f"optimiser/{optimizer_index}/{parameter_index}/{name}"] = tensor
    tensors = {key: tensor.cpu().contiguous() for key, tensor in tensors.items()}
    stored_progress = {key: getattr(progress, name) for name, key in STORED_PROGRESS_KEYS.items()}
    metadata = {"format": CHECKPOINT_FORMAT_VERSION, "progress": json.dumps(stored_progress)}
    write_file_atomically(path, safetensors.torch.save(tensors, metadata))


def load_checkpoint(
    path: Path, networks: nn.Module, optimizers: Sequence[torch.optim.Optimizer]
) -> TrainingProgress:
    """Restore `networks` and `optimizers`, which may be empty, in place, and return the stored progress."""
    weight_names = {_get_weight_key(name): name for name in networks.state_dict()}
    weights = {}
    optimizer_states = [optimizer.state_dict() for optimizer in optimizers]
    try:
        progress = _read_progress(path)
        for key, tensor in safetensors.torch.load(path.read_bytes()).items():
            match key.split("/"):
                case ["weights", _]:
                    weights[weight_names[key]] = tensor
                case ["optimiser", optimizer_index, parameter_index, name] if optimizers:
                    parameter_states = optimizer_states[int(optimizer_index)]["state"]
                    parameter_states.setdefault(int(parameter_index), {})[name] = tensor
        networks.load_state_dict(weights)
    except (SafetensorError, KeyError, TypeError, RuntimeError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"{path}: damaged ({cause}). Restore it, or train into another --out.") from None
    for optimizer, state in zip(optimizers, optimizer_states, strict=True):
        optimizer.load_state_dict(state)
    return progress


def _read_progress(path: Path) -> TrainingProgress:
    with safe_open(path, "pt") as file:
        metadata = file.metadata()
    if metadata["format"] != CHECKPOINT_FORMAT_VERSION:
        raise InputError(
            f"{path}: format {metadata['format']}, but this release reads {CHECKPOINT_FORMAT_VERSION}. "
            "Upgrade Roundsman."
        )
    stored_progress = json.loads(metadata["progress"])
    return TrainingProgress(**{name: stored_progress[key] for name, key in STORED_PROGRESS_KEYS.items()})


def _get_weight_key(state_dict_name: str) -> str:
    attributes = [STORED_ATTRIBUTE_NAMES.get(name, name) for name in state_dict_name.split(".")]
    return f"weights/{'.'.join(attributes)}"
