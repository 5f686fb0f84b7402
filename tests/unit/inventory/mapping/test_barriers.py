import numpy as np

from roundsman.inventory.mapping.barriers import draw_barrier, erase_barriers, fill_barrier
from roundsman.inventory.mapping.grid import CONTACT_BARRIER, KEEP_OUT_BARRIER, create_maps


def test_contact_barriers_neither_overwrite_nor_erase_keep_out_barrier():
    maps = create_maps(1.0, (0.0, 0.0), (8.0, 8.0))
    point = np.array([[2.5, 1.5]])
    draw_barrier(maps, point, KEEP_OUT_BARRIER)
    draw_barrier(maps, point, CONTACT_BARRIER)
    fill_barrier(maps, np.ones((8, 8), bool), CONTACT_BARRIER)
    assert maps.barriers.all()
    erase_barriers(maps, CONTACT_BARRIER)
    assert np.argwhere(maps.barriers).tolist() == [[1, 2]]


def test_points_off_map_are_ignored():
    maps = create_maps(1.0, (0.0, 0.0), (8.0, 8.0))
    draw_barrier(maps, np.array([[-0.5, 1.0], [1.0, 8.5]]), CONTACT_BARRIER)
    assert not maps.barriers.any()
