"""One robot's observations outside the batched simulator: in a `Pilot`, or from a recording."""

import numpy as np

from roundsman.core.jit import allocating_kernel
from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import Pose2D, invert_pose, transform_point
from roundsman.inventory.mapping.grid import (
    COVERED_COUNT,
    MapLayers,
    cell_to_world,
    get_neighborhood_ranges,
    get_sensed_position,
    is_interior_cell,
    set_sensed_position,
    world_to_cell,
)
from roundsman.inventory.mapping.mapper import Mapper
from roundsman.inventory.messages import Scan
from roundsman.inventory.policy.observation import (
    BLOCK_SIZES,
    OBSERVATION_RESOLUTION,
    allocate_observation,
    encode_observation,
)
from roundsman.inventory.policy.route_observer import NEAR_UPDATE_RADIUS, RouteObserver
from roundsman.inventory.robot import Robot


class Observer:
    """Builds a policy's own coarse maps, exactly as in training.

    Attributes:
        observation: The latest one, as a batch of one. Each `update` overwrites it.
        route_observer: None without `has_routes`.
    """

    def __init__(self, robot: Robot, has_routes: bool) -> None:
        self._limits = robot.limits
        self._mapper = Mapper(robot, OBSERVATION_RESOLUTION, BLOCK_SIZES)
        self.observation = allocate_observation(1, has_routes)
        self.route_observer = (
            RouteObserver(self._mapper.maps, self._mapper.stencil, self._limits) if has_routes else None
        )

    @property
    def covered_cell_count(self) -> int:
        maps = self._mapper.maps
        rows, columns = (slice(cell_count // BLOCK_SIZES[-1] + 1) for cell_count in maps.occupancy.shape)
        return int(maps.block_counts[-1, rows, columns, COVERED_COUNT].sum())

    def update(
        self,
        pose: Pose2D,
        scan: Scan,
        action: tuple[float, float],
        new_tag_count: int,
        pilot_maps: MapLayers | None = None,
    ) -> None:
        """Observe one decision. Routes avoid the obstacles of `pilot_maps` that the lidar does not see."""
        self._mapper.update(pose, scan)
        maps = self._mapper.maps
        encode_observation(self.observation, 0, maps, pose, scan, self._limits, action, new_tag_count)
        if self.route_observer:
            points = _copy_hidden_obstacles(pilot_maps, maps, pose, invert_pose(pose)) if pilot_maps else None
            self.route_observer.update(self.observation.routes[0], maps, pose, scan, new_tag_count, points)
            if pilot_maps is None:
                self.route_observer.repeat_passes_if_idle()


@allocating_kernel
def _copy_hidden_obstacles(
    source: MapLayers, maps: MapLayers, pose: Pose2D, inverse_pose: Pose2D
) -> FloatArray:
    """Around `pose`, replace the sensed obstacles of `maps` with those and the barriers of `source`.

    Return them as points in the robot's frame.
    """
    row, column = world_to_cell(maps, pose[0], pose[1])
    rows, columns = get_neighborhood_ranges(maps, row, column, int(NEAR_UPDATE_RADIUS / maps.resolution) - 2)
    for row in rows:
        for column in columns:
            maps.sensed_obstacles[row, column] = 0
    row, column = world_to_cell(source, pose[0], pose[1])
    rows, columns = get_neighborhood_ranges(source, row, column, int(NEAR_UPDATE_RADIUS / source.resolution))
    points = np.empty((len(rows) * len(columns), 2))
    point_count = 0
    for row in rows:
        for column in columns:
            if source.sensed_obstacles[row, column]:
                x, y = get_sensed_position(source, row, column)
            elif source.barriers[row, column]:
                x, y = cell_to_world(source, row, column)
            else:
                continue
            coarse_row, coarse_column = world_to_cell(maps, x, y)
            if is_interior_cell(maps, coarse_row, coarse_column):
                set_sensed_position(maps, coarse_row, coarse_column, x, y)
            points[point_count, 0], points[point_count, 1] = transform_point(inverse_pose, x, y)
            point_count += 1
    return points[:point_count]
