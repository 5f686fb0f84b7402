import torch
from support.training import create_randomized_agent, create_store_env, replay_rollout

from roundsman.inventory.training.algorithms.ppo import compute_probability_ratios
from roundsman.inventory.training.rollout import RolloutCollector


def test_probability_ratio_is_one_before_first_update():
    agent = create_randomized_agent()
    collector = RolloutCollector(create_store_env(6, time_limit=3.5), agent, seed=0)
    collector.collect_rollouts(10)
    rollout = collector.collect_rollouts(10)
    assert rollout.episode_starts[1:].any()
    assert rollout.hidden_states.any()
    for minibatch in rollout.create_batch(0.9, 0.9).iter_minibatches(4):
        output = replay_rollout(agent, minibatch)
        ratios = compute_probability_ratios(agent, minibatch, output.action_means)
        torch.testing.assert_close(ratios, torch.ones_like(output.values), atol=1e-4, rtol=0)
    torch.testing.assert_close(replay_rollout(agent, rollout).values, rollout.values)
