import numpy as np
import pytest
import shapely
from support.mapping import ORIGIN, build_mapper, create_scan
from support.reference_simulator import create_box_walls
from support.shaped_robots import CENTERED, create_outline, sample_robot

from roundsman.inventory import Robot
from roundsman.inventory.control.collision_monitor import CollisionMonitor
from roundsman.inventory.geometry.transforms import invert_pose, transform_points
from roundsman.inventory.mapping.grid import world_to_cell

DT = 0.1


def drive(robot, requests, get_points):
    """Return the poses of a robot that executes each filtered request one step late."""
    monitor = CollisionMonitor(robot.limits)
    poses = [ORIGIN]
    for request in requests:
        linear, angular = monitor.velocity
        x, y, yaw = poses[-1]
        monitor.filter_velocity(request, get_points(monitor, poses[-1]), DT)
        heading = yaw + angular * DT / 2
        poses.append(
            (x + linear * DT * np.cos(heading), y + linear * DT * np.sin(heading), yaw + angular * DT)
        )
    return poses


def test_random_commands_never_touch_obstacles():
    rng = np.random.default_rng(0)
    for _ in range(12):
        robot = sample_robot(rng)
        points = rng.uniform(-2.5, 2.5, (40, 2))
        points = points[np.hypot(*points.T) > robot.radius + 0.1]
        requests = np.repeat(rng.uniform((-0.7, -2), (0.7, 2), (12, 2)), 15, axis=0).tolist()
        poses = drive(
            robot,
            map(tuple, requests),
            lambda _, pose, points=points: transform_points(points, invert_pose(pose)),
        )
        assert np.ptp(poses, axis=0).max() > 0.3
        outlines = [create_outline(robot, pose) for pose in poses]
        assert shapely.distance(outlines, shapely.multipoints(points)).min() > 0.025


def test_robot_does_not_reverse_into_unobserved_space():
    robot = Robot(footprint=CENTERED)
    maps = build_mapper(create_box_walls(-4, -4, 4, 4), [ORIGIN, (0.03, 0.06, 0.0)], robot=robot).maps
    maps.occupancy[:, : int((-1.0 - maps.origin_x) / maps.resolution)] = 0
    blind_scan = create_scan([np.nan] * 8)
    poses = drive(
        robot,
        [(-0.5, 0.0)] * 60,
        lambda monitor, pose: monitor.collect_obstacle_points(maps, pose, blind_scan),
    )
    assert -1.1 < poses[-1][0] - 0.45 < -0.8


def test_braking_robot_straightens_if_obstacle_appears_on_its_arc():
    monitor = CollisionMonitor(Robot(footprint=CENTERED, max_speed=1.0).limits)
    monitor.velocity = (0.7, 1.1)
    assert monitor.filter_velocity((0.7, 1.1), np.array([[0.55, 0.53]]), DT) == pytest.approx((0.6, 0.7))


def test_robot_slows_on_same_curve_beside_overhang():
    robot = Robot(footprint=CENTERED, max_speed=1.0)
    maps = build_mapper(create_box_walls(-4, -4, 4, 4), [ORIGIN, (0.03, 0.06, 0.0)], robot=robot).maps
    maps.sensed_obstacles[world_to_cell(maps, -0.8, 0.0)] = 1
    monitor = CollisionMonitor(robot.limits)
    points = monitor.collect_obstacle_points(maps, ORIGIN, obstacles=np.empty((0, 2)))
    assert monitor.filter_velocity((0.8, 1.0), points, 1.0) == pytest.approx((0.4, 0.5))
