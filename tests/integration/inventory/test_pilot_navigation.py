"""Keep-out zones, the return to the start, pose jumps and resuming, in the reference simulator."""

import copy
import math

import numpy as np
import pytest
from support.reference_simulator import ReferenceSimulator, create_box_walls, create_two_rooms

from roundsman.inventory import Pilot, Robot

ROBOT = Robot()


def test_pilot_avoids_keep_out_zones_and_returns_to_start():
    walls = [(0, 0, 9, 0), (9, 0, 9, 2), (9, 3.5, 9, 5), (9, 5, 0, 5), (0, 5, 0, 0)]
    zones = [[(3, 1.5), (5, 1.5), (5, 3), (3, 3)], [(8.9, 1.8), (10, 1.8), (10, 3.7), (8.9, 3.7)]]
    simulator = ReferenceSimulator(ROBOT, walls, [(8.99, 4.5), (8.99, 0.5)], start=(1, 1, 2.0))
    pilot = Pilot(ROBOT, keep_out=zones, return_to_start=True)
    assert simulator.run(pilot).reason == "complete"
    x, y = np.transpose(simulator.trajectory)
    zone_distances = np.hypot(np.maximum(abs(x - 4) - 1, 0), np.maximum(abs(y - 2.25) - 0.75, 0))
    assert zone_distances.min() > ROBOT.radius
    assert x.max() < 8.9
    assert simulator.read_tag_indices == {0, 1}
    assert pilot.is_back
    assert (*simulator.position, math.cos(simulator.yaw - 2.0)) == pytest.approx((1, 1, 1), abs=0.2)


@pytest.mark.parametrize("is_door_closed", [False, True])
def test_ended_count_returns_to_start_unless_path_is_closed(is_door_closed):
    walls, _, _ = create_two_rooms(gap=1.0)
    simulator = ReferenceSimulator(ROBOT, walls)
    pilot = Pilot(ROBOT, return_to_start=True)
    while simulator.position[0] < 9:
        simulator.run(pilot, time_limit=simulator.t + 1)
    if is_door_closed:
        simulator.walls = np.array(walls + create_box_walls(6.9, 3.9, 7.2, 5.1), float)
    pilot.end()
    assert simulator.run(pilot) == (0, 0, True, "time_limit")
    assert pilot.is_back == (math.dist(simulator.position, (1, 1)) < 0.35) == (not is_door_closed)
    assert simulator.min_clearance > 0


@pytest.mark.parametrize("field_of_view", [math.tau, math.pi])
def test_pose_jumps_cause_no_collision(field_of_view):
    walls, near_tags, far_tags = create_two_rooms(gap=1.0)
    simulator = ReferenceSimulator(ROBOT, walls, near_tags + far_tags, field_of_view=field_of_view)
    pilot = Pilot(ROBOT)
    for frame in np.random.default_rng(5).uniform(-1, 1, (6, 3)) * (1.0, 1.0, 0.3):
        simulator.run(pilot, time_limit=simulator.t + 7)
        simulator.frame = tuple(frame)
    assert simulator.run(pilot, time_limit=900).done
    assert simulator.min_clearance > 0
    assert len(simulator.read_tag_indices) >= 0.98 * len(simulator.tags)


@pytest.mark.parametrize(("frame", "reason"), [((0, 0, 0), "complete"), ((1.0, -0.7, 0.4), "wrong_frame")])
def test_resume_from_saved_maps_requires_their_frame(frame, reason):
    walls, _, _ = create_two_rooms(gap=1.0)
    simulator = ReferenceSimulator(ROBOT, walls)
    first_pilot = Pilot(ROBOT)
    simulator.run(first_pilot, time_limit=5)
    saved_maps = copy.deepcopy(first_pilot.maps)
    simulator.run(first_pilot, time_limit=20)
    second_pilot = Pilot(ROBOT)
    second_pilot.resume(saved_maps, [(0.0, (1, 1, 0), [])])
    simulator.frame = frame
    assert simulator.run(second_pilot).reason == reason
