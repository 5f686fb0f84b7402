import math
from types import SimpleNamespace

import pytest

from roundsman.inventory.adapters.base import SensorUnavailableError
from roundsman.inventory.adapters.ros.battery_source import BatterySource


def create_battery_state(percentage, charge=math.nan, capacity=math.nan, status=0):
    return SimpleNamespace(
        percentage=percentage, charge=charge, capacity=capacity, power_supply_status=status
    )


@pytest.mark.parametrize(
    ("messages", "expected_reading"),
    [
        ([create_battery_state(0.4, status=2)], (0.4, True)),
        ([create_battery_state(40), create_battery_state(1)], (0.01, False)),
        ([create_battery_state(math.nan, 2, 8, status=1)], (0.25, False)),
        ([create_battery_state(math.nan)], None),
    ],
)
def test_charge_is_a_fraction_whichever_way_the_driver_gives_it(messages, expected_reading):
    source = BatterySource("/battery")
    for message in messages:
        source.on_message(message, 0)
    assert source.reading == expected_reading


def test_battery_without_a_charge_for_a_minute_is_a_fault():
    source = BatterySource("/battery")
    source.check_messages(1000)
    source.on_message(create_battery_state(math.nan), 1030)
    with pytest.raises(SensorUnavailableError, match="/battery for 60 s"):
        source.check_messages(1061)
