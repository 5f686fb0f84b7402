import dataclasses

import torch
from support.training import create_cue_env, create_randomized_agent, create_store_env

from roundsman.inventory.training.networks import ActorCritic
from roundsman.inventory.training.rollout import RolloutCollector


def create_column(*values):
    return torch.tensor(values)[:, None]


def test_compute_returns_matches_hand_computation_and_stops_at_episode_end():
    rollout = dataclasses.replace(
        RolloutCollector(create_cue_env(1), ActorCritic(), seed=0).collect_rollouts(4),
        rewards=create_column(1.0, 2.0, 100.0, 4.0),
        values=create_column(1.0, 2.0, 3.0, 4.0),
        next_values=create_column(2.0, 0.0, 4.0, 6.0),
        dones=create_column(False, True, False, False),
    )
    returns, advantages = rollout.compute_returns(gamma=0.5, gae_lambda=0.5)
    assert advantages.flatten().tolist() == [1.0, 0.0, 99.75, 3.0]
    assert returns.flatten().tolist() == [2.0, 2.0, 102.75, 7.0]


def test_truncated_episode_bootstraps_from_final_observation():
    agent = create_randomized_agent()
    torch.manual_seed(1)
    truncated = RolloutCollector(create_store_env(3, time_limit=2), agent, seed=7).collect_rollouts(6)
    torch.manual_seed(1)
    continued = RolloutCollector(create_store_env(3), agent, seed=7).collect_rollouts(6)
    assert truncated.dones[3].all()
    assert truncated.episode_starts[4].all()
    assert not continued.dones.any()
    torch.testing.assert_close(truncated.next_values[3], continued.values[4])
    assert not torch.allclose(truncated.next_values[3], truncated.values[4])


def test_terminated_episode_has_zero_next_value():
    rollout = RolloutCollector(create_cue_env(3), create_randomized_agent(), seed=0).collect_rollouts(6)
    assert rollout.dones[3].all()
    assert not rollout.next_values[3].any()
