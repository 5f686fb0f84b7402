"""Small hand-built worlds and map stores for tests of the product's simulator."""

import numpy as np

from roundsman.inventory.mapping.map_io import FREE, OCCUPIED, UNKNOWN, RosMap, write_map
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.shapes import Shapes
from roundsman.inventory.sim.stores.fixtures import Box, FixtureBuilder
from roundsman.inventory.sim.stores.store import Store, create_tags
from roundsman.inventory.sim.world import create_world

ORIGIN = (0.0, 0.0, 0.0)


def create_world_with_shapes(shapes, tags=(), start_pose=ORIGIN, **settings):
    """Return a world of `shapes` and `tags` (x, y, sensitivity). `settings` are tables of a settings file."""
    tags = np.array(tags, float).reshape(-1, 3)
    settings["reader"] = {"model": "planar"} | settings.get("reader", {})
    store = Store(shapes, create_tags(tags[:, :2], tags[:, 2]), start_pose, np.empty((0, 2)))
    return create_world(ScenarioConfig.model_validate(settings), store, seed=1)


def create_room_world(tags=(), obstacles=(), **settings):
    """Return a 40 x 40 m room with the robot at its center. `obstacles` are boxes of wall material."""
    fixtures = FixtureBuilder(np.random.default_rng(0))
    for box in (Box(-20, -20, 20, 20), *obstacles):
        fixtures.add_box(box)
    return create_world_with_shapes(fixtures.shapes, tags, **settings)


def create_scenario(store_name, **store_settings):
    return ScenarioConfig.model_validate({"store": {"name": str(store_name), **store_settings}})


def write_store_map(directory, cells, resolution=0.1, origin=ORIGIN):
    """Write `cells` as a ROS map, and return the path of its YAML file."""
    path = directory / "map.yaml"
    write_map(path, RosMap(cells, resolution, origin))
    return path


def sample_shapes(rng):
    """Return 12 random segments and a circle, as `Shapes` and as walls for the reference simulator."""
    segments = np.column_stack([rng.uniform(-9, 9, (12, 4)), np.ones((12, 2))])
    center = (3.0, 2.0)
    radius = 0.8
    angles = np.linspace(0, 2 * np.pi, 2001)
    rim = center + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    walls = np.vstack([segments[:, :4], np.hstack([rim[:-1], rim[1:]])])
    return Shapes(segments, np.array([[*center, radius, 1.0, 1.0]])), walls


def create_two_room_cells():
    """Return map cells of two rooms. At 0.1 m per cell, their doorway at column 120 is too narrow to pass."""
    cells = np.full((100, 200), UNKNOWN)
    cells[10:90, 10:120] = FREE
    cells[10:90, 125:190] = FREE
    cells[48:52, 120:125] = FREE
    cells[40:60, 40:70] = OCCUPIED
    return cells
