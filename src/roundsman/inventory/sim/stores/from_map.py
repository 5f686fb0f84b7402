"""Builds a store from a ROS map. Each cell outside the floor is solid, and any surface may hold tags."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.errors import InputError
from roundsman.inventory.mapping.map_io import UNKNOWN, read_map
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.shapes import CIRCLE_COLUMN_COUNT, Shapes
from roundsman.inventory.sim.stores.fixtures import WALL_LOSS
from roundsman.inventory.sim.stores.map_interior import find_map_interior
from roundsman.inventory.sim.stores.perturbation import perturb_store
from roundsman.inventory.sim.stores.store import Store, transform_store
from roundsman.inventory.sim.stores.tag_placement import FloorGrid, populate_store
from roundsman.inventory.sim.stores.tags import sample_tags, select_stocked_tags

MAX_FLOOR_AREA = 40_000.0  # m²
MAX_SEGMENT_COUNT = 200_000


class MapStoreConfig(NamedTuple):
    """The distribution of tags. The map is divided into square tiles, of which a random subset is stocked."""

    tag_density: float = 12.0  # tags per meter of stocked surface
    tile_size: float = 4.0  # m
    stocked_tile_fraction: float = 0.7
    tag_standoff: float = 0.01  # m from the surface


def build_store_from_map(
    scenario: ScenarioConfig, rng: np.random.Generator, config: MapStoreConfig = MapStoreConfig()
) -> Store:
    """Return a store in the frame of the ROS map whose YAML file is `scenario.store.name`."""
    path = Path(scenario.store.name)
    ros_map = read_map(path)
    if scenario.store.swap_free_and_unknown:
        floor_grid = FloorGrid(ros_map.cells == UNKNOWN, ros_map.resolution)
    else:
        floor_grid = FloorGrid(find_map_interior(ros_map, path), ros_map.resolution)
    edges = _extract_boundary_edges(floor_grid.mask) * ros_map.resolution
    area = np.count_nonzero(floor_grid.mask) * ros_map.resolution**2
    if area > MAX_FLOOR_AREA or len(edges) > MAX_SEGMENT_COUNT:
        raise InputError(
            f"{path}: a floor of {area:,.0f} m² with {len(edges):,} edges exceeds the simulator's limits of "
            f"{MAX_FLOOR_AREA:,.0f} m² and {MAX_SEGMENT_COUNT:,} edges. "
            "Check `resolution`, or crop or despeckle the image."
        )
    segments = np.column_stack([edges, np.full(len(edges), WALL_LOSS), np.ones(len(edges))])
    shapes = Shapes(np.ascontiguousarray(segments), np.empty((0, CIRCLE_COLUMN_COUNT)))
    config = config._replace(tag_density=config.tag_density * scenario.store.tag_density)
    tags = sample_tags(_sample_tag_positions(edges, rng, config), scenario, rng)
    tags = select_stocked_tags(tags, scenario.store.stocked_fraction, rng)
    try:
        store = populate_store(shapes, tags, floor_grid, scenario, rng)
    except InputError as error:
        raise InputError(
            f"{path}: {error}. Check `resolution`, `negate` and `free_thresh`, or the robot's radius."
        ) from None
    return transform_store(perturb_store(store, floor_grid, scenario, rng), ros_map.origin)


def _extract_boundary_edges(mask: BoolArray) -> FloatArray:
    """Return the boundary of `mask` as rows of x1, y1, x2, y2 in cells, with the interior on their left."""
    padded = np.pad(mask, 1).astype(np.int8)
    edges = []
    for is_along_x, grid in ((True, padded), (False, padded.T)):
        transitions = np.diff(grid, axis=0)
        for transition in (1, -1):  # into the interior, and out of it
            # Each run of equal transitions on a grid line becomes one edge.
            run_boundaries = np.diff((transitions == transition).astype(np.int8), axis=1)
            lines, starts = np.nonzero(run_boundaries == 1)
            _, ends = np.nonzero(run_boundaries == -1)
            if (transition == 1) != is_along_x:
                starts, ends = ends, starts
            coordinates = [starts, lines, ends, lines] if is_along_x else [lines, starts, lines, ends]
            edges.append(np.column_stack(coordinates))
    return np.concatenate(edges).astype(np.float64)


def _sample_tag_positions(edges: FloatArray, rng: np.random.Generator, config: MapStoreConfig) -> FloatArray:
    """Return positions (n, 2) from a Poisson process along `edges`, restricted to the stocked tiles."""
    starts = edges[:, :2]
    vectors = edges[:, 2:] - starts
    lengths = np.hypot(*vectors.T)
    edge_indices = np.repeat(np.arange(len(edges)), rng.poisson(config.tag_density * lengths))
    inward_normals = vectors[edge_indices, ::-1] * (-1, 1) / lengths[edge_indices, None]
    fractions = rng.random((len(edge_indices), 1))
    positions = (
        starts[edge_indices] + fractions * vectors[edge_indices] + config.tag_standoff * inward_normals
    )
    tile_keys = (positions // config.tile_size) @ (1, 1e6)
    tiles, tile_indices = np.unique(tile_keys, return_inverse=True)
    is_tile_stocked = rng.permutation(len(tiles)) < config.stocked_tile_fraction * len(tiles)
    return np.asarray(positions[is_tile_stocked[tile_indices]])
