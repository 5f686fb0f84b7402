"""The Gymnasium environment `roundsman/Inventory-v0`, single and vectorized."""

import os
from collections.abc import Collection, Sequence
from typing import Any, ClassVar

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.utils import seeding
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from roundsman.core.parallel import get_cpu_count
from roundsman.core.typing import BoolArray, FloatArray
from roundsman.errors import InputError
from roundsman.inventory.policy.observation import DECISION_PERIOD, get_observation_shapes
from roundsman.inventory.sim.batch import MAX_COLLISIONS, EpisodeBatch, StepResult, allocate_step_result
from roundsman.inventory.sim.config import FIRST_TRAINING_SEED, ScenarioConfig
from roundsman.inventory.sim.episode_info import INFO_GETTERS
from roundsman.inventory.sim.render import render_episode
from roundsman.inventory.sim.store_sampler import StoreBuilder, StoreSource
from roundsman.storage.config_loader import merge_config, validate_model

type ObservationDict = dict[str, FloatArray]
type StoreArgument = str | os.PathLike[str] | dict[str, Any] | StoreBuilder
type Info = dict[str, Any]

METADATA: dict[str, Any] = {"render_modes": ["rgb_array"], "render_fps": round(1 / DECISION_PERIOD)}


class InventoryVectorEnv(VectorEnv[ObservationDict, FloatArray, Any]):
    """Many simulated robots, each of which must read all tags of its own store.

    `settings` takes the tables of a settings file. `store`, `racks` and `beams` override `store.name`,
    `store.racks` and `lidar.beams` in it. `store` may also be a dictionary of tables, a function from a
    random generator to a store, or a list of any of these. `info_keys` adds to the infos, and
    `routes` adds the observation of that name.
    `time_limit` is in seconds; `max_episode_steps` overrides it.
    After `reset(seed=s)`, environment i equals a single environment after `reset(seed=s + i)`.
    """

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}

    def __init__(
        self,
        num_envs: int = 1,
        store: StoreArgument | Sequence[StoreArgument] | None = None,
        racks: int | None = None,
        beams: int | None = None,
        settings: dict[str, Any] | None = None,
        time_limit: float | None = None,
        max_episode_steps: int | None = None,
        threads: int | None = None,
        autoreset_mode: str | AutoresetMode = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        info_keys: Collection[str] = (),
        routes: bool = False,
    ) -> None:
        if num_envs < 1:
            raise InputError(f"num_envs must be at least 1; got {num_envs}.")
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode must be 'rgb_array' or None; got {render_mode!r}.")
        if unknown_keys := set(info_keys) - INFO_GETTERS.keys():
            raise InputError(f"info_keys has {min(unknown_keys)!r}; expected {', '.join(INFO_GETTERS)}.")
        self._info_keys = tuple(info_keys)
        stores = store if isinstance(store, list | tuple) else [store]
        sources = [_create_source(settings or {}, entry, racks, beams) for entry in stores or [None]]
        if max_episode_steps is not None:
            time_limit = max_episode_steps * DECISION_PERIOD
        elif time_limit is None:
            time_limit = max(source.scenario.time_limit for source in sources)
        self.num_envs = num_envs
        self.render_mode = render_mode
        self._autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = METADATA | {"autoreset_mode": self._autoreset_mode}

        self.single_observation_space = spaces.Dict(
            {
                name: spaces.Box(0.0, 1.0, shape, np.float32)
                for name, shape in get_observation_shapes(routes).items()
            }
        )
        self.single_action_space = spaces.Box(-1.0, 1.0, (2,), np.float32)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)

        self.batch = EpisodeBatch(sources, num_envs, float(time_limit), threads or get_cpu_count(), routes)
        self.seed_generators = [seeding.np_random()[0] for _ in range(num_envs)]
        self._tags_total = np.zeros(num_envs, np.int64)
        self._last_result = allocate_step_result(num_envs, routes)

    def reset(
        self, *, seed: int | list[int | None] | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ObservationDict, Info]:
        """Reset all environments or, after the first call, those in `options["reset_mask"]`."""
        reset_mask = np.ones(self.num_envs, np.bool_)
        if self.batch.episodes and options:
            reset_mask = options.get("reset_mask", reset_mask)
        result = allocate_step_result(self.num_envs, self.batch.has_routes)
        _copy_rows(self._last_result, result, ~reset_mask)
        for env_index in np.flatnonzero(reset_mask).tolist():
            env_seed = _get_env_seed(seed, env_index)
            if env_seed is not None:
                self.seed_generators[env_index] = seeding.np_random(env_seed)[0]
            self._reset_env(env_index, result)
        self._last_result = result
        return result.observation.to_dict(), self._build_infos(result)

    def step(self, actions: FloatArray) -> tuple[ObservationDict, FloatArray, BoolArray, BoolArray, Info]:
        """Apply `actions` (num_envs, 2): linear and angular velocity as fractions of their limits."""
        if not self.batch.episodes:
            raise gymnasium.error.ResetNeeded("Call reset() before step().")
        actions = np.ascontiguousarray(actions, np.float64)
        if actions.shape != (self.num_envs, 2) or not np.isfinite(actions).all():
            raise InputError(f"actions must be {self.num_envs} pairs of finite numbers; got {actions!r}.")
        result = self.batch.step(actions.clip(-1.0, 1.0))
        final_infos: Info = {}
        if self._autoreset_mode == AutoresetMode.NEXT_STEP:
            self._reset_previously_ended_envs(result)
        elif self._autoreset_mode == AutoresetMode.SAME_STEP:
            final_infos = self._reset_ended_envs(result)
        self._last_result = result
        return (
            result.observation.to_dict(),
            result.reward,
            result.terminated.copy(),
            result.truncated.copy(),
            self._build_infos(result) | final_infos,
        )

    def render(self) -> tuple[Any, ...] | None:
        """Return an RGB image of each environment, or None if `render_mode` is None."""
        if self.render_mode is None:
            return None
        return tuple(
            render_episode(self.batch.stores[env_index], self.batch.episodes[env_index])
            for env_index in range(self.num_envs)
        )

    def close_extras(self, **kwargs: Any) -> None:
        self.batch.close()

    def _reset_previously_ended_envs(self, result: StepResult) -> None:
        """Reset the episodes that ended in the previous step, and discard their rows of `result`."""
        had_ended = self._last_result.terminated | self._last_result.truncated
        for env_index in np.flatnonzero(had_ended).tolist():
            result.reward[env_index] = 0.0
            result.terminated[env_index] = False
            result.truncated[env_index] = False
            self._reset_env(env_index, result)

    def _reset_ended_envs(self, result: StepResult) -> Info:
        """Reset the episodes that ended in this step, and return their `final_obs` and `final_info`."""
        has_ended = result.terminated | result.truncated
        if not has_ended.any():
            return {}
        final_info = self._build_infos(result, has_ended)
        final_observations = np.full(self.num_envs, None)
        for env_index in np.flatnonzero(has_ended).tolist():
            final_observations[env_index] = {
                name: rows[env_index].copy() for name, rows in result.observation.to_dict().items()
            }
            self._reset_env(env_index, result)
        return {
            "final_obs": final_observations,
            "_final_obs": has_ended,
            "final_info": final_info,
            "_final_info": has_ended,
        }

    def _reset_env(self, env_index: int, result: StepResult) -> None:
        store_seed = int(self.seed_generators[env_index].integers(FIRST_TRAINING_SEED, 2**63))
        self.batch.reset_env(env_index, store_seed, result.observation)
        self._tags_total[env_index] = len(self.batch.stores[env_index].tags)
        result.tags_read[env_index] = 0
        result.collisions[env_index] = 0

    def _build_infos(self, result: StepResult, valid_mask: BoolArray | None = None) -> Info:
        """Return Gymnasium's vector info: an array under each key, and `valid_mask` under `_key`."""
        if valid_mask is None:
            valid_mask = np.ones(self.num_envs, np.bool_)
        infos = {
            "tags_read": result.tags_read.copy(),
            "tags_total": self._tags_total.copy(),
            "collisions": result.collisions.copy(),
            "is_success": (result.tags_read == self._tags_total) & (result.collisions < MAX_COLLISIONS),
        }
        for key in self._info_keys:
            infos[key] = np.empty(self.num_envs, object)
            for env_index in np.flatnonzero(valid_mask).tolist():
                infos[key][env_index] = INFO_GETTERS[key](self.batch.episodes[env_index])
        return infos | {f"_{name}": valid_mask for name in infos}


class InventoryEnv(gymnasium.Env[ObservationDict, FloatArray]):
    """A single environment. It takes the keyword arguments of `InventoryVectorEnv`."""

    metadata: ClassVar[dict[str, Any]] = METADATA  # type: ignore[misc]

    def __init__(self, render_mode: str | None = None, **kwargs: Any) -> None:
        self._vector_env = InventoryVectorEnv(
            1, render_mode=render_mode, autoreset_mode=AutoresetMode.DISABLED, **kwargs
        )
        self.render_mode = render_mode
        self.observation_space = self._vector_env.single_observation_space
        self.action_space = self._vector_env.single_action_space

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ObservationDict, Info]:
        super().reset(seed=seed)
        self._vector_env.seed_generators[0] = self.np_random
        return _unbatch(*self._vector_env.reset())

    def step(self, action: FloatArray) -> tuple[ObservationDict, float, bool, bool, Info]:
        observations, rewards, terminated, truncated, infos = self._vector_env.step(np.asarray(action)[None])
        observation, info = _unbatch(observations, infos)
        return observation, float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info

    def render(self) -> Any:
        frames = self._vector_env.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self._vector_env.close()


def _create_source(settings: dict[str, Any], store: Any, racks: int | None, beams: int | None) -> StoreSource:
    build = store if callable(store) else None
    tables = (
        store if isinstance(store, dict) else {"store": {"name": None if build else store and str(store)}}
    )
    values: dict[str, Any] = {"store": {"name": "paper-simple"}}
    for overrides in (settings, tables, {"store": {"racks": racks}, "lidar": {"beams": beams}}):
        values = merge_config(values, overrides)
    return StoreSource(validate_model(ScenarioConfig, values, "roundsman/Inventory-v0"), build)


def _get_env_seed(seed: int | list[int | None] | None, env_index: int) -> int | None:
    if seed is None:
        return None
    return seed[env_index] if isinstance(seed, list) else int(seed) + env_index


def _copy_rows(source: StepResult, destination: StepResult, mask: BoolArray) -> None:
    source_arrays = (*source.observation, *source[1:])
    destination_arrays = (*destination.observation, *destination[1:])
    for source_array, destination_array in zip(source_arrays, destination_arrays, strict=True):
        destination_array[mask] = source_array[mask]


def _unbatch(observations: ObservationDict, infos: Info) -> tuple[ObservationDict, Info]:
    """Return the observation and the info of the only environment in a batch."""
    observation = {name: rows[0] for name, rows in observations.items()}
    info = {name: values.item(0) for name, values in infos.items() if not name.startswith("_")}
    return observation, info
