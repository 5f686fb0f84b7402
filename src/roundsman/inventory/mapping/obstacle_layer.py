"""The writer of `MapLayers.sensed_obstacles`: obstacles off the scan plane, from depth cameras and the like.

Lidar beams pass under or over such obstacles, so only the sensors that report them can clear them. Their
field of view is not configured, but learned: it is wherever, relative to the robot, a point has appeared.

An obstacle hides its own far side, which a robot that drives around it may never have in view. The unobserved
cells behind an obstacle therefore count as part of it, until they are seen to be free.
"""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import BoolArray, FloatArray
from roundsman.inventory.geometry.footprint import Footprint, compute_signed_distance
from roundsman.inventory.geometry.transforms import Pose2D, transform_point_by_axis
from roundsman.inventory.mapping.grid import (
    MapLayers,
    allocate_grid,
    get_neighborhood_ranges,
    get_sensed_position,
    get_square_slices,
    get_submap_slices,
    is_free,
    is_interior_cell,
    set_sensed_position,
    world_to_cell,
)
from roundsman.inventory.messages import Scan, is_valid_range

BEARING_BIN_COUNT = 144
RANGE_BIN_SIZE = 0.25  # m
SWEEP_STEP_COUNT = 50  # steps in which every row of the map is checked for expired cells

# Indices into the last axis of the cell history.
LAST_TIME = 0  # s on the layer's clock
OBSERVED_TIME = 1  # s in total
MISS_FRACTION = 2  # the cell is cleared at 1
LAST_X = 3  # m; the last observation, in the robot's frame at that time
LAST_Y = 4
WAS_SEEN_FREE = 5
_HISTORY_FIELD_COUNT = 6

OCCLUDED = -1.0  # the `OBSERVED_TIME` of a cell that is only presumed to be an obstacle


class ObstacleLayerConfig(NamedTuple):
    """Distances are in meters and times in seconds."""

    max_range: float = 4.0  # farther points are not mapped
    scan_tolerance: float = 0.05  # a point no farther in front of a lidar return is left to the occupancy map
    depth_tolerance: float = 0.15  # a point less far behind a cell confirms or occludes it
    clearing_time: float = 0.5  # of absence from the field of view
    blind_distance: float = 1.0  # from the robot's edge; a nearer obstacle may be above or below the view
    blind_clearing_time: float = 30.0  # replaces `clearing_time` within `blind_distance`
    viewpoint_tolerance: float = 0.05  # a cell that has moved less relative to the robot is still in view
    transient_time: float = 0.6  # a cell that was observed for less may have been a passing person,
    transient_lifetime: float = 10.0  # and expires after this time, even out of view,
    safety_distance: float = 0.5  # or after `blind_clearing_time` this near the robot's turning circle
    passage_radius: float = 1.5  # of `forget_cells`
    occlusion_depth: float = 0.8  # behind a point, in which unobserved cells are presumed to be obstacles
    occlusion_tolerance: float = 0.3  # replaces `scan_tolerance` for the points that do this


class _State(NamedTuple):
    history: FloatArray  # [row, column, field]
    is_in_view: BoolArray  # [bearing bin, range bin]
    view_ranges: FloatArray  # [bearing bin], of the farthest point so far
    nearest_ranges: FloatArray  # [bearing bin], of the present points
    footprint: Footprint
    config: ObstacleLayerConfig


class ObstacleLayer:
    """Marks the points that the lidar does not explain, and clears them once they are observed to be gone."""

    def __init__(self, footprint: Footprint, config: ObstacleLayerConfig = ObstacleLayerConfig()) -> None:
        is_in_view = np.zeros((BEARING_BIN_COUNT, int(config.max_range / RANGE_BIN_SIZE) + 1), np.bool_)
        history = np.empty((0, 0, _HISTORY_FIELD_COUNT), np.float32)
        self._state = _State(
            history, is_in_view, np.zeros(BEARING_BIN_COUNT), np.empty(BEARING_BIN_COUNT), footprint, config
        )
        self._maps: MapLayers | None = None
        self._time = 0.0
        self._step_count = 0

    def update(self, maps: MapLayers, pose: Pose2D, scan: Scan, points: FloatArray, dt: float) -> None:
        """Integrate `points`, shape (n, 2) in the robot's frame: all that the sensors see at `pose`."""
        if maps is not self._maps:
            self._resize_history(maps, pose)
        self._time += dt
        self._step_count += 1
        _update_layer(maps, self._state, pose, scan, points, self._time, dt, self._step_count)

    def forget_cells(self, maps: MapLayers, pose: Pose2D, x: float, y: float) -> None:
        """Clear the cells around a blocked passage at (x, y), except those next to the robot at `pose`.

        They may be a person who has left out of view. Otherwise the robot sees them again on its approach.
        """
        config = self._state.config
        nearby_cells = get_square_slices(
            maps, *pose[:2], self._state.footprint.circumscribed_radius + config.safety_distance
        )
        nearby_values = maps.sensed_obstacles[nearby_cells].copy()
        maps.sensed_obstacles[get_square_slices(maps, x, y, config.passage_radius)] = 0
        maps.sensed_obstacles[nearby_cells] = nearby_values

    def _resize_history(self, maps: MapLayers, pose: Pose2D) -> None:
        history = allocate_grid((*maps.occupancy.shape, _HISTORY_FIELD_COUNT), np.float32)
        # The cells of a resumed run have no history, and count as permanent.
        cells = np.nonzero(maps.sensed_obstacles)
        history[..., OBSERVED_TIME][cells] = math.inf
        if self._maps is not None:
            rows, columns = get_submap_slices(self._maps, maps)
            # A full copy would take too long. Far cells only forget that they were seen free.
            nearby_cells = get_square_slices(self._maps, pose[0], pose[1], self._state.config.max_range)
            history[rows, columns][nearby_cells] = self._state.history[nearby_cells]
            cells = np.nonzero(self._maps.sensed_obstacles)
            history[rows, columns][cells] = self._state.history[cells]
        self._state = self._state._replace(history=history)
        self._maps = maps


@kernel
def _update_layer(
    maps: MapLayers,
    state: _State,
    pose: Pose2D,
    scan: Scan,
    points: FloatArray,
    t: float,
    dt: float,
    step_count: int,
) -> None:
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    for bearing_bin in range(BEARING_BIN_COUNT):
        state.nearest_ranges[bearing_bin] = math.inf
    for index in range(len(points)):
        x, y = points[index, 0], points[index, 1]
        distance = math.sqrt(x * x + y * y)
        if distance < state.config.max_range and compute_signed_distance(state.footprint, x, y) > 0.0:
            bearing_bin = _get_bearing_bin(x, y)
            state.is_in_view[bearing_bin, int(distance / RANGE_BIN_SIZE)] = True
            state.view_ranges[bearing_bin] = max(state.view_ranges[bearing_bin], distance)
            state.nearest_ranges[bearing_bin] = min(state.nearest_ranges[bearing_bin], distance)
            if not _is_explained_by_scan(scan, x, y, state.config.scan_tolerance):
                position = transform_point_by_axis(pose[0], pose[1], cos, sin, x, y)
                _mark_cell(maps, state, position, (x, y), t, dt)
                if not _is_explained_by_scan(scan, x, y, state.config.occlusion_tolerance):
                    _mark_occluded_cells(maps, state, pose, position)
    _trace_free_space(maps, state, pose)
    _clear_missed_cells(maps, state, pose, t, dt)
    _clear_expired_cells(maps, state, pose, t, step_count % SWEEP_STEP_COUNT)


@inline_kernel
def _get_bearing_bin(x: float, y: float) -> int:
    return int((math.atan2(y, x) / math.tau + 0.5) * BEARING_BIN_COUNT) % BEARING_BIN_COUNT


@inline_kernel
def _is_explained_by_scan(scan: Scan, x: float, y: float, tolerance: float) -> bool:
    """Return whether both beams beside a point end at it or before it."""
    dx, dy = x - scan.x, y - scan.y
    angle = (math.atan2(dy, dx) - scan.angle_min) * math.copysign(1.0, scan.angle_increment) % math.tau
    beam_position = angle / abs(scan.angle_increment)
    beam_count = len(scan.ranges)
    is_full_circle = (beam_count + 0.5) * abs(scan.angle_increment) >= math.tau
    if beam_position >= beam_count - (0 if is_full_circle else 1):
        return False
    first, second = scan.ranges[int(beam_position)], scan.ranges[(int(beam_position) + 1) % beam_count]
    if not (is_valid_range(scan, first) and is_valid_range(scan, second)):
        return False
    fraction = beam_position % 1.0
    return bool(first + fraction * (second - first) < math.sqrt(dx * dx + dy * dy) + tolerance)


@inline_kernel
def _mark_cell(
    maps: MapLayers,
    state: _State,
    position: tuple[float, float],
    point: tuple[float, float],
    t: float,
    dt: float,
) -> None:
    """Of the points that one step has in a cell, store the one nearest to the robot."""
    row, column = world_to_cell(maps, position[0], position[1])
    if not is_interior_cell(maps, row, column):
        return
    history = state.history[row, column]
    if not maps.sensed_obstacles[row, column] or history[OBSERVED_TIME] == OCCLUDED:
        history[OBSERVED_TIME] = dt
    elif history[LAST_TIME] != np.float32(t):
        history[OBSERVED_TIME] += dt
    elif point[0] ** 2 + point[1] ** 2 >= history[LAST_X] ** 2 + history[LAST_Y] ** 2:
        return
    history[LAST_TIME] = t
    history[MISS_FRACTION] = 0.0
    history[LAST_X], history[LAST_Y] = point
    set_sensed_position(maps, row, column, position[0], position[1])


@inline_kernel
def _mark_occluded_cells(maps: MapLayers, state: _State, pose: Pose2D, position: tuple[float, float]) -> None:
    """Mark the unobserved cells behind `position`.

    The obstacle there must not be a passing person, or the edge of a mapped surface such as a door frame.
    """
    config = state.config
    row, column = world_to_cell(maps, position[0], position[1])
    if (
        not is_interior_cell(maps, row, column)
        or state.history[row, column, OBSERVED_TIME] < config.transient_time
    ):
        return
    for neighbor_row in range(row - 1, row + 2):
        for neighbor_column in range(column - 1, column + 2):
            if maps.occupancy[neighbor_row, neighbor_column] > 0:
                return
    dx, dy = position[0] - pose[0], position[1] - pose[1]
    scale = maps.resolution / math.sqrt(dx * dx + dy * dy)
    for step in range(1, round(config.occlusion_depth / maps.resolution) + 1):
        x, y = position[0] + step * scale * dx, position[1] + step * scale * dy
        row, column = world_to_cell(maps, x, y)
        if not is_interior_cell(maps, row, column) or not is_free(maps.occupancy[row, column]):
            return
        if not (maps.sensed_obstacles[row, column] or state.history[row, column, WAS_SEEN_FREE]):
            state.history[row, column, OBSERVED_TIME] = OCCLUDED
            set_sensed_position(maps, row, column, x, y)


@inline_kernel
def _trace_free_space(maps: MapLayers, state: _State, pose: Pose2D) -> None:
    """Record the cells in front of the nearest points as seen, and clear those that were only presumed."""
    for bearing_bin in range(BEARING_BIN_COUNT):
        view_range = state.view_ranges[bearing_bin]
        if view_range == 0.0:
            continue
        # Cells are presumed beyond the farthest point, so they must be cleared there too.
        length = min(
            view_range + state.config.occlusion_depth + 2 * maps.resolution,
            state.nearest_ranges[bearing_bin] - maps.resolution,
        )
        for neighbor in (bearing_bin - 1, (bearing_bin + 1) % BEARING_BIN_COUNT):
            length = min(length, state.nearest_ranges[neighbor])
            view_range = min(view_range, state.view_ranges[neighbor])
        angle = pose[2] + ((bearing_bin + 0.5) / BEARING_BIN_COUNT - 0.5) * math.tau
        dx, dy = maps.resolution * math.cos(angle), maps.resolution * math.sin(angle)
        for step in range(int(length / maps.resolution)):
            row, column = world_to_cell(maps, pose[0] + step * dx, pose[1] + step * dy)
            if is_interior_cell(maps, row, column):
                if (step + 1) * maps.resolution < view_range:
                    state.history[row, column, WAS_SEEN_FREE] = 1.0
                if state.history[row, column, OBSERVED_TIME] == OCCLUDED:
                    maps.sensed_obstacles[row, column] = 0


@inline_kernel
def _clear_missed_cells(maps: MapLayers, state: _State, pose: Pose2D, t: float, dt: float) -> None:
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    robot_row, robot_column = world_to_cell(maps, pose[0], pose[1])
    cell_radius = int(state.config.max_range / maps.resolution)
    rows, columns = get_neighborhood_ranges(maps, robot_row, robot_column, cell_radius)
    for row in rows:
        for column in columns:
            if maps.sensed_obstacles[row, column] and state.history[row, column, LAST_TIME] != np.float32(t):
                history = state.history[row, column]
                cell_x, cell_y = get_sensed_position(maps, row, column)
                x, y = transform_point_by_axis(0.0, 0.0, cos, -sin, cell_x - pose[0], cell_y - pose[1])
                history[MISS_FRACTION] += dt / _get_clearing_time(state, history, x, y)
                if history[MISS_FRACTION] >= 1.0:
                    maps.sensed_obstacles[row, column] = 0


@inline_kernel
def _get_clearing_time(state: _State, history: FloatArray, x: float, y: float) -> float:
    """Return the seconds after which to clear an unobserved cell at (x, y), or inf if it is out of view."""
    config = state.config
    distance = math.sqrt(x * x + y * y)
    clearance = compute_signed_distance(state.footprint, x, y)
    if clearance < 0.0:
        return config.clearing_time
    if distance >= config.max_range or history[OBSERVED_TIME] == OCCLUDED:
        return math.inf
    # The neighboring bins must be in view too, because a bin on the edge of the view is so only in part.
    center_bin = _get_bearing_bin(x, y)
    is_in_view = True
    is_in_range = True
    for offset in range(-1, 2):
        bearing_bin = (center_bin + offset) % BEARING_BIN_COUNT
        if state.nearest_ranges[bearing_bin] < distance + config.depth_tolerance:
            return math.inf
        is_in_view &= state.is_in_view[bearing_bin, int(distance / RANGE_BIN_SIZE)]
        is_in_range &= distance < state.view_ranges[bearing_bin] + config.depth_tolerance
    if is_in_range and clearance > config.blind_distance:
        return config.clearing_time
    if math.hypot(x - history[LAST_X], y - history[LAST_Y]) < config.viewpoint_tolerance:
        return config.clearing_time
    return config.blind_clearing_time if is_in_view else math.inf


@inline_kernel
def _clear_expired_cells(maps: MapLayers, state: _State, pose: Pose2D, t: float, first_row: int) -> None:
    config = state.config
    row_count, column_count = maps.sensed_obstacles.shape
    for row in range(first_row, row_count, SWEEP_STEP_COUNT):
        for column in range(column_count):
            history = state.history[row, column]
            if maps.sensed_obstacles[row, column] and 0.0 <= history[OBSERVED_TIME] < config.transient_time:
                x, y = get_sensed_position(maps, row, column)
                distance = math.hypot(x - pose[0], y - pose[1]) - state.footprint.circumscribed_radius
                is_near = distance < config.safety_distance
                if t - history[LAST_TIME] > (
                    config.blind_clearing_time if is_near else config.transient_lifetime
                ):
                    maps.sensed_obstacles[row, column] = 0
