from types import SimpleNamespace

import pytest
from support.bag_writer import create_header, create_tf_message

from roundsman.inventory.adapters.base import SensorUnavailableError
from roundsman.inventory.adapters.ros.keep_out_source import KeepOutMaskSource


def create_grid(data, frame="map"):
    transform = create_tf_message(0, "", "", (1.0, 2.0, 0.5)).transforms[0].transform
    origin = SimpleNamespace(position=transform.translation, orientation=transform.rotation)
    info = SimpleNamespace(height=1, width=2, resolution=0.5, origin=origin)
    return SimpleNamespace(header=create_header(0, frame), info=info, data=data)


def test_mask_may_be_repeated_but_not_changed_once_it_is_in_use():
    source = KeepOutMaskSource("/mask", "map")
    source.on_message(create_grid([0, 100]), 0)
    assert source.fix_mask().origin == pytest.approx((1.0, 2.0, 0.5))
    source.on_message(create_grid([0, 100]), 1)
    assert source.get_mask().cells.tolist() == [[0, 100]]
    source.on_message(create_grid([100, 100]), 2)
    with pytest.raises(SensorUnavailableError, match="has changed"):
        source.get_mask()


@pytest.mark.parametrize(
    ("grid", "expected_message"),
    [(create_grid([0, 0], "odom"), "'odom', not 'map'"), (create_grid([0]), "invalid size")],
)
def test_unusable_mask_is_a_fault(grid, expected_message):
    source = KeepOutMaskSource("/mask", "map")
    source.on_message(grid, 0)
    with pytest.raises(SensorUnavailableError, match=expected_message):
        source.get_mask()
