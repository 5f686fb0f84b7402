"""Coarse tag positions that are updated with each read, for display while a count runs."""

import math
from array import array
from collections.abc import Iterable

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import Pose2D, transform_point
from roundsman.inventory.messages import Read
from roundsman.inventory.robot import Robot

BEAM_DISTANCE_FRACTION = 0.35  # of the read range: where a directional antenna's tags are assumed to be
DEFAULT_RSSI = -70.0  # dBm
RSSI_RANGE = (-120.0, 0.0)  # dBm


class TagTracker:
    """Locates each tag at the mean of the points at which the antennas aimed, weighted by received power."""

    def __init__(self, robot: Robot) -> None:
        distance = BEAM_DISTANCE_FRACTION * robot.read_range
        self._aim_points = {
            port: transform_point(
                (antenna.x, antenna.y, antenna.yaw), distance * bool(antenna.beamwidth), 0.0
            )
            for port, antenna in zip(robot.ports, robot.antennas, strict=False)
        }
        self._indices: dict[str, int] = {}
        self._sums = array("d")  # weighted x, weighted y and weight, for each tag

    def __contains__(self, epc: str) -> bool:
        return epc in self._indices

    def __len__(self) -> int:
        return len(self._indices)

    def add_reads(self, pose: Pose2D, reads: Iterable[Read]) -> None:
        """A read at a pose that is not finite counts the tag, but does not locate it."""
        has_pose = math.isfinite(sum(pose))
        sums = self._sums
        for epc, rssi, port in reads:
            index = 3 * self._indices.setdefault(epc, len(self._indices))
            if index == len(sums):
                sums.extend((0.0, 0.0, 0.0))
            if has_pose:
                x, y = transform_point(pose, *self._aim_points.get(port, (0.0, 0.0)))
                weight = 10 ** (0.1 * (rssi if RSSI_RANGE[0] < rssi < RSSI_RANGE[1] else DEFAULT_RSSI))
                sums[index] += weight * x
                sums[index + 1] += weight * y
                sums[index + 2] += weight

    def get_positions(self) -> FloatArray:
        """Return a new array of shape (n, 2)."""
        sums = np.array(self._sums).reshape(-1, 3)
        sums = sums[sums[:, 2] > 0]
        return np.asarray(sums[:, :2] / sums[:, 2:])
