import numpy as np
import pytest
from support.mapping import ORIGIN, ROBOT, build_mapper, simulate_scan
from support.reference_simulator import cast_rays, create_box_walls

from roundsman.errors import InputError
from roundsman.inventory import Pilot
from roundsman.inventory.mapping.grid import get_sensed_position, grow_maps, world_to_cell
from roundsman.inventory.mapping.obstacle_layer import ObstacleLayer

WALLS = create_box_walls(-3, -3, 3, 3)
TABLE = create_box_walls(1.52, -0.4, 2.2, 0.4)
ANGLES = np.linspace(-0.6, 0.6, 100)
DT = 0.1


class Camera:
    """Feeds a layer with what a forward camera sees beyond 0.6 m, while the lidar sees only the walls."""

    def __init__(self):
        self.mapper = build_mapper(WALLS, [ORIGIN])
        self._layer = ObstacleLayer(ROBOT.limits.footprint)

    @property
    def cell_count(self):
        return np.count_nonzero(self.mapper.maps.sensed_obstacles)

    def observe(self, overhangs, duration, pose=ORIGIN):
        ranges = cast_rays([*WALLS, *overhangs], np.array(pose[:2]), pose[2] + ANGLES)
        points = (ranges[:, None] * np.column_stack([np.cos(ANGLES), np.sin(ANGLES)]))[ranges > 0.6]
        scan = simulate_scan(WALLS, pose)
        self.mapper.update(pose, scan)
        for _ in range(round(duration / DT)):
            self._layer.update(self.mapper.maps, pose, scan, points, DT)


def test_only_points_that_lidar_misses_are_mapped_with_subcell_precision():
    camera = Camera()
    camera.observe(TABLE, 0.3)
    maps = camera.mapper.maps
    positions = np.array([get_sensed_position(maps, *cell) for cell in np.argwhere(maps.sensed_obstacles)])
    assert len(positions) == 8
    assert positions[:, 0] == pytest.approx(1.52, abs=0.005)


@pytest.mark.parametrize("pose", [(0.0, 0.0, 2.0), (1.15, 0.0, 0.0)], ids=["beside_view", "too_close"])
def test_obstacle_is_remembered_out_of_view_and_after_map_growth(pose):
    camera = Camera()
    camera.observe(TABLE, 1.0)
    camera.mapper.set_maps(grow_maps(camera.mapper.maps, -30.0, -30.0, 1.0))
    camera.observe(TABLE, 25.0, pose)
    assert camera.cell_count >= 8


def test_obstacle_that_has_left_the_view_is_cleared():
    camera = Camera()
    camera.observe(TABLE, 5.0)
    camera.observe([], 1.0)
    assert camera.cell_count == 0


def test_space_behind_obstacle_is_blocked_until_seen_free():
    camera = Camera()
    camera.mapper.set_maps(grow_maps(camera.mapper.maps, 0.0, 0.0, 25.0))
    camera.observe(TABLE, 1.0)
    maps = camera.mapper.maps
    under_table, behind_table = world_to_cell(maps, 2.05, 0.05), world_to_cell(maps, 2.35, 0.05)
    assert maps.sensed_obstacles[under_table] and maps.sensed_obstacles[behind_table]
    camera.observe(TABLE, 0.1, (2.45, -1.5, 1.6))
    assert maps.sensed_obstacles[under_table] and not maps.sensed_obstacles[behind_table]


def test_occluded_obstacle_is_remembered():
    camera = Camera()
    camera.observe(TABLE, 1.0)
    is_table = camera.mapper.maps.sensed_obstacles > 0
    camera.observe([*TABLE, (0.8, -1.0, 0.8, 1.0)], 5.0)
    assert camera.mapper.maps.sensed_obstacles[is_table].all()


def test_passing_person_expires_out_of_view():
    camera = Camera()
    for y in np.arange(-1.0, 1.0, 0.1):
        camera.observe(create_box_walls(1.0, y, 1.3, y + 0.3), DT)
    assert camera.cell_count > 0
    camera.observe([], 16.0, (0.0, 0.0, 3.0))
    assert camera.cell_count == 0


@pytest.mark.parametrize(
    "obstacles", [np.zeros((4, 3)), [1.0, 2.0], [[1.0, 2.0], [3.0]], "near", np.zeros((100_001, 2))]
)
def test_malformed_obstacles_are_rejected(obstacles):
    with pytest.raises(InputError, match="obstacles"):
        Pilot(ROBOT).step(0.0, ORIGIN, simulate_scan(WALLS, ORIGIN), obstacles=obstacles)


@pytest.mark.parametrize("obstacles", [[], [[np.nan, 1.0], [np.inf, 0.0], [1e300, 0.0], [0.1, 0.1]]])
def test_invalid_points_and_self_hits_are_ignored(obstacles):
    pilot = Pilot(ROBOT)
    assert pilot.step(0.0, ORIGIN, simulate_scan(WALLS, ORIGIN), obstacles=obstacles).reason == ""
    assert not pilot.maps.sensed_obstacles.any()
