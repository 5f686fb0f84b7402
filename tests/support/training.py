"""Environments and agents for the tests of the training package."""

import gymnasium
import numpy as np
import torch
from gymnasium.vector import SyncVectorEnv

from roundsman.inventory.policy.observation import get_observation_shapes
from roundsman.inventory.sim.env import InventoryVectorEnv
from roundsman.inventory.training.config import TrainingConfig
from roundsman.inventory.training.networks import ActorCritic

OBSERVATION_SHAPES = get_observation_shapes(has_routes=True)


class CueEnv(gymnasium.Env):
    """A memory task: only the first observation shows which way to turn on the fourth and last step."""

    EPISODE_LENGTH = 4

    observation_space = gymnasium.spaces.Dict(
        {name: gymnasium.spaces.Box(0, 1, shape) for name, shape in OBSERVATION_SHAPES.items()}
    )
    action_space = gymnasium.spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._cue = self.np_random.integers(2)
        self._step_count = 0
        return self._get_observation(), {}

    def step(self, action):
        self._step_count += 1
        terminated = self._step_count == self.EPISODE_LENGTH
        is_success = terminated and (action[1] > 0) == self._cue
        return self._get_observation(), float(is_success), terminated, False, {"is_success": is_success}

    def _get_observation(self):
        observation = {name: np.zeros(shape, np.float32) for name, shape in OBSERVATION_SHAPES.items()}
        observation["sensors"][-3] = self._step_count / self.EPISODE_LENGTH
        if self._step_count == 0:
            observation["sensors"][-1 - self._cue] = 1
        return observation


def create_cue_env(env_count):
    return SyncVectorEnv([CueEnv] * env_count, autoreset_mode="SameStep")


def create_store_env(env_count, time_limit=600):
    return InventoryVectorEnv(
        env_count, racks=20, beams=64, time_limit=time_limit, autoreset_mode="SameStep", routes=True
    )


def create_randomized_agent(output_std=0.3, **hyperparameters):
    """Return an agent with large output weights. The initial near-zero outputs would hide most errors."""
    agent = ActorCritic(TrainingConfig(**hyperparameters))
    for head in (agent.actor, agent.critic):
        torch.nn.init.normal_(head[-1].weight, std=output_std)
    return agent


def replay_rollout(agent, rollout):
    """Return the agent's output for the observations that `rollout` stored."""
    return agent(rollout.observations, rollout.hidden_states[0], rollout.episode_starts)
