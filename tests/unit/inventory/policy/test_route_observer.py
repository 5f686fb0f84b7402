import math

import numpy as np
import pytest
from support.mapping import ROBOT, build_mapper, simulate_scan
from support.reference_simulator import create_box_walls

from roundsman.inventory.mapping.grid import KEEP_OUT_BARRIER, rasterize_points
from roundsman.inventory.policy.observer import Observer
from roundsman.inventory.policy.route_observer import FULL_UPDATE_INTERVAL
from roundsman.inventory.policy.route_search import (
    FREE_MARGINS,
    MAX_TARGET_ATTEMPTS,
    OBJECT_TARGET,
    RAY_BEARINGS,
    READ_WALL_TARGET,
    TIGHT,
)

ROOM = create_box_walls(-8.1, -6.1, 8.1, 6.1)  # not on cell boundaries
RACK = create_box_walls(4.5, -0.5, 5.5, 0.5)
ORIGIN = (0.0, 0.0, 0.0)


def observe_poses(walls, poses, new_tag_count=0, pilot_maps=None):
    observer = Observer(ROBOT, has_routes=True)
    for pose in poses:
        scan = simulate_scan(walls, pose)
        for _ in range(FULL_UPDATE_INTERVAL):
            observer.update(pose, scan, (0.0, 0.0), new_tag_count, pilot_maps)
    return observer


def find_nearest_target(observer, kind):
    """Return the bearing and the distance."""
    distances = observer.route_observer.search.target_distances[:, kind]
    return RAY_BEARINGS[distances.argmin()], distances.min()


@pytest.mark.parametrize("yaw", [0.0, 1.0, -2.5])
def test_visible_object_is_on_its_bearing_at_any_yaw(yaw):
    observer = observe_poses(ROOM + RACK, [(0.0, 0.0, yaw)])
    bearing, distance = find_nearest_target(observer, OBJECT_TARGET)
    assert bearing == pytest.approx(-yaw, abs=0.2)
    assert 3 < distance < 5
    assert 0 <= observer.observation.routes.min() < observer.observation.routes.max() <= 1


@pytest.mark.parametrize(("gap", "is_reachable"), [(1.0, True), (0.4, False)])
def test_route_to_object_behind_wall_leads_to_doorway_if_robot_fits(gap, is_reachable):
    walls = [*ROOM, *RACK, (2, -6.1, 2, 3), (2, 3 + gap, 2, 6.1)]
    observer = observe_poses(walls, [(3.0, 3.5, 0.0), (1.0, 3.0 + gap / 2, 0.0), ORIGIN])
    bearing, distance = find_nearest_target(observer, OBJECT_TARGET)
    assert math.isfinite(distance) == is_reachable
    if is_reachable:
        assert 0.9 < bearing < 1.5
        assert distance > 7


def test_only_walls_near_reads_are_read_targets():
    poses = [(0.0, 4.0, 0.0)]
    assert find_nearest_target(observe_poses(ROOM, poses), READ_WALL_TARGET)[1] == math.inf
    assert find_nearest_target(observe_poses(ROOM, poses, new_tag_count=1), READ_WALL_TARGET)[1] < 2


def test_requested_surface_is_target_until_robot_has_lingered_near_it():
    pose = (0.0, 4.9, 0.0)
    observer = observe_poses(ROOM, [(0.0, 5.5, 0.0), pose])
    observer.route_observer.request_passes(np.array([(x, 5.9) for x in (-0.2, 0.1, 0.3)]))
    scan = simulate_scan(ROOM, pose)
    is_target = []
    for _ in range(MAX_TARGET_ATTEMPTS + 1):
        observer.update(pose, scan, (0.0, 0.0), 0)
        is_target.append(math.isfinite(find_nearest_target(observer, READ_WALL_TARGET)[1]))
    assert (is_target[0], is_target[-1]) == (True, False)


def test_barrier_of_pilot_shortens_free_length_and_lengthens_route():
    maps = build_mapper(ROOM, [ORIGIN]).maps
    points = np.array([(2.05, y) for y in np.arange(-3, 3, 0.05)])
    maps.barriers[rasterize_points(maps, points)] = KEEP_OUT_BARRIER
    observer = observe_poses(ROOM + RACK, [ORIGIN], pilot_maps=maps)
    free_length = observer.route_observer.search.free_lengths[0, TIGHT]
    assert free_length == pytest.approx(2.05 - ROBOT.radius - FREE_MARGINS[TIGHT], abs=0.06)
    bearing, distance = find_nearest_target(observer, OBJECT_TARGET)
    assert abs(bearing) > 0.8
    assert distance > 6


@pytest.mark.parametrize(("points", "is_target"), [([(4.4, 0.0)], True), ([(0.0, 5.9)], False), ([], False)])
def test_surface_stays_target_only_near_remaining_points(points, is_target):
    observer = observe_poses(ROOM + RACK, [ORIGIN])
    observer.route_observer.restrict_surfaces(np.reshape(points, (-1, 2)))
    observer.update(ORIGIN, simulate_scan(ROOM + RACK, ORIGIN), (0.0, 0.0), 0)
    assert math.isfinite(find_nearest_target(observer, OBJECT_TARGET)[1]) == is_target


@pytest.mark.parametrize(("gap", "is_closed"), [(0.66, True), (1.5, False)])
def test_only_a_narrow_doorway_is_closed_after_a_stall(gap, is_closed):
    door_y = 3.125  # a cell's center
    walls = [*ROOM, *RACK, (2.1, -6.1, 2.1, door_y - gap / 2), (2.1, door_y + gap / 2, 2.1, 6.1)]
    pose = (1.5, door_y, 0.0)
    observer = observe_poses(walls, [(3.0, door_y, 0.0), pose])
    assert math.isfinite(find_nearest_target(observer, OBJECT_TARGET)[1])
    assert observer.route_observer.close_passages(pose) or not is_closed
    assert not observer.route_observer.close_passages(pose)
    observer.update(ORIGIN, simulate_scan(walls, ORIGIN), (0.0, 0.0), 0)
    assert math.isinf(find_nearest_target(observer, OBJECT_TARGET)[1]) == is_closed
