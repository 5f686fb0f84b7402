"""The prior map's cells in the occupancy layer. The `Mapper` merges and clears them."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.inventory.geometry.transforms import (
    Pose2D,
    compute_relative_pose,
    compute_rotation_matrix,
    transform_points,
)
from roundsman.inventory.mapping.grid import (
    HIT_OFFSET_SCALE,
    PRIOR_FREE,
    PRIOR_OCCUPIED,
    UNKNOWN,
    MapLayers,
    cell_to_world,
    grow_maps,
)
from roundsman.inventory.rfid.tag_history import TagHistory

_MAP_PADDING = 3.0  # meters of map around the prior's free space


class Prior(NamedTuple):
    """A map from an earlier run or a survey. The grids are indexed [row, column]."""

    free_space: BoolArray
    obstacles: BoolArray
    resolution: float  # meters per cell
    origin: Pose2D  # of the grids' lower-left corner, in the prior's frame
    start: Pose2D  # the robot's approximate start pose, in the prior's frame
    tags: TagHistory = TagHistory()  # in the prior's frame


def sample_surface_points(prior: Prior, spacing: float) -> FloatArray:
    """Return points at most `spacing` meters apart in the obstacle cells that border free space.

    The result has shape (n, 2), and is relative to the lower-left corner of the prior's grids.
    """
    is_surface = prior.obstacles & ndimage.binary_dilation(prior.free_space)
    samples_per_side = math.ceil(prior.resolution / spacing - 1e-6)
    sample_offsets = (
        np.mgrid[:samples_per_side, :samples_per_side].reshape(2, -1).T + 0.5
    ) / samples_per_side
    cell_corners = np.argwhere(is_surface)[:, None, ::-1]
    return np.asarray((cell_corners + sample_offsets).reshape(-1, 2) * prior.resolution)


def merge_prior_map(maps: MapLayers, prior: Prior, prior_origin: Pose2D) -> MapLayers | None:
    """Grow `maps` to contain `prior`, and copy the prior into the `UNKNOWN` cells.

    `prior_origin` is the pose of the prior's lower-left corner in the frame of `maps`. Return the merged
    maps, which may be `maps` itself, or None if they would be too large.
    """
    grown = _grow_to_contain_prior(maps, prior, prior_origin)
    if grown is not None:
        _insert_prior_obstacles(grown, prior, prior_origin)
        _insert_prior_free_space(grown, prior, prior_origin)
    return grown


def clear_prior_cells(maps: MapLayers) -> FloatArray:
    """Reset the cells known only from the prior to `UNKNOWN`, so that they are explored.

    Return the centers of the cells that were `PRIOR_FREE`, with shape (n, 2).
    """
    is_prior_free = maps.occupancy == PRIOR_FREE
    maps.occupancy[is_prior_free | (maps.occupancy == PRIOR_OCCUPIED)] = UNKNOWN
    centers = np.argwhere(is_prior_free)[:, ::-1] + 0.5
    return np.asarray(centers * maps.resolution + (maps.origin_x, maps.origin_y))


def _grow_to_contain_prior(maps: MapLayers, prior: Prior, prior_origin: Pose2D) -> MapLayers | None:
    row_bounds = np.flatnonzero(prior.free_space.any(axis=1))[[0, -1]]
    column_bounds = np.flatnonzero(prior.free_space.any(axis=0))[[0, -1]]
    corners = np.array([(column, row) for row in row_bounds for column in column_bounds]) * prior.resolution
    for x, y in transform_points(corners, prior_origin):
        grown = grow_maps(maps, x, y, _MAP_PADDING + 2 * prior.resolution)
        if grown is None:
            return None
        maps = grown
    return maps


def _insert_prior_obstacles(maps: MapLayers, prior: Prior, prior_origin: Pose2D) -> None:
    points = transform_points(sample_surface_points(prior, maps.resolution), prior_origin)
    grid_points = (points - (maps.origin_x, maps.origin_y)) / maps.resolution
    columns, rows = grid_points.astype(int).T
    is_unknown = maps.occupancy[rows, columns] == UNKNOWN
    cells = (rows[is_unknown], columns[is_unknown])
    maps.occupancy[cells] = PRIOR_OCCUPIED
    maps.hit_offset[cells] = (grid_points[is_unknown] % 1 - 0.5) * HIT_OFFSET_SCALE


def _insert_prior_free_space(maps: MapLayers, prior: Prior, prior_origin: Pose2D) -> None:
    """Resample the prior's free space onto the map, by nearest neighbor."""
    x, y, yaw = compute_relative_pose(prior_origin, (*cell_to_world(maps, 0, 0), 0.0))
    # Indices are (row, column), that is (y, x), which reverses the sense of the rotation.
    matrix = compute_rotation_matrix(-yaw) * maps.resolution / prior.resolution
    offset = (y / prior.resolution - 0.5, x / prior.resolution - 0.5)
    is_prior_free = ndimage.affine_transform(prior.free_space, matrix, offset, maps.occupancy.shape, order=0)
    maps.occupancy[is_prior_free & (maps.occupancy == UNKNOWN)] = PRIOR_FREE
