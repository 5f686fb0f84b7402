"""Path smoothing by an elastic band, which trades path length against the miss cost of coverage targets."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.geometry.raycast import has_line_of_sight
from roundsman.inventory.mapping.clearance import compute_segment_cost
from roundsman.inventory.mapping.costmap import Costmap
from roundsman.inventory.mapping.grid import world_to_cell
from roundsman.inventory.planning.viewpoints import (
    CoverageTargets,
    compute_miss_cost,
    get_coverage_distance_in_cells,
)


class PathSmootherConfig(NamedTuple):
    point_spacing: float = 0.4  # m between the band's points before smoothing
    step_sizes: tuple[float, ...] = (0.2, 0.2, 0.2, 0.12, 0.12, 0.12, 0.07, 0.07, 0.04, 0.04)  # m, by sweep
    direction_count: int = 8  # directions in which a step is tried
    stiffness: float = 0.5  # cost per m² of squared segment length, which spaces the points evenly
    target_margin: int = 3  # cells by which a step may bring a point closer to a target
    output_spacing: float = 0.1  # m between the points that `truncate_at_sharp_turn` returns
    sharp_turn_angle: float = 1.9  # rad of heading change within `turn_window`
    turn_window: int = 4  # output points
    min_turn_index: int = 2  # a sharp turn that begins before this output point is ignored


class _ElasticBand(NamedTuple):
    """Distances to targets are normalized by `coverage_distance`, and at most the target's pass distance."""

    config: PathSmootherConfig
    costmap: Costmap
    targets: CoverageTargets
    coverage_distance: float  # cells
    points: FloatArray  # [point, (x, y)]
    point_distances: FloatArray  # [target, point]
    # Scratch buffers for the point that is being moved:
    nearby_targets: IntArray  # the targets to which it could become the closest point
    fallback_distances: FloatArray  # their distances from the other points


def resample_path(points: FloatArray, spacing: float) -> FloatArray:
    """Return evenly spaced points, at most `spacing` meters apart, on the polyline [point, (x, y)]."""
    segment_lengths = np.hypot(*np.diff(points, axis=0).T)
    arc_lengths = np.concatenate([[0.0], segment_lengths.cumsum()])
    samples = np.linspace(0.0, arc_lengths[-1], math.ceil(arc_lengths[-1] / spacing) + 1)
    x = np.interp(samples, arc_lengths, points[:, 0])
    y = np.interp(samples, arc_lengths, points[:, 1])
    return np.column_stack([x, y])


def truncate_at_sharp_turn(
    points: FloatArray, config: PathSmootherConfig = PathSmootherConfig()
) -> FloatArray:
    """Resample a path, and end it at its first sharp turn, which the path follower would otherwise cut."""
    path = resample_path(points, config.output_spacing)
    dx, dy = np.diff(path, axis=0).T
    headings = np.unwrap(np.arctan2(dy, dx))
    turns = np.abs(headings[config.turn_window :] - headings[: -config.turn_window])
    sharp_indices = config.min_turn_index + np.flatnonzero(
        turns[config.min_turn_index :] > config.sharp_turn_angle
    )
    if len(sharp_indices) == 0:
        return path
    return path[: sharp_indices[0] + config.turn_window + 1]


def smooth_path(
    costmap: Costmap,
    points: FloatArray,
    targets: CoverageTargets,
    config: PathSmootherConfig = PathSmootherConfig(),
) -> None:
    """Move the interior points of [point, (x, y)] in place, to lower the path cost plus the miss cost."""
    target_count = len(targets.lengths)
    band = _ElasticBand(
        config,
        costmap,
        targets,
        get_coverage_distance_in_cells(costmap),
        points,
        point_distances=np.empty((target_count, len(points))),
        nearby_targets=np.empty(target_count, np.int64),
        fallback_distances=np.empty(target_count),
    )
    _optimize_band(band)


@kernel
def _optimize_band(band: _ElasticBand) -> None:
    """Coordinate descent, one point at a time. Sweep -1 moves nothing, and initializes `point_distances`."""
    points = band.points
    for sweep in range(-1, len(band.config.step_sizes)):
        is_initialized = sweep >= 0
        for index in range(len(points)):
            nearby_count = _find_nearby_targets(band, index, is_initialized)
            if is_initialized and 0 < index < len(points) - 1:
                _move_point(band, index, sweep, nearby_count)
            position = points[index, 0], points[index, 1]
            for nearby in range(nearby_count):
                target = band.nearby_targets[nearby]
                pass_distance = band.targets.pass_distances[target]
                band.point_distances[target, index] = _compute_target_distance(
                    band, target, position, pass_distance
                )


@inline_kernel
def _find_nearby_targets(band: _ElasticBand, index: int, is_initialized: bool) -> int:
    """Take point `index` out of `point_distances`, fill the scratch buffers, and return their length."""
    targets = band.targets
    margin = band.config.target_margin
    row, column = world_to_cell(band.costmap.maps, band.points[index, 0], band.points[index, 1])
    nearby_count = 0
    for target in range(len(targets.lengths)):
        fallback_distance = targets.pass_distances[target]
        band.point_distances[target, index] = fallback_distance
        squared_distance = (targets.cells[target, 0] - row) ** 2 + (targets.cells[target, 1] - column) ** 2
        coverage_distance = band.coverage_distance * targets.distance_scales[target]
        if squared_distance >= (fallback_distance * coverage_distance + margin) ** 2:
            continue
        if is_initialized:
            for other_index in range(len(band.points)):
                fallback_distance = min(fallback_distance, band.point_distances[target, other_index])
        if squared_distance < (fallback_distance * coverage_distance + margin) ** 2:
            band.nearby_targets[nearby_count] = target
            band.fallback_distances[nearby_count] = fallback_distance
            nearby_count += 1
    return nearby_count


@inline_kernel
def _move_point(band: _ElasticBand, index: int, sweep: int, nearby_count: int) -> None:
    """Pattern search: keep the best of the current position (candidate 0) and a step in each direction."""
    config = band.config
    x, y = band.points[index, 0], band.points[index, 1]
    best_cost = math.inf
    for candidate in range(config.direction_count + 1):
        step_size = config.step_sizes[sweep] if candidate > 0 else 0.0
        angle = (candidate + 0.5 * sweep) * math.tau / config.direction_count  # staggered between sweeps
        position = x + step_size * math.cos(angle), y + step_size * math.sin(angle)
        cost = _compute_path_cost(band, index, position, candidate == 0)
        for nearby in range(nearby_count):
            if cost >= best_cost:
                break
            target = band.nearby_targets[nearby]
            distance = _compute_target_distance(band, target, position, band.fallback_distances[nearby])
            cost += band.targets.lengths[target] * compute_miss_cost(distance)
        if cost < best_cost:
            best_cost = cost
            band.points[index, 0], band.points[index, 1] = position


@inline_kernel
def _compute_path_cost(
    band: _ElasticBand, index: int, position: tuple[float, float], is_current_position: bool
) -> float:
    """Return the cost of the two segments at the interior point `index`, if it were at `position`."""
    costmap = band.costmap
    min_clearance = costmap.config.min_clearance
    if is_current_position:
        min_clearance -= costmap.config.clearance_tolerance
    cost = 0.0
    for neighbor in range(index - 1, index + 2, 2):
        end = band.points[neighbor, 0], band.points[neighbor, 1]
        cost += compute_segment_cost(costmap, position, end, min_clearance)
        cost += band.config.stiffness * ((end[0] - position[0]) ** 2 + (end[1] - position[1]) ** 2)
    return cost


@inline_kernel
def _compute_target_distance(
    band: _ElasticBand, target: int, position: tuple[float, float], max_distance: float
) -> float:
    """Return the normalized distance to `target`, or `max_distance` if it is farther away or occluded."""
    maps = band.costmap.maps
    target_row, target_column = band.targets.cells[target, 0], band.targets.cells[target, 1]
    row = (position[1] - maps.origin_y) / maps.resolution
    column = (position[0] - maps.origin_x) / maps.resolution
    cell_distance = math.sqrt((row - target_row - 0.5) ** 2 + (column - target_column - 0.5) ** 2)
    distance = cell_distance / (band.coverage_distance * band.targets.distance_scales[target])
    if distance < max_distance and has_line_of_sight(
        maps.occupancy, maps.barriers, target_row, target_column, int(row), int(column)
    ):
        return float(distance)
    return max_distance
