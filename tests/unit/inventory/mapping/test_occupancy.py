import math

import numpy as np
import pytest
from support.mapping import ORIGIN, ROBOT, build_mapper, create_scan, get_occupancy, simulate_scan
from support.reference_simulator import create_box_walls

from roundsman.inventory.mapping.grid import FREE, UNKNOWN, OccupancyConfig, get_hit_position, world_to_cell
from roundsman.inventory.mapping.mapper import Mapper, MapperConfig

ROOM = create_box_walls(-4, -4, 4, 4)


@pytest.mark.parametrize(
    ("distance", "expected"),
    [(math.inf, FREE), (10.0, FREE), (math.nan, UNKNOWN), (0.0, UNKNOWN), (11.0, UNKNOWN)],
)
def test_unfiltered_scan_clears_cells_only_for_valid_range(distance, expected):
    mapper = Mapper(ROBOT, 0.1)
    mapper.update(ORIGIN, create_scan([distance] * 360)._replace(range_min=0.0))
    assert get_occupancy(mapper.maps, 2.0, 1.0) == expected
    assert mapper.maps.occupancy.max() == 0


def test_hit_positions_have_subcell_accuracy():
    maps = build_mapper(create_box_walls(-3.03, -2.07, 4.01, 2.55), [(0.0, 0.0, 0.3)]).maps
    points = np.array([get_hit_position(maps, *cell) for cell in np.argwhere(maps.occupancy > 0)])
    wall_distances = np.abs(points[:, [0, 0, 1, 1]] - (-3.03, 4.01, -2.07, 2.55)).min(axis=1)
    assert len(points) > 150
    assert np.quantile(wall_distances, 0.97) < 0.005


def test_removed_obstacle_is_cleared_and_thin_leg_is_kept():
    static_walls = ROOM + create_box_walls(2.02, 0.02, 2.04, 0.04)
    mapper = build_mapper(static_walls + create_box_walls(-2, -0.2, -1.6, 0.2), [ORIGIN] * 5)
    for y in np.linspace(-0.5, 0.5, 60):
        pose = (0.0, y, 0.0)
        mapper.update(pose, simulate_scan(static_walls, pose, beam_count=180))
    assert get_occupancy(mapper.maps, 2.03, 0.03) > 0
    assert get_occupancy(mapper.maps, -1.61, 0.0) == FREE


def test_obstacle_with_hit_position_outside_its_cell_is_cleared():
    mapper = build_mapper(ROOM, [ORIGIN])
    cell = world_to_cell(mapper.maps, 0.55, 0.05)
    mapper.maps.occupancy[cell] = 20
    mapper.maps.hit_offset[cell] = (0, 110)
    for _ in range(5):
        mapper.update(ORIGIN, simulate_scan(ROOM, ORIGIN))
    assert mapper.maps.occupancy[cell] == FREE


def test_evidence_saturates_at_configured_maximum():
    config = MapperConfig(occupancy=OccupancyConfig(max_evidence=9), missing_returns=None)
    assert build_mapper(ROOM, [ORIGIN] * 3, config=config).maps.occupancy.max() == 9
