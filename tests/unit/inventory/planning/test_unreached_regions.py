import numpy as np
import pytest
from support.costmaps import ONE_CELL_BAND_CONFIG, create_room_costmap

from roundsman.inventory.mapping.costmap import CellFlag, set_flags
from roundsman.inventory.mapping.grid import MAX_PROXIMITY, UNKNOWN
from roundsman.inventory.planning.unreached_regions import RegionKind, find_unreached_regions

NO_POINTS = np.empty((0, 2))


@pytest.fixture
def covered_costmap():
    costmap = create_room_costmap(ONE_CELL_BAND_CONFIG)
    costmap.maps.antenna_proximity[:] = MAX_PROXIMITY
    return costmap


def test_covered_closed_room_has_no_unreached_regions(covered_costmap):
    assert find_unreached_regions(covered_costmap, NO_POINTS) == []


def test_abandoned_uncovered_surface_is_reported(covered_costmap):
    covered_costmap.maps.antenna_proximity[:20, 30:50] = 0
    set_flags(covered_costmap, CellFlag.SURFACE_ABANDONED)
    [region] = find_unreached_regions(covered_costmap, NO_POINTS)
    assert (region.kind, region.length) == (RegionKind.SURFACE, 2.0)
    assert (region.x, region.y) == pytest.approx((4.0, 1.15), abs=0.06)


def test_frontier_is_reported_as_opening(covered_costmap):
    covered_costmap.maps.occupancy[:, 50:] = UNKNOWN
    [region] = find_unreached_regions(covered_costmap, NO_POINTS)
    assert (region.kind, region.x) == (RegionKind.OPENING, 4.95)
