"""Generative adversarial imitation learning (GAIL): the reward, and the update of its discriminator."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from roundsman.inventory.sim.config import RewardSettings
from roundsman.inventory.training.distributed import average_gradients
from roundsman.inventory.training.networks import ActorCritic, Discriminator
from roundsman.inventory.training.rollout import RolloutBuffer


class GailConfig(NamedTuple):
    reward_scale: float = RewardSettings().tag
    minibatch_env_count: int = 16  # sequences from the expert, and as many from the policy, in one update
    demonstration_env_count: int = 48  # environments in which the expert is recorded
    demonstration_step_count: int = 256  # steps recorded in each of them
    demonstration_budget_fraction: float = 0.05  # of the budget for PPO, the most that recording may take


@torch.no_grad()
def compute_gail_rewards(
    discriminator: Discriminator, rollout: RolloutBuffer, config: GailConfig = GailConfig()
) -> Tensor:
    """Return rewards of shape (time, env) that are high for steps classified as the expert's.

    The reward is 2 D - 1 for the discriminator's probability D, scaled and centered on the rollout's mean.
    Without centering, a reward that is always positive would favor episodes that never end.
    """
    logits: Tensor = discriminator(rollout.features, rollout.actions, rollout.episode_starts)
    scores = (logits / 2).tanh()
    return config.reward_scale * (scores - scores.mean())


def update_discriminator(
    discriminator: Discriminator,
    optimizer: torch.optim.Optimizer,
    agent: ActorCritic,
    policy_rollout: RolloutBuffer,
    expert_rollout: RolloutBuffer,
    is_encoder_trained: bool,
    config: GailConfig = GailConfig(),
) -> dict[str, float]:
    """Take one gradient step on the binary cross-entropy, and return the loss by metric name.

    With `is_encoder_trained`, the gradient reaches the agent's encoder, whose parameters `optimizer` holds.
    """

    def classify_sample(rollout: RolloutBuffer) -> tuple[Tensor, Tensor]:
        """Return the logits of some environments' steps, and where those have an expert's action."""
        envs = torch.randperm(rollout.dones.shape[1], device=agent.device)[: config.minibatch_env_count]
        with torch.set_grad_enabled(is_encoder_trained):
            features = agent.encode(rollout.observations[:, envs])
        logits = discriminator(features, rollout.actions[:, envs], rollout.episode_starts[:, envs])
        return logits, rollout.expert_labels[:, envs, 0].isfinite()

    expert_logits, is_expert_action = classify_sample(expert_rollout)
    policy_logits, _ = classify_sample(policy_rollout)
    loss = (softplus(-expert_logits) * is_expert_action).mean() + softplus(policy_logits).mean()
    optimizer.zero_grad()
    loss.backward()
    average_gradients(
        nn.ModuleList([discriminator, agent.encoder] if is_encoder_trained else [discriminator])
    )
    optimizer.step()
    return {"loss/discriminator": loss.item()}
