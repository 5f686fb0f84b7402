"""The reinforcement learning task, stepped for many environments in parallel threads."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import numba
import numpy as np

from roundsman.core.jit import allocating_kernel, inline_kernel
from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.inventory.mapping.coverage import CoverageStencil, create_coverage_stencil
from roundsman.inventory.mapping.grid import MapLayers, create_maps
from roundsman.inventory.mapping.mapper import update_maps
from roundsman.inventory.policy.observation import (
    BLOCK_SIZES,
    DECISION_PERIOD,
    OBSERVATION_RESOLUTION,
    Observation,
    allocate_observation,
    encode_observation,
)
from roundsman.inventory.policy.route_observer import RouteObserver
from roundsman.inventory.sim.config import RandomStream
from roundsman.inventory.sim.reward import RewardConfig, compute_reward, create_reward_config
from roundsman.inventory.sim.store_sampler import StoreSource, sample_store
from roundsman.inventory.sim.stores.store import Store
from roundsman.inventory.sim.world import TIME_TOLERANCE, World, create_world, get_reported_pose, step_world

MAX_COLLISIONS = 20  # the SRRL paper's limit, at which an episode fails
MIN_ENVS_PER_THREAD = 16  # with fewer, dispatching to a thread costs more than it saves
MAP_MARGIN = 1.0  # m around the store


class EpisodeState(NamedTuple):
    """The world of one episode and the maps that its robot has built."""

    world: World
    maps: MapLayers
    stencil: CoverageStencil
    reward_config: RewardConfig


class StepResult(NamedTuple):
    """The results of one step. The first axis of each array is the environment index."""

    observation: Observation
    reward: FloatArray
    terminated: BoolArray
    truncated: BoolArray
    new_tag_counts: IntArray
    tags_read: IntArray  # since the reset
    collisions: IntArray  # since the reset


def allocate_step_result(env_count: int, has_routes: bool) -> StepResult:
    return StepResult(
        observation=allocate_observation(env_count, has_routes),
        reward=np.zeros(env_count),
        terminated=np.zeros(env_count, np.bool_),
        truncated=np.zeros(env_count, np.bool_),
        new_tag_counts=np.zeros(env_count, np.int64),
        tags_read=np.zeros(env_count, np.int64),
        collisions=np.zeros(env_count, np.int64),
    )


class EpisodeBatch:
    """Independent episodes in the stores of `sources`, each truncated at `time_limit` seconds.

    Call `reset_env` for every environment before `step`. `stores` and `episodes` are keyed by its index,
    and so is `route_observers`, which is empty without `has_routes`.
    """

    def __init__(
        self,
        sources: Sequence[StoreSource],
        env_count: int,
        time_limit: float,
        thread_count: int,
        has_routes: bool = False,
    ) -> None:
        self.has_routes = has_routes
        self.route_observers: dict[int, RouteObserver] = {}
        self._sources = sources
        self.stores: dict[int, Store] = {}
        self.episodes: dict[int, EpisodeState] = {}
        self._typed_episodes: Any = None  # the same episodes in a numba.typed.List
        self._env_count = env_count
        self._time_limit = time_limit
        thread_count = max(1, min(thread_count, env_count // MIN_ENVS_PER_THREAD))
        boundaries = [env_count * thread // thread_count for thread in range(thread_count + 1)]
        self._env_ranges = list(pairwise(boundaries))
        self._executor = ThreadPoolExecutor(thread_count)

    def reset_env(self, env_index: int, seed: int, observation: Observation) -> None:
        """Start an episode in the store of `seed`, and write row `env_index` of `observation`."""
        scenario, store = sample_store(self._sources, seed)
        episode = EpisodeState(
            world=create_world(scenario, store, seed),
            maps=_create_store_maps(store, seed),
            stencil=create_coverage_stencil(scenario.robot, OBSERVATION_RESOLUTION),
            reward_config=create_reward_config(scenario.reward, len(store.tags)),
        )
        self.stores[env_index] = store
        self.episodes[env_index] = episode
        if self._typed_episodes is None:
            self._typed_episodes = _create_typed_list(episode, self._env_count)
        _start_episode(self._typed_episodes, env_index, episode, observation)
        if self.has_routes:
            self.route_observers[env_index] = RouteObserver(
                episode.maps, episode.stencil, episode.world.limits
            )
            self._observe_routes(env_index, 0, observation)

    def step(self, actions: FloatArray, env_indices: IntArray | None = None) -> StepResult:
        """Apply `actions` (env_count, 2), as fractions of the velocity limits, for one decision period.

        If `env_indices` is given, only those environments are stepped; the result's other rows are undefined.
        """
        if env_indices is None:
            env_indices = np.arange(len(actions))
        result = allocate_step_result(len(actions), self.has_routes)
        step_envs = partial(self._step_envs, actions, result)
        first_indices, *other_indices = (env_indices[start:stop] for start, stop in self._env_ranges)
        other_results = self._executor.map(step_envs, other_indices)
        step_envs(first_indices)
        list(other_results)
        return result

    def close(self) -> None:
        """Stop the worker threads."""
        self._executor.shutdown()

    def _step_envs(self, actions: FloatArray, result: StepResult, env_indices: IntArray) -> None:
        _step_episodes(self._typed_episodes, env_indices, actions, self._time_limit, result)
        if self.has_routes:
            for env_index in env_indices.tolist():
                self._observe_routes(env_index, int(result.new_tag_counts[env_index]), result.observation)

    def _observe_routes(self, env_index: int, new_tag_count: int, observation: Observation) -> None:
        world, maps, _, _ = self.episodes[env_index]
        observer = self.route_observers[env_index]
        routes = observation.routes[env_index]
        observer.update(routes, maps, get_reported_pose(world), world.lidar.scan, new_tag_count)
        observer.repeat_passes_if_idle()


def _create_store_maps(store: Store, seed: int) -> MapLayers:
    """Return empty maps that contain `store`."""
    lower_corner, upper_corner = store.bounds
    # A real robot's grid has an arbitrary offset from the walls, so the origin is randomized.
    rng = np.random.default_rng([seed, RandomStream.MAP_ORIGIN])
    origin = lower_corner - MAP_MARGIN - rng.random(2) * BLOCK_SIZES.max() * OBSERVATION_RESOLUTION
    return create_maps(OBSERVATION_RESOLUTION, tuple(origin), tuple(upper_corner + MAP_MARGIN), BLOCK_SIZES)


# Only cached kernels access the typed list: called from Python, its methods are recompiled in every process.
@allocating_kernel
def _create_typed_list(episode: EpisodeState, length: int) -> Any:
    episodes = numba.typed.List()
    for _ in range(length):
        episodes.append(episode)
    return episodes


@allocating_kernel
def _start_episode(episodes: Any, env_index: int, episode: EpisodeState, observation: Observation) -> None:
    episodes[env_index] = episode
    _update_observation(episode, env_index, (0.0, 0.0), 0, observation)


@allocating_kernel
def _step_episodes(
    episodes: Any,
    env_indices: IntArray,
    actions: FloatArray,
    time_limit: float,
    result: StepResult,
) -> None:
    for env_index in env_indices:
        action = (actions[env_index, 0], actions[env_index, 1])
        _step_episode(episodes[env_index], env_index, action, time_limit, result)


@inline_kernel
def _step_episode(
    episode: EpisodeState,
    env_index: int,
    action: tuple[float, float],
    time_limit: float,
    result: StepResult,
) -> None:
    world = episode.world
    state = world.state[0]
    previous_tag_count = state["tags_read"]
    previous_collision_count = state["collisions"]
    step_world(world, action[0] * world.limits.max_speed, action[1] * world.limits.max_turn, DECISION_PERIOD)
    new_tag_count = state["tags_read"] - previous_tag_count
    new_collision_count = state["collisions"] - previous_collision_count
    _update_observation(episode, env_index, action, new_tag_count, result.observation)

    is_failure = state["collisions"] >= MAX_COLLISIONS
    is_success = state["tags_read"] == len(world.first_read_times) and not is_failure
    is_terminated = is_success or is_failure
    result.reward[env_index] = compute_reward(
        new_tag_count, new_collision_count, is_success, episode.reward_config
    )
    result.terminated[env_index] = is_terminated
    result.truncated[env_index] = not is_terminated and state["t"] > time_limit - TIME_TOLERANCE
    result.new_tag_counts[env_index] = new_tag_count
    result.tags_read[env_index] = state["tags_read"]
    result.collisions[env_index] = state["collisions"]


@inline_kernel
def _update_observation(
    episode: EpisodeState,
    env_index: int,
    action: tuple[float, float],
    new_tag_count: int,
    observation: Observation,
) -> None:
    """Integrate the latest scan into the maps, and encode row `env_index` of `observation`."""
    world, maps, stencil, _ = episode
    pose = get_reported_pose(world)
    scan = world.lidar.scan
    update_maps(maps, stencil, pose, scan, world.limits)
    encode_observation(observation, env_index, maps, pose, scan, world.limits, action, new_tag_count)
