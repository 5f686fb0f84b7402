"""Regions that the robot observed, or knew from a prior map, but did not cover."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.inventory.mapping.costmap import (
    CellFlag,
    Costmap,
    create_costmap,
    set_coverage_threshold,
    set_flag_in_disk,
)
from roundsman.inventory.mapping.costmap_tiles import update_all_tiles
from roundsman.inventory.mapping.coverage_demand import CoverageDemand
from roundsman.inventory.mapping.grid import (
    EXTERIOR_BARRIER,
    FREE,
    SHADOW,
    UNKNOWN,
    MapLayers,
    cell_to_world,
    is_free,
)


class UnreachedRegionConfig(NamedTuple):
    max_fixture_width: float = (
        1.7  # m; narrower unobserved free space of a prior map may be under a new fixture
    )
    coverage_threshold: float = 1.3  # reliable read distances, whatever effort the tour ended with
    bare_radius: float = 0.4  # m
    exterior_margin: float = 1.0  # m; the exterior barrier leaves a strip along each facade, which is ignored
    merge_radius: int = 3  # cells by which regions are dilated, so that adjacent ones are reported as one


class RegionKind(StrEnum):
    """The values are stored in run summaries."""

    SURFACE = "face"  # a surface that the antenna never came close to
    OPENING = "opening"  # a frontier to space that the lidar never observed
    FREE_SPACE = "floor"  # free space of the prior map that the lidar never observed


class UnreachedRegion(NamedTuple):
    """`x` and `y` are a point near the region's center. All values are in meters."""

    kind: RegionKind
    x: float
    y: float
    length: float


def find_unreached_regions(
    costmap: Costmap,
    unobserved_prior_points: FloatArray,
    config: UnreachedRegionConfig = UnreachedRegionConfig(),
    bare_positions: Sequence[tuple[float, float]] = (),
) -> list[UnreachedRegion]:
    """Return the unreached regions of all kinds, longest first, including those that the planner abandoned.

    `unobserved_prior_points` is [point, (x, y)]: free cells of a prior map that were cleared unobserved.
    The surfaces at `bare_positions` need no closer pass.
    """
    maps = costmap.maps
    unflagged = create_costmap(maps, costmap.stencil, costmap.robot_radius, config=costmap.config)
    set_coverage_threshold(unflagged, config.coverage_threshold)
    for x, y in bare_positions:
        set_flag_in_disk(unflagged, x, y, config.bare_radius, CellFlag.SURFACE_ABANDONED)
    update_all_tiles(unflagged)

    is_unknown = _remove_thin_regions(maps.occupancy == UNKNOWN)
    is_traversable = unflagged.clearance >= costmap.config.min_clearance
    is_interior = _find_connected_free_space(unflagged, is_traversable) & ~_find_exterior_margin(maps, config)
    is_uncovered = is_interior & (unflagged.coverage_demand == CoverageDemand.UNCOVERED.value)
    is_opening = is_interior & is_traversable & ndimage.binary_dilation(is_unknown)
    is_prior_free = _rasterize_points(maps, unobserved_prior_points)
    fixture_cells = round(config.max_fixture_width / maps.resolution)
    is_unobserved_space = ndimage.minimum_filter(is_prior_free & is_unknown, fixture_cells)

    regions = [
        *_extract_regions(costmap, RegionKind.SURFACE, is_uncovered, config),
        *_extract_regions(costmap, RegionKind.OPENING, is_opening, config),
        *find_blind_openings(costmap, config),
        *_extract_regions(costmap, RegionKind.FREE_SPACE, is_unobserved_space, config),
    ]
    return sorted(regions, key=lambda region: -region.length)


def find_blind_openings(
    costmap: Costmap, config: UnreachedRegionConfig = UnreachedRegionConfig()
) -> list[UnreachedRegion]:
    """Return the openings that the robot approached without getting a lidar return from beyond.

    An island of unknown space is excluded: it is a non-reflective fixture, covered from all sides.
    """
    occupancy = costmap.maps.occupancy
    is_shadow = occupancy == SHADOW
    if not is_shadow.any():
        return []
    labels, _ = ndimage.label(_remove_thin_regions(is_shadow | (occupancy == UNKNOWN)))
    is_outer_unknown = labels == labels[1, 1]
    is_opening = is_shadow & is_outer_unknown & ndimage.binary_dilation(is_free(occupancy))
    is_opening &= ~_find_exterior_margin(costmap.maps, config)
    return _extract_regions(costmap, RegionKind.OPENING, is_opening, config)


def compute_unreached_fraction(maps: MapLayers, regions: list[UnreachedRegion]) -> float:
    """Return the length of `regions` as a fraction of that of all observed surfaces and openings."""
    is_surface = (maps.occupancy > 0) & ndimage.binary_dilation(is_free(maps.occupancy))
    unobserved_length = sum(region.length for region in regions if region.kind != RegionKind.SURFACE)
    total_length = int(np.count_nonzero(is_surface)) * maps.resolution + unobserved_length
    unreached_length = sum(region.length for region in regions)
    return min(unreached_length / max(total_length, maps.resolution), 1.0)


def _remove_thin_regions(mask: BoolArray) -> BoolArray:
    """Apply a 3 by 3 morphological opening, which removes the gaps between lidar beams."""
    return np.asarray(ndimage.binary_opening(mask, np.ones((3, 3), np.bool_)))


def _find_connected_free_space(costmap: Costmap, is_traversable: BoolArray) -> BoolArray:
    """Return the free cells connected to an observed traversable cell. Range noise leaves others in walls."""
    occupancy = costmap.maps.occupancy
    obstacle_distance = costmap.clearance + costmap.robot_radius
    labels, _ = ndimage.label(is_free(occupancy) & (obstacle_distance >= costmap.config.coverage_band_offset))
    traversable_labels = np.unique(labels[(occupancy == FREE) & is_traversable])
    return np.asarray(np.isin(labels, traversable_labels) & (labels > 0))


def _find_exterior_margin(maps: MapLayers, config: UnreachedRegionConfig) -> BoolArray:
    is_exterior: BoolArray = maps.barriers == EXTERIOR_BARRIER
    if not is_exterior.any():
        return is_exterior
    return np.asarray(
        ndimage.maximum_filter(is_exterior, round(2 * config.exterior_margin / maps.resolution))
    )


def _rasterize_points(maps: MapLayers, points: FloatArray) -> BoolArray:
    mask = np.zeros(maps.occupancy.shape, np.bool_)
    columns, rows = ((points - (maps.origin_x, maps.origin_y)) // maps.resolution).astype(np.int64).T
    mask[rows, columns] = True
    return mask


def _extract_regions(
    costmap: Costmap, kind: RegionKind, mask: BoolArray, config: UnreachedRegionConfig
) -> list[UnreachedRegion]:
    """Return a region for each cluster of `mask` that is at least `min_surface_length` long."""
    maps = costmap.maps
    labels, _ = ndimage.label(ndimage.binary_dilation(mask, iterations=config.merge_radius))
    regions = []
    for rows, columns in ndimage.value_indices(labels * mask, ignore_value=0).values():
        if kind is RegionKind.FREE_SPACE:  # its mask has been eroded by `max_fixture_width`
            length = float(max(np.ptp(rows), np.ptp(columns))) * maps.resolution + config.max_fixture_width
        else:
            length = len(rows) * maps.resolution
        if length >= costmap.config.min_surface_length:
            center = np.argmin(np.hypot(rows - rows.mean(), columns - columns.mean()))
            x, y = cell_to_world(maps, int(rows[center]), int(columns[center]))
            regions.append(UnreachedRegion(kind, round(x, 2), round(y, 2), round(length, 1)))
    return regions
