import json

import pytest

from roundsman.errors import InputError
from roundsman.speed.lap import Lap, LapOutcome, LapStart, load_laps, save_lap
from roundsman.speed.protocol import Handshake


def create_lap(segments=(0, 1, 2, 0), **fields):
    reading_count = len(segments)
    return Lap(
        vehicle=Handshake(segment_count=3),
        start=LapStart.STANDING,
        t=list(range(reading_count)),
        segment=segments,
        roll=[0.0] * reading_count,
        throttle=[100] * reading_count,
        **fields,
    )


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, LapOutcome.FINISHED),
        ({"segments": (0, 2, 0)}, LapOutcome.MARKER_FAULT),
        ({"marker_fault": True}, LapOutcome.MARKER_FAULT),
        ({"marker_fault": True, "gyro_fault": True}, LapOutcome.GYRO_FAULT),
        ({"segments": (0, 1, 1), "flipped": True, "gyro_fault": True}, LapOutcome.FLIPPED),
    ],
)
def test_outcome_follows_fault_precedence(fields, expected):
    lap = create_lap(**fields)
    assert lap.outcome is expected
    assert lap.is_valid == (expected is LapOutcome.FINISHED)


def test_saved_lap_has_format_1_keys_and_loads_unchanged(tmp_path):
    lap = create_lap(rest_roll=0.5, bias_offset=0.25, marker_fault=True)
    save_lap(tmp_path, 1, lap)
    stored = json.loads((tmp_path / "laps/00001.json").read_text())
    assert (stored["start"], stored["at_rest"], stored["shift"]) == ("standing", 0.5, 0.25)
    assert stored["confused"] is True
    assert (stored["vehicle"]["hello"], stored["vehicle"]["segments"]) == (1, 3)
    assert load_laps(tmp_path) == [lap]


def test_missing_lap_file_is_named_in_error(tmp_path):
    save_lap(tmp_path, 2, create_lap())
    with pytest.raises(InputError, match=r"00001\.json is missing"):
        load_laps(tmp_path)
