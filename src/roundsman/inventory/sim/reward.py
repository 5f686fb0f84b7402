"""The reward function of the inventory task."""

import math
from typing import Any, NamedTuple, overload

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.inventory.sim.config import RewardSettings


class RewardConfig(NamedTuple):
    """The weights of `RewardSettings` for one store, in a form that kernels accept."""

    tag_reward: float
    collision_reward: float
    step_reward: float
    success_reward: float


def create_reward_config(settings: RewardSettings, tag_count: int) -> RewardConfig:
    tag_reward = min(settings.tag, (settings.max_tag_total or math.inf) / max(tag_count, 1))
    return RewardConfig(tag_reward, settings.collision, settings.step, settings.success)


@overload
def compute_reward(
    new_tag_count: int, new_collision_count: int, is_success: bool, config: RewardConfig
) -> float: ...


@overload
def compute_reward(
    new_tag_count: IntArray, new_collision_count: IntArray | int, is_success: BoolArray, config: RewardConfig
) -> FloatArray: ...


@inline_kernel
def compute_reward(
    new_tag_count: Any, new_collision_count: Any, is_success: Any, config: RewardConfig
) -> Any:
    """Return the reward of one step or, given arrays of shape (step_count,), of each step."""
    return (
        config.tag_reward * new_tag_count
        + config.collision_reward * new_collision_count
        + config.step_reward
        + config.success_reward * is_success
    )
