import math

import numpy as np
import pytest
from support.mapping import (
    ORIGIN,
    ROBOT,
    build_mapper,
    create_scan,
    get_occupancy,
    get_proximity,
    simulate_scan,
)
from support.reference_simulator import create_box_walls

from roundsman.inventory import Antenna, Robot
from roundsman.inventory.mapping import grid
from roundsman.inventory.mapping.keepout import KeepOut
from roundsman.inventory.mapping.mapper import Mapper, MapperConfig
from roundsman.inventory.mapping.static_layer import Prior

ROOM = create_box_walls(-3, -3, 3, 3)
CORRIDOR_ORIGIN = (-5.0, -5.0, 0.0)


def create_corridor_prior():
    """Return a prior of 60 m by 10 m with a wall along its border."""
    free_space = np.pad(np.ones((18, 118), bool), 1)
    return Prior(free_space, ~free_space, 0.5, ORIGIN, ORIGIN)


def test_infinite_ranges_are_free_only_without_missing_return_filter():
    unfiltered = Mapper(ROBOT, 0.1)
    filtered = Mapper(ROBOT, 0.1, config=MapperConfig())
    for mapper in (unfiltered, filtered):
        assert np.isposinf(mapper.update(ORIGIN, create_scan([math.inf] * 360)).ranges).all()
    assert get_occupancy(unfiltered.maps, 2.0, 1.0) == grid.FREE
    assert get_occupancy(filtered.maps, 2.0, 1.0) == grid.ASSUMED_FREE


def test_rejected_scan_or_distant_pose_leaves_maps_unchanged():
    mapper = build_mapper(ROOM, [ORIGIN], config=MapperConfig())
    expected = mapper.maps.occupancy.copy()
    assert mapper.update(ORIGIN, create_scan([math.inf] * 360)) is None
    assert mapper.update((1e4, 1e4, 0.0), simulate_scan(ROOM, ORIGIN)) is None
    np.testing.assert_array_equal(mapper.maps.occupancy, expected)


def test_prior_fills_only_unknown_cells_until_cleared():
    mapper = build_mapper(ROOM, [ORIGIN])
    assert mapper.merge_prior_map(create_corridor_prior(), CORRIDOR_ORIGIN)
    assert mapper.has_prior_cells()
    positions = [(1.0, 0.5), (40.0, 0.0), (40.0, 4.75)]
    values = [get_occupancy(mapper.maps, *position) for position in positions]
    assert values == [grid.FREE, grid.PRIOR_FREE, grid.PRIOR_OCCUPIED]

    cleared_points = mapper.clear_prior_cells()
    assert cleared_points.max(axis=0) == pytest.approx((54.5, 4.5), abs=0.1)
    assert not mapper.has_prior_cells()
    values = [get_occupancy(mapper.maps, *position) for position in positions]
    assert values == [grid.FREE, grid.UNKNOWN, grid.UNKNOWN]


def test_prior_merge_draws_keep_out_zone_on_grown_area():
    mapper = build_mapper(ROOM, [ORIGIN], keep_out=KeepOut([[(40, -1), (42, -1), (42, 1), (40, 1)]]))
    assert not mapper.maps.barriers.any()
    assert mapper.merge_prior_map(create_corridor_prior(), CORRIDOR_ORIGIN)
    assert mapper.maps.barriers[grid.world_to_cell(mapper.maps, 39.95, 0.0)] == grid.KEEP_OUT_BARRIER


def test_failed_antenna_records_no_coverage():
    robot = Robot(
        antennas=[Antenna(yaw=math.pi / 2, beamwidth=1.2), Antenna(yaw=-math.pi / 2, beamwidth=1.2)]
    )
    mapper = build_mapper(ROOM, [ORIGIN], robot=robot)
    assert get_proximity(mapper.maps, 0.0, 0.7) >= grid.COVERED_PROXIMITY
    mapper.withdraw_coverage(0.0, 0.0)
    mapper.set_failed_ports([1])
    mapper.update(ORIGIN, simulate_scan(ROOM, ORIGIN))
    assert get_proximity(mapper.maps, 0.0, 0.7) == grid.NO_PROXIMITY
    assert get_proximity(mapper.maps, 0.0, -0.7) >= grid.COVERED_PROXIMITY
