import math

import numpy as np
import pytest
import shapely
from support.reference_simulator import create_box_walls, create_two_rooms
from support.shaped_robots import CENTERED, OFF_CENTER, ShapedSimulator

from roundsman.inventory import Pilot, Robot

# A 3 x 3 m room, and a dead-end aisle that is 0.9 m wide and 4 m long.
DEAD_END = [
    *create_box_walls(0, 0, 7, 3),
    *create_box_walls(3, 0, 7, 1.05),
    *create_box_walls(3, 1.95, 7, 3),
]
DEAD_END_TAGS = [(x, y) for x in np.linspace(3.2, 6.9, 15) for y in (1.06, 1.94)]
ROOM = create_box_walls(0, 0, 6, 4)
ROOM_TAGS = [(x, y) for x in (0.01, 5.99) for y in np.linspace(0.2, 3.8, 15)]
FRONT_LIDAR = {"field_of_view": 1.25 * math.pi, "mount": (0.4, 0.0)}
CORNER_LIDARS = {"field_of_view": 1.5 * math.pi, "mount": (0.45, 0.0), "extra_mount": (-0.45, -0.275, -2.356)}


@pytest.mark.parametrize(
    ("footprint", "sensors", "is_rear_blind"),
    [
        (CENTERED, {}, False),
        (OFF_CENTER, {}, False),
        (CENTERED, FRONT_LIDAR, True),
        (CENTERED, CORNER_LIDARS, False),
    ],
)
def test_long_robot_reads_dead_end_aisle_and_reverses_out(footprint, sensors, is_rear_blind):
    robot = Robot(footprint=footprint)
    simulator = ShapedSimulator(robot, DEAD_END, DEAD_END_TAGS, start=(1.2, 1.2, 0.5), **sensors)
    pilot = Pilot(robot, return_to_start=True)
    assert simulator.run(pilot).reason == "complete"
    assert pilot.is_back
    assert len(simulator.read_tag_indices) == len(DEAD_END_TAGS)
    assert simulator.compute_min_clearance() > 0.02
    x, _, yaw = np.array(simulator.poses).T
    assert x.max() > 5.3
    assert np.abs(np.sin(yaw[x > 3.6])).max() < 0.35
    assert min(simulator.speeds) == pytest.approx(-0.25) if is_rear_blind else min(simulator.speeds) < -0.3


def test_bend_that_only_a_disk_can_take_is_reported_as_unreached():
    # A 0.9 m corridor leaves the room, and turns left. The robot is as wide as the usual one, but 1.7 m long.
    walls = [*create_box_walls(0, 0, 6.9, 6), *create_box_walls(4, 0.9, 6, 6)]
    robot = Robot(footprint=[(x * 1.7 / 0.9, y) for x, y in CENTERED])
    simulator = ShapedSimulator(robot, walls, [(0.01, y) for y in np.linspace(0.2, 5.8, 30)], start=(2, 2, 0))
    pilot = Pilot(robot)
    assert simulator.run(pilot, time_limit=500).done
    assert simulator.compute_min_clearance() > 0.02
    assert any(region.x > 5.9 and region.y > 0.9 for region in pilot.unreached())


def test_corners_stay_out_of_keep_out_zone():
    zone = [(2.5, 1.2), (3.5, 1.2), (3.5, 4.0), (2.5, 4.0)]
    robot = Robot(footprint=OFF_CENTER)
    simulator = ShapedSimulator(robot, ROOM, ROOM_TAGS, start=(1.2, 2.5, 0.0))
    assert simulator.run(Pilot(robot, keep_out=[zone])).reason == "complete"
    assert len(simulator.read_tag_indices) == len(ROOM_TAGS)
    assert not shapely.intersects(simulator.outlines, shapely.Polygon(zone)).any()


def test_policy_for_round_robot_is_safe_with_footprint():
    robot = Robot(footprint=OFF_CENTER)
    simulator = ShapedSimulator(robot, DEAD_END, DEAD_END_TAGS, start=(1.2, 1.2, 0.5))
    pilot = Pilot(robot, "srrl")
    simulator.run(pilot, time_limit=60)
    assert pilot.policy_seconds > 5
    assert simulator.compute_min_clearance() > 0.02


@pytest.mark.parametrize("footprint", [None, CENTERED])
def test_robot_drives_around_table_top_that_only_camera_sees(footprint):
    robot = Robot(footprint=footprint)
    table = create_box_walls(2.5, 0.0, 3.5, 2.6)
    simulator = ShapedSimulator(robot, ROOM, ROOM_TAGS, start=(1.0, 1.0, 0.0), overhangs=table)
    pilot = Pilot(robot)
    assert simulator.run(pilot).reason == "complete"
    assert len(simulator.read_tag_indices) == len(ROOM_TAGS)
    assert simulator.compute_min_clearance() > 0.02


def test_bumper_contact_stops_robot_and_is_mapped():
    robot = Robot(footprint=OFF_CENTER)
    simulator = ShapedSimulator(robot, ROOM, ROOM_TAGS, start=(3.0, 2.0, 0.0))
    pilot = Pilot(robot)
    simulator.run(pilot, time_limit=1.5)
    assert simulator.linear > 0.1
    x, y, yaw = simulator.poses[-1]
    simulator.linear = simulator.angular = 0.0
    pilot.report_contact(0.0)
    assert simulator.run(pilot, time_limit=0)[:2] == (0.0, 0.0)
    simulator.speeds.clear()
    simulator.run(pilot, time_limit=6)
    assert min(simulator.speeds[:4]) < -0.1
    maps = pilot.maps
    barrier_points = (np.argwhere(maps.barriers)[:, ::-1] + 0.5) * maps.resolution + (
        maps.origin_x,
        maps.origin_y,
    )
    assert math.dist(barrier_points.mean(axis=0), (x + 0.7 * math.cos(yaw), y + 0.7 * math.sin(yaw))) < 0.1


def test_robot_passes_doorway_once_person_seen_only_by_camera_has_left():
    walls, first_room_tags, second_room_tags = create_two_rooms(gap=1.0)
    person = create_box_walls(6.9, 4.3, 7.2, 4.7)
    tags = first_room_tags + second_room_tags
    simulator = ShapedSimulator(Robot(), walls, tags, start=(5.0, 4.5, 0.0), overhangs=person)
    pilot = Pilot(Robot())
    simulator.run(pilot, time_limit=6)
    assert pilot.maps.sensed_obstacles.any()
    simulator.solid_walls = simulator.walls
    assert simulator.run(pilot).reason == "complete"
    assert max(x for x, _, _ in simulator.poses) > 9.0
