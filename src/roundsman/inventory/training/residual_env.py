"""The environment of the `guided` method: whole Pilots, whose planner's command the policy corrects."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.errors import InputError
from roundsman.inventory.navigation.pilot import Pilot
from roundsman.inventory.policy.velocity_controller import PolicyController
from roundsman.inventory.sim.config import (
    DEFAULT_TIME_LIMIT,
    FIRST_TRAINING_SEED,
    PROCEDURAL_STORES,
    ScenarioConfig,
)
from roundsman.inventory.sim.episode import Episode
from roundsman.inventory.sim.reward import compute_reward, create_reward_config
from roundsman.storage.config_loader import merge_config

MAX_SAMPLING_ATTEMPTS = 20  # to sample a valid robot that can read a tag in the store


class RobotScaleRanges(NamedTuple):
    """For each randomized setting of the robot, the range of a uniform factor on its configured value."""

    radius: tuple[float, float] = (0.7, 1.15)
    max_speed: tuple[float, float] = (0.6, 2.0)
    max_turn: tuple[float, float] = (0.7, 1.5)
    read_range: tuple[float, float] = (0.6, 1.6)


class ResidualEnvConfig(NamedTuple):
    control_rate: float = 10.0  # Hz
    area_range: tuple[float, float] = (100.0, 600.0)  # m², of procedural stores with no configured area
    robot_scale_ranges: RobotScaleRanges = RobotScaleRanges()
    total_tag_reward: float = 10.0  # for reading all tags of a store, whatever their number


class _ResidualEpisode:
    """One episode. It terminates when 99% of the tags are read, or when the Pilot stops."""

    def __init__(
        self, scenario: ScenarioConfig, seed: int, config: ResidualEnvConfig, has_routes: bool
    ) -> None:
        self._episode = Episode(scenario.without_overhangs(), seed)
        self._controller = PolicyController(scenario.robot, None, has_routes)
        reward_config = create_reward_config(scenario.reward, self._episode.tags_total)
        tag_reward = config.total_tag_reward / self._episode.tags_total
        self._reward_config = reward_config._replace(tag_reward=tag_reward)
        pilot = Pilot(scenario.robot, self._controller)
        self._control_steps = self._episode.run(pilot, config.control_rate, DEFAULT_TIME_LIMIT)
        next(self._control_steps)  # produces the first observation

    @property
    def is_success(self) -> bool:
        return self._episode.t99 is not None

    @property
    def collision_count(self) -> int:
        return self._episode.collisions

    @property
    def observation(self) -> dict[str, FloatArray]:
        return {name: batch[0] for name, batch in self._controller.observer.observation.to_dict().items()}

    def step(self, action: FloatArray) -> tuple[float, bool, bool]:
        """Apply `action` until the next decision. Return the reward, `terminated` and `truncated`."""
        episode = self._episode
        previous_tag_count = episode.tags_read
        previous_collision_count = episode.collisions
        self._controller.action = (float(action[0]), float(action[1]))
        has_stopped = not self._advance_to_next_decision()
        reward = compute_reward(
            episode.tags_read - previous_tag_count,
            episode.collisions - previous_collision_count,
            self.is_success,
            self._reward_config,
        )
        truncated = has_stopped and episode.elapsed_time >= DEFAULT_TIME_LIMIT
        terminated = self.is_success or (has_stopped and not truncated)
        return reward, terminated, truncated

    def _advance_to_next_decision(self) -> bool:
        """Run control steps until the policy has a new observation. Return False if the run ends first."""
        previous_decision_count = self._controller.decision_count
        return any(self._controller.decision_count > previous_decision_count for _ in self._control_steps)


class ResidualEnv(VectorEnv[dict[str, FloatArray], FloatArray, Any]):
    """Samples a new store and robot for each episode. Implements only what `RolloutCollector` uses."""

    def __init__(
        self,
        num_envs: int,
        scenario: ScenarioConfig,
        config: ResidualEnvConfig = ResidualEnvConfig(),
        has_routes: bool = False,
    ) -> None:
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": AutoresetMode.SAME_STEP}
        self._scenario = scenario
        self._config = config
        self._has_routes = has_routes

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, FloatArray], dict[str, Any]]:
        self._rng = np.random.default_rng(seed)
        self._episodes = [self._create_episode() for _ in range(self.num_envs)]
        return self._get_observations(), {}

    def step(
        self, actions: FloatArray
    ) -> tuple[dict[str, FloatArray], FloatArray, BoolArray, BoolArray, dict[str, Any]]:
        episodes = self._episodes
        results = [episode.step(action) for episode, action in zip(episodes, actions, strict=True)]
        rewards, terminated, truncated = map(np.array, zip(*results, strict=True))
        infos = {
            "final_obs": [episode.observation for episode in episodes],
            "final_info": {
                "is_success": [episode.is_success for episode in episodes],
                "collisions": [episode.collision_count for episode in episodes],
            },
        }
        for env_index in np.flatnonzero(terminated | truncated):
            episodes[env_index] = self._create_episode()
        return self._get_observations(), rewards, terminated, truncated, infos

    def _get_observations(self) -> dict[str, FloatArray]:
        observations = [episode.observation for episode in self._episodes]
        return {
            name: np.stack([observation[name] for observation in observations]) for name in observations[0]
        }

    def _create_episode(self) -> _ResidualEpisode:
        for _ in range(MAX_SAMPLING_ATTEMPTS):
            values = merge_config(self._scenario.model_dump(), self._sample_overrides())
            seed = int(self._rng.integers(FIRST_TRAINING_SEED, 2**63))
            try:
                return _ResidualEpisode(
                    ScenarioConfig.model_validate(values), seed, self._config, self._has_routes
                )
            except ValueError:  # the robot exceeds a limit of the settings, or fits nowhere in the store
                continue
        robot = self._scenario.robot
        raise InputError(
            f"{self._scenario.store.name}: none of {MAX_SAMPLING_ATTEMPTS} sampled robots can read a tag. "
            f"Check radius = {robot.radius} and read_range = {robot.read_range}."
        )

    def _sample_overrides(self) -> dict[str, dict[str, Any]]:
        """Sample the robot's settings and, for a procedural store, its kind and area."""
        robot_overrides = {
            key: getattr(self._scenario.robot, key) * self._rng.uniform(*scale_range)
            for key, scale_range in self._config.robot_scale_ranges._asdict().items()
        }
        store = self._scenario.store
        if store.name not in PROCEDURAL_STORES:
            return {"robot": robot_overrides}
        store_name = str(self._rng.choice(PROCEDURAL_STORES))
        area = store.area or self._rng.uniform(*self._config.area_range)
        return {"robot": robot_overrides, "store": {"name": store_name, "area": area}}
