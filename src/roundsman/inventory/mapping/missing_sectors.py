"""Classification of sectors of consecutive missing lidar returns as open space or as failed beams."""

import math
from typing import NamedTuple

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import BoolArray
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.grid import (
    ASSUMED_FREE,
    FREE,
    MapLayers,
    OccupancyConfig,
)
from roundsman.inventory.mapping.ray_queries import (
    create_ray,
    get_ray_cell,
    get_sample_spacing,
)
from roundsman.inventory.messages import Scan


class MissingReturnConfig(NamedTuple):
    """Angles are in radians and distances in meters.

    The rated range is the lidar's maximum range, as far as it is mapped. The horizon is its usable range.
    """

    assume_open: bool = False  # treat every sector that the map does not contradict as open
    min_sector_angle: float = math.radians(10)  # a narrower sector may be random beam failures
    min_sector_beam_count: int = 3
    min_fixture_width: float = 0.35  # returns from beside a narrower dark object clear its cells anyway
    sector_margin: float = math.radians(3)  # at each end, beams may have failed on the neighboring surface
    horizon_fraction: float = 0.97  # of the rated range: a neighboring return beyond it is at the horizon
    near_horizon_fraction: float = 0.9  # enough to keep earlier open sectors open, for `horizon_memory`
    horizon_memory: float = 0.4  # of the rated range, as a distance driven
    half_plane_angle: float = math.radians(160)  # a sector this wide also keeps them open
    wide_sector_angle: float = math.radians(120)
    wide_horizon_fraction: float = 0.8  # of the longest return, for both neighbors of a wide sector
    min_horizon_fraction: float = 0.5  # of the rated range
    reliable_fraction: float = 0.75  # of the longest return: a nearer mapped obstacle must give a return
    max_reliable_fraction: float = 0.95  # of the rated range; so must one nearer than both neighbors
    min_edge_distance: float = 0.4  # a beam nearer to the end of its sector may miss a mapped obstacle
    solid_depth: int = 5  # cells; an obstacle is solid if unknown space lies this near behind it
    hall_fraction: float = 0.6  # of all bearings: the robot is in a hall if so many are missing
    initial_radius: float = 1.0  # within it of the start, the sectors of a hall are open
    revoke_distance: float = 2.5
    min_shadow_angle: float = math.radians(25)
    shadow_distance: float = 1.0  # from the robot's edge
    shadow_margin: float = 0.18  # beams that graze a dark fixture clear cells that it partly fills
    max_vanishing_angle: float = math.radians(45)  # more returns than this cannot vanish in one scan


class FilterState(NamedTuple):
    """The filter's state, in a form that kernels accept."""

    config: MissingReturnConfig
    occupancy_config: OccupancyConfig
    robot_radius: float
    rated_range: float
    longest_return: float
    horizon: float
    is_at_start: bool
    has_recent_horizon: bool  # a scan from a nearby pose showed the horizon
    missing_bearings: BoolArray  # by bearing bin in the map frame: whether its latest beams were missing


class Sector(NamedTuple):
    """Consecutive missing returns. Beam indices continue past the end of a full-circle scan."""

    start: int
    stop: int  # exclusive
    inner_start: int  # without `sector_margin`
    inner_stop: int
    angle: float
    min_neighbor_range: float  # of the returns at its two ends; 0 at the edge of the field of view
    max_neighbor_range: float


@inline_kernel
def create_sector(
    scan: Scan, start: int, stop: int, is_full_circle: bool, config: MissingReturnConfig
) -> Sector:
    beam_count = len(scan.ranges)
    increment = abs(scan.angle_increment)
    has_previous = stop - start < beam_count and (is_full_circle or start > 0)
    has_next = stop - start < beam_count and (is_full_circle or stop < beam_count)
    previous_range = scan.ranges[(start - 1) % beam_count] if has_previous else 0.0
    next_range = scan.ranges[stop % beam_count] if has_next else 0.0
    margin = min(int(config.sector_margin / increment), (stop - start) // 4)
    return Sector(
        start=start,
        stop=stop,
        inner_start=start + margin * has_previous,
        inner_stop=stop - margin * has_next,
        angle=(stop - start) * increment,
        min_neighbor_range=min(previous_range, next_range),
        max_neighbor_range=max(previous_range, next_range),
    )


@inline_kernel
def is_sector_open(
    maps: MapLayers, pose: Pose2D, scan: Scan, sector: Sector, is_hall: bool, state: FilterState
) -> bool:
    return sector.angle >= state.config.min_sector_angle and (
        state.config.assume_open
        or (is_hall and state.is_at_start)
        or _is_at_horizon(sector, state)
        or (state.has_recent_horizon and _has_assumed_free_ray(maps, pose, scan, sector, state))
    )


@inline_kernel
def _is_at_horizon(sector: Sector, state: FilterState) -> bool:
    """Return whether the surfaces beside `sector` recede out of the usable range."""
    config = state.config
    if sector.max_neighbor_range >= config.horizon_fraction * state.rated_range:
        return True
    return (
        sector.angle >= config.wide_sector_angle
        and sector.min_neighbor_range >= config.wide_horizon_fraction * state.horizon
    )


@inline_kernel
def is_near_horizon(sector: Sector, state: FilterState) -> bool:
    """Return whether `sector` meets the weaker condition that keeps earlier open sectors open."""
    config = state.config
    return sector.angle >= config.min_sector_angle and (
        sector.max_neighbor_range >= config.near_horizon_fraction * state.rated_range
        or sector.angle >= config.half_plane_angle
        or _is_at_horizon(sector, state)
    )


@inline_kernel
def _has_assumed_free_ray(
    maps: MapLayers, pose: Pose2D, scan: Scan, sector: Sector, state: FilterState
) -> bool:
    """Return whether a beam runs nearly to the horizon over free cells, some of them `ASSUMED_FREE`."""
    length = state.config.wide_horizon_fraction * state.horizon
    for beam in range(sector.inner_start, sector.inner_stop):
        ray = create_ray(pose, scan, beam % len(scan.ranges))
        spacing = get_sample_spacing(maps, ray)
        has_assumed_cell = False
        for index in range(int(length / spacing)):
            value = maps.occupancy[get_ray_cell(maps, ray, index * spacing)]
            has_assumed_cell |= value == ASSUMED_FREE
            if value != FREE and value != ASSUMED_FREE:
                break
        else:
            if has_assumed_cell:
                return True
    return False
