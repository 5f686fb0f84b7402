"""The occupancy updates for a classified sector of missing lidar returns."""

import math

from roundsman.core.jit import inline_kernel
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.grid import (
    ASSUMED_FREE,
    FREE,
    HIT_OFFSET_SCALE,
    PRIOR_OCCUPIED,
    SHADOW,
    UNKNOWN,
    MapLayers,
)
from roundsman.inventory.mapping.missing_sectors import (
    FilterState,
    MissingReturnConfig,
    Sector,
)
from roundsman.inventory.mapping.occupancy import Ray, is_surface_refuted
from roundsman.inventory.mapping.ray_queries import (
    create_ray,
    find_solid_obstacle,
    get_ray_cell,
    get_sample_spacing,
    has_adjacent_obstacle,
)
from roundsman.inventory.messages import Scan


@inline_kernel
def insert_sector(
    maps: MapLayers, pose: Pose2D, sector: Sector, is_open: bool, scan: Scan, state: FilterState
) -> None:
    """Insert each inner beam of `sector` as an open or a failed beam."""
    config = state.config
    increment = abs(scan.angle_increment)
    is_significant = sector.angle >= config.min_sector_angle
    reliable_range = max(
        config.reliable_fraction * state.longest_return,
        min(sector.min_neighbor_range, config.max_reliable_fraction * state.rated_range),
    )
    # A dark fixture that fits into this sector cannot be nearer.
    free_distance = min(config.min_fixture_width / sector.angle, sector.min_neighbor_range / 2)
    revoke_distance = config.revoke_distance if is_significant else min(free_distance, config.revoke_distance)
    has_shadow = sector.angle >= config.min_shadow_angle
    shadow_distance = state.robot_radius + config.shadow_distance if has_shadow else 0.0
    for beam in range(sector.inner_start, sector.inner_stop):
        ray = create_ray(pose, scan, beam % len(scan.ranges))
        obstacle_distance = (
            find_solid_obstacle(maps, ray, state.horizon, config.solid_depth) if is_significant else math.inf
        )
        # A beam near the end of the sector may just have missed the edge of that obstacle.
        edge_distance = min(beam - sector.start, sector.stop - 1 - beam) * increment * obstacle_distance
        if obstacle_distance <= reliable_range and edge_distance >= config.min_edge_distance:
            # The obstacle should have returned the beam, so something dark is in front of it.
            _insert_failed_beam(maps, ray, free_distance, obstacle_distance, obstacle_distance, config)
        elif is_open:
            _insert_open_beam(maps, ray, min(obstacle_distance, state.horizon), scan, state)
        else:
            _insert_failed_beam(maps, ray, free_distance, revoke_distance, shadow_distance, config)


@inline_kernel
def _insert_open_beam(maps: MapLayers, ray: Ray, length: float, scan: Scan, state: FilterState) -> None:
    """Assume free space along `length` meters of `ray`, and reduce the evidence of dynamic obstacles."""
    scan.ranges[ray.beam] = math.inf
    spacing = get_sample_spacing(maps, ray)
    is_occluded = False
    for index in range(int(length / spacing)):
        row, column = get_ray_cell(maps, ray, index * spacing)
        value = maps.occupancy[row, column]
        if 0 < value < SHADOW:
            is_occluded |= value > PRIOR_OCCUPIED
            if is_surface_refuted(maps, row, column, ray, scan, state.occupancy_config):
                maps.occupancy[row, column] = value - 1 if value > 1 else ASSUMED_FREE
        elif value == SHADOW and not state.is_at_start:
            break
        elif value != FREE and value != ASSUMED_FREE and not is_occluded:
            if row == 0 or has_adjacent_obstacle(maps, row, column):  # a ray can pass between a wall's cells
                break
            maps.occupancy[row, column] = ASSUMED_FREE


@inline_kernel
def _insert_failed_beam(
    maps: MapLayers,
    ray: Ray,
    free_distance: float,
    revoke_distance: float,
    shadow_distance: float,
    config: MissingReturnConfig,
) -> None:
    """Assume free space up to `free_distance`, and revoke that assumption from there to `revoke_distance`.

    Cells there that are not `FREE` become `SHADOW`, if they are within `shadow_distance`.
    """
    spacing = get_sample_spacing(maps, ray)
    shadow_offset = -config.shadow_margin / maps.resolution * HIT_OFFSET_SCALE
    for index in range(1, int(revoke_distance / spacing)):
        distance = index * spacing
        row, column = get_ray_cell(maps, ray, distance)
        value = maps.occupancy[row, column]
        if row == 0 or 0 < value < SHADOW:
            break
        if value == FREE:
            continue
        if distance < free_distance - config.shadow_margin:
            maps.occupancy[row, column] = ASSUMED_FREE
        elif distance <= shadow_distance and not has_adjacent_obstacle(maps, row, column):
            maps.occupancy[row, column] = SHADOW
            maps.hit_offset[row, column, 0] = int(shadow_offset * ray.cos)
            maps.hit_offset[row, column, 1] = int(shadow_offset * ray.sin)
        elif value == ASSUMED_FREE and distance > free_distance:
            maps.occupancy[row, column] = UNKNOWN
