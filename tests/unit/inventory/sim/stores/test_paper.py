import numpy as np
import pytest
from support.sim_worlds import create_scenario

from roundsman.errors import InputError
from roundsman.inventory.sim.shapes import SEGMENT_VISIBILITY
from roundsman.inventory.sim.stores.factory import build_store


@pytest.mark.parametrize("store_name", ["paper-simple", "paper-complex"])
@pytest.mark.parametrize("rack_count", [1, 5, 60])
def test_paper_store_has_twenty_tags_on_each_rack(store_name, rack_count):
    store = build_store(create_scenario(store_name, racks=rack_count), 3)
    rack_centers = store.shapes.circles[-rack_count:, :2].repeat(20, axis=0)
    np.testing.assert_allclose(np.hypot(*(store.tags[:, :2] - rack_centers).T), 1.0)
    assert np.array(store.bounds).tolist() == [[0, 0], [50, 50]]


def test_complex_obstacles_are_opaque_by_default():
    store = build_store(create_scenario("paper-complex"), 0)
    assert store.shapes.segments[:, SEGMENT_VISIBILITY].all()


def test_see_through_leaves_only_outer_walls_opaque():
    store = build_store(create_scenario("paper-complex", see_through=True), 0)
    assert store.shapes.segments[:, SEGMENT_VISIBILITY].sum() == 4


def test_excessive_rack_count_is_rejected():
    with pytest.raises(InputError, match="1000 racks do not fit"):
        build_store(create_scenario("paper-simple", racks=1000), 0)
