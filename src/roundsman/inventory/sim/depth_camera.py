"""A forward-facing depth camera. Each image column gives the nearest obstacle at the robot's height."""

import math

import numpy as np

from roundsman.core.jit import kernel
from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.sim.config import DepthCameraConfig, LidarConfig, RandomStream
from roundsman.inventory.sim.lidar import Lidar, create_lidar, update_scan
from roundsman.inventory.sim.shapes import OVERHANG, Shapes


class DepthCamera:
    """It is above the turning point. Like the lidar, it misses glass and dark fixtures."""

    def __init__(self, config: DepthCameraConfig, seed: int) -> None:
        self._columns = create_lidar(
            LidarConfig(
                beams=config.columns,
                field_of_view=config.field_of_view,
                range=config.range,
                noise=config.noise,
            )
        )
        self._min_range = config.min_range
        self._rng_state = np.random.SeedSequence([seed, RandomStream.DEPTH_CAMERA]).generate_state(
            1, np.uint64
        )
        self._points = np.empty((config.columns, 2))

    def measure_points(self, shapes: Shapes, pose: Pose2D) -> FloatArray:
        """Return the visible points, shape (n, 2), in the robot's frame. The next call overwrites them."""
        count = _measure_points(self._columns, shapes, pose, self._min_range, self._rng_state, self._points)
        return self._points[:count]


@kernel
def _measure_points(
    columns: Lidar, shapes: Shapes, pose: Pose2D, min_range: float, rng_state: IntArray, points: FloatArray
) -> int:
    update_scan(columns, shapes, pose, rng_state, OVERHANG)
    count = 0
    for column, distance in enumerate(columns.scan.ranges):
        if min_range <= distance < math.inf:
            points[count, 0] = distance * columns.beam_cos[column]
            points[count, 1] = distance * columns.beam_sin[column]
            count += 1
    return count
