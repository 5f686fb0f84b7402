"""The settings of a training run, apart from its budget."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.storage.config_loader import ConfigModel

PLANNER_EXPERT = "planner"
RANDOM_EXPERT = "junk"
SIMULATED_EXPERTS = (PLANNER_EXPERT, RANDOM_EXPERT)

CARTESIAN_DEFAULTS = {
    "encoder": "cartesian",
    "routes": False,
    "envs": 128,
    "imitation_rate": 1e-3,
    "replay_ratio": 2.0,
}
# Each environment of the `guided` method runs a whole Pilot, so there are few of them.
RESIDUAL_DEFAULTS = {"envs": 16, "horizon": 64, "minibatch_envs": 4, "learning_rate": 1e-4}
# Without an imitation phase, the critic needs larger rewards.
FROM_SCRATCH_DEFAULTS = {"horizon": 32, "gamma": 0.99, "reward_scale": 10.0}
# Recordings are finite, so the imitation phase is short and PPO does most of the learning.
RECORDED_DEMONSTRATION_DEFAULTS = FROM_SCRATCH_DEFAULTS | {"imitation_share": 0.1, "fine_tuning_rate": 4e-4}


class TrainingConfig(ConfigModel):
    """The hyperparameters in the `[training]` table. Some defaults depend on the method."""

    method: Literal["srrl", "rirl", "ppo", "gail", "guided"] = "srrl"
    faithful: bool = False  # skip the imitation phase, as the SRRL paper does
    demonstrations: str = PLANNER_EXPERT  # one of SIMULATED_EXPERTS, or the path of recorded demonstrations
    stores: tuple[dict[str, Any], ...] = ()  # scenarios, each as its own tables, that replace the run's
    initial_policy: str | None = None  # a training directory or its ONNX file
    encoder: Literal["polar", "cartesian"] = "polar"
    channels: int = Field(default=24, ge=4, le=512)  # of the polar encoder
    width: float = Field(default=1.0, ge=0.125, le=8)  # multiplies the cartesian network's layer sizes
    balance_inputs: bool = False  # whether the cartesian encoder weights the lidar up and the maps down
    maps: Literal["fused", "raw", "occupancy", "radio", "none"] = "fused"
    routes: bool = True  # whether the polar encoder also gets the maps along shortest paths
    lstm: bool = True
    cuda_graphs: bool = False
    bf16: bool = True  # used only if the device supports it natively
    seed: int = Field(default=0, ge=0, lt=2**32)
    envs: int = Field(default=32, ge=1, le=8192)  # parallel environments in each process
    horizon: int = Field(default=16, ge=2, le=512)  # steps in a rollout, and in backpropagation through time
    minibatch_envs: int = Field(default=16, ge=1)  # sequences in a minibatch
    epochs: int = Field(default=2, ge=1, le=50)  # of PPO, for each rollout
    imitation_share: float = Field(default=0.85, ge=0, le=1)  # fraction of the budget for DAgger
    imitation_rate: float = Field(default=3e-3, gt=0)  # learning rate of DAgger
    imitation_batch: int = Field(default=128, ge=1, le=65_536)  # steps in a minibatch of DAgger
    replay_ratio: float = Field(default=6.0, gt=0, le=1000)  # steps that DAgger trains on per new step
    aim_weight: float = Field(default=0.3, ge=0)  # of the auxiliary loss on the bearing of the expert's path
    learning_rate: float = Field(default=1e-3, gt=0)  # of PPO without an imitation phase
    fine_tuning_rate: float = Field(default=6e-5, gt=0)  # learning rate of PPO after an imitation phase
    gamma: float = Field(default=0.995, gt=0, le=1)
    gae_lambda: float = Field(default=0.95, ge=0, le=1)
    clip: float = Field(default=0.2, gt=0)  # PPO's clip range
    value_weight: float = Field(default=0.5, ge=0)
    entropy_weight: float = Field(default=0.001, ge=0)
    reward_scale: float = Field(default=1.0, gt=0)
    mu: float = Field(default=0.1, ge=0, le=1)  # weight of GAIL's reward in srrl and rirl

    @model_validator(mode="before")
    @classmethod
    def _apply_method_defaults(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        method = values.get("method", "srrl")
        defaults: dict[str, Any] = {}
        if values.get("faithful"):
            defaults |= FROM_SCRATCH_DEFAULTS | {"maps": "none" if method == "rirl" else "raw"}
        if method in ("ppo", "gail"):
            defaults["lstm"] = False
        if method == "guided":
            defaults |= RESIDUAL_DEFAULTS
        elif values.get("demonstrations", PLANNER_EXPERT) not in SIMULATED_EXPERTS:
            defaults |= RECORDED_DEMONSTRATION_DEFAULTS
        elif method == "ppo":
            defaults |= FROM_SCRATCH_DEFAULTS
        is_paper_method = values.get("faithful") or method not in ("srrl", "guided")
        if values.get("encoder", "cartesian" if is_paper_method else "polar") == "cartesian":
            defaults = CARTESIAN_DEFAULTS | defaults
        elif method == "guided" or (defaults | values).get("maps", "fused") != "fused":
            defaults["routes"] = False  # `guided` has the planner, and routes would reveal a withheld map
        return defaults | values

    @model_validator(mode="after")
    def _check_demonstrations_used(self) -> Self:
        if self.has_recorded_demonstrations and not self.has_expert:
            raise ValueError(f"{self.method} uses no demonstrations. Choose srrl, rirl or gail")
        return self

    @model_validator(mode="after")
    def _check_routes_used(self) -> Self:
        if self.routes and self.encoder != "polar":
            raise ValueError('routes = true needs encoder = "polar"')
        return self

    @property
    def has_expert(self) -> bool:
        return self.method not in ("ppo", "guided")

    @property
    def has_recorded_demonstrations(self) -> bool:
        return self.demonstrations not in SIMULATED_EXPERTS

    @property
    def has_imitation_phase(self) -> bool:
        return self.has_expert and not self.faithful and self.imitation_share > 0

    @property
    def has_cnn_per_map(self) -> bool:
        return self.method != "rirl"

    @property
    def is_residual(self) -> bool:
        """Whether the policy's action is added to the planner's command."""
        return self.method == "guided"

    @property
    def gail_weight(self) -> float:
        """The weight of GAIL's reward. The task reward has the remainder of 1."""
        if not self.has_expert:
            return 0.0
        return 1.0 if self.method == "gail" else self.mu


class TrainingRunConfig(ScenarioConfig):
    """The settings file of a training run: a scenario and the hyperparameters."""

    training: TrainingConfig = TrainingConfig()
