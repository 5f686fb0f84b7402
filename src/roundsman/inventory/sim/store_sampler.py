"""The stores of a reinforcement learning task: one kind, a mixture of kinds, or a researcher's own."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from roundsman.errors import InputError
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.stores.factory import build_store
from roundsman.inventory.sim.stores.store import Store

type StoreBuilder = Callable[[np.random.Generator], Store]


class StoreSource(NamedTuple):
    """`build`, if given, replaces the store that `scenario` names."""

    scenario: ScenarioConfig
    build: StoreBuilder | None = None


def sample_store(sources: Sequence[StoreSource], seed: int) -> tuple[ScenarioConfig, Store]:
    """Return the scenario and the store of `seed`. Consecutive seeds take the sources in turn.

    A policy has only the lidar and must read every tag, so there are no overhangs and no unreadable tags.
    """
    scenario, build = sources[seed % len(sources)]
    scenario = scenario.without_overhangs()
    store = build(np.random.default_rng(seed)) if build else build_store(scenario, seed)
    if not isinstance(store, Store):
        raise InputError(f"{build} must return the result of `create_store`, not {type(store).__name__}.")
    return scenario, store._replace(tags=store.tags[store.is_tag_readable])
