import numpy as np
import pytest
from support.reference_simulator import cast_rays
from support.sim_worlds import create_scenario

from roundsman.inventory.sim.shapes import is_colliding
from roundsman.inventory.sim.stores.factory import build_store


@pytest.fixture(scope="module", params=["retail", "warehouse", "office"])
def scenario(request):
    return create_scenario(request.param)


@pytest.fixture(scope="module")
def stores(scenario):
    return [build_store(scenario, seed) for seed in range(12)]


def test_same_seed_gives_same_tags(scenario, stores):
    np.testing.assert_array_equal(stores[0].tags, build_store(scenario, 0).tags)


def test_tag_counts_are_large_and_vary_with_seed(scenario, stores):
    tag_counts = [len(store.tags) for store in stores]
    assert len(set(tag_counts)) == len(stores)
    assert np.median(tag_counts) > (1000 if scenario.store.name == "office" else 2000)


def test_start_pose_is_collision_free_and_enclosed(stores):
    for store in stores:
        position = np.array(store.start_pose[:2])
        assert not is_colliding(store.shapes, *position, 0.39)
        assert np.isfinite(cast_rays(store.shapes.segments, position, np.arange(7.0))).all()


def test_epcs_are_unique(stores):
    for store in stores:
        assert len(set(store.generate_epcs())) == len(store.tags)
