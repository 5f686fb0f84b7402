import numpy as np
import pytest

from roundsman.inventory.mapping.grid import FREE, create_maps, get_square_slices, world_to_cell
from roundsman.inventory.navigation.exit_detector import ExitDetector


def drive_out_of_room(door_width):
    """Return the detector, maps and final pose after leaving a stocked 10 m room into 3,600 square meters."""
    maps = create_maps(0.1, (-20.0, -40.0), (80.0, 40.0))
    maps.occupancy[get_square_slices(maps, 0.0, 0.0, 5.0)] = FREE
    maps.occupancy[get_square_slices(maps, 35.0, 0.0, 30.0)] = FREE
    row, column = world_to_cell(maps, 5.0, 0.0)
    is_wall = np.abs(np.arange(len(maps.occupancy)) - row) * 0.1 > door_width / 2
    maps.occupancy[is_wall, column] = 20
    detector = ExitDetector()
    for x in np.arange(0.0, 25.0, 0.25).tolist():
        detector.record((x, 0.0, 0.0), new_tag_count=int(x < 2))
    return detector, maps, (25.0, 0.0, 0.0)


def test_large_bare_area_behind_door_is_closed_off():
    detector, maps, pose = drive_out_of_room(door_width=1.5)
    store_exit = detector.detect_exit(maps, pose, dt=5.0)
    assert store_exit.position == pytest.approx((5.0, 0.0), abs=1.0)
    assert store_exit.return_pose[0] < 4.5
    detector.close_exit(maps)
    assert maps.barriers[world_to_cell(maps, 7.0, 0.0)]
    assert not maps.barriers[world_to_cell(maps, 3.0, 0.0)]


def test_hall_without_door_is_part_of_store():
    detector, maps, pose = drive_out_of_room(door_width=10.0)
    assert detector.detect_exit(maps, pose, dt=5.0) is None
