import math

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from support.reference_simulator import ReferenceSimulator, create_box_walls

from roundsman.inventory import Command, Robot
from roundsman.inventory.control.collision_monitor import CollisionMonitor, is_arc_clear
from roundsman.inventory.mapping.mapper import Mapper


def collect_obstacle_points(monitor, mapper, simulator, pose):
    scan = simulator.get_scan()
    scan = scan._replace(ranges=scan.ranges.astype(float))
    mapper.update(pose, scan)
    return monitor.collect_obstacle_points(mapper.maps, pose, scan)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32 - 1),
    rate=st.sampled_from([5, 10, 40]),
    field_of_view=st.sampled_from([2.0, 4.7, math.tau]),
)
def test_random_requests_cause_no_collision(seed, rate, field_of_view):
    rng = np.random.default_rng(seed)
    robot = Robot(max_speed=rng.uniform(0.3, 2), max_accel=rng.uniform(0.3, 2), max_turn=rng.uniform(0.5, 3))
    walls = (
        create_box_walls(0, 0, 5, 4)
        + create_box_walls(2.5, 1.5, 3, 2.2)
        + create_box_walls(1.5, 3, 1.54, 3.04)
    )
    start = (1, 1, rng.uniform(-3, 3))
    simulator = ReferenceSimulator(robot, walls, start=start, seed=seed, field_of_view=field_of_view)
    mapper = Mapper(robot, 0.1)
    monitor = CollisionMonitor(robot.limits)
    for step in range(12 * rate):
        if step % (2 * rate) == 0:
            requested = (rng.choice([-9.0, 9.0, 9.0]), rng.normal())
        points = collect_obstacle_points(monitor, mapper, simulator, simulator.get_pose())
        simulator.move(Command(*monitor.filter_velocity(requested, points, 1 / rate)), 1 / rate)
    assert simulator.min_clearance > 0


@given(max_speed=st.floats(0.1, 3), max_accel=st.floats(0.1, 3), obstacle_x=st.floats(0.4, 6))
def test_velocity_never_exceeds_limit_through_rounding(max_speed, max_accel, obstacle_x):
    monitor = CollisionMonitor(Robot(max_speed=max_speed, max_accel=max_accel).limits)
    monitor.velocity = (max_speed, 0.0)
    linear, _ = monitor.filter_velocity((9.0, 0.0), np.array([[obstacle_x, 0.0]]), 0.2)
    assert 0 <= linear <= max_speed


def test_reversing_into_unobserved_space_is_blocked():
    robot = Robot()
    simulator = ReferenceSimulator(
        robot, create_box_walls(0, 0, 9, 9), start=(5, 5, 0), field_of_view=math.pi
    )
    monitor = CollisionMonitor(robot.limits)
    points = collect_obstacle_points(monitor, Mapper(robot, 0.1), simulator, (5.0, 5.0, 0.0))
    assert monitor.filter_velocity((-0.5, 0.0), points, 0.1) == (0, 0)
    assert monitor.filter_velocity((0.5, 0.0), points, 0.1) == (0.1, 0)


@given(x=st.floats(-2, 2), y=st.floats(-2, 2), curvature=st.floats(-3, 3))
def test_arc_clearance_matches_dense_reference(x, y, curvature):
    angles = curvature * (np.arange(1000) + 0.5) / 1000
    min_distance = np.abs(np.cumsum(np.exp(1j * angles)) / 1000 - complex(x, y)).min()
    if math.hypot(x, y) > 0.32 and abs(min_distance - 0.3) > 0.01:
        assert is_arc_clear(np.array([[x, y]]), 0.3, 1.0, 0.0, curvature) == (min_distance > 0.3)
