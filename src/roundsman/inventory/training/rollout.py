"""The rollout buffer, and its collection from a vector environment."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium.vector import AutoresetMode, VectorEnv
from torch import Tensor

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.inventory.training.cuda_graph import GraphedFunction
from roundsman.inventory.training.experts import LABEL_SIZE, Expert
from roundsman.inventory.training.networks import ACTION_SIZE, ActorCritic

EPISODE_WINDOW = 200  # the number of latest episodes whose statistics are kept


class Minibatch(NamedTuple):
    """What a gradient step needs. Every tensor has the leading dimensions (time, sequence)."""

    observations: Tensor
    hidden_states: Tensor
    episode_starts: Tensor
    actions: Tensor
    expert_labels: Tensor
    log_probs: Tensor
    returns: Tensor
    advantages: Tensor  # normalized

    @property
    def sequence_count(self) -> int:
        return self.observations.shape[1]

    def select(self, sequence_indices: Tensor) -> "Minibatch":
        return Minibatch(*(tensor.index_select(1, sequence_indices) for tensor in self))

    def iter_minibatches(self, sequence_count: int) -> Iterator["Minibatch"]:
        """Partition the sequences at random into groups of `sequence_count`."""
        permutation = torch.randperm(self.sequence_count, device=self.observations.device)
        return map(self.select, permutation.split(sequence_count))


@dataclass
class RolloutBuffer:
    """The transitions of one rollout. Every tensor has the leading dimensions (time, env)."""

    observations: Tensor  # packed by the encoder
    hidden_states: Tensor  # before each step
    episode_starts: Tensor
    features: Tensor  # the encoder's output during collection
    actions: Tensor
    expert_labels: Tensor  # see `Expert`
    log_probs: Tensor
    values: Tensor
    next_values: Tensor  # of the next state: 0 after termination, the final observation's after truncation
    dones: Tensor
    rewards: Tensor

    def compute_returns(self, gamma: float, gae_lambda: float) -> tuple[Tensor, Tensor]:
        """Return the value targets and the advantages, by generalized advantage estimation (GAE)."""
        advantages = self.rewards + gamma * self.next_values - self.values
        for step in reversed(range(len(advantages) - 1)):
            advantages[step] += gamma * gae_lambda * ~self.dones[step] * advantages[step + 1]
        return advantages + self.values, advantages

    def create_batch(self, gamma: float, gae_lambda: float) -> Minibatch:
        """Return the whole rollout, with its returns and advantages."""
        returns, advantages = self.compute_returns(gamma, gae_lambda)
        return Minibatch(
            self.observations,
            self.hidden_states,
            self.episode_starts,
            self.actions,
            self.expert_labels,
            self.log_probs,
            returns,
            (advantages - advantages.mean()) / (advantages.std() + 1e-8),
        )


class RolloutCollector:
    """Runs an agent in a vector environment that resets in the same step in which an episode ends.

    `recent_episodes` holds the final info of each of the latest episodes, plus its `steps` and `return`.
    """

    def __init__(self, env: VectorEnv[Any, Any, Any], agent: ActorCritic, seed: int) -> None:
        autoreset_mode = env.metadata["autoreset_mode"]
        if autoreset_mode != AutoresetMode.SAME_STEP:
            raise ValueError(f"autoreset_mode must be SAME_STEP, not {autoreset_mode}.")
        self.env = env
        self.recent_episodes: deque[dict[str, float]] = deque(maxlen=EPISODE_WINDOW)
        self._agent = agent
        self._device = agent.device
        observations, _ = env.reset(seed=seed)
        self._observations = self._agent.pack_observation(observations)
        self._hidden_state = agent.lstm.create_initial_state(env.num_envs)
        self._graphed_sample = GraphedFunction(self._sample_actions, agent.use_cuda_graphs)
        self._episode_starts = torch.ones(env.num_envs, dtype=torch.bool, device=self._device)
        self._episode_lengths = np.zeros(env.num_envs)
        self._episode_returns = np.zeros(env.num_envs)

    @torch.no_grad()
    def collect_rollouts(
        self, horizon: int, expert: Expert | None = None, expert_fraction: float = 0.0
    ) -> RolloutBuffer:
        """Step every environment `horizon` times.

        `expert` labels the states of all environments, and controls `expert_fraction` of them.
        """
        env_indices = torch.arange(self.env.num_envs, device=self._device)
        is_expert_controlled = env_indices < expert_fraction * self.env.num_envs
        steps = [self._collect_step(expert, is_expert_controlled) for _ in range(horizon)]
        rollout = RolloutBuffer(**{name: torch.stack([step[name] for step in steps]) for name in steps[0]})
        last_values = self._agent(self._observations, self._hidden_state, self._episode_starts[None]).values
        shifted_values = torch.cat([rollout.values[1:], last_values])
        rollout.next_values = torch.where(rollout.dones, rollout.next_values, shifted_values)
        return rollout

    def _collect_step(self, expert: Expert | None, is_expert_controlled: Tensor) -> dict[str, Tensor]:
        """Return one step of each field of `RolloutBuffer`. `next_values` is valid only at `dones`."""
        step = {
            "observations": self._observations[0],
            "hidden_states": self._hidden_state,
            "episode_starts": self._episode_starts,
            "expert_labels": self._query_expert(expert),
        }
        step["actions"], step["log_probs"], step["values"], step["features"], self._hidden_state = (
            self._graphed_sample(*step.values(), is_expert_controlled)
        )
        observations, rewards, terminated, truncated, infos = self.env.step(
            step["actions"].clamp(-1, 1).cpu().numpy()
        )
        dones = terminated | truncated
        self._record_episodes(rewards, dones, infos)
        self._observations = self._agent.pack_observation(observations)
        self._episode_starts = torch.as_tensor(dones, device=self._device)
        return step | {
            "next_values": self._compute_final_values(truncated & ~terminated, infos),
            "dones": self._episode_starts,
            "rewards": torch.as_tensor(rewards, device=self._device).float(),
        }

    def _sample_actions(
        self,
        observations: Tensor,
        hidden_state: Tensor,
        episode_starts: Tensor,
        expert_labels: Tensor,
        is_expert_controlled: Tensor,
    ) -> tuple[Tensor, ...]:
        """Return the actions, their log probabilities, the values, the features and the next LSTM state."""
        output = self._agent(observations[None], hidden_state, episode_starts[None])
        distribution = self._agent.get_distribution(output.action_means[0])
        actions = distribution.rsample()  # unlike `sample`, it does not synchronize with the host
        expert_actions = expert_labels[:, :ACTION_SIZE]
        actions = torch.where(
            is_expert_controlled[:, None] & expert_actions.isfinite(), expert_actions, actions
        )
        log_probs = distribution.log_prob(actions).sum(dim=-1)
        return actions, log_probs, output.values[0], output.features[0], output.hidden_state

    def _query_expert(self, expert: Expert | None) -> Tensor:
        if expert is None:
            return torch.full((self.env.num_envs, LABEL_SIZE), torch.nan, device=self._device)
        return torch.as_tensor(expert(), device=self._device)

    def _compute_final_values(self, is_timed_out: BoolArray, infos: dict[str, Any]) -> Tensor:
        """Return the value of the final observation where `is_timed_out` is true, and 0 elsewhere."""
        final_values = torch.zeros(self.env.num_envs, device=self._device)
        env_indices = np.flatnonzero(is_timed_out).tolist()
        if env_indices:
            final_observations = {
                name: np.stack([infos["final_obs"][env_index][name] for env_index in env_indices])
                for name in self._agent.observation_shapes
            }
            episode_starts = torch.zeros(1, len(env_indices), dtype=torch.bool, device=self._device)
            output = self._agent(
                self._agent.pack_observation(final_observations),
                self._hidden_state[env_indices],
                episode_starts,
            )
            final_values[env_indices] = output.values[0]
        return final_values

    def _record_episodes(self, rewards: FloatArray, dones: BoolArray, infos: dict[str, Any]) -> None:
        self._episode_lengths += 1
        self._episode_returns += rewards
        for env_index in np.flatnonzero(dones):
            episode = {
                key: float(values[env_index])
                for key, values in infos["final_info"].items()
                if not key.startswith("_")  # Gymnasium's masks
            }
            episode["steps"] = self._episode_lengths[env_index]
            episode["return"] = self._episode_returns[env_index]
            self.recent_episodes.append(episode)
            self._episode_lengths[env_index] = 0
            self._episode_returns[env_index] = 0
