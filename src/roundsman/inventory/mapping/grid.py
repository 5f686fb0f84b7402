"""The map layers: cell values, storage, indexing and growth.

Each layer has one writer: the `Mapper` for occupancy, `coverage` for antenna proximity, `barriers`, and
`obstacle_layer` for sensed obstacles.
"""

import math
import mmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import BoolArray, FloatArray, IntArray

type CellSlices = tuple[slice, slice]
"""The rows and columns of a rectangle of cells."""

MAP_RESOLUTION = 0.1  # meters per cell, in the Pilot's maps
TILE_SIZE = 8  # cells; each map dimension is a multiple of it
MAX_CELL_COUNT = 25_000_000
NO_BLOCKS = np.zeros(0, np.int64)  # `block_sizes` of maps that no policy observes

# Values of `MapLayers.occupancy`. A positive value is the evidence for an obstacle.
UNKNOWN = 0
FREE = -1
PRIOR_FREE = -2  # free in the prior map: paths may cross it, but the robot must observe it before entering
ASSUMED_FREE = -3  # crossed only by beams without a return: traversable, but revocable
PRIOR_OCCUPIED = 1  # occupied in the prior map: one beam through the cell clears it
SHADOW = 127  # unobserved, and beams toward it do not return: an obstacle until a beam crosses it

# Values of `MapLayers.barriers`. Where barriers overlap, the highest value is stored.
NO_BARRIER = 0
CONTACT_BARRIER = 1  # an obstacle detected by contact
KEEP_OUT_BARRIER = 2  # the outline of a keep-out zone or of the boundary
EXTERIOR_BARRIER = 3  # outside the store

# Values of `MapLayers.antenna_proximity`, which falls by 1 per hundredth of the reliable read distance.
MAX_PROXIMITY = 255  # at the antenna
COVERED_PROXIMITY = 155  # at the reliable read distance
NO_PROXIMITY = 0  # never within the coverage stencil

HIT_OFFSET_SCALE = 64  # units of `MapLayers.hit_offset` per cell
SUBCELL_COUNT = 15  # positions along each axis that `MapLayers.sensed_obstacles` distinguishes in a cell

# Indices into the last axis of `MapLayers.block_counts`.
OBSERVED_COUNT = 0
OCCUPIED_COUNT = 1
COVERED_COUNT = 2
UNCOVERED_OBSTACLE_COUNT = 3
_COUNTS_PER_BLOCK = 4

_MIN_MMAP_SIZE = 2**20  # bytes
_GROWTH_DIVISOR = 8  # a side grows by an extra 1/8 of the map, which amortizes the copies


class OccupancyConfig(NamedTuple):
    """Parameters of scan integration. Distances are in meters."""

    hit_evidence: int = 4  # added per hit; a beam through the surface subtracts 1
    max_evidence: int = 20  # must be below `SHADOW`
    hit_smoothing: float = 0.2  # weight of a new hit in the cell's mean hit position
    hit_merge_distance: float = 0.07  # a hit this near a mapped one updates it, so noise cannot thicken walls
    max_clearing_range: float = 5.0  # beyond it, yaw error causes misses, so `max_evidence` cells persist
    clearing_half_width: float = 0.035  # a beam must pass this near the mean hit position to clear it
    clearing_window: float = 0.06  # all beams within this lateral distance must pass the surface too
    clearing_depth: float = 0.05  # how far behind the surface those beams must end


class MapLayers(NamedTuple):
    """Aligned grids, indexed [row, column]. The row index increases with y and the column index with x."""

    origin_x: float  # meters; the lower-left corner of cell (0, 0)
    origin_y: float
    resolution: float  # meters per cell
    occupancy: IntArray  # int8
    hit_offset: IntArray  # int8 [row, column, (x, y)]: mean hit position relative to the cell's center
    antenna_proximity: IntArray  # uint8: the closest approach of an antenna with line of sight
    barriers: IntArray  # uint8: cells that the robot must avoid although the lidar detects nothing there
    sensed_obstacles: IntArray  # uint8: obstacles off the scan plane; 0, or 1 plus the index of the subcell
    block_sizes: IntArray  # [level]: cells per block side
    block_counts: IntArray  # int16 [level, block row, block column, count index]: for the policy's views


def create_maps(
    resolution: float,
    lower_corner: tuple[float, float],
    upper_corner: tuple[float, float],
    block_sizes: IntArray = NO_BLOCKS,
) -> MapLayers:
    """Return empty maps that contain the rectangle between two (x, y) corners."""
    column_count, row_count = (
        TILE_SIZE * math.ceil((upper - lower) / (resolution * TILE_SIZE))
        for lower, upper in zip(lower_corner, upper_corner, strict=True)
    )
    origin = (float(lower_corner[0]), float(lower_corner[1]))
    return _allocate_maps(origin, resolution, (row_count, column_count), block_sizes)


def allocate_grid[Scalar: np.generic](
    shape: tuple[int, ...], dtype: type[Scalar] | np.dtype[Scalar]
) -> NDArray[Scalar]:
    """Return a zeroed array that does not use huge pages.

    NumPy requests huge pages for a large array, and the first access to one can stall a step for 20 ms.
    """
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    if byte_count < _MIN_MMAP_SIZE:
        return np.zeros(shape, dtype)
    return np.frombuffer(mmap.mmap(-1, byte_count, access=mmap.ACCESS_COPY), dtype).reshape(shape)


def _allocate_maps(
    origin: tuple[float, float], resolution: float, shape: tuple[int, int], block_sizes: IntArray
) -> MapLayers:
    min_block_size = int(block_sizes.min(initial=sum(shape)))
    block_shape = [cell_count // min_block_size + 1 for cell_count in shape]
    return MapLayers(
        origin_x=origin[0],
        origin_y=origin[1],
        resolution=resolution,
        occupancy=allocate_grid(shape, np.int8),
        hit_offset=allocate_grid((*shape, 2), np.int8),
        antenna_proximity=allocate_grid(shape, np.uint8),
        barriers=allocate_grid(shape, np.uint8),
        sensed_obstacles=allocate_grid(shape, np.uint8),
        block_sizes=block_sizes,
        block_counts=np.zeros((len(block_sizes), *block_shape, _COUNTS_PER_BLOCK), np.int16),
    )


def grow_maps(maps: MapLayers, x: float, y: float, radius: float) -> MapLayers | None:
    """Return maps that extend at least `radius` meters from (`x`, `y`) along both axes.

    The result is `maps` itself if that suffices, else a larger copy, or None above `MAX_CELL_COUNT`.
    """
    row_count, column_count = maps.occupancy.shape
    overhangs = (
        maps.origin_x - (x - radius),
        x + radius - (maps.origin_x + column_count * maps.resolution),
        maps.origin_y - (y - radius),
        y + radius - (maps.origin_y + row_count * maps.resolution),
    )
    if max(overhangs) <= 0:
        return maps
    if max(overhangs) > MAX_CELL_COUNT:  # an extreme overhang would overflow in the conversion to cells
        return None
    alignment = math.lcm(TILE_SIZE, *maps.block_sizes.tolist())
    extra_cells = max(row_count, column_count) // _GROWTH_DIVISOR
    left, right, bottom, top = (
        alignment * math.ceil((overhang / maps.resolution + extra_cells) / alignment) if overhang > 0 else 0
        for overhang in overhangs
    )
    shape = (row_count + bottom + top, column_count + left + right)
    if math.prod(shape) > MAX_CELL_COUNT:
        return None
    origin = (maps.origin_x - left * maps.resolution, maps.origin_y - bottom * maps.resolution)
    grown = _allocate_maps(origin, maps.resolution, shape, maps.block_sizes)
    _copy_layers(maps, grown)
    return grown


def _copy_layers(source: MapLayers, grown: MapLayers) -> None:
    rows, columns = get_submap_slices(source, grown)
    grown.occupancy[rows, columns] = source.occupancy
    grown.hit_offset[rows, columns] = source.hit_offset
    grown.antenna_proximity[rows, columns] = source.antenna_proximity
    grown.barriers[rows, columns] = source.barriers
    grown.sensed_obstacles[rows, columns] = source.sensed_obstacles
    for level, block_size in enumerate(source.block_sizes):
        height, width = (cell_count // block_size + 1 for cell_count in source.occupancy.shape)
        destination = grown.block_counts[level, rows.start // block_size :, columns.start // block_size :]
        destination[:height, :width] = source.block_counts[level, :height, :width]


def get_submap_slices(original: MapLayers, grown: MapLayers) -> CellSlices:
    """Return the cells of `grown` that correspond to `original`."""
    first_row = round((original.origin_y - grown.origin_y) / original.resolution)
    first_column = round((original.origin_x - grown.origin_x) / original.resolution)
    row_count, column_count = original.occupancy.shape
    return slice(first_row, first_row + row_count), slice(first_column, first_column + column_count)


def pad_layer[Scalar: np.generic](
    layer: NDArray[Scalar], original: MapLayers, grown: MapLayers
) -> NDArray[Scalar]:
    """Return a copy of `layer`, a grid aligned with `original`, zero-padded to align with `grown`."""
    padded = allocate_grid(grown.occupancy.shape, layer.dtype)
    padded[get_submap_slices(original, grown)] = layer
    return padded


def get_square_slices(maps: MapLayers, x: float, y: float, radius: float) -> CellSlices:
    """Return the cells of the square that extends `radius` meters from (`x`, `y`), clipped to the map."""
    half_size = int(radius / maps.resolution)
    rows, columns = (
        slice(max(center - half_size, 0), max(center + half_size, 0)) for center in world_to_cell(maps, x, y)
    )
    return rows, columns


def rasterize_points(maps: MapLayers, points: FloatArray) -> tuple[IntArray, IntArray]:
    """Return the row and column indices of those `points`, shape (n, 2), that lie on the map."""
    cells = np.floor((points - (maps.origin_x, maps.origin_y)) / maps.resolution).astype(np.int64)[:, ::-1]
    is_on_map = ((cells >= 0) & (cells < maps.occupancy.shape)).all(axis=1)
    return cells[is_on_map, 0], cells[is_on_map, 1]


@inline_kernel
def is_free(occupancy: IntArray) -> BoolArray:
    """Return whether the robot may drive on cells with these occupancy values. Also accepts a scalar."""
    return (occupancy == FREE) | (occupancy == ASSUMED_FREE)  # type: ignore[no-any-return]


@inline_kernel
def world_to_cell(maps: MapLayers, x: float, y: float) -> tuple[int, int]:
    """Return the (row, column) of the cell that contains a point. The indices are not bounds-checked."""
    row = math.floor((y - maps.origin_y) / maps.resolution)
    column = math.floor((x - maps.origin_x) / maps.resolution)
    return row, column


@inline_kernel
def cell_to_world(maps: MapLayers, row: int, column: int) -> tuple[float, float]:
    """Return the (x, y) of a cell's center."""
    return maps.origin_x + (column + 0.5) * maps.resolution, maps.origin_y + (row + 0.5) * maps.resolution


def get_cell_centers(maps: MapLayers, cells: IntArray) -> FloatArray:
    """Return the (x, y) of each of `cells`, which are rows of (row, column)."""
    return np.asarray(maps.resolution * cells[:, ::-1] + cell_to_world(maps, 0, 0))


@inline_kernel
def get_hit_position(maps: MapLayers, row: int, column: int) -> tuple[float, float]:
    """Return the (x, y) of the obstacle in an occupied cell, with sub-cell precision."""
    x, y = cell_to_world(maps, row, column)
    offset_unit = maps.resolution / HIT_OFFSET_SCALE
    return x + maps.hit_offset[row, column, 0] * offset_unit, y + maps.hit_offset[
        row, column, 1
    ] * offset_unit


@inline_kernel
def get_sensed_position(maps: MapLayers, row: int, column: int) -> tuple[float, float]:
    """Return the (x, y) of the obstacle in a nonzero cell of `sensed_obstacles`."""
    subrow, subcolumn = divmod(int(maps.sensed_obstacles[row, column]) - 1, SUBCELL_COUNT)
    return (
        maps.origin_x + (column + (subcolumn + 0.5) / SUBCELL_COUNT) * maps.resolution,
        maps.origin_y + (row + (subrow + 0.5) / SUBCELL_COUNT) * maps.resolution,
    )


@inline_kernel
def set_sensed_position(maps: MapLayers, row: int, column: int, x: float, y: float) -> None:
    """Store an obstacle at (`x`, `y`), which lies in the given cell."""
    subrow = int(((y - maps.origin_y) / maps.resolution - row) * SUBCELL_COUNT)
    subcolumn = int(((x - maps.origin_x) / maps.resolution - column) * SUBCELL_COUNT)
    maps.sensed_obstacles[row, column] = 1 + subrow * SUBCELL_COUNT + subcolumn


@inline_kernel
def is_interior_cell(maps: MapLayers, row: int, column: int) -> bool:
    """Return whether a cell and its eight neighbors are on the map."""
    return bool(0 < row < maps.occupancy.shape[0] - 1 and 0 < column < maps.occupancy.shape[1] - 1)


@inline_kernel
def get_neighborhood_ranges(maps: MapLayers, row: int, column: int, radius: int) -> tuple[range, range]:
    """Return the rows and the columns within `radius` cells of a cell, clipped to the interior cells."""
    row_count, column_count = maps.occupancy.shape
    return (
        range(max(row - radius, 1), min(row + radius + 1, row_count - 1)),
        range(max(column - radius, 1), min(column + radius + 1, column_count - 1)),
    )


@inline_kernel
def update_block_counts(maps: MapLayers, row: int, column: int, count_index: int, change: int) -> None:
    """At each level, add `change` to one count of the block that contains a cell."""
    for level in range(len(maps.block_sizes)):
        block_size = np.uint32(maps.block_sizes[level])  # unsigned division is faster
        block_row = np.uint32(row) // block_size
        block_column = np.uint32(column) // block_size
        maps.block_counts[level, block_row, block_column, count_index] += change
