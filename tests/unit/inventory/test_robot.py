import math

import pytest

from roundsman.inventory import Antenna, Robot


@pytest.mark.parametrize(
    "fields", [{"radius": -1}, {"max_speed": math.nan}, {"read_range": 300}, {"max_accel": 0}]
)
def test_invalid_robot_error_names_field(fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        Robot(**fields)


def test_duplicate_antenna_ports_are_rejected():
    with pytest.raises(ValueError, match="port"):
        Robot(antennas=[Antenna(port=2), Antenna()])
