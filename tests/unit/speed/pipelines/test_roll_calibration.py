import numpy as np
import pytest

from roundsman.speed.pipelines.roll_calibration import RollCalibration
from roundsman.speed.protocol import READING_PERIOD, Reading

# (time, roll): level, held at +24 and at -20, a brief jolt to -50, then lying on its side.
ROLL_KEYFRAMES = [
    *[(0, 0), (2, 0)],
    *[(3, 24), (5, 24), (6, -20), (8, -20)],
    *[(8.2, -50), (8.4, 0)],
    *[(9, 90), (12, 90), (14, 0)],
]


def test_roll_limits_come_from_smaller_steady_tilt():
    times = np.arange(0, 14, READING_PERIOD)
    bias_and_noise = np.random.default_rng(0).normal(0.5, 0.1, len(times))
    rolls = np.interp(times, *np.transpose(ROLL_KEYFRAMES)) + bias_and_noise
    calibration = RollCalibration()
    for t, roll in zip(times, rolls, strict=True):
        calibration.update(Reading(t, 0, roll, False))
    summary = calibration.get_summary().model_dump()
    assert list(summary) == ["rate", "level", "noise", "segments_seen", "tilts", "critical_roll", "flip_roll"]
    assert (summary["rate"], summary["level"]) == pytest.approx((50, 0.5), abs=0.05)
    assert (summary["critical_roll"], summary["flip_roll"]) == pytest.approx((12, 14), abs=0.15)
