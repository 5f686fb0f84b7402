"""The aggregated dataset of DAgger: short labeled sequences, each with the LSTM state at its start."""

import math

import torch

from roundsman.inventory.training.rollout import Minibatch


class ReplayBuffer:
    """Keeps the latest `capacity` steps, in sequences of at most `max_sequence_length` steps."""

    def __init__(self, capacity: int, max_sequence_length: int) -> None:
        self._capacity = capacity
        self._max_sequence_length = max_sequence_length
        self._storage: Minibatch | None = None
        self._added_count = 0  # sequences

    def add(self, batch: Minibatch) -> None:
        """Split the sequences of `batch` into short ones, and store them."""
        length = math.gcd(len(batch.observations), self._max_sequence_length)
        batch = Minibatch(
            *(tensor.unflatten(0, (-1, length)).movedim(0, 1).flatten(1, 2) for tensor in batch)
        )
        if self._storage is None:
            slot_count = max(self._capacity // length, batch.sequence_count)
            self._storage = Minibatch(
                *(tensor.new_empty(length, slot_count, *tensor.shape[2:]) for tensor in batch)
            )
        slots = torch.arange(batch.sequence_count, device=batch.observations.device) + self._added_count
        for stored, tensor in zip(self._storage, batch, strict=True):
            stored[:, slots % self._storage.sequence_count] = tensor
        self._added_count += batch.sequence_count

    def sample(self, step_count: int) -> Minibatch:
        """Return random sequences with about `step_count` steps in all."""
        assert self._storage is not None
        observations = self._storage.observations
        stored_count = min(self._added_count, self._storage.sequence_count)
        sequence_count = math.ceil(step_count / len(observations))
        return self._storage.select(
            torch.randint(stored_count, (sequence_count,), device=observations.device)
        )
