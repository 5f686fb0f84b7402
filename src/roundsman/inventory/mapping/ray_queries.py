"""Queries of the occupancy grid along a lidar beam."""

import math

from roundsman.core.jit import inline_kernel
from roundsman.inventory.geometry.transforms import Pose2D, transform_point
from roundsman.inventory.mapping.grid import (
    PRIOR_OCCUPIED,
    SHADOW,
    UNKNOWN,
    MapLayers,
    is_interior_cell,
    world_to_cell,
)
from roundsman.inventory.mapping.occupancy import Ray
from roundsman.inventory.messages import Scan


@inline_kernel
def create_ray(pose: Pose2D, scan: Scan, beam: int) -> Ray:
    x, y = transform_point(pose, scan.x, scan.y)
    angle = pose[2] + scan.angle_min + beam * scan.angle_increment
    return Ray(x, y, math.cos(angle), math.sin(angle), beam)


@inline_kernel
def get_sample_spacing(maps: MapLayers, ray: Ray) -> float:
    """Return the distance in meters over which `ray` advances by one row or one column."""
    return maps.resolution / max(abs(ray.cos), abs(ray.sin))


@inline_kernel
def get_ray_cell(maps: MapLayers, ray: Ray, distance: float) -> tuple[int, int]:
    """Return the cell at `distance` along `ray`, or the never-observed cell (0, 0) if that is off the map."""
    row, column = world_to_cell(maps, ray.x + distance * ray.cos, ray.y + distance * ray.sin)
    return (row, column) if is_interior_cell(maps, row, column) else (0, 0)


@inline_kernel
def find_solid_obstacle(maps: MapLayers, ray: Ray, max_distance: float, max_depth: int) -> float:
    """Return the distance along `ray` to the first solid obstacle within `max_distance`, or infinity.

    A solid obstacle has unknown space within `max_depth` cells behind it, as a wall does and a pedestrian
    does not.
    """
    spacing = get_sample_spacing(maps, ray)
    for index in range(int(max_distance / spacing)):
        if PRIOR_OCCUPIED < maps.occupancy[get_ray_cell(maps, ray, index * spacing)] < SHADOW:
            for depth in range(1, max_depth + 1):
                if maps.occupancy[get_ray_cell(maps, ray, (index + depth) * spacing)] == UNKNOWN:
                    return index * spacing
    return math.inf


@inline_kernel
def has_adjacent_obstacle(maps: MapLayers, row: int, column: int) -> bool:
    for neighbor_row in range(row - 1, row + 2):
        for neighbor_column in range(column - 1, column + 2):
            if PRIOR_OCCUPIED < maps.occupancy[neighbor_row, neighbor_column] < SHADOW:
                return True
    return False
