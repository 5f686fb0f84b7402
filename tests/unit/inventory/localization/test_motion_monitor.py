import math

import numpy as np
import pytest

from roundsman.inventory.localization.motion_monitor import MotionMonitor
from roundsman.inventory.status import Motion

DT = 0.1
FORWARD = (0.4, 0.0)
ROTATION = (0.0, 0.8)


def run_monitor(velocity, blocked_time=math.inf, noise=0.0, duration=4.0):
    """Command `velocity` until a stall is detected. Return the set of results, and the last step's time."""
    monitor = MotionMonitor()
    rng = np.random.default_rng(0)
    motions = set()
    for t in np.arange(0.0, duration, DT):
        moving_time = min(t, blocked_time)
        pose = (velocity[0] * moving_time + rng.normal(0, noise), 0.0, velocity[1] * moving_time)
        motions.add(monitor.update(t, pose, noise == 0, velocity, DT))
        if Motion.STALLED in motions:
            break
    return motions, t


@pytest.mark.parametrize(
    ("velocity", "expected"),
    [(FORWARD, Motion.TRANSLATING), (ROTATION, Motion.ROTATING), ((0.0, 0.0), Motion.UNDETERMINED)],
)
def test_unobstructed_motion_is_classified(velocity, expected):
    assert run_monitor(velocity)[0] == {Motion.UNDETERMINED, expected}


@pytest.mark.parametrize("velocity", [FORWARD, ROTATION])
def test_blocked_robot_is_stalled_within_two_seconds(velocity):
    motions, t = run_monitor(velocity, blocked_time=1.0)
    assert Motion.STALLED in motions
    assert 1.0 < t < 3.0


def test_noisy_pose_of_slow_robot_is_no_stall():
    assert Motion.STALLED not in run_monitor((0.1, 0.0), noise=0.05, duration=60.0)[0]
