"""Alignment of the first scans of a run with a prior map, or with the saved maps of a resumed run."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from roundsman.core.jit import kernel
from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.geometry.transforms import (
    Pose2D,
    compose_poses,
    compute_relative_pose,
    invert_pose,
    transform_point_by_axis,
    transform_points,
)
from roundsman.inventory.mapping.grid import (
    FREE,
    HIT_OFFSET_SCALE,
    NO_BARRIER,
    UNKNOWN,
    MapLayers,
    is_free,
    is_interior_cell,
    rasterize_points,
    world_to_cell,
)
from roundsman.inventory.mapping.missing_returns import remove_missing_returns
from roundsman.inventory.mapping.occupancy import MAX_MAPPING_RANGE
from roundsman.inventory.mapping.static_layer import Prior, sample_surface_points
from roundsman.inventory.messages import Scan, compute_beam_point, is_outside_footprint


class SearchStage(NamedTuple):
    """One stage of the coarse-to-fine search."""

    position_step: float  # meters
    yaw_step: float  # radians
    hit_std: float  # meters; the width of the Gaussian in the likelihood field


class InitialAlignmentConfig(NamedTuple):
    """Distances are in meters and angles in radians."""

    max_position_error: float = 1.2  # of the configured start pose
    max_yaw_error: float = 0.6
    stages: tuple[SearchStage, ...] = (
        SearchStage(0.1, 0.02, 0.2),
        SearchStage(0.03, 0.005, 0.1),
        SearchStage(0.01, 0.001, 0.06),
    )
    field_resolution: float = 0.05
    max_coarse_point_count: int = 250  # the first stage subsamples the points
    position_penalty: float = 0.01  # per point and square meter; among similar aisles, prefers the start pose
    match_distance: float = 0.15  # an observed obstacle this near a mapped one is an inlier
    min_inlier_fraction: float = 0.7
    max_vanished_ratio: float = 0.5  # cells of prior obstacles now observed free, per observed obstacle cell
    vanished_margin: int = 2  # cells; only obstacles this far inside the observed free space have vanished
    max_consistency_range: float = 8.0  # `is_scan_consistent` ignores longer ranges
    off_map_inlier_threshold: int = 10  # a robot outside the saved map needs more inliers than this


def align_to_prior_map(
    prior: Prior,
    maps: MapLayers,
    start_pose: Pose2D,
    config: InitialAlignmentConfig = InitialAlignmentConfig(),
) -> Pose2D | None:
    """Match the obstacles in `maps` to `prior`, by correlative scan matching on a likelihood field.

    `start_pose` is the pose, in the frame of `maps`, that approximately corresponds to `prior.start`. Return
    the pose of the prior's lower-left corner in the frame of `maps`, or None if the match is rejected.
    """
    # The search runs in the start frame: `start_pose` for the observed points, `prior.start` for the prior's.
    observed_points = transform_points(_collect_hit_positions(maps), invert_pose(start_pose))
    origin_in_start_frame = compute_relative_pose(prior.start, prior.origin)
    surface_points = sample_surface_points(prior, maps.resolution)
    distance_field = _compute_distance_field(transform_points(surface_points, origin_in_start_frame), config)
    if distance_field is None or not len(observed_points):
        return None
    correction = _search_coarse_to_fine(distance_field, observed_points, config)
    inlier_fraction = _compute_inlier_fraction(
        distance_field, transform_points(observed_points, correction), config
    )
    if inlier_fraction < config.min_inlier_fraction:
        return None
    prior_origin = compose_poses(compose_poses(start_pose, invert_pose(correction)), origin_in_start_frame)
    vanished_count = _count_vanished_cells(maps, transform_points(surface_points, prior_origin), config)
    return prior_origin if vanished_count <= config.max_vanished_ratio * len(observed_points) else None


def is_scan_consistent(
    maps: MapLayers,
    pose: Pose2D,
    scan: Scan,
    robot_radius: float,
    config: InitialAlignmentConfig = InitialAlignmentConfig(),
) -> bool:
    """Return whether the returns of `scan`, taken at `pose`, agree with the obstacles in `maps`."""
    robot_points = [
        compute_beam_point(scan, beam, distance)
        for beam, distance in enumerate(remove_missing_returns(scan).ranges)
        if distance < config.max_consistency_range
        and is_outside_footprint(scan, beam, distance, robot_radius)
    ]
    margin = math.ceil(config.match_distance / maps.resolution)
    inlier_count = 0
    outlier_count = 0
    for x, y in transform_points(np.reshape(robot_points, (-1, 2)), pose):
        row, column = world_to_cell(maps, x, y)
        neighborhood = maps.occupancy[row - margin : row + margin + 1, column - margin : column + margin + 1]
        if (neighborhood > 0).any():
            inlier_count += 1
        elif neighborhood.size > 0 and (neighborhood == FREE).all():
            outlier_count += 1
    # The robot may have left the mapped area after the maps were saved.
    robot_cell = world_to_cell(maps, pose[0], pose[1])
    is_on_map = is_interior_cell(maps, *robot_cell) and maps.occupancy[robot_cell] != UNKNOWN
    if not is_on_map and inlier_count <= config.off_map_inlier_threshold:
        return False
    return inlier_count >= config.min_inlier_fraction * (inlier_count + outlier_count)


def _collect_hit_positions(maps: MapLayers) -> FloatArray:
    """Return the hit position of every occupied cell, with shape (n, 2)."""
    rows, columns = np.nonzero(maps.occupancy > 0)
    grid_points = np.column_stack([columns, rows]) + 0.5 + maps.hit_offset[rows, columns] / HIT_OFFSET_SCALE
    return np.asarray(grid_points * maps.resolution + (maps.origin_x, maps.origin_y))


def _compute_field_indices(points: FloatArray, field_size: int, resolution: float) -> IntArray:
    """Return the (column, row) of each point in a square field that is centered on the origin."""
    return np.floor(points / resolution).astype(np.int64) + field_size // 2


def _compute_distance_field(points: FloatArray, config: InitialAlignmentConfig) -> FloatArray | None:
    """Return the distance to the nearest of `points` on a grid around the origin; None if none is on it."""
    size = 2 * round((MAX_MAPPING_RANGE + 3 * config.max_position_error) / config.field_resolution)
    indices = _compute_field_indices(points, size, config.field_resolution)
    indices = indices[((indices >= 0) & (indices < size)).all(axis=1)]
    if not len(indices):
        return None
    is_empty = np.ones((size, size), np.bool_)
    is_empty[indices[:, 1], indices[:, 0]] = False
    return np.asarray(ndimage.distance_transform_edt(is_empty)) * config.field_resolution


def _compute_inlier_fraction(
    distance_field: FloatArray, points: FloatArray, config: InitialAlignmentConfig
) -> float:
    size = len(distance_field)
    columns, rows = _compute_field_indices(points, size, config.field_resolution).clip(0, size - 1).T
    return float(np.mean(distance_field[rows, columns] <= config.match_distance))


def _count_vanished_cells(maps: MapLayers, surface_points: FloatArray, config: InitialAlignmentConfig) -> int:
    """Return the number of cells that contain one of the prior's `surface_points` but are observed free."""
    is_prior_obstacle = np.zeros(maps.occupancy.shape, np.bool_)
    is_prior_obstacle[rasterize_points(maps, surface_points)] = True
    is_open = is_free(maps.occupancy) & (maps.barriers == NO_BARRIER)  # saved maps show barriers as obstacles
    is_clearly_open = ndimage.binary_erosion(is_open, iterations=config.vanished_margin)
    return int(np.count_nonzero(is_prior_obstacle & is_clearly_open))


def _search_coarse_to_fine(
    distance_field: FloatArray, points: FloatArray, config: InitialAlignmentConfig
) -> Pose2D:
    """Return the transform of `points` that fits the field best. Each stage refines the previous result."""
    best_pose = (0.0, 0.0, 0.0)
    window = (config.max_position_error, config.max_yaw_error)
    stage_points = points[:: 1 + len(points) // config.max_coarse_point_count]
    for stage in config.stages:
        likelihood_field = np.exp(-0.5 * (distance_field / stage.hit_std) ** 2)
        best_pose = _search_window(
            likelihood_field,
            config.field_resolution,
            stage_points,
            best_pose,
            window,
            stage,
            config.position_penalty,
        )
        window = (2 * stage.position_step, 2 * stage.yaw_step)
        stage_points = points
    return best_pose


@kernel
def _search_window(
    likelihood_field: FloatArray,
    field_resolution: float,
    points: FloatArray,
    center: Pose2D,
    window: tuple[float, float],
    stage: SearchStage,
    position_penalty: float,
) -> Pose2D:
    """Exhaustively search the poses within `window` (meters, radians) of `center` for the highest score."""
    position_step_count = round(window[0] / stage.position_step)
    yaw_step_count = round(window[1] / stage.yaw_step)
    size = len(likelihood_field)
    best_pose = center
    best_score = -math.inf
    for yaw_index in range(-yaw_step_count, yaw_step_count + 1):
        yaw = center[2] + yaw_index * stage.yaw_step
        cos_yaw = math.cos(yaw)
        sin_yaw = math.sin(yaw)
        for y_index in range(-position_step_count, position_step_count + 1):
            y = center[1] + y_index * stage.position_step
            for x_index in range(-position_step_count, position_step_count + 1):
                x = center[0] + x_index * stage.position_step
                score = -position_penalty * len(points) * (x * x + y * y)
                for index in range(len(points)):
                    point_x, point_y = transform_point_by_axis(
                        x, y, cos_yaw, sin_yaw, points[index, 0], points[index, 1]
                    )
                    row = int(point_y / field_resolution + size // 2)
                    column = int(point_x / field_resolution + size // 2)
                    if 0 <= row < size and 0 <= column < size:
                        score += likelihood_field[row, column]
                if score > best_score:
                    best_pose = (x, y, yaw)
                    best_score = score
    return best_pose
