import pytest

from roundsman.inventory import Antenna, Robot
from roundsman.inventory.rfid.shelf_heights import describe_unreadable_heights, find_unreadable_heights


def create_panel(z, pitch=0.0):
    return Antenna(yaw=1.57, beamwidth=1.17, z=z, pitch=pitch)


@pytest.mark.parametrize(
    "antennas",
    [(), (create_panel(0.7), create_panel(1.9)), (create_panel(1.3, 0.6), create_panel(1.3, -0.6))],
)
def test_suitable_mounting_reads_every_height(antennas):
    assert describe_unreadable_heights(Robot(antennas=antennas)) == ""


def test_low_panel_misses_high_shelves_and_tilting_it_up_helps():
    ((level_start, end),) = find_unreadable_heights(Robot(antennas=(create_panel(0.4),)))
    ((tilted_start, _),) = find_unreadable_heights(Robot(antennas=(create_panel(0.4, -0.6),)))
    assert 1.1 < level_start < tilted_start - 0.4
    assert end == 2.4


def test_heights_without_stock_are_not_reported():
    assert find_unreadable_heights(Robot(antennas=(create_panel(0.4),), shelf_heights=(0.1, 1.0))) == []
