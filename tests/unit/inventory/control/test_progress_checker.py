import pytest

from roundsman.inventory import Robot
from roundsman.inventory.control.progress_checker import ProgressChecker


@pytest.mark.parametrize(
    ("index_step", "expects_progress", "has_timed_out"),
    [(0, True, True), (1, True, False), (0, False, False)],
)
def test_timeout_requires_expected_progress_that_does_not_happen(index_step, expects_progress, has_timed_out):
    checker = ProgressChecker(Robot().limits)
    for step in range(150):
        checker.update(step * index_step, 0.1, expects_progress)
    assert checker.has_timed_out == has_timed_out
