import math

import numpy as np
import pytest
from support.sim_worlds import create_scenario, create_two_room_cells, write_store_map

from roundsman.errors import InputError
from roundsman.inventory.mapping.map_io import FREE, UNKNOWN
from roundsman.inventory.sim.stores.factory import build_store


@pytest.fixture
def swapped_cells():
    """An unknown square in a free exterior."""
    cells = np.full((100, 100), FREE)
    cells[20:80, 20:80] = UNKNOWN
    return cells


def test_rotated_map_has_tags_only_in_reachable_room(tmp_path):
    cells = create_two_room_cells()
    path = write_store_map(tmp_path, cells, origin=(100.0, 50.0, math.pi / 2))
    store = build_store(create_scenario(path), 0)
    rows = (100 - store.tags[:, 0]) / 0.1
    columns = (store.tags[:, 1] - 50) / 0.1
    assert len(store.tags) > 200
    assert columns.max() < 130
    assert (cells[rows.astype(int), columns.astype(int)] == FREE).all()


def test_swapped_colors_warning_names_setting(tmp_path, swapped_cells, caplog):
    build_store(create_scenario(write_store_map(tmp_path, swapped_cells)), 0)
    assert "swap_free_and_unknown" in caplog.text


def test_swap_setting_makes_unknown_cells_the_floor(tmp_path, swapped_cells):
    scenario = create_scenario(write_store_map(tmp_path, swapped_cells), swap_free_and_unknown=True)
    assert np.array(build_store(scenario, 0).bounds).tolist() == [[2, 2], [8, 8]]


def test_map_narrower_than_robot_error_names_required_width(tmp_path, swapped_cells):
    path = write_store_map(tmp_path, swapped_cells, resolution=0.01)
    with pytest.raises(InputError, match=r"map\.yaml: no free space is 0\.80 m wide"):
        build_store(create_scenario(path), 0)
