"""The input lock after a flip, with a simulated clock."""

from types import SimpleNamespace

import pytest

from roundsman.speed.controllers.manual import ManualController
from roundsman.speed.estimation.track_map import TrackMap
from roundsman.speed.protocol import READING_PERIOD, Handshake, Reading
from roundsman.web import input_state
from roundsman.web.client import Client
from roundsman.web.streaming_link import StreamingLink
from roundsman.web.track_service import TrackLayout


@pytest.fixture
def apply_inputs(monkeypatch):
    """Return a function that sends one input for each reading, and returns the throttles that result."""
    state = SimpleNamespace(t=0.0, is_flipped=False)
    monkeypatch.setattr(input_state, "time", SimpleNamespace(monotonic=lambda: state.t))
    vehicle = SimpleNamespace(
        handshake=Handshake(segment_count=2),
        receive_reading=lambda: Reading(state.t, 0, 0.0, state.is_flipped),
    )
    client = Client(send_event=lambda event: None, send_frame=lambda frame: None)
    controller = ManualController(vehicle.handshake, lambda: 0, check_markers=True)
    link = StreamingLink(vehicle, client, TrackLayout([], [0.0, 0.5, 1.0]), controller)

    def apply_inputs(inputs, is_flipped=False):
        state.is_flipped = is_flipped
        throttles = []
        for forward in inputs:
            state.t += READING_PERIOD
            client.input.update(forward, 0.0)
            link.receive_reading()
            throttles.append(client.input.get_axes()[0])
        return throttles

    return apply_inputs


@pytest.mark.parametrize("neutral_count", [0, 1, 4, 10])
def test_held_or_repeating_input_stays_locked_after_flip(apply_inputs, neutral_count):
    inputs = ([1.0] + [0.0] * neutral_count) * 20
    assert apply_inputs([1.0]) == [1.0]
    assert not any(apply_inputs(inputs, is_flipped=True) + apply_inputs(inputs))
    assert apply_inputs([0.0] * 15 + [0.5])[-1] == 0.5


def test_input_pressed_during_flip_is_locked(apply_inputs):
    assert not any(apply_inputs([0.0] * 50 + [1.0], is_flipped=True) + apply_inputs([1.0] * 50))


def test_input_released_during_flip_works_immediately_after_it(apply_inputs):
    apply_inputs([1.0] + [0.0] * 50, is_flipped=True)
    assert apply_inputs([1.0]) == [1.0]


def test_without_markers_clock_starts_when_approach_crosses_start_line():
    readings = iter([Reading(t, 0, 0.0, False, 0.0) for t in (1.0, 2.0, 3.0, 4.0)])
    vehicle = SimpleNamespace(handshake=Handshake(segment_count=0, at_start=False))
    vehicle.receive_reading = readings.__next__
    controller = ManualController(vehicle.handshake, lambda: 0, check_markers=True)
    controller.virtual_markers.set_track_map(TrackMap(curvature=[360.0] * 64, reference_speed=0.1), 0.8)
    frames = []
    client = Client(send_event=lambda event: None, send_frame=frames.append)
    link = StreamingLink(vehicle, client, TrackLayout([], []), controller)
    for position in (0.8, 0.9, 0.01, 0.1):
        client.input.update(0.0, 0.0)
        controller.virtual_markers.position = position
        link.receive_reading()
    assert [(frame["lapFraction"], frame["clock"]) for frame in frames[1:]] == [(0.9, 0), (0.01, 0), (0.1, 1)]


def test_clock_waits_for_the_throttle_after_a_flip():
    flipped_and_throttle = [
        (False, 90),
        (False, 90),
        (True, 0),
        (False, 0),
        (False, 0),
        (False, 90),
        (False, 90),
        (False, 90),
    ]
    readings = (Reading(t, 0, 0.0, is_flipped) for t, (is_flipped, _) in enumerate(flipped_and_throttle))
    vehicle = SimpleNamespace(
        handshake=Handshake(segment_count=2), receive_reading=readings.__next__, send_throttle=lambda _: None
    )
    frames = []
    client = Client(send_event=lambda event: None, send_frame=frames.append)
    controller = ManualController(vehicle.handshake, lambda: 0, check_markers=True)
    link = StreamingLink(vehicle, client, TrackLayout([], [0.0, 0.5, 1.0]), controller)
    for _, throttle in flipped_and_throttle:
        client.input.update(0.0, 0.0)
        link.receive_reading()
        link.send_throttle(throttle)
    assert [frame["clock"] for frame in frames[3:]] == [0, 0, 0, 0, 1]
