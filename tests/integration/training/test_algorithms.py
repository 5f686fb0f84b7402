"""PPO, DAgger and GAIL, each trained on a small task."""

import dataclasses

import numpy as np
import pytest
import torch
from support.training import create_cue_env, create_randomized_agent, create_store_env, replay_rollout

from roundsman.inventory.training.algorithms.dagger import Dagger
from roundsman.inventory.training.algorithms.gail import compute_gail_rewards, update_discriminator
from roundsman.inventory.training.algorithms.ppo import Ppo, compute_probability_ratios
from roundsman.inventory.training.config import TrainingConfig
from roundsman.inventory.training.experts import PlannerExpert
from roundsman.inventory.training.networks import ActorCritic, Discriminator
from roundsman.inventory.training.rollout import RolloutCollector


def train_on_cue_task(agent):
    """Train `agent` by PPO, and return its final success rate."""
    collector = RolloutCollector(create_cue_env(32), agent, seed=0)
    ppo = Ppo(agent, torch.optim.Adam(agent.parameters(), 2e-3), TrainingConfig(minibatch_envs=16))
    for _ in range(60):
        ppo.update(collector.collect_rollouts(8))
    return np.mean([episode["is_success"] for episode in collector.recent_episodes])


def test_ppo_learns_memory_task_with_lstm():
    assert train_on_cue_task(ActorCritic()) > 0.95


def test_ppo_fails_memory_task_without_lstm():
    assert train_on_cue_task(ActorCritic(TrainingConfig(lstm=False))) < 0.65


def test_dagger_learns_expert_actions_and_ignores_missing_labels():
    agent = ActorCritic()
    collector = RolloutCollector(create_cue_env(4), agent, seed=0)
    dagger = Dagger(agent, torch.optim.Adam(agent.parameters(), 1e-3), TrainingConfig())
    expert_labels = np.full((4, 3), np.nan, np.float32)
    expert_labels[0] = (0.7, -0.4, 5)
    for _ in range(30):
        rollout = collector.collect_rollouts(4, lambda: expert_labels)
        dagger.update(rollout)
    action_means = replay_rollout(agent, rollout).action_means
    assert action_means.mean((0, 1)).tolist() == pytest.approx([0.7, -0.4], abs=0.1)


def test_gail_reward_favors_unseen_expert_steps_and_has_zero_mean():
    agent = ActorCritic()
    discriminator = Discriminator(agent)
    optimizer = torch.optim.Adam(discriminator.parameters(), 1e-3)
    expert_env = create_store_env(16)
    expert_collector = RolloutCollector(expert_env, agent, seed=0)
    policy_collector = RolloutCollector(create_store_env(16), agent, seed=100)
    expert_rollouts = [
        expert_collector.collect_rollouts(16, PlannerExpert(expert_env.batch), expert_fraction=1.0)
        for _ in range(3)
    ]
    policy_rollout = policy_collector.collect_rollouts(16)
    for update_index in range(60):
        update_discriminator(
            discriminator, optimizer, agent, policy_rollout, expert_rollouts[update_index % 2], False
        )

    unseen_rollouts = (expert_rollouts[2], policy_collector.collect_rollouts(16))
    concatenated = {
        name: torch.cat([getattr(rollout, name) for rollout in unseen_rollouts], dim=1)
        for name in ("features", "actions", "episode_starts")
    }
    rewards = compute_gail_rewards(discriminator, dataclasses.replace(policy_rollout, **concatenated))
    assert rewards[:, :16].mean() > 0.001
    assert rewards.mean().item() == pytest.approx(0, abs=1e-8)


def test_bf16_keeps_probability_ratio_near_one_and_supports_gail():
    agent = create_randomized_agent()
    agent.use_bf16 = True
    discriminator = Discriminator(agent)
    env = create_store_env(4)
    rollout = RolloutCollector(env, agent, seed=0).collect_rollouts(6, PlannerExpert(env.batch))
    minibatch = next(rollout.create_batch(0.9, 0.9).iter_minibatches(2))
    ratios = compute_probability_ratios(agent, minibatch, replay_rollout(agent, minibatch).action_means)
    assert (ratios - 1).abs().max() < 0.05

    optimizer = torch.optim.Adam(discriminator.parameters())
    metrics = update_discriminator(discriminator, optimizer, agent, rollout, rollout, False)
    assert metrics["loss/discriminator"] == pytest.approx(2 * np.log(2), abs=0.05)
