"""Loading, validation and inference of a trained policy: one self-describing ONNX file."""

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.inventory.policy.observation import (
    OBSERVATION_VERSION,
    ROUTES_OBSERVATION_VERSION,
    Observation,
    allocate_observation,
)

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

POLICY_FORMAT_VERSION = 1
METADATA_KEY = "roundsman"
MEMORY_NAME = "memory"
OUTPUT_NAMES = ("action", "next_memory")
WEIGHTS_DIRECTORY = Path(__file__).parent / "weights"
MAX_FILE_SIZE = 500_000_000  # bytes

_FATAL_LOG_SEVERITY = 4
_INVALID_FILE_HINT = "Use a policy.onnx that `roundsman inventory train` wrote."


class Policy:
    """A recurrent policy, loaded from a shipped policy's `name` or from the path of an ONNX file.

    Raises `InputError` if the file is missing or invalid.

    Attributes:
        description: The file's metadata: format versions, training settings and learning curve.
        has_routes: Whether the policy observes `routes`.
    """

    def __init__(self, name: str | os.PathLike[str]) -> None:
        path = resolve_policy_path(name)
        self._session = _create_session(path)
        self.description = _read_description(self._session, path)
        self.has_routes: bool = self.description["observation"]["version"] == ROUTES_OBSERVATION_VERSION
        observation = allocate_observation(1, self.has_routes)
        for array in observation:
            array.fill(0.0)
        try:
            input_shapes = {argument.name: argument.shape for argument in self._session.get_inputs()}
            self._hidden_state = np.zeros(input_shapes[MEMORY_NAME], np.float32)
            action = self.compute_action(observation)
        except Exception as error:  # ONNX Runtime's errors have no narrower base class
            input_names = ", ".join([*observation.to_dict(), MEMORY_NAME])
            raise InputError(
                f"{path}: does not take the inputs {input_names} ({error}). {_INVALID_FILE_HINT}"
            ) from None
        if action.shape != (2,) or not np.isfinite(action).all():
            raise InputError(
                f"{path}: the model is damaged: its action is {action}, expected two finite values. "
                f"{_INVALID_FILE_HINT}"
            )
        self.reset()

    def reset(self) -> None:
        """Zero the recurrent state, as at the start of an episode."""
        self._hidden_state = np.zeros_like(self._hidden_state)

    def compute_action(self, observation: Observation) -> FloatArray:
        """Run one step on a batch of one observation, and advance the recurrent state.

        Return the linear and angular velocity as fractions of the robot's limits, with shape (2,).
        """
        inputs = observation.to_dict() | {MEMORY_NAME: self._hidden_state}
        actions, self._hidden_state = self._session.run(OUTPUT_NAMES, inputs)
        return np.asarray(actions[0])


def resolve_policy_path(name: str | os.PathLike[str]) -> Path:
    """Return the file of the shipped policy `name`, or else `name` as a path. The file must exist."""
    shipped_paths = {path.stem: path for path in WEIGHTS_DIRECTORY.glob("*.onnx")}
    path = shipped_paths.get(str(name), Path(name))
    if not path.is_file():
        choices = ", ".join(["planner", *shipped_paths])
        raise InputError(f"{name}: no such pilot or file. Give {choices}, or a policy's ONNX file.")
    return path


def _create_session(path: Path) -> "InferenceSession":
    import onnxruntime  # slow to import, and not needed by the planner

    file_size = path.stat().st_size
    if file_size > MAX_FILE_SIZE:
        raise InputError(
            f"{path}: {file_size:,} bytes is larger than the limit of {MAX_FILE_SIZE:,}. {_INVALID_FILE_HINT}"
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = _FATAL_LOG_SEVERITY
    try:
        return onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors have no narrower base class
        raise InputError(
            f"{path}: not a valid ONNX model ({str(error).strip()}). {_INVALID_FILE_HINT}"
        ) from None


def _read_description(session: "InferenceSession", path: Path) -> dict[str, Any]:
    """Return the model's metadata, after checking its format and observation versions."""
    try:
        description: dict[str, Any] = json.loads(session.get_modelmeta().custom_metadata_map[METADATA_KEY])
        format_version = description["format"]
        observation_version = description["observation"]["version"]
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{path}: the ONNX metadata has no valid {METADATA_KEY!r} entry. {_INVALID_FILE_HINT}"
        ) from None
    observation_versions = (OBSERVATION_VERSION, ROUTES_OBSERVATION_VERSION)
    if format_version != POLICY_FORMAT_VERSION or observation_version not in observation_versions:
        raise InputError(
            f"{path}: policy format {format_version} with observation version {observation_version}; "
            f"expected {POLICY_FORMAT_VERSION} with one of {observation_versions}. Upgrade Roundsman."
        )
    return description
