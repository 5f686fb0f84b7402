"""Keeps a costmap in step with the maps that it is derived from."""

from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.costmap import (
    CellFlag,
    Costmap,
    invalidate_costmap,
    mark_visited,
    reclassify_dynamic_obstacles,
    resize_costmap,
)
from roundsman.inventory.mapping.grid import (
    FREE,
    PRIOR_OCCUPIED,
    SHADOW,
    MapLayers,
    cell_to_world,
    get_square_slices,
    rasterize_points,
)


class CostmapUpdaterConfig(NamedTuple):
    max_age: float = 0.5  # seconds for which computed tiles stay valid
    reclassification_period: float = 20.0  # seconds after which a dynamic obstacle counts as static
    motion_radius: float = 6.0  # meters around the robot in which obstacles are watched for that period
    min_vacated_cell_count: int = 6  # occupied cells that became open space; range noise never does that
    crowded_fraction: float = 0.01  # of the watched cells that were vacated; a cluttered map gives less
    min_static_evidence: int = 20  # `OccupancyConfig.max_evidence`; a passing person's cells get less


class CostmapUpdater:
    """Owns `costmap`, which is replaced whenever the maps grow."""

    def __init__(self, costmap: Costmap, config: CostmapUpdaterConfig = CostmapUpdaterConfig()) -> None:
        self.costmap = costmap
        self._config = config
        self._age = 0.0
        self._time_since_reclassification = 0.0
        self._watched_points: FloatArray = np.empty((0, 2))
        self._watched_cell_count = 0
        self._vacated_cell_count = 0

    @property
    def has_seen_moving_obstacles(self) -> bool:
        return self._vacated_cell_count >= self._config.min_vacated_cell_count

    @property
    def is_crowded(self) -> bool:
        """Whether so many obstacles move that people are the likely cause of an unreached surface."""
        min_count = self._config.crowded_fraction * self._watched_cell_count
        return self.has_seen_moving_obstacles and self._vacated_cell_count > min_count

    @property
    def is_stale(self) -> bool:
        return self._age >= self._config.max_age

    def update(self, maps: MapLayers, pose: Pose2D, dt: float) -> None:
        if maps is not self.costmap.maps:
            self.costmap = resize_costmap(self.costmap, maps)
        mark_visited(self.costmap, pose[0], pose[1])
        self._age += dt
        self._time_since_reclassification += dt
        if self._time_since_reclassification >= self._config.reclassification_period:
            self._time_since_reclassification = 0.0
            self._watch_obstacles(pose)
            self.reclassify_obstacles()

    def reclassify_obstacles(self) -> None:
        """Make dynamic obstacles static, except the faint trails that moving ones leave on the map."""
        min_evidence = self._config.min_static_evidence if self.has_seen_moving_obstacles else 1
        reclassify_dynamic_obstacles(self.costmap, min_evidence)

    def _watch_obstacles(self, pose: Pose2D) -> None:
        """Count the watched obstacles that have left, and watch those that are now near `pose`."""
        maps = self.costmap.maps
        cells = rasterize_points(maps, self._watched_points)
        is_open = self.costmap.cell_flags[cells] & CellFlag.OBSERVED_CLEAR.value > 0
        self._watched_cell_count += len(is_open)
        self._vacated_cell_count += int(np.count_nonzero(is_open & (maps.occupancy[cells] == FREE)))
        rows, columns = get_square_slices(maps, pose[0], pose[1], self._config.motion_radius)
        occupancy = maps.occupancy[rows, columns]
        offsets = np.argwhere((occupancy > PRIOR_OCCUPIED) & (occupancy < SHADOW))[:, ::-1]
        self._watched_points = offsets * maps.resolution + cell_to_world(maps, rows.start, columns.start)

    def invalidate(self) -> None:
        """Have every tile recomputed when it is next read."""
        invalidate_costmap(self.costmap)
        self._age = 0.0
