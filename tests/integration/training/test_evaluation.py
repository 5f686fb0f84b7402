import torch

from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.training.evaluation import evaluate_policy
from roundsman.inventory.training.networks import ActorCritic


def test_episode_result_is_independent_of_other_episodes_in_batch():
    scenario = ScenarioConfig.model_validate({"store": {"name": "paper-simple", "racks": 60}})
    agent = ActorCritic()
    agent.actor[-1].weight.data.zero_()
    agent.actor[-1].bias.data = torch.tensor([1.0, 0.02])  # drives into the nearest obstacle
    batch_result = evaluate_policy(agent, scenario, range(3))
    single_result = evaluate_policy(agent, scenario, range(2, 3))
    assert [values[2] for values in batch_result] == [values[0] for values in single_result]
    assert len(set(batch_result.step_counts)) == 3
    assert (batch_result.collision_counts == 20).all()
    assert not batch_result.is_success.any()
