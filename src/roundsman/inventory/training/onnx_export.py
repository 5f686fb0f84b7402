"""Export of an agent as one ONNX file, with metadata that describes its inputs, outputs and training."""

import copy
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from roundsman.inventory.policy.observation import (
    BLOCK_SIZES,
    DECISION_PERIOD,
    OBSERVATION_RESOLUTION,
    OBSERVATION_VERSION,
    PIXEL_SCALE,
    ROUTES_OBSERVATION_VERSION,
)
from roundsman.inventory.policy.onnx_policy import (
    MEMORY_NAME,
    METADATA_KEY,
    OUTPUT_NAMES,
    POLICY_FORMAT_VERSION,
)
from roundsman.inventory.training.networks import ActorCritic
from roundsman.storage.atomic import write_file_atomically

OPSET_VERSION = 18
IR_VERSION = 8  # the one released with OPSET_VERSION, so that older runtimes load the file
EXPORTER_LOGGER_NAMES = ("torch.onnx", "onnx_ir")

INTERFACE_DESCRIPTION: dict[str, Any] = {
    "format": POLICY_FORMAT_VERSION,
    "observation": {
        "period": DECISION_PERIOD,
        "cell": OBSERVATION_RESOLUTION,
        "pixel_sizes": (BLOCK_SIZES * OBSERVATION_RESOLUTION * PIXEL_SCALE).round(3).tolist(),
    },
    "inputs": {
        "occupancy": "at each pixel size, observed fraction and obstacles; columns run ahead, rows left",
        "radio": "at each pixel size, covered fraction and obstacles not yet covered",
        "sensors": "lidar proximity by sector, the last action, and the number of new tags",
        "routes": "in version 2, for each of 32 bearings: path distances to targets, and the free length",
        "memory": "zeros at first, then the last next_memory",
    },
    "if guided": "the planner's speeds replace the last action, and half of the action is added to them",
    "outputs": {"action": "linear and angular speed, as fractions of the robot's limits"},
}


class _SingleStepPolicy(nn.Module):
    """A float32 CPU copy of an agent, which computes the mean action for one step of one environment."""

    def __init__(self, agent: ActorCritic) -> None:
        super().__init__()
        self.agent = copy.deepcopy(agent).cpu()
        self.agent.use_bf16 = False

    def forward(self, observation: list[Tensor], hidden_state: Tensor) -> tuple[Tensor, Tensor]:
        observations = self.agent.encoder.pack(*observation)[None]
        episode_starts = torch.zeros(1, 1, dtype=torch.bool)
        output = self.agent(observations, hidden_state, episode_starts)
        return output.action_means[0].clamp(-1, 1), output.hidden_state


def export_policy(
    agent: ActorCritic, path: Path, training_metadata: dict[str, Any], is_residual: bool = False
) -> None:
    """Write `agent` to `path` atomically, in the format that `Policy` loads."""
    example_observation = [torch.zeros(1, *shape) for shape in agent.observation_shapes.values()]
    with _suppress_exporter_warnings():
        program = torch.onnx.export(
            _SingleStepPolicy(agent).eval(),
            (example_observation, agent.lstm.create_initial_state(1).cpu()),
            input_names=[*agent.observation_shapes, MEMORY_NAME],
            output_names=OUTPUT_NAMES,
            opset_version=OPSET_VERSION,
            dynamo=True,
            optimize=False,  # keeps the weights' names and shapes, for `load_agent`
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    model.ir_version = IR_VERSION
    _clear_exporter_metadata(model.graph)
    description = INTERFACE_DESCRIPTION | {"guided": is_residual, "training": training_metadata}
    version = ROUTES_OBSERVATION_VERSION if agent.hyperparameters.routes else OBSERVATION_VERSION
    description["observation"] = {"version": version} | INTERFACE_DESCRIPTION["observation"]
    onnx.helper.set_model_props(model, {METADATA_KEY: json.dumps(description)})
    write_file_atomically(path, model.SerializeToString())


@contextmanager
def _suppress_exporter_warnings() -> Iterator[None]:
    with warnings.catch_warnings(action="ignore"), ExitStack() as stack:
        for logger in map(logging.getLogger, EXPORTER_LOGGER_NAMES):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield


def _clear_exporter_metadata(graph: onnx.GraphProto) -> None:
    """Remove the exporter's stack traces, which contain this computer's file paths."""
    for element in (graph, *graph.node, *graph.value_info, *graph.input, *graph.output, *graph.initializer):
        element.ClearField("metadata_props")
