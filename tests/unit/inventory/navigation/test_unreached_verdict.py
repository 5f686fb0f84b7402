import pytest

from roundsman.inventory.navigation.problems import diagnose_stop
from roundsman.inventory.status import StopReason


@pytest.mark.parametrize(
    ("fraction", "may_be_shut_off", "is_crowded", "expected_codes"),
    [
        (0.05, True, False, []),
        (0.02, True, True, []),
        (0.05, True, True, ["coverage_incomplete"]),
        (0.2, False, False, ["unreached_regions"]),
        (0.2, True, False, ["coverage_incomplete"]),
    ],
)
def test_unreached_surfaces_invalidate_count_if_blocked(
    fraction, may_be_shut_off, is_crowded, expected_codes
):
    problems = diagnose_stop(StopReason.COMPLETE, fraction, may_be_shut_off, is_crowded)
    assert [problem.code for problem in problems] == expected_codes
