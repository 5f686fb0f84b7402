"""The `routes` observation: the maps sampled along shortest paths, where the other views use straight lines.

The constants here and in the route search define the format of policy files, as those of `observation` do.
"""

import math
from typing import Any

import numpy as np

from roundsman.core.jit import kernel
from roundsman.core.typing import FloatArray
from roundsman.inventory.control.obstacle_points import collect_scan_points
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.coverage import CoverageStencil, create_coverage_stencil
from roundsman.inventory.mapping.grid import (
    MapLayers,
    create_maps,
    get_square_slices,
    pad_layer,
    rasterize_points,
)
from roundsman.inventory.mapping.occupancy import MAX_MAPPING_RANGE
from roundsman.inventory.messages import Scan
from roundsman.inventory.policy.route_map import (
    OBJECT_SURFACE,
    RouteMap,
    create_route_map,
    mark_reads,
    update_route_map,
)
from roundsman.inventory.policy.route_search import (
    MAX_FREE_LENGTH,
    RAY_COUNT,
    READ_WALL_TARGET,
    SILENT_WALL_TARGET,
    TARGET_KIND_COUNT,
    TIGHT,
    WIDE,
    RouteSearch,
    create_route_search,
    measure_free_lengths,
    search_routes,
)
from roundsman.inventory.robot import KinematicLimits, Robot

_NEIGHBORHOOD = np.argwhere(np.ones((3, 3))) - 1  # offsets in cells
_SUMMARY_SIZE = 4
ROUTES_SHAPE = (RAY_COUNT, 3 * TARGET_KIND_COUNT + 3 + _SUMMARY_SIZE)

DEFAULT_PASS_DISTANCE = 0.85  # reliable read distances
SURFACE_OFFSET = 0.1  # m by which a surface cell is farther from its obstacle than on the planner's maps
MIN_PASS_CLEARANCE = 0.3  # m from the robot's edge
READ_RADIUS = 2.5  # reliable read distances from a read, within which a wall may hold its tag
NEAR_UPDATE_RADIUS = 4.0  # m
STALL_RADIUS = 1.0  # m from a stalled robot to the passages that may have stopped it
FULL_UPDATE_INTERVAL = 4  # decisions
MAX_IDLE_DECISIONS = 20  # without a new tag


class RouteObserver:
    """Computes one robot's `routes` at each decision.

    Attributes:
        pass_distance: Meters from a surface within which it counts as covered.
        search: The latest search.
    """

    def __init__(self, maps: MapLayers, stencil: CoverageStencil, limits: KinematicLimits) -> None:
        self._maps = maps
        self._stencil = stencil
        self._limits = limits
        self._route_map = create_route_map(maps)
        self._decision_count = 0
        self._idle_decision_count = 0
        self._has_repeated_objects = False
        self._tag_count = 0
        self._read_wall_length = 0.0
        self.search = create_route_search(maps)
        self.pass_distance = DEFAULT_PASS_DISTANCE * stencil.reliable_read_distance

    @property
    def has_targets(self) -> bool:
        """Whether the latest search found more than walls that seem bare."""
        return bool(np.isfinite(self.search.target_distances[:, :SILENT_WALL_TARGET]).any())

    def request_passes(self, points: FloatArray) -> None:
        """Make the surfaces at `points` (n, 2) targets, even if they have been covered."""
        self._route_map.is_requested[rasterize_points(self._maps, points)] = 1

    def restrict_surfaces(self, points: FloatArray) -> None:
        """Dismiss each surface known so far, except those at or next to `points` (n, 2)."""
        route_map = self._route_map
        np.greater_equal(route_map.cell_kinds, OBJECT_SURFACE, out=route_map.is_dismissed)
        neighborhoods = points[:, None] + self._maps.resolution * _NEIGHBORHOOD
        route_map.is_dismissed[rasterize_points(self._maps, neighborhoods.reshape(-1, 2))] = 0

    def close_passages(self, pose: Pose2D) -> bool:
        """Exclude the narrow cells around `pose` from all routes. Return whether any were open."""
        route_map = self._route_map
        cells = get_square_slices(self._maps, pose[0], pose[1], STALL_RADIUS)
        # The coarse map can place the end of a wall up to one cell too far back.
        is_narrow = route_map.obstacle_distances[cells] < self._limits.radius + self._maps.resolution
        has_open_cells = bool((is_narrow > route_map.is_closed[cells]).any())
        route_map.is_closed[cells] |= is_narrow
        return has_open_cells

    def repeat_passes_if_idle(self) -> None:
        """Without a planner, return to the surfaces near reads once nothing more promising is left."""
        route_map = self._route_map
        distances = self.search.target_distances
        if self._idle_decision_count < MAX_IDLE_DECISIONS or distances[:, :READ_WALL_TARGET].min() < math.inf:
            return
        if distances.min() == math.inf:
            is_repeated = route_map.is_near_read > 0
        elif not self._has_repeated_objects:  # before the walls, which may all be bare
            self._has_repeated_objects = True
            is_repeated = (route_map.is_near_read > 0) & (route_map.cell_kinds == OBJECT_SURFACE)
        else:
            return
        self._idle_decision_count = 0
        route_map.is_requested[is_repeated] = 1
        route_map.attempt_counts[is_repeated] = 0

    def update(
        self,
        routes: FloatArray,
        maps: MapLayers,
        pose: Pose2D,
        scan: Scan,
        new_tag_count: int,
        extra_points: FloatArray | None = None,
    ) -> None:
        """Write `routes`, of `ROUTES_SHAPE`. `extra_points` are more obstacles, in the robot's frame."""
        limits = self._limits
        if maps is not self._maps:
            if self._decision_count:
                layers: list[Any] = [pad_layer(layer, self._maps, maps) for layer in self._route_map]
                self._route_map = RouteMap(*layers)
            else:  # before the first decision, the maps can also have moved
                self._route_map = create_route_map(maps)
            self.search = create_route_search(maps)
            self._maps = maps
        route_map, search = self._route_map, self.search
        x, y, _ = pose
        radius = NEAR_UPDATE_RADIUS if self._decision_count % FULL_UPDATE_INTERVAL else MAX_MAPPING_RANGE + 2
        self._decision_count += 1
        update_route_map(route_map, maps, x, y, radius, limits.radius, search.entry_cells)
        self._idle_decision_count = 0 if new_tag_count else self._idle_decision_count + 1
        if new_tag_count:
            self._tag_count += new_tag_count
            read_radius = READ_RADIUS * self._stencil.reliable_read_distance
            self._read_wall_length += mark_reads(route_map, maps, x, y, read_radius)
        points = collect_scan_points(scan, limits.footprint, MAX_FREE_LENGTH + 2 * limits.radius)
        if extra_points is not None:
            points = np.concatenate([points, extra_points])
        measure_free_lengths(search.free_lengths, points, limits.radius)
        pass_distance = max(self.pass_distance - SURFACE_OFFSET, limits.radius + MIN_PASS_CLEARANCE)
        search_routes(search, route_map, maps, self._stencil, pose, min(pass_distance, self._stencil.radius))
        summary = (
            self._tag_count / 100,
            self._read_wall_length / 10,
            limits.max_speed / limits.max_accel,
            limits.max_turn / 1.5,
        )
        _encode_routes(routes, search, limits.max_speed, summary)


def warm_up_routes() -> None:
    """Compile or load the kernels of a `RouteObserver`."""
    robot = Robot()
    maps = create_maps(1.0, (-4.0, -4.0), (4.0, 4.0))
    observer = RouteObserver(maps, create_coverage_stencil(robot, maps.resolution), robot.limits)
    scan = Scan(np.ones(1), 0.0, 1.0, 0.0, 10.0)
    observer.update(np.empty(ROUTES_SHAPE, np.float32), maps, (0.0, 0.0, 0.0), scan, 1)


@kernel
def _encode_routes(
    routes: FloatArray, search: RouteSearch, max_speed: float, summary: tuple[float, ...]
) -> None:
    """Each distance appears at three resolutions, because rollouts store only a byte of each value."""
    for kind in range(TARGET_KIND_COUNT):
        min_distance = math.inf
        for ray in range(RAY_COUNT):
            min_distance = min(min_distance, search.target_distances[ray, kind])
        for ray in range(RAY_COUNT):
            distance = search.target_distances[ray, kind]
            routes[ray, 3 * kind] = math.exp((min_distance - distance) / 2) if distance < math.inf else 0.0
            routes[ray, 3 * kind + 1] = 3 / (3 + max(distance + 2, 0.0))
            routes[ray, 3 * kind + 2] = 20 / (20 + max(distance + 2, 0.0))
    column = 3 * TARGET_KIND_COUNT
    for ray in range(RAY_COUNT):
        routes[ray, column] = search.free_lengths[ray, TIGHT] / MAX_FREE_LENGTH
        routes[ray, column + 1] = search.free_lengths[ray, WIDE] / MAX_FREE_LENGTH
        routes[ray, column + 2] = max(1 - search.free_lengths[ray, TIGHT] / (1.5 * max_speed), 0.0)
        for index in range(_SUMMARY_SIZE):
            routes[ray, column + 3 + index] = summary[index] / (1 + summary[index])
