import numpy as np
import pytest

from roundsman.inventory import create_store
from roundsman.inventory.sim.env import InventoryVectorEnv
from roundsman.inventory.training.experts import PlannerExpert

ROOM = [(0, 0, 12, 0), (12, 0, 12, 8), (12, 8, 0, 8), (0, 8, 0, 0)]


def build_two_rooms(rng):
    """The stock is on a wall of the second room, behind a 0.9 m doorway."""
    tags = [(11.98, y) for y in np.linspace(0.5, 7.5, 10)]
    return create_store([*ROOM, (5, 0, 5, 6), (5, 6.9, 5, 8)], tags, (2, 2, rng.uniform(-3, 3)))


@pytest.mark.parametrize("store", [build_two_rooms, "paper-complex"])
def test_expert_reads_every_tag_without_collision(store):
    env = InventoryVectorEnv(2, store, routes=True)
    env.reset(seed=0)
    expert = PlannerExpert(env.batch)
    results = {}
    while len(results) < env.num_envs:
        *_, terminated, truncated, infos = env.step(np.nan_to_num(expert()[:, :2]))
        for index in np.flatnonzero(terminated | truncated):
            results.setdefault(index, (infos["is_success"][index], infos["collisions"][index]))
    assert list(results.values()) == [(True, 0)] * env.num_envs
