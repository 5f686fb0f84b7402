import math

import numpy as np
import pytest

from roundsman.inventory.mapping.map_io import FREE, OCCUPIED, RosMap
from roundsman.inventory.robot import Antenna, Robot
from roundsman.inventory.stock.trajectory import Trajectory

WALL_COLUMN = 30  # x = 3 m


def create_trajectory(robot):
    """Return a run from (2, 1) to (2, 2) in one second, beside a wall."""
    cells = np.full((80, 80), FREE, np.int8)
    cells[:, WALL_COLUMN] = OCCUPIED
    timed_poses = np.array([[0.0, 2.0, 1.0, math.pi / 2], [1.0, 2.0, 2.0, math.pi / 2]])
    return Trajectory(robot, timed_poses, np.full(2, math.nan), RosMap(cells, 0.1, (0.0, 0.0, 0.0)), True)


def test_port_poses_apply_mount_and_center_unknown_port():
    robot = Robot(antennas=[Antenna(port=1, y=0.2, yaw=math.pi / 2), Antenna(port=2)])
    poses = create_trajectory(robot).interpolate_port_poses(np.array([0.5, 0.5]), np.array([1, 9]))
    assert poses[:, :3] == pytest.approx(np.array([[1.8, 1.5, math.pi], [2.0, 1.5, math.pi / 2]]))


def test_port_pose_long_after_last_recorded_pose_is_nan():
    assert np.isnan(create_trajectory(Robot()).interpolate_port_poses(np.array([1.6]), np.array([1]))).all()


@pytest.mark.parametrize(
    ("position", "is_covered"),
    [
        pytest.param((2.0, 3.9), True, id="within_two_thirds_of_range"),
        pytest.param((2.0, 4.1), False, id="beyond_two_thirds_of_range"),
        pytest.param((3.4, 2.0), True, id="just_behind_surface"),
        pytest.param((3.9, 2.0), False, id="occluded"),
    ],
)
def test_covered_mask_requires_range_and_line_of_sight(position, is_covered):
    trajectory = create_trajectory(Robot(read_range=3.0))
    assert trajectory.compute_covered_mask(np.array([position])).tolist() == [is_covered]
