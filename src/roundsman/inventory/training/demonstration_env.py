"""Recorded demonstrations as a dataset, and as an environment that replays it."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.errors import InputError
from roundsman.inventory.policy.observation import DECISION_PERIOD, Observation, allocate_observation
from roundsman.inventory.policy.observer import Observer
from roundsman.inventory.recording.demonstrations import (
    Demonstration,
    find_demonstration_files,
    load_demonstration,
)
from roundsman.inventory.sim.config import RewardSettings
from roundsman.inventory.sim.reward import compute_reward, create_reward_config

MAX_DATASET_HOURS = 30  # one hour takes 70 MB of memory


class DemonstrationDataset(NamedTuple):
    """Concatenated episodes, with one row for each decision of a policy. The maps are float16."""

    occupancy: FloatArray
    radio: FloatArray
    sensors: FloatArray
    routes: FloatArray  # empty unless requested
    actions: FloatArray  # the mean command until the next decision, as fractions of the robot's limits
    rewards: FloatArray
    dones: BoolArray


def load_demonstration_dataset(
    source_path: Path, reward: RewardSettings = RewardSettings(), has_routes: bool = False
) -> DemonstrationDataset:
    """Load one demonstration file, or all that are in a directory."""
    episodes = []
    total_duration = 0.0
    for path in find_demonstration_files(source_path):
        demonstration = load_demonstration(path)
        total_duration += demonstration.t[-1] - demonstration.t[0]
        if total_duration > MAX_DATASET_HOURS * 3600:
            raise InputError(
                f"{source_path}: more than {MAX_DATASET_HOURS} hours of demonstrations. Use fewer."
            )
        episodes.append(_convert_demonstration(demonstration, reward, has_routes))
    return DemonstrationDataset(*map(np.concatenate, zip(*episodes, strict=True)))


def _convert_demonstration(
    demonstration: Demonstration, reward: RewardSettings, has_routes: bool
) -> DemonstrationDataset:
    """Resample a demonstration at the policy's decision period, and compute observations and rewards."""
    period_indices = (demonstration.t - demonstration.t[0] + 1e-6) // DECISION_PERIOD
    _, decision_rows = np.unique(period_indices, return_index=True)
    decision_count = len(decision_rows)
    actions = _compute_mean_actions(demonstration, decision_rows)

    read_rows, read_tag_indices = demonstration.reads.T[:2]
    _, first_read_indices = np.unique(read_tag_indices, return_index=True)
    # Element i counts the tags first read between decisions i - 1 and i. The last follows the last decision.
    new_tag_counts = np.bincount(
        np.searchsorted(decision_rows, read_rows[first_read_indices]), minlength=decision_count + 1
    )

    observations = _encode_observations(demonstration, decision_rows, actions, new_tag_counts, has_routes)
    dones = np.arange(decision_count) == decision_count - 1
    is_success = len(first_read_indices) == demonstration.metadata.tags_total
    return DemonstrationDataset(
        occupancy=observations.occupancy.astype(np.float16),
        radio=observations.radio.astype(np.float16),
        sensors=observations.sensors,
        routes=observations.routes.astype(np.float16),
        actions=actions,
        rewards=compute_reward(
            new_tag_counts[1:],
            0,
            dones & is_success,
            create_reward_config(reward, demonstration.metadata.tags_total),
        ),
        dones=dones,
    )


def _compute_mean_actions(demonstration: Demonstration, decision_rows: IntArray) -> FloatArray:
    robot = demonstration.metadata.robot
    row_counts = np.diff(decision_rows, append=len(demonstration.t))
    mean_commands = np.add.reduceat(demonstration.commands, decision_rows) / row_counts[:, None]
    actions: FloatArray = mean_commands / (robot.max_speed, robot.max_turn)
    return actions.clip(-1, 1).astype(np.float32)


def _encode_observations(
    demonstration: Demonstration,
    decision_rows: IntArray,
    actions: FloatArray,
    new_tag_counts: IntArray,
    has_routes: bool,
) -> Observation:
    """Replay the scans through a mapper, and return what a policy would have observed at each decision."""
    observer = Observer(demonstration.metadata.robot, has_routes)
    observations = allocate_observation(len(decision_rows), has_routes)
    previous_action = (0.0, 0.0)
    for step, row in enumerate(decision_rows):
        pose = tuple(demonstration.poses[row].tolist())
        observer.update(pose, demonstration.get_scan(row), previous_action, int(new_tag_counts[step]))
        for array, (values,) in zip(observations, observer.observation, strict=True):
            array[step] = values
        previous_action = tuple(actions[step].tolist())
    return observations


class DemonstrationEnv(VectorEnv[Any, Any, Any]):
    """Replays a dataset cyclically, each environment from a random row. Actions are ignored."""

    def __init__(self, dataset: DemonstrationDataset, num_envs: int) -> None:
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self._dataset = dataset
        self._rows = np.zeros(num_envs, np.int64)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, FloatArray], dict[str, Any]]:
        self._rows = np.random.default_rng(seed).integers(len(self._dataset.dones), size=self.num_envs)
        return self._get_observations(), {}

    def step(
        self, actions: FloatArray
    ) -> tuple[dict[str, FloatArray], FloatArray, BoolArray, BoolArray, dict[str, Any]]:
        rewards = self._dataset.rewards[self._rows]
        terminated = self._dataset.dones[self._rows]
        truncated = np.zeros_like(terminated)
        self._rows = (self._rows + 1) % len(self._dataset.dones)
        return self._get_observations(), rewards, terminated, truncated, {"final_info": {}}

    def get_expert_labels(self) -> FloatArray:
        """Return the recorded actions as an `Expert` does. Recordings have no path bearing."""
        bearings = np.full(self.num_envs, np.nan, np.float32)
        return np.column_stack([self._dataset.actions[self._rows], bearings])

    def _get_observations(self) -> dict[str, FloatArray]:
        return {name: getattr(self._dataset, name)[self._rows] for name in Observation._fields}
