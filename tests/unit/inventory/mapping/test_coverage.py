import pytest
from support.mapping import ORIGIN, build_mapper, get_occupancy, get_proximity
from support.reference_simulator import create_box_walls

from roundsman.inventory.mapping.coverage import downgrade_coverage, get_closest_pass_distance
from roundsman.inventory.mapping.grid import COVERED_PROXIMITY, FREE, NO_PROXIMITY, world_to_cell

ROOM = create_box_walls(-6, -6, 6, 6)


def test_thin_wall_blocks_coverage_of_its_far_side():
    walls = ROOM + create_box_walls(0.53, -3, 0.56, 3)
    maps = build_mapper(walls, [(4.0, 0.0, 0.0), (0.1, 0.0, 0.0)]).maps
    assert get_proximity(maps, 0.35, 0.0) >= COVERED_PROXIMITY
    assert get_occupancy(maps, 0.75, 0.0) == FREE
    assert get_proximity(maps, 0.75, 0.0) == NO_PROXIMITY


def test_downgrade_raises_only_closer_pass_distances():
    maps = build_mapper(ROOM, [ORIGIN]).maps
    far_proximity = get_proximity(maps, 1.45, 0.0)
    downgrade_coverage(maps, 0.0, 0.0, radius=3.0, min_pass_distance=1.2)
    assert get_closest_pass_distance(maps, *world_to_cell(maps, 0.0, 0.0)) == pytest.approx(1.2, abs=0.01)
    assert get_proximity(maps, 1.45, 0.0) == far_proximity > NO_PROXIMITY
