import itertools
from types import SimpleNamespace

import pytest

from roundsman.speed.protocol import Handshake, Reading, VehicleError
from roundsman.speed.reading_filter import ReadingFilterConfig, iter_valid_readings


def create_reading(t, segment=1, flipped=False):
    return Reading(t, segment, 0.0, flipped)


def filter_readings(readings, valid_count):
    """Return the first `valid_count` valid readings, and the throttles that the filter sent."""
    throttles = []
    link = SimpleNamespace(
        handshake=Handshake(segment_count=4),
        receive_reading=iter(readings).__next__,
        send_throttle=throttles.append,
    )
    valid_readings = iter_valid_readings(link, ReadingFilterConfig(max_rejected_count=3))
    return list(itertools.islice(valid_readings, valid_count)), throttles


@pytest.mark.parametrize(
    "outlier",
    [
        create_reading(9.0),
        create_reading(0.5),
        create_reading(1.02, segment=4),
        create_reading(1.02, flipped=True),
    ],
    ids=["time jump", "time reversal", "segment out of range", "unconfirmed flip"],
)
def test_single_outlier_is_answered_with_throttle_zero(outlier):
    before = create_reading(1.0)
    after = create_reading(1.04)
    assert filter_readings([before, outlier, after], 2) == ([before, after], [0])


def test_time_jump_is_accepted_once_confirmed():
    readings = [create_reading(t) for t in (1.0, 9.0, 9.02)]
    assert filter_readings(readings, 2) == ([readings[0], readings[2]], [0])


def test_flip_followed_by_start_segment_is_reported():
    readings = [create_reading(1.0), create_reading(1.02, flipped=True), create_reading(4.0, segment=0)]
    valid_readings, _ = filter_readings(readings, 2)
    assert valid_readings[1].flipped


def test_too_many_invalid_readings_raise_vehicle_error():
    with pytest.raises(VehicleError, match="4 consecutive invalid readings"):
        filter_readings([create_reading(1.0)] * 5, 2)
