"""The two 50 x 50 m stores of the SRRL paper, and randomized variants for training. Lengths are in meters."""

import math

import numpy as np

from roundsman.errors import InputError
from roundsman.inventory.robot import MIN_PASSAGE_CLEARANCE
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.shapes import is_colliding
from roundsman.inventory.sim.stores.fixtures import Box, FixtureBuilder
from roundsman.inventory.sim.stores.store import TAG_HEIGHT, Store, create_tags
from roundsman.inventory.sim.stores.tags import sample_tag_sensitivities

STORE_SIZE = 50.0
RACK_RADIUS = 1.0
RACK_HEIGHT = 1.2
TAGS_PER_RACK = 20
MIN_OBSTACLE_GAP = 1.5
MAX_PLACEMENT_ATTEMPTS = 20_000
MAX_RANDOM_WALL_COUNT = 6

# The obstacles of paper-complex. The paper shows "white lines and dot" without coordinates.
COMPLEX_WALLS = (Box(8, 12, 22, 12.3), Box(34, 6, 34.3, 22), Box(28, 36, 43, 36.3), Box(13, 26, 13.3, 42))
COMPLEX_POST = (25.0, 25.0, 1.5)  # x, y and radius


def build_paper_store(scenario: ScenarioConfig, rng: np.random.Generator) -> Store:
    """Return the store `scenario.store.name`, one of `PAPER_STORES`, with its racks at random positions."""
    store_config = scenario.store
    robot = scenario.true_robot
    if store_config.rearranged:
        raise InputError(
            f"store.rearranged is not supported in {store_config.name}. Remove it, or use another store."
        )
    required_clearance = robot.radius + MIN_PASSAGE_CLEARANCE
    gap = max(MIN_OBSTACLE_GAP, 2 * required_clearance)
    rack_count = store_config.racks
    fixtures = FixtureBuilder(rng)
    fixtures.add_box(Box(0, 0, STORE_SIZE, STORE_SIZE))

    def sample_free_position(clearance: float) -> tuple[float, float]:
        """Return a position at least `clearance` from all fixtures so far (rejection sampling)."""
        shapes = fixtures.shapes
        for _ in range(MAX_PLACEMENT_ATTEMPTS):
            x, y = rng.uniform(0, STORE_SIZE, 2)
            if not is_colliding(shapes, x, y, clearance):
                return float(x), float(y)
        raise InputError(
            f"{store_config.racks} racks do not fit in {store_config.name}. Reduce store.racks to about 100."
        )

    if store_config.name == "paper-complex":
        for wall in COMPLEX_WALLS:
            fixtures.add_box(wall, is_opaque=not store_config.see_through)
        fixtures.add_post(*COMPLEX_POST, is_opaque=not store_config.see_through)
    elif store_config.name == "paper-varied":
        rack_count += int(rng.integers(4))
        if rng.random() < 0.8:
            for wall in _sample_walls(rng, 2 * gap):
                fixtures.add_box(wall)
            for radius in rng.uniform(1.3, 2.0, size=rng.integers(3)):
                fixtures.add_post(*sample_free_position(radius + gap), radius)
    for _ in range(rack_count):
        fixtures.add_rack(*sample_free_position(RACK_RADIUS + gap), RACK_RADIUS, TAGS_PER_RACK)

    start_pose = (*sample_free_position(gap / 2), rng.uniform(-math.pi, math.pi))
    tag_positions = fixtures.tag_positions
    sensitivities = sample_tag_sensitivities(rng, len(tag_positions))
    is_readable = 20 * np.log10(robot.read_range / required_clearance) + sensitivities >= 0
    tags = create_tags(tag_positions[is_readable], sensitivities[is_readable])
    tags[:, TAG_HEIGHT] = RACK_HEIGHT
    free_points = [sample_free_position(gap / 2) for _ in range(2 * store_config.people)]
    return Store(fixtures.shapes, tags, start_pose, np.reshape(free_points, (-1, 2)))


def _sample_walls(rng: np.random.Generator, min_spacing: float) -> list[Box]:
    """Return freestanding walls, at least `min_spacing` from each other and from the outer walls."""
    walls: list[Box] = []
    for _ in range(rng.integers(2, 9)):
        size = rng.permutation([rng.uniform(6.0, 20.0), rng.uniform(0.2, 0.5)])
        corner = rng.uniform(min_spacing, STORE_SIZE - min_spacing - size)
        wall = Box(*corner, *(corner + size))
        if all(_compute_separation(wall, other) > min_spacing for other in walls):
            walls.append(wall)
    return walls[:MAX_RANDOM_WALL_COUNT]


def _compute_separation(first: Box, second: Box) -> float:
    """Return the larger of the gaps between two boxes along x and along y."""
    x_gap = max(first.min_x - second.max_x, second.min_x - first.max_x)
    y_gap = max(first.min_y - second.max_y, second.min_y - first.max_y)
    return max(x_gap, y_gap)
