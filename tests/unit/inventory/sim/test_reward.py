import numpy as np
import pytest

from roundsman.inventory.sim.config import RewardSettings
from roundsman.inventory.sim.reward import RewardConfig, compute_reward, create_reward_config


def test_default_weights_are_those_of_the_paper():
    assert compute_reward(3, 2, True, create_reward_config(RewardSettings(), 40)) == pytest.approx(
        3 * 0.01 - 2 * 0.1 - 0.0001 + 1
    )


def test_array_arguments_give_one_reward_per_step():
    config = RewardConfig(tag_reward=2.0, collision_reward=-5.0, step_reward=-1.0, success_reward=100.0)
    rewards = compute_reward(np.array([0, 3, 1]), np.array([1, 0, 0]), np.array([False, False, True]), config)
    assert rewards.tolist() == [-6.0, 5.0, 101.0]
