"""The pilot covers unknown rooms in the reference simulator, on which it was not tuned."""

import math
from unittest.mock import Mock

import numpy as np
import pytest
from support.reference_simulator import ReferenceSimulator, create_box_walls, create_two_rooms
from support.scan_filters import create_dark_region_filter

from roundsman.inventory import Antenna, Pilot, Robot
from roundsman.inventory.mapping.grid import world_to_cell
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.pipelines.evaluate import run_episode
from roundsman.inventory.planning.cleanup_budget import CleanupBudget

ROBOT = Robot()
TIGHT_ENCLOSURE = create_box_walls(0.55, 0.55, 1.45, 1.45)


@pytest.mark.parametrize(
    ("lidar_options", "run_options"),
    [
        ({}, {}),
        ({"beams": 64}, {"rate": 5, "delay_commands": True}),
        ({"field_of_view": math.radians(270), "is_clockwise": True}, {"rate": 40, "clock_offset": 1.8e9}),
        ({"field_of_view": math.radians(100), "range_max": 4.0}, {"clock_offset": -50.0}),
        ({"range_min": 0.45}, {}),
    ],
)
def test_pilot_reads_both_rooms_through_minimum_passage(lidar_options, run_options):
    walls, near_tags, far_tags = create_two_rooms(gap=2 * ROBOT.radius + 0.3)
    frame = (512_345.6, -4_100_000.0, 0.7)
    simulator = ReferenceSimulator(ROBOT, walls, near_tags + far_tags, frame=frame, **lidar_options)
    pilot = Pilot(ROBOT)
    assert simulator.run(pilot, **run_options) == (0, 0, True, "complete")
    assert len(simulator.read_tag_indices) == len(pilot.tags) == len(simulator.tags)
    assert simulator.min_clearance > 0
    assert pilot.unreached() == []
    assert pilot.get_problems() == []


@pytest.mark.parametrize(
    "robot",
    [
        Robot(radius=0.12, max_speed=0.2, read_range=1.5),
        Robot(radius=0.4, max_speed=1.5, max_accel=0.4, max_turn=1.0, max_turn_accel=1.0, read_range=6.0),
    ],
)
def test_small_and_large_robots_read_all_tags_without_tuning(robot):
    walls, near_tags, far_tags = create_two_rooms(gap=2 * robot.radius + 0.3)
    simulator = ReferenceSimulator(robot, walls, near_tags + far_tags)
    assert simulator.run(Pilot(robot), rate=5, time_limit=1200).done
    assert len(simulator.read_tag_indices) == len(simulator.tags)
    assert simulator.min_clearance > 0


def test_room_behind_narrow_passage_is_reported_as_unreached():
    walls, near_tags, far_tags = create_two_rooms(gap=0.4)
    simulator = ReferenceSimulator(ROBOT, walls, near_tags + far_tags)
    pilot = Pilot(ROBOT)
    assert simulator.run(pilot, time_limit=200).done
    assert simulator.read_tag_indices >= set(range(len(near_tags)))
    assert pilot.unreached()
    assert all(region.x > 7 for region in pilot.unreached())


def test_trapped_robot_stops_as_stuck():
    assert ReferenceSimulator(ROBOT, TIGHT_ENCLOSURE).run(Pilot(ROBOT), time_limit=60).reason == "stuck"


@pytest.mark.parametrize("missing_value", [0.0, math.nan, math.inf])
def test_wall_without_returns_is_avoided_and_stops_as_blind(missing_value):
    simulator = ReferenceSimulator(ROBOT, create_box_walls(0, 0, 5, 4))
    scan_filter = create_dark_region_filter(simulator, lambda x, y: x > 4.9, missing_value)
    assert simulator.run(Pilot(ROBOT), scan_filter=scan_filter).reason == "blind"
    assert simulator.min_clearance > 0


def test_thin_leg_within_minimum_range_stays_on_map():
    walls = create_box_walls(0, 0, 5, 4) + create_box_walls(1.42, 0.99, 1.44, 1.01)
    simulator = ReferenceSimulator(ROBOT, walls, beams=720, range_min=0.45)
    pilot = Pilot(ROBOT)
    for step, x in enumerate([0.8] * 5 + [1.05] * 100):
        simulator.position[0] = x
        pilot.step(step / 10, simulator.get_pose(), simulator.get_scan())
    row, column = world_to_cell(pilot.maps, 1.43, 1.0)
    assert pilot.maps.occupancy[row - 1 : row + 2, column - 1 : column + 2].max() > 0


def test_returns_from_robot_body_are_ignored():
    def add_mast_returns(scan):
        scan.ranges[::23] = 0.24
        return scan

    simulator = ReferenceSimulator(ROBOT, create_box_walls(0, 0, 8, 4), [(7.99, 2)])
    assert simulator.run(Pilot(ROBOT), scan_filter=add_mast_returns).reason == "complete"
    assert simulator.read_tag_indices == {0}


def test_temporarily_trapped_robot_continues():
    simulator = ReferenceSimulator(ROBOT, TIGHT_ENCLOSURE, [(7.99, 2)])
    pilot = Pilot(ROBOT)
    assert not simulator.run(pilot, time_limit=20).done
    simulator.walls = np.array(create_box_walls(0, 0, 8, 4), float)
    assert simulator.run(pilot).reason == "complete"
    assert simulator.read_tag_indices == {0}


def test_room_behind_temporarily_blocked_doorway_is_covered():
    walls, near_tags, far_tags = create_two_rooms(gap=1.0)
    blocked_walls = walls + create_box_walls(6.9, 4.2, 7.2, 4.8)
    simulator = ReferenceSimulator(ROBOT, blocked_walls, near_tags + far_tags, start=(6, 4.5, 0))
    pilot = Pilot(ROBOT)
    assert not simulator.run(pilot, time_limit=15).done
    simulator.walls = np.array(walls, float)
    assert simulator.run(pilot).done
    assert len(simulator.read_tag_indices) == len(simulator.tags)


def test_planner_completes_coverage_after_shipped_policy():
    walls, near_tags, far_tags = create_two_rooms(gap=0.9)
    simulator = ReferenceSimulator(ROBOT, walls, near_tags + far_tags)
    pilot = Pilot(ROBOT, "srrl")
    assert simulator.run(pilot, time_limit=1500).done
    assert len(simulator.read_tag_indices) == len(simulator.tags)
    assert simulator.min_clearance > 0
    assert 0 < pilot.policy_seconds < simulator.t


def test_cleanup_budget_counts_the_time_for_which_a_policy_drives(monkeypatch):
    update = Mock()
    monkeypatch.setattr(CleanupBudget, "update", update)
    walls, near_tags, _ = create_two_rooms(gap=0.9)
    pilot = Pilot(ROBOT, "srrl")
    ReferenceSimulator(ROBOT, walls, near_tags).run(pilot, time_limit=15)
    assert 5 < pilot.policy_seconds <= sum(call.args[-1] for call in update.call_args_list) + 1e-6


def test_offset_lidar_maps_walls_at_true_positions():
    walls, near_tags, far_tags = create_two_rooms(gap=0.8)
    simulator = ReferenceSimulator(
        ROBOT, walls, near_tags + far_tags, field_of_view=math.radians(240), mount=(0.22, -0.05)
    )
    pilot = Pilot(ROBOT)
    assert simulator.run(pilot).reason == "complete"
    assert len(simulator.read_tag_indices) == len(simulator.tags)
    assert simulator.min_clearance > 0
    wall_x = np.nonzero(pilot.maps.occupancy > 0)[1] * pilot.maps.resolution + pilot.maps.origin_x
    assert (wall_x.min(), wall_x.max()) == pytest.approx((-0.05, 11.95), abs=0.11)


def test_single_directional_antenna_reads_whole_shop():
    robot = Robot(antennas=[Antenna(y=0.15, yaw=math.pi / 2, beamwidth=1.17)])
    settings = SimulationConfig.model_validate({"store": {"area": 100}, "robot": robot})
    assert run_episode(settings, False, 11).success
