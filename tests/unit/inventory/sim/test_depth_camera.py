import numpy as np
import pytest
from support.shaped_robots import CENTERED
from support.sim_worlds import ORIGIN, create_room_world, create_scenario, create_world_with_shapes

from roundsman.inventory.policy.observation import allocate_observation
from roundsman.inventory.sim.batch import EpisodeBatch
from roundsman.inventory.sim.config import DepthCameraConfig
from roundsman.inventory.sim.depth_camera import DepthCamera
from roundsman.inventory.sim.episode import Episode
from roundsman.inventory.sim.store_sampler import StoreSource
from roundsman.inventory.sim.stores.fixtures import Box, FixtureBuilder
from roundsman.inventory.sim.world import step_world


@pytest.mark.parametrize(
    "add_fixture",
    [
        lambda fixtures: fixtures.add_table(Box(1.03, -0.7, 1.8, 0.7), is_top_overhang=True),
        lambda fixtures: fixtures.add_hanging_rack(1.7, 0.0, 0.7),
    ],
    ids=["table", "rack"],
)
def test_overhang_blocks_robot_and_shows_only_to_camera(add_fixture):
    fixtures = FixtureBuilder(np.random.default_rng(0))
    add_fixture(fixtures)
    world = create_world_with_shapes(fixtures.shapes)
    points = DepthCamera(DepthCameraConfig(noise=0.0), seed=0).measure_points(world.shapes, ORIGIN)
    assert points[:, 0].min() == pytest.approx(1.0)
    assert np.nanmin(world.lidar.scan.ranges) > 1.15
    for _ in range(4):
        step_world(world, 0.5, 0.0, 1.0)
    assert world.state["collisions"] > 0
    assert world.state["x"] < 0.75


def test_collision_stops_rotation_of_polygon():
    world = create_room_world(obstacles=[Box(-2, 0.45, 2, 1)], robot={"footprint": CENTERED})
    for _ in range(3):
        step_world(world, 0.0, 0.5, 1.0)
    assert world.state["collisions"] > 0
    assert 0.4 < world.state["yaw"] < 0.475  # the corner touches the wall at 0.474 rad


def test_shop_has_overhangs_and_camera_except_in_gymnasium():
    scenario = create_scenario("retail", area=200)
    assert Episode(scenario, seed=6).get_obstacles() is not None
    without_camera = scenario.model_copy(update={"depth_camera": DepthCameraConfig(enabled=False)})
    episode = Episode(without_camera, seed=6)
    assert episode.store.shapes.has_overhangs
    assert episode.get_obstacles() is None
    batch = EpisodeBatch([StoreSource(scenario)], env_count=1, time_limit=1.0, thread_count=1)
    batch.reset_env(0, 6, allocate_observation(1))
    assert not batch.stores[0].shapes.has_overhangs
