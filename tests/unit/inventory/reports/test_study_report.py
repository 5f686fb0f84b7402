import numpy as np
import pytest

from roundsman.inventory.reports.study_report import compute_confidence_interval

VALUES_BY_SEED = np.array([[1.0], [2.0], [3.0]])


def test_confidence_interval_uses_student_t_distribution():
    interval = compute_confidence_interval(VALUES_BY_SEED)
    assert np.ravel(interval) == pytest.approx((2, 2 - 2.484, 2 + 2.484), abs=1e-3)


def test_confidence_interval_is_clipped_to_bounds():
    interval = compute_confidence_interval(VALUES_BY_SEED, bounds=(0.0, 3.0))
    assert np.ravel(interval).tolist() == [2, 0, 3]
