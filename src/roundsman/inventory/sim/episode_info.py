"""The optional entries of a Gymnasium environment's info. Each is a copy."""

from collections.abc import Callable
from typing import Any

import numpy as np

from roundsman.inventory.mapping.map_export import create_map_arrays
from roundsman.inventory.sim.batch import EpisodeState
from roundsman.inventory.sim.world import get_true_pose


def _get_reads(episode: EpisodeState) -> Any:
    world = episode.world
    read_count = world.state[0]["read_count"]
    return np.column_stack([world.read_sources[:read_count], world.read_rssi[:read_count]])


INFO_GETTERS: dict[str, Callable[[EpisodeState], Any]] = {
    "pose": lambda episode: np.array(get_true_pose(episode.world)),
    "maps": lambda episode: create_map_arrays(episode.maps),
    "reads": _get_reads,
}
