"""The pilot under sensor, base and reader faults, in the reference simulator."""

import math

import numpy as np
import pytest
from support.reference_simulator import (
    ReferenceSimulator,
    compute_wall_distance,
    create_box_walls,
    create_two_rooms,
)
from support.scan_filters import create_dark_region_filter, create_outage_filter, create_sentinel_filter

from roundsman.inventory import Antenna, Pilot, Robot
from roundsman.inventory.mapping.grid import is_free
from roundsman.inventory.verdict import is_valid_count

ROBOT = Robot()
DT = 0.1
ROOM = create_box_walls(0, 0, 12, 8)
ROOM_TAGS = [(x, y) for x in np.linspace(0.2, 11.8, 90) for y in (0.01, 7.99)]


class FaultySimulator(ReferenceSimulator):
    """Adds obstacles that block the robot but not the lidar, wheel slip, and outages as (start, end)."""

    def __init__(self, *args, glass=(), has_slip=False, base_outage=(0, 0), reader_outage=(0, 0), **kwargs):
        super().__init__(*args, **kwargs)
        self.glass = glass
        self.has_slip = has_slip
        self.base_outage = base_outage
        self.reader_outage = reader_outage
        self.slip = np.zeros(2)
        self.contact_time = 0.0
        self.command_time = 0.0  # with a nonzero command during the base outage

    def get_pose(self):
        x, y, yaw = super().get_pose()
        return x + self.slip[0], y + self.slip[1], yaw

    def read_tags(self, dt):
        return [] if self.reader_outage[0] <= self.t < self.reader_outage[1] else super().read_tags(dt)

    def move(self, command, dt):
        if self.base_outage[0] <= self.t < self.base_outage[1]:
            self.command_time += dt * any(command[:2])
            command = command._replace(linear=0.0, angular=0.0)
        previous = self.position.copy()
        super().move(command, dt)
        if self.glass and compute_wall_distance(self.glass, self.position) < self.robot.radius:
            self.contact_time += dt
            self.slip += (self.position - previous) * self.has_slip
            self.linear *= self.has_slip
            self.position = previous


def get_problem_codes(pilot):
    return [problem.code for problem in pilot.get_problems()]


@pytest.mark.parametrize("value", [math.inf, 8.0])
def test_failed_beams_clear_no_space_behind_walls(value):
    walls, near_tags, far_tags = create_two_rooms(gap=1.0)
    simulator = ReferenceSimulator(ROBOT, walls, near_tags + far_tags, beams=360)
    rng = np.random.default_rng(0)
    pilot = Pilot(ROBOT)

    def fail_beams(scan):
        return scan._replace(ranges=np.where(rng.random(360) < 0.25, value, scan.ranges))

    assert simulator.run(pilot, scan_filter=fail_beams).reason == "complete"
    assert len(simulator.read_tag_indices) == len(near_tags + far_tags)
    assert simulator.min_clearance > 0
    assert is_free(pilot.maps.occupancy).sum() * pilot.maps.resolution**2 < 12 * 6 * 1.02


@pytest.mark.parametrize("value", [math.inf, 0.0, math.nan, 8.0])
def test_hall_is_crossed_whichever_value_means_no_return(value):
    rack_tags = [(x, 14.49) for x in np.linspace(14.5, 15.5, 10)]
    simulator = ReferenceSimulator(
        ROBOT,
        create_box_walls(0, 0, 30, 30) + create_box_walls(14.5, 14.5, 15.5, 15.5),
        rack_tags,
        start=(3, 3, 0),
    )
    pilot = Pilot(ROBOT)
    while len(simulator.read_tag_indices) < len(rack_tags) and not pilot.stop_reason:
        simulator.run(pilot, time_limit=simulator.t + 10, scan_filter=create_sentinel_filter(value))
    assert len(simulator.read_tag_indices) == len(rack_tags)
    assert simulator.min_clearance > 0


def test_dark_fixture_is_covered_without_contact():
    fixture = create_box_walls(5, 3.5, 7, 4.5)
    tags = [(x, y) for x in np.linspace(5, 7, 15) for y in (3.49, 4.51)]
    simulator = ReferenceSimulator(ROBOT, ROOM + fixture, tags + ROOM_TAGS)
    pilot = Pilot(ROBOT)
    scan_filter = create_dark_region_filter(simulator, lambda x, y: (abs(x - 6) < 1.1) & (abs(y - 4) < 0.6))
    assert simulator.run(pilot, scan_filter=scan_filter).reason == "complete"
    assert len(simulator.read_tag_indices) == len(simulator.tags)
    assert simulator.min_clearance > 0
    assert pilot.get_problems() == []


@pytest.mark.parametrize("has_slip", [False, True])
def test_glass_pane_is_marked_and_the_rest_is_counted(has_slip):
    simulator = FaultySimulator(ROBOT, ROOM, ROOM_TAGS, glass=[(6, 0, 6, 4)], has_slip=has_slip)
    pilot = Pilot(ROBOT)
    assert simulator.run(pilot).reason == "complete"
    assert len(simulator.read_tag_indices) >= 0.99 * len(ROOM_TAGS)
    assert 0 < simulator.contact_time <= 15
    assert math.dist(pilot.pose[:2], simulator.position) < 0.05 + 0.2 * math.hypot(*simulator.slip)
    assert get_problem_codes(pilot) == ["contact"]


def test_glass_that_shuts_off_stock_invalidates_the_count():
    simulator = FaultySimulator(
        ROBOT, create_box_walls(0, 0, 12, 3), [(x, 0.01) for x in range(12)], glass=[(4, 0, 4, 3)]
    )
    pilot = Pilot(ROBOT)
    assert simulator.run(pilot).done
    assert not is_valid_count(pilot.get_problems())


def test_emergency_stop_ends_the_count_after_the_fault_timeout():
    simulator = FaultySimulator(ROBOT, ROOM, ROOM_TAGS, base_outage=(5, math.inf))
    pilot = Pilot(ROBOT, fault_timeout=30)
    assert simulator.run(pilot) == (0, 0, True, "base_fault")
    assert simulator.t == pytest.approx(5 + 30, abs=3)
    assert simulator.command_time < 8
    assert get_problem_codes(pilot) == ["base_fault"]


def test_count_continues_after_an_emergency_stop_is_released():
    simulator = FaultySimulator(ROBOT, ROOM, ROOM_TAGS, base_outage=(5, 25))
    pilot = Pilot(ROBOT)
    assert simulator.run(pilot).reason == "complete"
    assert len(simulator.read_tag_indices) == len(ROOM_TAGS)
    assert pilot.get_problems() == []


def test_dead_reader_ends_the_count_with_its_path_uncovered():
    simulator = FaultySimulator(ROBOT, ROOM, ROOM_TAGS, reader_outage=(15, math.inf))
    pilot = Pilot(ROBOT, fault_timeout=10)
    assert simulator.run(pilot).reason == "reader_fault"
    assert not is_valid_count(pilot.get_problems())
    assert sum(region.length for region in pilot.unreached()) > 20


@pytest.mark.parametrize("outage", [(10, 40), (0, 20)])
def test_surfaces_passed_during_a_reader_outage_are_covered_again(outage):
    simulator = FaultySimulator(ROBOT, ROOM, ROOM_TAGS, reader_outage=outage)
    pilot = Pilot(ROBOT)
    assert simulator.run(pilot).reason == "complete"
    assert len(simulator.read_tag_indices) == len(ROOM_TAGS)


def test_outage_of_reader_that_reports_each_tag_once_is_covered_again():
    simulator = FaultySimulator(ROBOT, ROOM, ROOM_TAGS, reader_outage=(10, 40))
    read_all_tags = simulator.read_tags
    reported_epcs = set()

    def read_new_tags(dt):
        reads = [read for read in read_all_tags(dt) if read.epc not in reported_epcs]
        reported_epcs.update(read.epc for read in reads)
        return reads

    simulator.read_tags = read_new_tags
    assert simulator.run(Pilot(ROBOT)).reason == "complete"
    assert len(reported_epcs) == len(ROOM_TAGS)


def test_reader_that_is_dead_after_a_resume_is_detected():
    simulator = FaultySimulator(ROBOT, ROOM, ROOM_TAGS, reader_outage=(15, math.inf))
    first_pilot = Pilot(ROBOT)
    steps = []
    while simulator.t < 14.95:
        t, pose, reads = simulator.t, simulator.get_pose(), simulator.read_tags(DT)
        simulator.move(first_pilot.step(t, pose, simulator.get_scan(), reads), DT)
        steps.append((t, pose, reads))
    second_pilot = Pilot(ROBOT, fault_timeout=5)
    second_pilot.resume(first_pilot.maps, steps)
    assert simulator.run(second_pilot).reason == "reader_fault"


def test_empty_aisle_is_no_reader_fault():
    tags = [(0.01, y) for y in np.linspace(0.1, 2.9, 40)]
    simulator = ReferenceSimulator(ROBOT, create_box_walls(0, 0, 25, 3), tags)
    pilot = Pilot(ROBOT)
    assert simulator.run(pilot).reason == "complete"
    assert pilot.get_problems() == []


def test_silent_antenna_is_named_and_invalidates_the_count():
    robot = Robot(antennas=[Antenna(), Antenna()])
    simulator = ReferenceSimulator(robot, ROOM, ROOM_TAGS)
    read_tags = simulator.read_tags
    simulator.read_tags = lambda dt: [
        read._replace(antenna=port)
        for port in ((1, 2) if simulator.t < 15 else (1,))
        for read in read_tags(dt)
    ]
    pilot = Pilot(robot)
    assert simulator.run(pilot).reason == "reader_fault"
    assert len(simulator.read_tag_indices) == len(ROOM_TAGS)
    (problem,) = (problem for problem in pilot.get_problems() if problem.code == "antenna_fault")
    assert "port 2" in problem.message


@pytest.mark.parametrize("has_posts", [False, True])
def test_robot_turns_back_at_an_open_door_and_lists_it(has_posts):
    walls = [(0, 0, 12, 0), (12, 0, 12, 3), (12, 4.5, 12, 8), (12, 8, 0, 8), (0, 8, 0, 0)]
    if has_posts:
        positions = [(x, y) for x in range(17, 90, 9) for y in range(-41, 50, 9)]
        walls += [side for x, y in positions for side in create_box_walls(x, y, x + 0.4, y + 0.4)]
    simulator = ReferenceSimulator(ROBOT, walls, ROOM_TAGS, range_max=12.0, beams=120)
    pilot = Pilot(ROBOT)
    assert simulator.run(pilot, rate=5, time_limit=1200).reason == "complete"
    assert len(simulator.read_tag_indices) == len(ROOM_TAGS)
    assert np.hypot(*np.transpose(simulator.trajectory)).max() < (70 if has_posts else 14)
    assert simulator.position[0] < 14
    openings = [region for region in pilot.unreached() if region.kind == "opening"]
    assert any(math.dist((region.x, region.y), (12, 3.75)) < 1.5 for region in openings)
    assert "open_exit" in get_problem_codes(pilot)
    assert is_valid_count(pilot.get_problems())


def test_stockroom_behind_a_long_bare_corridor_is_counted():
    outline = [
        (0, 0),
        (6, 0),
        (6, 2),
        (46, 2),
        (46, 0),
        (52, 0),
        (52, 6),
        (46, 6),
        (46, 4),
        (6, 4),
        (6, 6),
        (0, 6),
    ]
    walls = [(*start, *end) for start, end in zip(outline, np.roll(outline, 1, axis=0), strict=True)]
    tags = [(x, y) for x in (0.01, 51.99) for y in np.linspace(0.5, 5.5, 20)]
    simulator = ReferenceSimulator(ROBOT, walls, tags)
    pilot = Pilot(ROBOT)
    assert simulator.run(pilot, rate=5).reason == "complete"
    assert len(simulator.read_tag_indices) == len(tags)


def test_robot_stays_inside_its_boundary():
    simulator = ReferenceSimulator(ROBOT, ROOM, ROOM_TAGS)
    pilot = Pilot(ROBOT, boundary=[(-1, -1), (6, -1), (6, 9), (-1, 9)])
    assert simulator.run(pilot).reason == "complete"
    assert np.transpose(simulator.trajectory)[0].max() < 6 - ROBOT.radius
    assert pilot.get_problems() == []


def test_braking_through_a_scan_outage_is_no_pose_jump():
    robot = Robot(max_speed=1.5, max_accel=0.6, read_range=6.0)
    simulator = ReferenceSimulator(robot, create_box_walls(0, 0, 40, 4), start=(1, 2, 0))
    pilot = Pilot(robot, keep_out=[[(38, 0), (40, 0), (40, 4), (38, 4)]])
    while simulator.linear < 1.4:
        assert not simulator.run(pilot, time_limit=simulator.t + DT).done
    known_cell_count = np.count_nonzero(pilot.maps.occupancy)
    simulator.run(pilot, time_limit=simulator.t + 2, scan_filter=create_outage_filter(math.nan))
    assert not simulator.run(pilot, time_limit=simulator.t + DT).done
    assert np.count_nonzero(pilot.maps.occupancy) >= known_cell_count
