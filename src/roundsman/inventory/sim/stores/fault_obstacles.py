"""Faults of the store itself: an open door, and obstacles that the lidar misses. Lengths are in meters."""

import math

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.inventory.robot import MIN_PASSAGE_CLEARANCE
from roundsman.inventory.sim.config import RandomStream, ScenarioConfig
from roundsman.inventory.sim.shapes import is_colliding
from roundsman.inventory.sim.stores.fixtures import RACK_LOSS, SHELF_FRONT_LOSS, WALL_LOSS
from roundsman.inventory.sim.stores.store import Store

MIN_START_DISTANCE = 2.0  # from the start pose to any of these obstacles
DARK_FIXTURE_RADIUS = 0.4
GLASS_CLEARANCE = 0.1
EXTERIOR_POST_RADIUS = 0.2
EXTERIOR_POST_SPACING = 12.0
OUTER_WALL_COUNT = 4  # the outer walls are the first segments of a procedural or paper store


def add_fault_obstacles(store: Store, scenario: ScenarioConfig, seed: int) -> tuple[Store, FloatArray]:
    """Return `store` with the obstacles of `scenario.faults`, and the dark fixtures' centers (n, 2)."""
    faults = scenario.faults
    rng = np.random.default_rng([seed, RandomStream.FAULT_OBSTACLES])
    passage_width = 2 * (scenario.robot.radius + MIN_PASSAGE_CLEARANCE)
    if faults.door_width:
        store = _add_door(store, faults.door_width, faults.exterior_posts, passage_width, rng)
    if faults.glass_length:
        store = _add_glass_pane(store, faults.glass_length, rng)
    return _add_dark_fixtures(store, faults.dark_fixtures, passage_width, rng)


def _shuffle_free_points(store: Store, rng: np.random.Generator) -> FloatArray:
    """Return the free points beyond `MIN_START_DISTANCE`, in random order."""
    points = rng.permutation(store.free_points)
    return np.asarray(points[store.compute_start_distances(points) > MIN_START_DISTANCE])


def _add_dark_fixtures(
    store: Store, count: int, passage_width: float, rng: np.random.Generator
) -> tuple[Store, FloatArray]:
    """Add `count` circles with `passage_width` of free space around each, and also return their centers."""
    centers = np.empty((count, 2))
    for index in range(count):
        for x, y in _shuffle_free_points(store, rng):
            if not is_colliding(store.shapes, x, y, DARK_FIXTURE_RADIUS + passage_width):
                break
        else:
            raise InputError(f"faults.dark_fixtures = {count}: the store has free space for only {index}.")
        centers[index] = x, y
        shapes = store.shapes.with_circles(centers[[index]], DARK_FIXTURE_RADIUS, RACK_LOSS, is_opaque=False)
        store = store._replace(shapes=shapes)
    return store, centers


def _add_glass_pane(store: Store, length: float, rng: np.random.Generator) -> Store:
    """Add a freestanding segment that is transparent to the lidar."""
    for center in _shuffle_free_points(store, rng):
        angle = rng.uniform(0, math.pi)
        half_extent = length / 2 * np.array([math.cos(angle), math.sin(angle)])
        points = np.linspace(center - half_extent, center + half_extent, int(10 * length) + 2)
        if store.compute_start_distances(points).min() <= MIN_START_DISTANCE:
            continue
        if any(is_colliding(store.shapes, x, y, GLASS_CLEARANCE) for x, y in points):
            continue
        segments = np.vstack([store.shapes.segments, (*points[0], *points[-1], SHELF_FRONT_LOSS, False)])
        return store._replace(shapes=store.shapes._replace(segments=segments))
    raise InputError(
        f"faults.glass_length = {length}: the store has no free space for a pane of that length."
    )


def _add_door(
    store: Store, width: float, post_count: int, passage_width: float, rng: np.random.Generator
) -> Store:
    """Cut a door into an outer wall within `passage_width` of a free point, and add posts outside it."""
    segments = store.shapes.segments
    for point in _shuffle_free_points(store, rng):
        for wall_index, wall in enumerate(segments[:OUTER_WALL_COUNT]):
            start = wall[:2]
            end = wall[2:4]
            wall_length = math.dist(start, end)
            tangent = (end - start) / wall_length
            door_offset = float((point - start) @ tangent)
            door_center = start + door_offset * tangent
            door_distance = math.dist(point, door_center)
            if door_distance > passage_width or not width < door_offset < wall_length - width:
                continue
            wall_parts = np.tile(wall, (2, 1))
            wall_parts[0, 2:4] = door_center - width / 2 * tangent
            wall_parts[1, :2] = door_center + width / 2 * tangent
            door_axes = np.array([(door_center - point) / door_distance, tangent])
            post_centers = _sample_exterior_posts(door_center, door_axes, post_count, rng)
            shapes = store.shapes._replace(
                segments=np.vstack([np.delete(segments, wall_index, 0), wall_parts])
            )
            shapes = shapes.with_circles(post_centers, EXTERIOR_POST_RADIUS, WALL_LOSS, is_opaque=True)
            return store._replace(shapes=shapes)
    raise InputError(f"faults.door_width = {width}: no outer wall has free space for a door of that width.")


def _sample_exterior_posts(
    door_center: FloatArray, door_axes: FloatArray, count: int, rng: np.random.Generator
) -> FloatArray:
    """Return the `count` points of a jittered grid that are nearest to the door, with shape (count, 2).

    The rows of `door_axes` are the wall's outward normal and its tangent.
    """
    extent = math.isqrt(count) + 1
    offsets = np.mgrid[1 : extent + 1, -extent : extent + 1].reshape(2, -1).T * EXTERIOR_POST_SPACING
    offsets = offsets[np.argsort(np.hypot(*offsets.T), kind="stable")[:count]]
    return np.asarray(door_center + offsets @ door_axes + rng.uniform(-3, 1, offsets.shape))
