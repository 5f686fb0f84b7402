from types import SimpleNamespace

import pytest

from roundsman.inventory.adapters.base import SensorUnavailableError
from roundsman.inventory.adapters.ros.config import SwitchConfig
from roundsman.inventory.adapters.ros.switches import Switch


def create_hazards(*hazard_types):
    return SimpleNamespace(detections=[SimpleNamespace(type=hazard_type) for hazard_type in hazard_types])


@pytest.mark.parametrize(
    ("settings", "pressed", "released"),
    [
        ({}, SimpleNamespace(data=True), SimpleNamespace(data=False)),
        (
            {"field": "is_safe", "inverted": True},
            SimpleNamespace(is_safe=False),
            SimpleNamespace(is_safe=True),
        ),
        ({}, create_hazards(0, 1), create_hazards(0, 5)),
    ],
)
def test_each_press_is_taken_once_however_brief(settings, pressed, released):
    switch = Switch(SwitchConfig(topic="bumper", **settings))
    for received_at, message in enumerate((released, pressed, pressed)):
        switch.on_message(message, received_at)
    assert switch.pressed_at == 1
    switch.on_message(released, 3)
    assert (switch.pressed_at, switch.take_press(), switch.take_press()) == (None, True, False)


def test_silence_and_a_message_without_the_field_are_faults():
    switch = Switch(SwitchConfig(topic="stop", timeout=1))
    switch.on_message(SimpleNamespace(data=False), 10)
    switch.check_messages(10.9)
    with pytest.raises(SensorUnavailableError, match="no message has arrived on stop for 1 s"):
        switch.check_messages(11.1)
    switch.on_message(SimpleNamespace(data="false"), 12)
    with pytest.raises(SensorUnavailableError, match="no boolean field data"):
        switch.check_messages(12)
