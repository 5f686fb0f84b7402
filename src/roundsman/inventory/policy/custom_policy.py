"""A researcher's own object as a policy."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.inventory.policy.observation import Observation


class ActionChooser(Protocol):
    def compute_action(self, observation: dict[str, FloatArray]) -> ArrayLike:
        """Return the action for one observation, both as in the Gymnasium environment."""


class CustomPolicy:
    """Gives `chooser` the interface of a `Policy`. Its `reset` method, if it has one, starts each run."""

    def __init__(self, chooser: ActionChooser) -> None:
        if not callable(getattr(chooser, "compute_action", None)):
            raise InputError(
                f"policy = {chooser!r} is not a name or a path, and has no method compute_action."
            )
        self._chooser = chooser
        self.has_routes = bool(getattr(chooser, "has_routes", False))
        self.description: dict[str, Any] = {}

    def reset(self) -> None:
        getattr(self._chooser, "reset", lambda: None)()

    def compute_action(self, observation: Observation) -> FloatArray:
        rows = {name: batch[0].copy() for name, batch in observation.to_dict().items()}
        action = np.asarray(self._chooser.compute_action(rows), np.float64)
        if action.shape != (2,):
            raise InputError(f"compute_action must return two numbers, not an array of shape {action.shape}.")
        return action
