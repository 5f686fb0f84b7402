"""The planner completes a count in each kind of simulated store."""

import math

import pytest
from support.sim_worlds import create_two_room_cells, write_store_map

from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.pipelines.evaluate import run_episode


def run_planner(store_name, seed):
    return run_episode(SimulationConfig.model_validate({"store": {"name": str(store_name)}}), False, seed)


# The seeds are arbitrary samples: any store must pass.
@pytest.mark.parametrize(("store_name", "seed"), [("retail", 7001), ("retail", 7002), ("warehouse", 7003)])
def test_planner_reads_procedural_store_without_collision(store_name, seed):
    result = run_planner(store_name, seed)
    assert result.readable_tags_read >= 0.99 * result.tags_readable
    assert (result.collisions, result.stop_reason, result.success) == (0, "complete", True)


def test_planner_reads_map_store_with_unreachable_room(tmp_path):
    path = write_store_map(tmp_path, create_two_room_cells(), origin=(100.0, 50.0, math.pi / 2))
    assert run_planner(path, seed=0).success
