import json

from safetensors import safe_open
from torch import nn

from roundsman.inventory.training.checkpoint import TrainingProgress, save_checkpoint
from roundsman.inventory.training.config import TrainingConfig
from roundsman.inventory.training.networks import ActorCritic, Discriminator


def test_saved_checkpoint_uses_the_keys_of_format_1(tmp_path):
    agent = ActorCritic(TrainingConfig(encoder="cartesian"))
    networks = nn.ModuleDict({"agent": agent, "discriminator": Discriminator(agent)})
    progress = TrainingProgress(step_count=32, elapsed_time=1.5, imitation_end_step=16)
    save_checkpoint(tmp_path / "checkpoint", networks, [], progress)
    with safe_open(tmp_path / "checkpoint", "pt") as file:
        keys = set(file.keys())
        stored_progress = json.loads(file.metadata()["progress"])
    assert stored_progress == {"steps": 32, "seconds": 1.5, "imitated": 16, "curve": []}
    assert keys >= {
        "weights/agent.log_spread",
        "weights/agent.aim.weight",
        "weights/agent.memory.from_hidden.weight",
        "weights/discriminator.memory.from_input.bias",
    }
