"""Simulated experts, which label the student's states for DAgger and drive the demonstrations for GAIL."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.inventory.policy.route_search import (
    RAY_BEARINGS,
    RAY_COUNT,
    SOFTMIN_LENGTH,
    TIGHT,
    WIDE,
)
from roundsman.inventory.sim.batch import EpisodeBatch
from roundsman.inventory.sim.stores.store import Store

type Expert = Callable[[], FloatArray]
"""Returns the labels for the current state of each environment, as float32 with shape (env_count, 3).

The columns are the linear action, the angular action, and the bearing in radians at which the expert's
path leaves the robot. A missing label is NaN.
"""

LABEL_SIZE = 3

_NEIGHBOR_OFFSETS = np.arange(-2, 3)  # of the rays that the best one is interpolated with


class PlannerExpertConfig(NamedTuple):
    """Penalties are meters that are added to a target's distance, in the order of the target kinds."""

    penalties: tuple[float, ...] = (2.0, 0.0, 0.0, 0.5, 30.0)
    bare_wall_penalties: tuple[float, ...] = (8.0, 0.0, 100.0, 100.0, 150.0)  # where only racks hold tags
    turn_cost_factor: float = 1.2  # a turn costs this multiple of the distance that its time would cover
    obstacle_penalty: float = 1.0  # of a ray with no free length
    obstacle_distance: float = 0.8  # m of free length at which that penalty ends
    turn_time: float = 0.65  # s in which the robot turns to the bearing
    max_driving_bearing: float = 1.3  # rad; beyond it, the robot turns in place
    full_speed_bearing: float = 0.4  # rad
    narrow_speed: float = 0.45  # m/s within the wide margin of an obstacle
    reaction_time: float = 0.6  # s
    braking_fraction: float = 0.8  # of `max_accel`


class PlannerExpert:
    """A greedy planner for a whole batch, which steers along the best ray of each route search.

    Like the student, it has to explore to find the stock. Like the paper's human driver, it knows whether
    the walls are bare.
    """

    def __init__(self, batch: EpisodeBatch, config: PlannerExpertConfig = PlannerExpertConfig()) -> None:
        self._batch = batch
        self._config = config
        self._stores: dict[int, Store] = {}
        self._penalties = np.zeros((len(batch.stores), 1, len(config.penalties)))

    def __call__(self) -> FloatArray:
        """Return the labels of all environments (see `Expert`). A row is NaN if it has no target."""
        config = self._config
        self._update_penalties()
        searches = [observer.search for observer in self._batch.route_observers.values()]
        distances = np.array([search.target_distances for search in searches]) + self._penalties
        free_lengths = np.array([search.free_lengths for search in searches])
        limits = [episode.world.limits for episode in self._batch.episodes.values()]
        max_speed, max_turn, max_accel = np.array([(x.max_speed, x.max_turn, x.max_accel) for x in limits]).T

        scores = np.logaddexp.reduce(-distances / SOFTMIN_LENGTH, axis=2)
        costs = np.outer(config.turn_cost_factor * max_speed / max_turn, np.abs(RAY_BEARINGS))
        costs += config.obstacle_penalty * (1 - free_lengths[..., WIDE] / config.obstacle_distance).clip(0)
        has_target = np.isfinite(scores).any(axis=1)
        bearings = _interpolate_best_bearings(scores - costs / SOFTMIN_LENGTH, has_target)

        # The robot drives between its heading and the bearing until the next decision.
        is_swept = np.abs(RAY_BEARINGS - bearings[:, None] / 4) <= np.abs(bearings[:, None]) / 4 + 0.1
        swept_lengths = free_lengths.min(axis=1, where=is_swept[..., None], initial=math.inf).T
        braking = config.braking_fraction * max_accel
        reaction_speed = braking * config.reaction_time
        speeds = np.sqrt(reaction_speed**2 + 2 * braking * swept_lengths) - reaction_speed
        safe_speed = np.minimum(speeds[TIGHT], np.maximum(speeds[WIDE], config.narrow_speed))
        linear = np.interp(np.abs(bearings), (config.full_speed_bearing, config.max_driving_bearing), (1, 0))
        angular = (bearings / (config.turn_time * max_turn)).clip(-1, 1)
        labels = np.column_stack([np.minimum(linear, safe_speed / max_speed), angular, bearings])
        return np.where(has_target[:, None], labels, math.nan).astype(np.float32)

    def _update_penalties(self) -> None:
        config = self._config
        for env_index, store in self._batch.stores.items():
            if self._stores.get(env_index) is not store:
                self._stores[env_index] = store
                self._penalties[env_index] = (
                    config.bare_wall_penalties if has_bare_walls(store) else config.penalties
                )


class RandomExpert:
    """Uniformly random labels: the experimental control for the value of demonstrations."""

    def __init__(self, env_count: int, seed: int) -> None:
        self._env_count = env_count
        self._rng = np.random.default_rng(seed)

    def __call__(self) -> FloatArray:
        labels = self._rng.uniform((-1, -1, 0), (1, 1, math.tau), (self._env_count, LABEL_SIZE))
        return labels.astype(np.float32)


def has_bare_walls(store: Store) -> bool:
    """Return whether every tag is on a round rack."""
    x, y, radius = store.shapes.circles[:, :3].T
    distances = np.hypot(store.tags[:, :1] - x, store.tags[:, 1:2] - y)
    return bool((distances <= radius + 1e-6).any(axis=1).all())


def _interpolate_best_bearings(scores: FloatArray, has_target: BoolArray) -> FloatArray:
    """Return the mean bearing around the best ray of each row of `scores`, which are log weights."""
    scores = np.where(has_target[:, None], scores, 0.0)
    best_rays = scores.argmax(axis=1)
    neighbor_scores = np.take_along_axis(scores, (best_rays[:, None] + _NEIGHBOR_OFFSETS) % RAY_COUNT, axis=1)
    weights = np.exp(neighbor_scores - neighbor_scores.max(axis=1, keepdims=True))
    offsets = weights @ _NEIGHBOR_OFFSETS / weights.sum(axis=1)
    return np.asarray(RAY_BEARINGS[best_rays] + offsets * (math.tau / RAY_COUNT))
