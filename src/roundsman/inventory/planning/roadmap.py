"""The roadmap: a coarse navigation graph over free space, with the surfaces and frontiers left to cover.

The map is divided into square blocks, numbered in row-major order. A block has at most one node, which is
identified by the block's number. Only the tiles whose contents changed are recomputed.
"""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import allocating_kernel, inline_kernel, kernel
from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.mapping.clearance import compute_segment_cost, get_clearance
from roundsman.inventory.mapping.costmap import CellFlag, Costmap, has_flag
from roundsman.inventory.mapping.costmap_tiles import get_coverage_demand
from roundsman.inventory.mapping.grid import (
    TILE_SIZE,
    UNKNOWN,
    allocate_grid,
    cell_to_world,
    get_submap_slices,
    world_to_cell,
)
from roundsman.inventory.planning.frontiers import is_frontier_goal
from roundsman.inventory.planning.grid_search import (
    COLUMN_OFFSETS,
    COST_PER_METER,
    DIRECTION_COUNT,
    INFINITE_COST,
    NO_DIRECTION,
    ROW_OFFSETS,
)
from roundsman.inventory.planning.priority_queue import pack_entry, pop_entry, push_entry, unpack_entry

NO_NODE = -1
OPPOSITE_DIRECTIONS = np.array([2, 3, 0, 1, 7, 6, 5, 4])
CENTER_TIE_BREAK = 1e-4  # penalty per cell from a block's center, which decides between equal cells

# Indices on the second axis of `Roadmap.key_cells`.
NODE_CELL = 0
SURFACE_CELL = 1
FRONTIER_CELL = 2

# Values of `Roadmap.tile_pending_steps`. A tile's key cells are updated first, and then its edges.
EDGES_PENDING = 1
KEY_CELLS_PENDING = 2


class RoadmapConfig(NamedTuple):
    """Both block sizes must divide `TILE_SIZE`."""

    block_size: int = 4  # cells
    short_range_block_size: int = 2  # cells
    short_range_distance: float = 0.6  # m; a shorter reliable read distance selects `short_range_block_size`


class Roadmap(NamedTuple):
    """Edge and path costs are in the units of `COST_PER_METER`."""

    costmap: Costmap
    block_size: int  # cells
    blocks_per_row: int
    key_cells: IntArray  # [block, NODE_CELL | SURFACE_CELL | FRONTIER_CELL, (row, column)]; row 0 for none
    surface_lengths: FloatArray  # [block]: m of surface with coverage demand
    edge_costs: IntArray  # [block, direction]; 0 for no edge
    tile_hashes: IntArray  # [tile row, tile column]: a hash of the layers that the tile was computed from
    tile_pending_steps: IntArray  # [tile row, tile column]; 0 if the tile is up to date
    path_costs: IntArray  # [block]: the result of `compute_shortest_paths`
    heap: IntArray  # scratch buffer

    @property
    def block_count(self) -> int:
        return len(self.key_cells)


def create_roadmap(costmap: Costmap, config: RoadmapConfig = RoadmapConfig()) -> Roadmap:
    """Return an empty roadmap. `invalidate_changed_tiles` and `update_stale_tiles` fill it."""
    is_short_range = costmap.stencil.reliable_read_distance < config.short_range_distance
    block_size = config.short_range_block_size if is_short_range else config.block_size
    row_count, column_count = costmap.clearance.shape
    blocks_per_row = column_count // block_size
    block_count = row_count // block_size * blocks_per_row
    return Roadmap(
        costmap,
        block_size,
        blocks_per_row,
        key_cells=allocate_grid((block_count, 3, 2), np.int32),
        surface_lengths=allocate_grid((block_count,), np.float32),
        edge_costs=allocate_grid((block_count, DIRECTION_COUNT), np.int32),
        tile_hashes=np.zeros(costmap.tile_epoch.shape, np.int64),
        tile_pending_steps=np.zeros(costmap.tile_epoch.shape, np.uint8),
        path_costs=allocate_grid((block_count,), np.int32),
        heap=allocate_grid((DIRECTION_COUNT * block_count,), np.int64),
    )


def remap_blocks(blocks: IntArray, old_roadmap: Roadmap, new_roadmap: Roadmap) -> IntArray:
    """Convert block numbers of `old_roadmap` to those of `new_roadmap`, whose map has grown."""
    row_slice, column_slice = get_submap_slices(old_roadmap.costmap.maps, new_roadmap.costmap.maps)
    rows, columns = np.divmod(blocks, old_roadmap.blocks_per_row)
    rows += row_slice.start // old_roadmap.block_size
    columns += column_slice.start // old_roadmap.block_size
    return np.asarray(rows * new_roadmap.blocks_per_row + columns)


@inline_kernel
def get_neighbor_block(roadmap: Roadmap, block: int, direction: int) -> int:
    return int(block + ROW_OFFSETS[direction] * roadmap.blocks_per_row + COLUMN_OFFSETS[direction])


@inline_kernel
def has_key_cell(roadmap: Roadmap, block: int, kind: int) -> bool:
    """Return whether `block` has a NODE_CELL, a SURFACE_CELL or a FRONTIER_CELL, as `kind` selects."""
    return bool(roadmap.key_cells[block, kind, 0])


@inline_kernel
def get_key_cell(roadmap: Roadmap, block: int, kind: int) -> tuple[int, int]:
    """Return the row and the column of the key cell that `kind` selects."""
    return int(roadmap.key_cells[block, kind, 0]), int(roadmap.key_cells[block, kind, 1])


@inline_kernel
def get_node_position(roadmap: Roadmap, block: int) -> tuple[float, float]:
    """Return the x and y of the node of `block`, in meters."""
    row, column = get_key_cell(roadmap, block, NODE_CELL)
    return cell_to_world(roadmap.costmap.maps, row, column)


# Incremental updates


def invalidate_changed_tiles(roadmap: Roadmap) -> None:
    """Mark as stale each tile that a change of the maps, the flags or the coverage threshold can affect."""
    costmap = roadmap.costmap
    with np.errstate(over="ignore"):  # the hash wraps around, which NumPy reports if the JIT is disabled
        _invalidate_changed_tiles(
            roadmap,
            costmap.maps.occupancy.view(np.int64),
            costmap.maps.antenna_proximity.view(np.int64),
            costmap.cell_flags.view(np.int64),
            costmap.maps.barriers.view(np.int64),
            costmap.maps.sensed_obstacles.view(np.int64),
            round(1000 * costmap.coverage_threshold[0]),
        )


@kernel
def _invalidate_changed_tiles(
    roadmap: Roadmap,
    occupancy: IntArray,
    proximity: IntArray,
    flags: IntArray,
    barriers: IntArray,
    sensed_obstacles: IntArray,
    salt: int,
) -> None:
    """Compare a polynomial hash of each tile with the stored one.

    The layers are indexed [row, tile column], with the eight cells of a tile's row in one integer.
    Hit offsets are not hashed, so that their noise invalidates nothing.
    """
    costmap = roadmap.costmap
    tile_row_count, tile_column_count = roadmap.tile_hashes.shape
    obstacle_range = costmap.robot_radius + costmap.config.max_clearance
    tile_radius = 1 + int(obstacle_range / (TILE_SIZE * costmap.maps.resolution))
    for tile_row in range(tile_row_count):
        for tile_column in range(tile_column_count):
            tile_hash = 0
            for row in range(tile_row * TILE_SIZE, (tile_row + 1) * TILE_SIZE):
                index = row, tile_column
                tile_hash = 1_000_003 * tile_hash + occupancy[index]
                if occupancy[index]:
                    tile_hash += 31 * proximity[index] + 977 * flags[index] + 7919 * barriers[index] + salt
                    tile_hash += 104_729 * sensed_obstacles[index]
                tile_hash ^= tile_hash >> 29
            if tile_hash != roadmap.tile_hashes[tile_row, tile_column]:
                roadmap.tile_hashes[tile_row, tile_column] = tile_hash
                _invalidate_neighborhood(roadmap, tile_row, tile_column, tile_radius)


@inline_kernel
def _invalidate_neighborhood(roadmap: Roadmap, tile_row: int, tile_column: int, radius: int) -> None:
    row_count, column_count = roadmap.tile_pending_steps.shape
    for row in range(max(tile_row - radius, 0), min(tile_row + radius + 1, row_count)):
        for column in range(max(tile_column - radius, 0), min(tile_column + radius + 1, column_count)):
            roadmap.tile_pending_steps[row, column] = KEY_CELLS_PENDING


@kernel
def update_stale_tiles(roadmap: Roadmap, max_tile_count: int) -> int:
    """Do at most `max_tile_count` tile updates, and return their number. If it is lower, no tile is stale.

    A stale tile takes two updates: its edges follow once the key cells of all tiles are up to date.
    """
    tile_row_count, tile_column_count = roadmap.tile_pending_steps.shape
    update_count = 0
    for step in (KEY_CELLS_PENDING, EDGES_PENDING):
        for tile_row in range(1, tile_row_count - 1):
            for tile_column in range(1, tile_column_count - 1):
                if roadmap.tile_pending_steps[tile_row, tile_column] != step:
                    continue
                if update_count == max_tile_count:
                    return update_count
                _update_tile(roadmap, tile_row, tile_column, step)
                update_count += 1
    return update_count


@inline_kernel
def _update_tile(roadmap: Roadmap, tile_row: int, tile_column: int, step: int) -> None:
    blocks_per_tile = TILE_SIZE // roadmap.block_size
    for block_row in range(tile_row * blocks_per_tile, (tile_row + 1) * blocks_per_tile):
        for block_column in range(tile_column * blocks_per_tile, (tile_column + 1) * blocks_per_tile):
            if step == KEY_CELLS_PENDING:
                _update_key_cells(roadmap, block_row, block_column)
            else:
                _update_edges(roadmap, block_row * roadmap.blocks_per_row + block_column)
    roadmap.tile_pending_steps[tile_row, tile_column] = step - 1


@inline_kernel
def _update_key_cells(roadmap: Roadmap, block_row: int, block_column: int) -> None:
    """Select a block's node (highest clearance), surface cell (least covered) and first frontier cell."""
    costmap = roadmap.costmap
    size = roadmap.block_size
    block = block_row * roadmap.blocks_per_row + block_column
    for kind in (NODE_CELL, SURFACE_CELL, FRONTIER_CELL):
        roadmap.key_cells[block, kind, 0] = 0
    best_clearance = -math.inf
    lowest_proximity = math.inf
    band_cell_count = 0
    for i in range(size):
        for j in range(size):
            row, column = block_row * size + i, block_column * size + j
            if costmap.maps.occupancy[row, column] == UNKNOWN:
                continue
            tie_break = CENTER_TIE_BREAK * (abs(i - size / 2) + abs(j - size / 2))
            clearance = get_clearance(costmap, row, column)
            if clearance >= costmap.config.min_clearance:
                if clearance - tie_break > best_clearance:
                    best_clearance = clearance - tie_break
                    _set_key_cell(roadmap, block, NODE_CELL, row, column)
                if not has_key_cell(roadmap, block, FRONTIER_CELL) and is_frontier_goal(costmap, row, column):
                    _set_key_cell(roadmap, block, FRONTIER_CELL, row, column)
            if get_coverage_demand(costmap, row, column) and not has_flag(
                costmap, row, column, CellFlag.DEFERRED
            ):
                band_cell_count += 1
                proximity = costmap.maps.antenna_proximity[row, column] + tie_break
                if proximity < lowest_proximity:
                    lowest_proximity = proximity
                    _set_key_cell(roadmap, block, SURFACE_CELL, row, column)
    band_length = band_cell_count * costmap.maps.resolution
    roadmap.surface_lengths[block] = band_length / costmap.config.coverage_band_depth


@inline_kernel
def _set_key_cell(roadmap: Roadmap, block: int, kind: int, row: int, column: int) -> None:
    roadmap.key_cells[block, kind, 0] = row
    roadmap.key_cells[block, kind, 1] = column


@inline_kernel
def _update_edges(roadmap: Roadmap, block: int) -> None:
    costmap = roadmap.costmap
    for direction in range(DIRECTION_COUNT):
        neighbor = get_neighbor_block(roadmap, block, direction)
        cost = math.inf
        if has_key_cell(roadmap, block, NODE_CELL) and has_key_cell(roadmap, neighbor, NODE_CELL):
            start = get_node_position(roadmap, block)
            end = get_node_position(roadmap, neighbor)
            cost = compute_segment_cost(costmap, start, end, costmap.config.min_clearance)
        edge_cost = int(cost * COST_PER_METER) if cost < math.inf else 0
        roadmap.edge_costs[block, direction] = edge_cost
        roadmap.edge_costs[neighbor, OPPOSITE_DIRECTIONS[direction]] = edge_cost


# Queries


@kernel
def find_nearest_node(roadmap: Roadmap, x: float, y: float) -> int:
    """Return the node of the 3 by 3 blocks around (x, y) with the cheapest straight segment, or NO_NODE."""
    costmap = roadmap.costmap
    row, column = world_to_cell(costmap.maps, x, y)
    center = row // roadmap.block_size * roadmap.blocks_per_row + column // roadmap.block_size
    min_clearance = costmap.config.min_clearance - costmap.config.clearance_tolerance
    best_cost = math.inf
    best_block = NO_NODE
    for direction in range(DIRECTION_COUNT + 1):
        block = center if direction == NO_DIRECTION else get_neighbor_block(roadmap, center, direction)
        if has_key_cell(roadmap, block, NODE_CELL):
            cost = compute_segment_cost(costmap, (x, y), get_node_position(roadmap, block), min_clearance)
            if cost < best_cost:
                best_cost = cost
                best_block = block
    return best_block


@kernel
def compute_shortest_paths(roadmap: Roadmap, source: int, target: int) -> int:
    """Fill `roadmap.path_costs` by Dijkstra's algorithm, and return the number of nodes expanded.

    The search stops at `target`; with NO_NODE, it reaches every node that is connected to `source`.
    """
    path_costs = roadmap.path_costs
    for block in range(len(path_costs)):
        path_costs[block] = INFINITE_COST
    path_costs[source] = 0
    expanded_count = 0
    heap_size = push_entry(roadmap.heap, 0, pack_entry(0, source))
    while heap_size:
        entry, heap_size = pop_entry(roadmap.heap, heap_size)
        cost, block = unpack_entry(entry)
        if block == target:
            break
        if cost != path_costs[block]:
            continue  # a cheaper entry for this node has been expanded
        expanded_count += 1
        for direction in range(DIRECTION_COUNT):
            edge_cost = roadmap.edge_costs[block, direction]
            neighbor = get_neighbor_block(roadmap, block, direction)
            if edge_cost and cost + edge_cost < path_costs[neighbor]:
                path_costs[neighbor] = cost + edge_cost
                heap_size = push_entry(roadmap.heap, heap_size, pack_entry(cost + edge_cost, neighbor))
    return expanded_count


@inline_kernel
def find_predecessor(roadmap: Roadmap, block: int) -> int:
    """Return the node before `block` on its shortest path from the last source, or `block` if none is."""
    for direction in range(DIRECTION_COUNT):
        edge_cost = roadmap.edge_costs[block, direction]
        neighbor = get_neighbor_block(roadmap, block, direction)
        if edge_cost and roadmap.path_costs[neighbor] == roadmap.path_costs[block] - edge_cost:
            return neighbor
    return block


@allocating_kernel
def find_node_path(roadmap: Roadmap, start: int, end: int) -> FloatArray:
    """Return the [node, (x, y)] positions from `start` to `end`, or only `start` if they are not connected.

    This overwrites `roadmap.path_costs`.
    """
    compute_shortest_paths(roadmap, end, start)
    blocks = [start]
    while 0 < roadmap.path_costs[blocks[-1]] < INFINITE_COST:
        blocks.append(find_predecessor(roadmap, blocks[-1]))
    positions = np.empty((len(blocks), 2))
    for index in range(len(blocks)):
        positions[index, 0], positions[index, 1] = get_node_position(roadmap, blocks[index])
    return positions
