"""The settings of the commands that run a count: `scan`, `evaluate`, `drive` and `replay`."""

from typing import Self

from pydantic import Field, model_validator

from roundsman.inventory.adapters.ros.config import HardwareConfig
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.storage.config_loader import ConfigModel

type Vertices = tuple[tuple[float, float], ...]


class RunOptions(ConfigModel):
    """The keys under `[run]` that simulated and real counts share."""

    pilot: str = "planner"
    prior: str | None = None
    start: tuple[float, float, float] | None = None  # pose on the prior map
    target_read_fraction: float = Field(default=0.995, ge=0.5, lt=1)
    localize: bool = True
    time_limit: float = Field(default=28_800.0, gt=0, le=86_400)  # s


class SimulatedRunOptions(RunOptions):
    seed: int = Field(default=0, ge=0, lt=2**31)
    rate: float = Field(default=10.0, ge=5, le=40)  # Hz


class SimulationConfig(ScenarioConfig):
    """The settings file of `scan` and `evaluate`."""

    run: SimulatedRunOptions = SimulatedRunOptions()


class LiveRunOptions(RunOptions):
    keep_out: tuple[Vertices, ...] = ()
    keep_out_mask: str | None = None  # the YAML file of a Nav2 keep-out mask
    boundary: Vertices | None = None
    return_to_start: bool = True
    patience: float = Field(default=60.0, ge=1, le=86_400)  # s; the released key of the fault timeout

    @property
    def fault_timeout(self) -> float:
        """Seconds for which a fault may last before it ends the run."""
        return self.patience


class RobotRunConfig(HardwareConfig):
    """robot.toml: the settings file of `drive` and `replay`."""

    run: LiveRunOptions = LiveRunOptions()

    @model_validator(mode="after")
    def _check_polygon_frame(self) -> Self:
        has_mask = self.run.keep_out_mask or self.ros.keep_out_mask
        if (self.run.keep_out or self.run.boundary or has_mask) and not self.ros.frame:
            raise ValueError(
                "keep_out, keep_out_mask and boundary need the frame of their corners, "
                'such as frame = "map" under [ros]'
            )
        return self
