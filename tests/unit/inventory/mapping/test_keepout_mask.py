import numpy as np
import pytest
from scipy import ndimage

from roundsman.errors import InputError
from roundsman.inventory.geometry.transforms import transform_points
from roundsman.inventory.mapping.keepout import KeepOut
from roundsman.inventory.mapping.keepout_mask import create_mask_zone
from roundsman.inventory.mapping.map_io import RosMap


@pytest.mark.parametrize("seed", range(5))
def test_zone_forbids_exactly_the_lethal_cells_also_around_holes(seed):
    rng = np.random.default_rng(seed)
    is_lethal = ndimage.gaussian_filter(rng.normal(size=(50, 70)), 2) > -0.05
    cells = np.where(
        is_lethal, rng.choice([99, 100], is_lethal.shape), rng.choice([-1, 0, 60], is_lethal.shape)
    )
    mask = RosMap(cells.astype(np.int8), 0.05, tuple(rng.uniform(-3, 3, 3)))
    rows, columns = np.indices(cells.shape).reshape(2, -1)
    centers = transform_points((np.column_stack([columns, rows]) + 0.5) * mask.resolution, mask.origin)
    assert np.array_equal(KeepOut([create_mask_zone(mask, "mask")]).contains(*centers.T), is_lethal.ravel())


def test_blank_mask_forbids_nothing_and_noise_is_rejected():
    assert not KeepOut([create_mask_zone(RosMap(np.zeros((9, 9), np.int8), 0.05, (0, 0, 0)), "mask")])
    noise = np.random.default_rng(0).choice([0, 100], (1000, 1000))
    with pytest.raises(InputError, match=r"mask\.yaml: the keep-out mask has too much detail"):
        create_mask_zone(RosMap(noise, 0.05, (0, 0, 0)), "mask.yaml")
