"""The settings of a speed run, as stored in its settings.toml."""

from enum import StrEnum
from typing import Literal

from pydantic import Field

from roundsman.speed.sim.config import VehicleConfig
from roundsman.storage.config_loader import ConfigModel

DEFAULT_TRACK = "simple"


class LearningMethod(StrEnum):
    MODEL_BASED = "safe"
    Q_LEARNING = "q-learning"
    FIXED_SPEED = "fixed"


class RunSettings(ConfigModel):
    """The `[run]` table. It omits the lap count and the vehicle's URL, which may change on resuming."""

    method: LearningMethod = LearningMethod.MODEL_BASED
    reward: Literal[2, 3] = 3  # the number of the paper's reward equation, for Q-learning
    simulated: bool = True
    track: str | None = None  # a built-in track's name, or a path
    seed: int = Field(default=0, ge=0)


class SpeedSettings(ConfigModel):
    run: RunSettings = RunSettings()
    vehicle: VehicleConfig = VehicleConfig()
