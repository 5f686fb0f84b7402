import numpy as np
import pytest

from roundsman.inventory import Robot
from roundsman.inventory.control.stall_recovery import StallRecovery
from roundsman.inventory.mapping.grid import create_maps, world_to_cell
from roundsman.inventory.status import Motion

POSE = (0.0, 0.0, 0.0)


@pytest.fixture
def maps():
    return create_maps(0.1, (-4.0, -4.0), (4.0, 4.0))


@pytest.mark.parametrize("direction", [1.0, -1.0])
def test_successful_backup_marks_obstacle_in_direction_of_travel(maps, direction):
    recovery = StallRecovery(Robot().limits, fault_timeout=60)
    recovery.update(Motion.STALLED, maps, POSE, 0.5 * direction, 0.1)
    assert np.sign(recovery.compute_velocity()[0]) == -direction
    recovery.update(Motion.TRANSLATING, maps, POSE, -0.2 * direction, 0.1)
    assert not recovery.is_active
    barrier_columns = np.nonzero(maps.barriers)[1]
    assert np.abs(barrier_columns - world_to_cell(maps, 0.3 * direction, 0.0)[1]).max() <= 1


def test_failed_backup_marks_nothing_and_fails_after_timeout(maps):
    recovery = StallRecovery(Robot().limits, fault_timeout=20)
    recovery.update(Motion.STALLED, maps, POSE, 0.5, 0.1)
    elapsed_time = 0.0
    while not recovery.has_failed:
        is_commanding = any(recovery.compute_velocity())
        recovery.update(Motion.STALLED if is_commanding else Motion.UNDETERMINED, maps, POSE, 0.0, 0.1)
        elapsed_time += 0.1
    assert elapsed_time == pytest.approx(20, abs=0.3)
    assert not maps.barriers.any()
