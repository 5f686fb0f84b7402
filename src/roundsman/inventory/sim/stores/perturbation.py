"""Changes to a store between two runs: in its stock, its racks, its aisles and its wall displays."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.shapes import (
    CIRCLE_LOSS,
    CIRCLE_RADIUS,
    CIRCLE_VISIBILITY,
    OPAQUE,
    Shapes,
    is_colliding,
)
from roundsman.inventory.sim.stores.fixtures import RACK_LOSS, FixtureBuilder
from roundsman.inventory.sim.stores.store import TAG_SERIAL, Store
from roundsman.inventory.sim.stores.tag_placement import FloorGrid, populate_store
from roundsman.inventory.sim.stores.tags import sample_tags

MAX_FIXTURE_ATTEMPTS = 300
MAX_DISPLAY_ATTEMPTS = 100
SURFACE_TOLERANCE = 0.01  # m between a surface and a tag on it


class PerturbationConfig(NamedTuple):
    """The number and the size of the changes."""

    rack_move_probability: float = 0.3
    new_rack_count: int = 2
    new_rack_radius: float = 0.5  # m
    rack_clearance: float = 0.2  # m around a moved or new rack
    blocked_aisle_count: int = 2
    roll_cage_radius: float = 0.35  # m, of the obstacle that blocks an aisle
    max_aisle_half_width: float = 0.7  # m, of an aisle that can be blocked
    new_display_count: int = 3
    display_length: float = 2.0  # m
    min_display_tag_distance: float = 1.0  # m from a display's center to any existing tag
    tag_density: float = 12.0  # tags per meter of new racks and displays
    min_start_distance: float = 2.5  # m from the start pose to any change


def perturb_store(
    store: Store,
    floor_grid: FloorGrid,
    scenario: ScenarioConfig,
    rng: np.random.Generator,
    config: PerturbationConfig = PerturbationConfig(),
) -> Store:
    """Return `store`, which was populated on `floor_grid`, with the changes of `scenario.store`.

    The start pose stays, and so do the EPC and the properties of each remaining tag.
    """
    if not (scenario.store.rearranged or scenario.store.changed_tags) or not len(store.tags):
        return store
    shapes, tags = store.shapes, store.tags.copy()
    new_positions: FloatArray = np.empty((0, 2))
    if scenario.store.rearranged:
        shapes, new_positions = _rearrange_fixtures(store, tags[:, :2], rng, config)
    # Equal numbers of tags are sold, moved to where another tag is, and delivered.
    change_count = round(scenario.store.changed_tags * len(tags) / 3)
    sold, moved = rng.permutation(len(tags))[: 2 * change_count].reshape(2, change_count)
    destinations = tags[rng.integers(len(tags), size=(2, change_count)), :2]
    tags[moved, :2] = destinations[0]
    new_tags = sample_tags(np.vstack([new_positions, destinations[1]]), scenario, rng)
    new_tags[:, TAG_SERIAL] += len(tags)
    tags = np.vstack([np.delete(tags, sold, axis=0), new_tags])
    return populate_store(shapes, tags, floor_grid, scenario, rng, store.start_pose)


def _rearrange_fixtures(
    store: Store, tag_positions: FloatArray, rng: np.random.Generator, config: PerturbationConfig
) -> tuple[Shapes, FloatArray]:
    """Return the changed shapes and the positions of new tags. `tag_positions` move with their racks."""
    circles = store.shapes.circles.copy()
    new_fixtures = FixtureBuilder(rng, config.tag_density)
    is_clear_of_start = store.compute_start_distances(store.free_points) > config.min_start_distance
    candidates = store.free_points[is_clear_of_start]

    def get_current_shapes() -> Shapes:
        return Shapes(store.shapes.segments, np.vstack([circles, new_fixtures.shapes.circles]))

    def sample_position(min_clearance: float, max_clearance: float = math.inf) -> FloatArray | None:
        shapes = get_current_shapes()
        for x, y in rng.permutation(candidates)[:MAX_FIXTURE_ATTEMPTS]:
            if not is_colliding(shapes, x, y, min_clearance) and is_colliding(shapes, x, y, max_clearance):
                return np.array([x, y])
        return None

    for circle in circles:
        is_rack = circle[CIRCLE_LOSS] == RACK_LOSS and circle[CIRCLE_VISIBILITY] == OPAQUE
        if is_rack and rng.random() < config.rack_move_probability:
            position = sample_position(circle[CIRCLE_RADIUS] + config.rack_clearance)
            if position is not None:
                _move_rack(circle, tag_positions, position)
    for _ in range(config.new_rack_count):
        position = sample_position(config.new_rack_radius + config.rack_clearance)
        if position is not None:
            new_fixtures.add_rack(position[0], position[1], config.new_rack_radius)
    for _ in range(config.blocked_aisle_count):
        position = sample_position(config.roll_cage_radius, config.max_aisle_half_width)
        if position is not None:
            new_fixtures.add_post(position[0], position[1], config.roll_cage_radius)
    displays = [_sample_wall_display(store, candidates, rng, config) for _ in range(config.new_display_count)]
    return get_current_shapes(), np.vstack([new_fixtures.tag_positions, *displays])


def _move_rack(circle: FloatArray, tag_positions: FloatArray, position: FloatArray) -> None:
    """Move `circle`, and the rows of `tag_positions` on it, to `position` in place."""
    center = circle[:2]
    is_on_rack = np.hypot(*(tag_positions - center).T) < circle[CIRCLE_RADIUS] + SURFACE_TOLERANCE
    tag_positions[is_on_rack] += position - center
    center[:] = position


def _sample_wall_display(
    store: Store, candidates: FloatArray, rng: np.random.Generator, config: PerturbationConfig
) -> FloatArray:
    """Return tag positions (n, 2) on a surface that has no tags and is nearest to one of `candidates`."""
    starts = store.shapes.segments[:, :2]
    vectors = store.shapes.segments[:, 2:4] - starts
    for candidate in rng.permutation(candidates)[:MAX_DISPLAY_ATTEMPTS]:
        fractions = (((candidate - starts) * vectors).sum(axis=1) / (vectors**2).sum(axis=1)).clip(0, 1)
        projections = starts + fractions[:, None] * vectors
        segment = np.argmin(np.hypot(*(projections - candidate).T))
        center = projections[segment]
        nearest_tag_distance = np.hypot(*(store.tags[:, :2] - center).T).min(initial=math.inf)
        if nearest_tag_distance <= config.min_display_tag_distance:
            continue
        tag_count = round(config.tag_density * config.display_length)
        offsets = rng.uniform(-0.5, 0.5, tag_count) * config.display_length
        tag_fractions = (fractions[segment] + offsets / np.hypot(*vectors[segment])).clip(0, 1)
        standoff = SURFACE_TOLERANCE * (candidate - center) / math.dist(candidate, center)
        return np.asarray(starts[segment] + tag_fractions[:, None] * vectors[segment] + standoff)
    return np.empty((0, 2))
