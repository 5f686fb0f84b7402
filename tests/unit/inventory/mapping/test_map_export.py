import pytest

from roundsman.inventory.mapping import grid, map_io
from roundsman.inventory.mapping.map_export import create_ros_map


@pytest.mark.parametrize(
    ("occupancy", "barrier", "expected"),
    [
        (grid.FREE, grid.NO_BARRIER, map_io.FREE),
        (grid.ASSUMED_FREE, grid.NO_BARRIER, map_io.FREE),
        (20, grid.NO_BARRIER, map_io.OCCUPIED),
        (grid.PRIOR_FREE, grid.NO_BARRIER, map_io.UNKNOWN),
        (grid.PRIOR_OCCUPIED, grid.NO_BARRIER, map_io.UNKNOWN),
        (grid.SHADOW, grid.NO_BARRIER, map_io.UNKNOWN),
        (grid.FREE, grid.CONTACT_BARRIER, map_io.OCCUPIED),
        (grid.FREE, grid.EXTERIOR_BARRIER, map_io.UNKNOWN),
    ],
)
def test_saved_map_shows_only_observed_cells_and_barriers(occupancy, barrier, expected):
    maps = grid.create_maps(0.1, (0.0, 0.0), (4.0, 4.0))
    maps.occupancy[:] = occupancy
    maps.barriers[:] = barrier
    ros_map, _ = create_ros_map(maps)
    assert (ros_map.cells == expected).all()
