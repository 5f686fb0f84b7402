import math

import numpy as np
import pytest

from roundsman.inventory.adapters.base import SensorReading
from roundsman.inventory.messages import Scan
from roundsman.inventory.pipelines.timing_calibration import TimingCalibration
from roundsman.inventory.robot import Robot

DT = 0.05  # s
OPEN_SCAN = Scan(np.full(360, 3.0), 0.0, math.tau / 360, 0.1, 10.0)
LONG_ROBOT = Robot(
    footprint=[(0.45, 0.275), (-0.45, 0.275), (-0.45, -0.275), (0.45, -0.275)], max_turn_accel=2
)


def collect_turn_rates(robot, known_at, obstacles=None):
    calibration = TimingCalibration(robot)
    turn_rates = []
    for stamp in np.arange(0, 60, DT):
        reading = SensorReading(stamp, (0.0, 0.0, 0.0), OPEN_SCAN, 0.0, obstacles)
        if (velocity := calibration.compute_velocity(reading, stamp >= known_at)) is None:
            return np.array(turn_rates)
        assert velocity[0] == 0
        turn_rates.append(velocity[1])
    raise AssertionError("the calibration did not end")


@pytest.mark.parametrize("known_at", [5.0, 6.1, math.inf])
def test_turns_are_small_within_the_limits_and_end_at_the_initial_heading(known_at, caplog):
    turn_rates = collect_turn_rates(LONG_ROBOT, known_at)
    headings = np.cumsum(turn_rates) * DT
    assert 0.1 < np.abs(headings).max() < 0.2
    assert abs(headings[-1]) < 0.01
    assert np.abs(np.diff(turn_rates)).max() <= LONG_ROBOT.max_turn_accel * DT
    assert ("stamp_offset" in caplog.text) == math.isinf(known_at)


def test_robot_does_not_turn_with_a_known_timing_or_an_obstacle_that_it_could_touch():
    assert len(collect_turn_rates(Robot(), known_at=0)) == 0
    assert len(collect_turn_rates(LONG_ROBOT, 5, np.array([(0.4, 0.37)]))) == 0
    assert len(collect_turn_rates(Robot(), 5, np.array([(0.0, 0.345), (0.1, 0.1)]))) > 0
