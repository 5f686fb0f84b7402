"""Polygon robots and extra sensors for the reference simulator. Shapely measures the clearance."""

import math

import numpy as np
import shapely

from roundsman.inventory import Robot, Scan
from support.reference_simulator import ReferenceSimulator, cast_rays

CENTERED = [(0.45, 0.275), (-0.45, 0.275), (-0.45, -0.275), (0.45, -0.275)]
OFF_CENTER = [(x + 0.2, y) for x, y in CENTERED]
CAMERA_ANGLES = np.linspace(-0.6, 0.6, 50)
CAMERA_RANGE = (0.4, 3.0)


def create_outline(robot, pose):
    """Return the robot's body at `pose` as a Shapely polygon."""
    if robot.footprint is None:
        return shapely.Point(pose[:2]).buffer(robot.radius)
    corners = np.array(robot.footprint) @ (1, 1j) * np.exp(1j * pose[2]) + complex(*pose[:2])
    return shapely.Polygon(np.column_stack([corners.real, corners.imag]))


def sample_robot(rng):
    """Return a robot with a random star-shaped footprint, which is usually concave."""
    count = rng.integers(5, 10)
    angles = (np.arange(count) + rng.uniform(0, 0.7, count)) * math.tau / count
    corners = rng.uniform(0.2, 0.8, count) * np.exp(1j * angles)
    return Robot(footprint=np.column_stack([corners.real, corners.imag]).tolist())


class ShapedSimulator(ReferenceSimulator):
    """`overhangs` are walls that only a depth camera sees. `extra_mount` is the pose of a second lidar."""

    def __init__(self, robot, walls, *args, overhangs=(), extra_mount=None, **kwargs):
        super().__init__(robot, walls, *args, **kwargs)
        self._has_camera = len(overhangs) > 0
        self.solid_walls = np.array([*walls, *overhangs], float)
        self._extra_mount = extra_mount
        self.poses = []
        self.speeds = []

    @property
    def outlines(self):
        return [create_outline(self.robot, pose) for pose in self.poses]

    def compute_min_clearance(self):
        return shapely.distance(
            self.outlines, shapely.multilinestrings(self.solid_walls.reshape(-1, 2, 2))
        ).min()

    def get_obstacles(self):
        if not self._has_camera:
            return None
        ranges = cast_rays(self.solid_walls, self.position, self.yaw + CAMERA_ANGLES)
        is_seen = (ranges > CAMERA_RANGE[0]) & (ranges < CAMERA_RANGE[1])
        return (
            ranges[is_seen, None] * np.column_stack([np.cos(CAMERA_ANGLES), np.sin(CAMERA_ANGLES)])[is_seen]
        )

    def get_extra_scans(self):
        """The second lidar covers 270 degrees."""
        if self._extra_mount is None:
            return []
        x, y, yaw = self._extra_mount
        angles = yaw + np.linspace(-0.75 * math.pi, 0.75 * math.pi, 136)
        offset = complex(x, y) * np.exp(1j * self.yaw)
        ranges = cast_rays(
            self.walls, self.position + np.array([offset.real, offset.imag]), self.yaw + angles
        )
        return [Scan(ranges, angles[0], angles[1] - angles[0], 0.05, 8.0, x, y)]

    def run(self, pilot, time_limit=300, dt=0.2):
        while True:
            readings = self.get_pose(), self.get_scan(), self.read_tags(dt)
            command = pilot.step(self.t, *readings, self.get_obstacles(), self.get_extra_scans())
            if command.done or self.t >= time_limit:
                return command
            self.move(command, dt)
            self.poses.append((*self.position, self.yaw))
            self.speeds.append(self.linear)
