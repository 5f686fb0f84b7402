"""Loading of a training run's settings and agent, from its directory or from its exported policy."""

import os
from pathlib import Path
from typing import Any

import onnx
import torch

from roundsman.errors import InputError
from roundsman.inventory.policy.onnx_policy import Policy, resolve_policy_path
from roundsman.inventory.training.checkpoint import CHECKPOINT_FILE, load_checkpoint
from roundsman.inventory.training.config import TrainingConfig, TrainingRunConfig
from roundsman.inventory.training.networks import ActorCritic, Discriminator
from roundsman.storage.config_loader import read_config_file, validate_model
from roundsman.storage.run_directory import SETTINGS_FILE

IMPLIED_NETWORK: dict[str, Any] = {"encoder": "cartesian", "maps": "fused", "routes": False}
"""The network of a stored run whose settings lack these keys."""

CHANGED_DEFAULTS = (
    ("training", "envs"),
    ("training", "imitation_rate"),
    ("training", "imitation_share"),
    ("study", "seeds"),
)
"""The keys whose defaults may have been different when such a run was stored."""

NETWORK_KEYS = ("encoder", "channels", "width", "balance_inputs", "maps", "routes", "lstm")


def load_agent(source: str | os.PathLike[str]) -> ActorCritic:
    """Return a trained agent on the CPU, in float32.

    `source` is a directory of `inventory train`, or the ONNX file from one.
    """
    directory = Path(source)
    if not directory.is_dir():
        return _load_exported_agent(resolve_policy_path(source))
    if not (directory / CHECKPOINT_FILE).is_file():
        raise InputError(f"{directory}: has no {CHECKPOINT_FILE}. Give a directory of `inventory train`.")
    agent = _create_agent(read_config_file(directory / SETTINGS_FILE), directory)
    networks = torch.nn.ModuleDict({"agent": agent, "discriminator": Discriminator(agent)})
    load_checkpoint(directory / CHECKPOINT_FILE, networks, [])
    return agent


def copy_architecture(agent: ActorCritic, run_config: TrainingRunConfig) -> TrainingRunConfig:
    """Return `run_config` with the architecture of `agent`."""
    source, target = agent.hyperparameters, run_config.training
    if (source.has_cnn_per_map, source.is_residual) != (target.has_cnn_per_map, target.is_residual):
        raise InputError(
            f"{run_config.training.initial_policy}: has --method {agent.hyperparameters.method}, "
            f"whose network or action differs from that of {run_config.training.method}."
        )
    network = {key: getattr(agent.hyperparameters, key) for key in NETWORK_KEYS}
    return run_config.model_copy(update={"training": run_config.training.model_copy(update=network)})


def restore_stored_defaults[Config: TrainingRunConfig](
    config: Config, run_directory: Path
) -> tuple[Config, list[str]]:
    """Return `config` with the defaults that the run in `run_directory` was stored with, and their keys."""
    settings_path = run_directory / SETTINGS_FILE
    stored = read_config_file(settings_path) if settings_path.is_file() else {}
    implied = {key: value for key, value in IMPLIED_NETWORK.items() if key not in stored.get("training", {})}
    if "training" not in stored or not implied:
        return config, []
    updates: dict[str, dict[str, Any]] = {"training": dict(implied)}
    for table, key in CHANGED_DEFAULTS:
        if (
            key in stored.get(table, {})
            and hasattr(config, table)
            and key not in getattr(config, table).model_fields_set
        ):
            updates.setdefault(table, {})[key] = stored[table][key]
    tables = {table: getattr(config, table).model_copy(update=values) for table, values in updates.items()}
    return config.model_copy(update=tables), [f"training.{key}" for key in (*implied, "replay_ratio")]


def _create_agent(settings: dict[str, Any], source: Path) -> ActorCritic:
    values = IMPLIED_NETWORK | settings.get("training", {})
    return ActorCritic(validate_model(TrainingConfig, values, str(source)))


def _load_exported_agent(path: Path) -> ActorCritic:
    """Exports contain only what computes the action, so the other parameters stay as initialized."""
    agent = _create_agent(Policy(path).description.get("training", {}).get("settings", {}), path)
    weights = {
        tensor.name.removeprefix("agent."): torch.tensor(onnx.numpy_helper.to_array(tensor))
        for tensor in onnx.load_model_from_string(path.read_bytes()).graph.initializer
    }
    required_names = [name for name in agent.state_dict() if name.startswith(("encoder", "lstm", "actor"))]
    if not weights.keys() >= set(required_names):
        raise InputError(
            f"{path}: its weights cannot be restored. Give the directory that it was trained in."
        )
    agent.load_state_dict(weights, strict=False)
    return agent
