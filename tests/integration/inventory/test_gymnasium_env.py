"""`roundsman/Inventory-v0` together with the expert, the policy controller and Stable-Baselines3."""

import gymnasium
import numpy as np
import pytest
from stable_baselines3 import PPO

from roundsman.inventory import Robot
from roundsman.inventory.policy.observation import DECISION_PERIOD
from roundsman.inventory.policy.velocity_controller import PolicyController
from roundsman.inventory.sim.world import get_reported_pose
from roundsman.inventory.training.experts import PlannerExpert

ENV_ID = "roundsman/Inventory-v0"


class ConstantPolicy:
    has_routes = True

    def __init__(self, action):
        self.description = {}
        self._action = np.array(action)

    def reset(self):
        pass

    def compute_action(self, observation):
        return self._action


def test_successful_episode_return_is_sum_of_paper_rewards():
    env = gymnasium.make_vec(ENV_ID, 1, routes=True)
    env.reset(seed=1)
    expert = PlannerExpert(env.batch)
    rewards = []
    terminated = False
    while not terminated:
        _, (reward,), (terminated,), _, infos = env.step(np.nan_to_num(expert()[:, :2]))
        rewards.append(reward)
    assert infos["is_success"][0]
    assert sum(rewards) == pytest.approx(1 + 40 * 0.01 - 0.1 * infos["collisions"][0] - 0.0001 * len(rewards))


def test_policy_controller_observations_match_training_observations():
    action = [0.5, 0.25]
    env = gymnasium.make_vec(ENV_ID, 1, racks=40, routes=True)
    expected_observations, infos = env.reset(seed=2)
    world, maps, *_ = env.batch.episodes[0]
    controller = PolicyController(Robot(max_speed=1.0, read_range=2.0), ConstantPolicy(action))
    # The two grids may differ only in their origins, so the controller's is aligned with the environment's.
    mapper = controller.observer._mapper
    mapper.set_maps(mapper.maps._replace(origin_x=maps.origin_x - 30, origin_y=maps.origin_y - 30))
    previous_tag_count = 0
    for _ in range(30):
        tag_count = int(infos["tags_read"][0])
        new_tag_count = tag_count - previous_tag_count
        controller.compute_velocity(
            get_reported_pose(world), world.lidar.scan, new_tag_count, DECISION_PERIOD
        )
        for name, values in controller.observer.observation.to_dict().items():
            assert np.mean(np.abs(values - expected_observations[name]) > 1e-6) < 0.002
        previous_tag_count = tag_count
        expected_observations, *_, infos = env.step([action])


def test_stable_baselines3_ppo_updates_parameters():
    model = PPO("MultiInputPolicy", gymnasium.make(ENV_ID, time_limit=20), n_steps=128, n_epochs=1, seed=0)
    initial_parameters = model.policy.parameters_to_vector()
    trained_parameters = model.learn(256).policy.parameters_to_vector()
    assert np.isfinite(trained_parameters).all()
    assert (trained_parameters != initial_parameters).any()
    assert [episode["l"] for episode in model.ep_info_buffer][:2] == [40, 40]
