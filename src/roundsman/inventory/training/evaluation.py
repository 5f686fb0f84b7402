"""Evaluation of an agent on the paper's task, with all episodes stepped as one batch."""

from typing import NamedTuple

import numpy as np
import torch

from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.inventory.policy.observation import allocate_observation
from roundsman.inventory.sim.batch import MAX_COLLISIONS, EpisodeBatch
from roundsman.inventory.sim.config import PAPER_TIME_LIMIT, ScenarioConfig
from roundsman.inventory.sim.store_sampler import StoreSource
from roundsman.inventory.training.networks import ACTION_SIZE, ActorCritic


class EvaluationResult(NamedTuple):
    """One element for each episode."""

    is_success: BoolArray  # every tag was read, with fewer than MAX_COLLISIONS collisions
    step_counts: IntArray
    collision_counts: IntArray
    unread_fractions: FloatArray


@torch.no_grad()
def evaluate_policy(agent: ActorCritic, scenario: ScenarioConfig, seeds: range) -> EvaluationResult:
    """Run one episode for each of `seeds` with the agent's mean actions, with no planner or safety filter."""
    episode_count = len(seeds)
    device = agent.device
    has_routes = agent.hyperparameters.routes
    batch = EpisodeBatch([StoreSource(scenario)], episode_count, PAPER_TIME_LIMIT, 1, has_routes)
    observation = allocate_observation(episode_count, has_routes)
    for env_index, seed in enumerate(seeds):
        batch.reset_env(env_index, seed, observation)

    hidden_state = agent.lstm.create_initial_state(episode_count)
    actions = np.zeros((episode_count, ACTION_SIZE))
    step_counts = np.zeros(episode_count, np.int64)
    read_tag_counts = np.zeros(episode_count, np.int64)
    collision_counts = np.zeros(episode_count, np.int64)
    active_indices = np.arange(episode_count)
    while len(active_indices):
        inputs = agent.pack_observation(
            {name: array[active_indices] for name, array in observation.to_dict().items()}
        )
        episode_starts = torch.zeros(1, len(active_indices), dtype=torch.bool, device=device)
        output = agent(inputs, hidden_state[active_indices], episode_starts)
        hidden_state[active_indices] = output.hidden_state
        actions[active_indices] = output.action_means[0].clamp(-1, 1).cpu().numpy()
        result = batch.step(actions, active_indices)
        observation = result.observation
        step_counts[active_indices] += 1
        read_tag_counts[active_indices] = result.tags_read[active_indices]
        collision_counts[active_indices] = result.collisions[active_indices]
        dones = result.terminated | result.truncated
        active_indices = active_indices[~dones[active_indices]]
    batch.close()

    unread_fractions = 1 - read_tag_counts / [len(store.tags) for store in batch.stores.values()]
    is_success = (unread_fractions == 0) & (collision_counts < MAX_COLLISIONS)
    return EvaluationResult(is_success, step_counts, collision_counts, unread_fractions)
