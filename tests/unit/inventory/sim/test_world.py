import numpy as np
import pytest
from support.sim_worlds import create_room_world

from roundsman.inventory.sim.stores.fixtures import Box
from roundsman.inventory.sim.world import get_reported_pose, get_true_pose, step_world


def test_pose_noise_has_configured_standard_deviation():
    world = create_room_world(pose_noise={"position": 0.05})
    reported_x = []
    for _ in range(10_000):
        step_world(world, 0.0, 0.0, 1.0)
        reported_x.append(get_reported_pose(world)[0])
    assert np.mean(reported_x) == pytest.approx(0, abs=0.006)
    assert np.std(reported_x) == pytest.approx(0.05, rel=0.1)


def test_excessive_command_is_limited_in_velocity_and_acceleration():
    world = create_room_world()
    step_world(world, 9.0, 0.0, 1.0)
    assert get_true_pose(world) == pytest.approx((0.125 + 0.25, 0, 0))
    step_world(world, 0.0, -9.0, 0.2)
    assert (world.state["linear"][0], world.state["angular"][0]) == pytest.approx((0.3, -0.8))


def test_fast_small_robot_stops_at_thin_wall_and_contact_counts_periodically():
    robot = {"radius": 0.05, "max_speed": 5, "max_accel": 50}
    world = create_room_world(obstacles=[Box(5, -9, 5.001, 9)], robot=robot)
    for _ in range(10):
        step_world(world, 5.0, 0.0, 0.5)
    assert get_true_pose(world)[0] <= 4.95
    assert 7 <= world.state["collisions"][0] <= 9
