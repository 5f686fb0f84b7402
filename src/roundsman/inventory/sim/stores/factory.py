"""Selects a store generator by the store's name."""

from pathlib import Path

import numpy as np

from roundsman.errors import InputError
from roundsman.inventory.sim.config import PAPER_STORES, PROCEDURAL_STORES, ScenarioConfig
from roundsman.inventory.sim.stores.from_map import build_store_from_map
from roundsman.inventory.sim.stores.paper import build_paper_store
from roundsman.inventory.sim.stores.procedural import build_procedural_store
from roundsman.inventory.sim.stores.store import Store


def build_store(scenario: ScenarioConfig, seed: int) -> Store:
    """Return the store of `scenario` and `seed`. Raise `InputError` if it is unknown or has no tags."""
    name = scenario.store.name
    rng = np.random.default_rng(seed)
    if name in PAPER_STORES:
        store = build_paper_store(scenario, rng)
    elif name in PROCEDURAL_STORES:
        store = build_procedural_store(scenario, rng)
    elif Path(name).exists():
        store = build_store_from_map(scenario, rng)
    else:
        choices = ", ".join(PAPER_STORES + PROCEDURAL_STORES)
        raise InputError(
            f"{name}: no such store or file. Expected one of {choices}, or a ROS map's YAML file."
        )
    if not store.is_tag_readable.any():
        raise InputError(
            f"{name}: no tag is readable from the reachable free space. Check robot.radius = "
            f"{scenario.robot.radius:g} and robot.read_range = {scenario.robot.read_range:g}, "
            "or use another seed."
        )
    return store
