"""DAgger: supervised learning of the expert's actions in the states that the student visits."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import smooth_l1_loss

from roundsman.inventory.training.algorithms.optimization import ActorCriticOptimizer
from roundsman.inventory.training.config import TrainingConfig
from roundsman.inventory.training.networks import ACTION_SIZE, ActorCritic, ActorCriticOutput
from roundsman.inventory.training.replay_buffer import ReplayBuffer
from roundsman.inventory.training.rollout import Minibatch, RolloutBuffer


class DaggerConfig(NamedTuple):
    """Durations are fractions of the imitation phase."""

    max_grad_norm: float = 1.0
    replay_capacity: int = 200_000  # steps
    replay_sequence_length: int = 4
    smooth_l1_beta: float = 0.2  # action error above which the loss is linear
    bearing_concentration: float = 30.0  # of the von Mises distribution that the bearing logits are fitted to
    expert_decay_duration: float = 0.25  # over which the expert's fraction of environments falls from 1 to 0
    final_learning_rate_scale: float = 0.03
    learning_rate_slope: float = 2.0  # decrease of the scale per phase, from half of the phase on


class Dagger:
    def __init__(
        self,
        agent: ActorCritic,
        optimizer: torch.optim.Optimizer,
        hyperparameters: TrainingConfig,
        config: DaggerConfig = DaggerConfig(),
    ) -> None:
        self._hyperparameters = hyperparameters
        self._config = config
        self._replay_buffer = ReplayBuffer(config.replay_capacity, config.replay_sequence_length)
        self._optimizer = ActorCriticOptimizer(
            agent, optimizer, self._compute_imitation_loss, hyperparameters.value_weight, config.max_grad_norm
        )

    def update(self, rollout: RolloutBuffer) -> dict[str, float]:
        """Add `rollout` to the dataset, and train on samples of all of it. Return the losses by name."""
        hyperparameters = self._hyperparameters
        self._replay_buffer.add(rollout.create_batch(hyperparameters.gamma, hyperparameters.gae_lambda))
        batch_size = hyperparameters.imitation_batch
        update_count = math.ceil(hyperparameters.replay_ratio * rollout.dones.numel() / batch_size)
        imitation_loss, value_loss = self._optimizer.optimize(
            self._replay_buffer.sample(batch_size) for _ in range(update_count)
        )
        return {"loss/imitation": imitation_loss, "loss/value": value_loss}

    def _compute_imitation_loss(self, minibatch: Minibatch, output: ActorCriticOutput) -> Tensor:
        has_label = minibatch.expert_labels.isfinite()
        actions, bearings = minibatch.expert_labels.nan_to_num().split(ACTION_SIZE, dim=-1)
        # Where the expert may turn either way, a squared loss would average the turns into driving straight.
        action_losses = smooth_l1_loss(
            output.action_means, actions, reduction="none", beta=self._config.smooth_l1_beta
        )
        # A distribution over bearings can hold both turns, and teaches the encoder more than one action does.
        bearing_count = output.bearing_logits.shape[-1]
        class_bearings = torch.arange(bearing_count, device=bearings.device) * (math.tau / bearing_count)
        targets = (self._config.bearing_concentration * (class_bearings - bearings).cos()).softmax(dim=-1)
        bearing_losses = -(targets * output.bearing_logits.log_softmax(dim=-1)).sum(dim=-1)
        bearing_weights = self._hyperparameters.aim_weight * has_label[..., ACTION_SIZE]
        losses: Tensor = action_losses.mean(dim=-1) * has_label[..., 0] + bearing_weights * bearing_losses
        return losses.mean()


def compute_expert_fraction(phase_progress: float, config: DaggerConfig) -> float:
    """Return the fraction of environments that the expert controls, at `phase_progress` from 0 to 1."""
    return max(1 - phase_progress / config.expert_decay_duration, 0.0)


def compute_learning_rate_scale(phase_progress: float, config: DaggerConfig) -> float:
    """Return the learning rate's multiplier, at `phase_progress` from 0 to 1: constant, then linear decay."""
    return min(1.0, config.final_learning_rate_scale + config.learning_rate_slope * (1 - phase_progress))
