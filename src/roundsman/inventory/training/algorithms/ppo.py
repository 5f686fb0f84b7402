"""Proximal policy optimization (PPO) with the clipped surrogate objective."""

from typing import NamedTuple

import torch
from torch import Tensor

from roundsman.inventory.training.algorithms.optimization import ActorCriticOptimizer
from roundsman.inventory.training.config import TrainingConfig
from roundsman.inventory.training.networks import ActorCritic, ActorCriticOutput
from roundsman.inventory.training.rollout import Minibatch, RolloutBuffer


class PpoConfig(NamedTuple):
    max_grad_norm: float = 0.5


class Ppo:
    def __init__(
        self,
        agent: ActorCritic,
        optimizer: torch.optim.Optimizer,
        hyperparameters: TrainingConfig,
        config: PpoConfig = PpoConfig(),
    ) -> None:
        self._agent = agent
        self._hyperparameters = hyperparameters
        self._optimizer = ActorCriticOptimizer(
            agent, optimizer, self._compute_policy_loss, hyperparameters.value_weight, config.max_grad_norm
        )

    def update(self, rollout: RolloutBuffer) -> dict[str, float]:
        """Train on `rollout` for the configured number of epochs. Return the losses by metric name."""
        hyperparameters = self._hyperparameters
        batch = rollout.create_batch(hyperparameters.gamma, hyperparameters.gae_lambda)
        policy_loss, value_loss = self._optimizer.optimize(
            minibatch
            for _ in range(hyperparameters.epochs)
            for minibatch in batch.iter_minibatches(hyperparameters.minibatch_envs)
        )
        return {"loss/policy": policy_loss, "loss/value": value_loss}

    def _compute_policy_loss(self, minibatch: Minibatch, output: ActorCriticOutput) -> Tensor:
        clip_range = self._hyperparameters.clip
        ratios = compute_probability_ratios(self._agent, minibatch, output.action_means)
        surrogate = ratios * minibatch.advantages
        clipped_surrogate = ratios.clamp(1 - clip_range, 1 + clip_range) * minibatch.advantages
        surrogate_loss = -torch.min(surrogate, clipped_surrogate).mean()
        entropy = self._agent.log_std.sum()  # of a Gaussian, up to a constant
        return surrogate_loss - self._hyperparameters.entropy_weight * entropy


def compute_probability_ratios(agent: ActorCritic, minibatch: Minibatch, action_means: Tensor) -> Tensor:
    """Return each action's probability under `action_means`, divided by its probability when collected."""
    log_probs: Tensor = agent.get_distribution(action_means).log_prob(minibatch.actions).sum(dim=-1)
    return (log_probs - minibatch.log_probs).exp()
