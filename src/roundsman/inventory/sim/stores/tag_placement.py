"""Finds the free space that the robot can reach, and which tags are readable from it."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.errors import InputError
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.robot import MIN_PASSAGE_CLEARANCE
from roundsman.inventory.sim.channel import AntennaPose, Channel, compute_mean_gain, create_channel
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.shapes import (
    Shapes,
    compute_obstacle_loss,
    compute_segment_distance,
    find_nearby_segments,
    get_circle,
    get_segment,
)
from roundsman.inventory.sim.stores.store import TAG_IS_READABLE, TAG_SENSITIVITY, TAG_SERIAL, Store


class TagPlacementConfig(NamedTuple):
    """Limits on where a tag may be, relative to the nearest position that the robot can reach."""

    max_tag_distance: float = 0.8  # m, beyond the robot's radius and passage clearance
    max_obstacle_loss: float = 3.0  # dB; admits tags on an open shelf, but not behind a wall
    # A tag is readable if it has a 50% chance per second from one of these, counted from the nearest cell on
    # the edge of the reachable space.
    viewpoint_ranks: tuple[int, ...] = (1, 10, 11, 20, 21, 30, 31)
    max_free_point_count: int = 2000  # length of `Store.free_points`


class FloorGrid(NamedTuple):
    """The extent of a store's floor, as a grid whose cell (0, 0) has its corner at the origin."""

    mask: BoolArray  # (rows along y, columns along x)
    resolution: float  # m


def populate_store(
    shapes: Shapes,
    tags: FloatArray,
    floor_grid: FloorGrid,
    scenario: ScenarioConfig,
    rng: np.random.Generator,
    start_pose: Pose2D | None = None,
    config: TagPlacementConfig = TagPlacementConfig(),
) -> Store:
    """Return a store with those `tags` that are on open fixtures, each marked as readable or not.

    Without `start_pose`, the robot starts at a random pose in the largest connected region of free space,
    and the tags are renumbered.
    """
    robot = scenario.true_robot
    clearance = robot.half_width + MIN_PASSAGE_CLEARANCE
    is_reachable = _find_reachable_cells(shapes, floor_grid, clearance, start_pose)

    boundary_cells = np.flatnonzero(is_reachable & ~ndimage.binary_erosion(is_reachable))
    tree = KDTree(_compute_cell_centers(boundary_cells, floor_grid))
    ranks = [min(rank, tree.n) for rank in config.viewpoint_ranks]
    distances, indices = map(np.asarray, tree.query(tags[:, :2], ranks))
    is_near = distances[:, 0] <= clearance + config.max_tag_distance
    tags, viewpoints = tags[is_near], tree.data[indices[is_near].astype(np.int64)]
    losses = np.empty(viewpoints.shape[:2])
    margins = np.empty(len(tags))
    _compute_tag_losses(shapes, viewpoints, tags, np.empty(len(shapes.segments), np.int64), losses)
    channel = create_channel(scenario.reader, robot.read_range)
    _compute_link_margins(
        channel, robot.antenna_mounts, robot.antenna_elevations, viewpoints, tags, losses, margins
    )
    tags[:, TAG_IS_READABLE] = margins >= 0
    tags = tags[losses[:, 0] <= config.max_obstacle_loss]
    if start_pose is None:
        tags[:, TAG_SERIAL] = np.arange(len(tags))

    reachable_cells = np.flatnonzero(is_reachable)
    if start_pose is None:
        start_cells: IntArray = reachable_cells
        if robot.footprint:  # it starts at any heading
            start_cells = _find_turning_cells(shapes, is_reachable, floor_grid.resolution, robot.radius)
        x, y = _compute_cell_centers(rng.choice(start_cells, size=1), floor_grid)[0].tolist()
        start_pose = (x, y, rng.uniform(-math.pi, math.pi))
    stride = 1 + len(reachable_cells) // config.max_free_point_count
    return Store(shapes, tags, start_pose, _compute_cell_centers(reachable_cells[::stride], floor_grid))


def _find_reachable_cells(
    shapes: Shapes, floor_grid: FloorGrid, clearance: float, start_pose: Pose2D | None
) -> BoolArray:
    """Return the connected cells with `clearance` that contain `start_pose`, or else the largest region."""
    resolution = floor_grid.resolution
    is_traversable = floor_grid.mask.copy()
    _inflate_obstacles(is_traversable, resolution, shapes, clearance)
    labels, region_count = ndimage.label(is_traversable)
    if region_count == 0:
        raise InputError(f"no free space is {2 * clearance:.2f} m wide, which this robot requires")
    if start_pose is None:
        label = 1 + np.argmax(np.bincount(labels.ravel())[1:])
    else:
        label = labels[int(start_pose[1] / resolution), int(start_pose[0] / resolution)]
    return np.asarray(labels == label)


def _find_turning_cells(
    shapes: Shapes, is_reachable: BoolArray, resolution: float, radius: float
) -> IntArray:
    """Return the flat indices of the cells in which a circle of `radius` fits, if possible with clearance."""
    for clearance in (MIN_PASSAGE_CLEARANCE, 0.0):
        can_turn = is_reachable.copy()
        _inflate_obstacles(can_turn, resolution, shapes, radius + clearance)
        if can_turn.any():
            return np.flatnonzero(can_turn)
    raise InputError(f"no free space is {2 * radius:.2f} m wide, which robot.footprint needs to turn in")


def _compute_cell_centers(flat_indices: IntArray, floor_grid: FloorGrid) -> FloatArray:
    """Return the x and y of each cell, with shape (n, 2)."""
    rows, columns = np.unravel_index(flat_indices, floor_grid.mask.shape)
    return np.asarray((np.column_stack([columns, rows]) + 0.5) * floor_grid.resolution)


@inline_kernel
def _get_cell_range(start: float, end: float, resolution: float, cell_count: int) -> range:
    """Return the indices of the cells that overlap the interval from `start` to `end` on one axis."""
    return range(max(int(start / resolution), 0), min(int(end / resolution) + 1, cell_count))


@kernel
def _inflate_obstacles(
    is_traversable: BoolArray, resolution: float, shapes: Shapes, clearance: float
) -> None:
    """Set `is_traversable` to False in each cell whose center is within `clearance` of a shape."""
    segments, circles = shapes
    row_count, column_count = is_traversable.shape
    for index in range(len(segments)):
        x1, y1, x2, y2 = get_segment(segments, index)
        min_x, min_y = min(x1, x2) - clearance, min(y1, y2) - clearance
        max_x, max_y = max(x1, x2) + clearance, max(y1, y2) + clearance
        for row in _get_cell_range(min_y, max_y, resolution, row_count):
            for column in _get_cell_range(min_x, max_x, resolution, column_count):
                x, y = (column + 0.5) * resolution, (row + 0.5) * resolution
                if compute_segment_distance(segments, index, x, y) < clearance:
                    is_traversable[row, column] = False
    for index in range(len(circles)):
        center_x, center_y, radius = get_circle(circles, index)
        radius += clearance
        for row in _get_cell_range(center_y - radius, center_y + radius, resolution, row_count):
            for column in _get_cell_range(center_x - radius, center_x + radius, resolution, column_count):
                x, y = (column + 0.5) * resolution, (row + 0.5) * resolution
                if (x - center_x) ** 2 + (y - center_y) ** 2 < radius**2:
                    is_traversable[row, column] = False


@kernel
def _compute_tag_losses(
    shapes: Shapes,
    viewpoints: FloatArray,
    tags: FloatArray,
    segment_buffer: IntArray,
    losses: FloatArray,
) -> None:
    """Fill `losses` (tag, viewpoint) with the obstacle loss in dB from each of a tag's `viewpoints`."""
    for tag in range(len(tags)):
        tag_x, tag_y = tags[tag, 0], tags[tag, 1]
        max_distance = math.hypot(viewpoints[tag, -1, 0] - tag_x, viewpoints[tag, -1, 1] - tag_y)
        segment_count = find_nearby_segments(shapes, tag_x, tag_y, max_distance, segment_buffer)
        for index in range(viewpoints.shape[1]):
            x, y = viewpoints[tag, index, 0], viewpoints[tag, index, 1]
            losses[tag, index] = compute_obstacle_loss(
                shapes, segment_buffer[:segment_count], x, y, tag_x, tag_y
            )


@kernel
def _compute_link_margins(
    channel: Channel,
    mounts: FloatArray,
    elevations: FloatArray,
    viewpoints: FloatArray,
    tags: FloatArray,
    losses: FloatArray,
    margins: FloatArray,
) -> None:
    """Fill `margins` with each tag's best dB over the power at the read range, with the antenna facing it."""
    for tag in range(len(tags)):
        margins[tag] = -math.inf
        for index in range(viewpoints.shape[1]):
            x, y = viewpoints[tag, index, 0], viewpoints[tag, index, 1]
            yaw = math.atan2(tags[tag, 1] - y, tags[tag, 0] - x)
            for antenna in range(len(mounts)):
                pose = AntennaPose(
                    x, y, yaw, mounts[antenna, 3], elevations[antenna, 0], elevations[antenna, 1]
                )
                gain = compute_mean_gain(channel, pose, tags, tag)
                margins[tag] = max(margins[tag], gain + tags[tag, TAG_SENSITIVITY] - losses[tag, index])
