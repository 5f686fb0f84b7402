"""Where tags are likely to be, and the grids on which their posteriors are evaluated."""

from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray


class PositionPrior(NamedTuple):
    """The negative log prior of a tag's position, on the cells of an occupancy map."""

    costs: FloatArray
    origin_x: float
    origin_y: float
    resolution: float
    read_range: float

    def get_costs(self, x: FloatArray, y: FloatArray) -> FloatArray:
        """Return the cost of the cell nearest to each position."""
        rows = ((y - self.origin_y) / self.resolution).clip(0, self.costs.shape[0] - 1).astype(np.int64)
        columns = ((x - self.origin_x) / self.resolution).clip(0, self.costs.shape[1] - 1).astype(np.int64)
        return self.costs[rows, columns]


def create_disk_grid(point_count: int, step: float) -> FloatArray:
    """Return x and y, with shape (2, `point_count`), of the points of a square grid nearest to the origin."""
    points = np.mgrid[-point_count // 8 : point_count // 8 + 1, -point_count // 8 : point_count // 8 + 1]
    points = points.reshape(2, -1)
    nearest = np.sort(np.argsort(np.hypot(*points), kind="stable")[:point_count])
    return np.ascontiguousarray(points[:, nearest] * step, np.float32)
