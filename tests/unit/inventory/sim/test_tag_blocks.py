import numpy as np
import pytest

from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.episode import Episode
from roundsman.inventory.sim.world import step_world


def record_reads(seed, is_culling):
    episode = Episode(ScenarioConfig.model_validate({"store": {"name": "retail", "area": 400}}), seed)
    if not is_culling:
        episode.world.reader.block_bounds[:] = (-np.inf, -np.inf, np.inf, np.inf)
    reads = []
    for step in range(300):
        step_world(episode.world, 0.5, np.sin(step / 40), 0.1)
        reads += episode.get_reads()
    return reads


@pytest.mark.parametrize("seed", range(3))
def test_skipping_distant_tag_blocks_changes_no_read(seed):
    reads = record_reads(seed, is_culling=True)
    assert reads
    assert reads == record_reads(seed, is_culling=False)
