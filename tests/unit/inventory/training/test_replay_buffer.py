import torch

from roundsman.inventory.training.replay_buffer import ReplayBuffer
from roundsman.inventory.training.rollout import Minibatch


def test_samples_are_consecutive_steps_of_the_latest_rollouts():
    buffer = ReplayBuffer(capacity=48, max_sequence_length=4)
    for rollout_index in range(5):
        step_ids = 1000 * rollout_index + 100 * torch.arange(3) + torch.arange(8)[:, None]
        buffer.add(Minibatch(*[step_ids] * len(Minibatch._fields)))
    sample = buffer.sample(4000)
    assert sample.observations.shape == (4, 1000)
    assert (sample.observations.diff(dim=0) == 1).all()
    assert (sample.observations // 1000).unique().tolist() == [3, 4]
    assert len(sample.observations.unique()) == 48
    assert torch.equal(sample.observations, sample.hidden_states)
