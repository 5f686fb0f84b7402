import math

import pytest
from support.mapping import ORIGIN, ROBOT, build_mapper, create_scan, simulate_scan
from support.reference_simulator import create_box_walls

from roundsman.inventory.localization.initial_alignment import align_to_prior_map, is_scan_consistent
from roundsman.inventory.mapping.grid import FREE
from roundsman.inventory.mapping.static_layer import Prior

WALLS = create_box_walls(-2.05, -1.55, 4.05, 3.05) + create_box_walls(1.05, 0.55, 2.05, 1.55)


@pytest.fixture(scope="module")
def maps():
    return build_mapper(WALLS, [ORIGIN]).maps


def test_alignment_corrects_error_of_configured_start(maps):
    origin = (maps.origin_x, maps.origin_y, 0.0)
    prior = Prior(maps.occupancy == FREE, maps.occupancy > 0, maps.resolution, origin, start=(0.5, -0.4, 0.3))
    x, y, yaw = align_to_prior_map(prior, maps, ORIGIN)
    assert math.dist((x, y), origin[:2]) < 0.15  # the corner is 24 m away, which magnifies the yaw error
    assert abs(yaw) < 0.01


@pytest.mark.parametrize(("pose", "expected"), [(ORIGIN, True), ((0.8, -0.6, 0.5), False)])
def test_scan_is_consistent_only_at_true_pose(maps, pose, expected):
    assert is_scan_consistent(maps, pose, simulate_scan(WALLS, ORIGIN), ROBOT.radius) == expected


def test_missing_returns_at_maximum_range_do_not_contradict_map(maps):
    scan = create_scan([0.5] * 360)._replace(range_max=0.5)
    assert is_scan_consistent(maps, ORIGIN, scan, ROBOT.radius)
