"""Which part of a map with a free border becomes the store."""

import numpy as np
import pytest
from scipy import ndimage
from support.sim_worlds import create_scenario, write_store_map

from roundsman.inventory.mapping.map_io import FREE, OCCUPIED, UNKNOWN
from roundsman.inventory.sim.stores.factory import build_store

EXTERIOR = 0
SOLID = 1
INTERIOR = 2


def find_store_cells(directory, cells):
    """Return the row indices and the column indices of the store's start pose, followed by its tags."""
    store = build_store(create_scenario(write_store_map(directory, cells, resolution=0.1)), 0)
    assert len(store.tags) > 100
    columns, rows = (np.vstack([store.start_pose[:2], store.tags[:, :2]]).T / 0.1).astype(int)
    return rows, columns


@pytest.mark.parametrize("degrees", [0, 30])
@pytest.mark.parametrize("door_width", [0, 18])
def test_building_in_free_exterior_is_stocked_only_inside(tmp_path, door_width, degrees):
    regions = np.full((200, 220), EXTERIOR, np.int8)
    regions[60:140, 60:160] = SOLID
    regions[63:137, 63:157] = INTERIOR
    regions[60:63, 100 : 100 + door_width] = INTERIOR
    regions[95:105, 85:135] = SOLID
    regions = ndimage.rotate(regions, degrees, reshape=False, order=0)
    regions[5:7, 10:60] = SOLID  # a scale bar
    indices = find_store_cells(tmp_path, np.where(regions == SOLID, OCCUPIED, FREE))
    assert ndimage.distance_transform_edt(regions != INTERIOR)[indices].max() <= (12 if door_width else 0)
    assert regions[indices][0] == INTERIOR


@pytest.mark.parametrize("shelf_interior", [OCCUPIED, UNKNOWN, FREE])
@pytest.mark.parametrize("shelf_pitch", [28, 45])
def test_hall_without_outer_wall_is_stocked_throughout(tmp_path, shelf_interior, shelf_pitch):
    is_shelf = np.zeros((200, 140), bool)
    for row in range(20, 170, shelf_pitch):
        is_shelf[row : row + 14, 30:110] = True
    cells = np.where(is_shelf, OCCUPIED, FREE)
    cells[ndimage.binary_erosion(is_shelf)] = shelf_interior
    rows, columns = find_store_cells(tmp_path, cells)
    assert not is_shelf[rows, columns].any()
    assert np.ptp(rows) > 120


def test_unknown_region_in_free_exterior_is_the_floor(tmp_path):
    cells = np.full((100, 100), FREE)
    cells[20:80, 20:80] = UNKNOWN
    assert (cells[find_store_cells(tmp_path, cells)] == UNKNOWN).all()
