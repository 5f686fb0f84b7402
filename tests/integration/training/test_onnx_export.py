import numpy as np
import pytest
import torch
from support.training import create_randomized_agent, create_store_env

from roundsman.inventory.policy.observation import allocate_observation
from roundsman.inventory.policy.onnx_policy import Policy
from roundsman.inventory.training.onnx_export import export_policy
from roundsman.inventory.training.stored_runs import load_agent


@pytest.mark.parametrize(
    ("hyperparameters", "output_std"),
    [
        ({"encoder": "polar", "routes": True}, 0.3),
        ({"encoder": "cartesian", "maps": "occupancy", "width": 0.5, "balance_inputs": True}, 0.03),
    ],
    ids=["polar", "cartesian"],
)
def test_exported_policy_matches_torch_over_200_recurrent_steps(tmp_path, hyperparameters, output_std):
    metadata = {"steps": 7, "settings": {"training": hyperparameters}}
    torch.manual_seed(0)
    agent = create_randomized_agent(output_std, **hyperparameters)
    export_policy(agent, tmp_path / "policy.onnx", metadata)
    restored_agent = load_agent(tmp_path / "policy.onnx")
    torch.testing.assert_close(restored_agent.actor.state_dict(), agent.actor.state_dict())
    policy = Policy(tmp_path / "policy.onnx")
    env = create_store_env(1)
    observation, _ = env.reset(seed=0)
    hidden_state = agent.lstm.create_initial_state(1)
    actions = []
    for _ in range(200):
        with torch.no_grad():
            output = restored_agent(
                agent.pack_observation(observation), hidden_state, torch.zeros(1, 1, dtype=torch.bool)
            )
        hidden_state = output.hidden_state
        inputs = {name: observation[name] for name in agent.observation_shapes}
        actions.append(policy.compute_action(allocate_observation(1)._replace(**inputs)))
        np.testing.assert_allclose(actions[-1], output.action_means[0, 0].clamp(-1, 1), atol=1e-5)
        observation, *_ = env.step([[0.8, 0.3]])
    assert np.std(actions, axis=0).min() > 0.01
    assert policy.description["training"] == metadata
