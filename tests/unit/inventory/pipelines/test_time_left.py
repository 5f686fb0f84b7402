import numpy as np
import pytest

from roundsman.inventory.pipelines.time_left import TimeLeftEstimator


def test_estimate_includes_further_passes_and_counts_down_through_them():
    """The first pass takes 1,000 s, and further passes 400 s. The robot passes more than was expected."""
    estimator = TimeLeftEstimator()
    times_left = {t: estimator.update(t, min(0.2 * t, 200.0), 199.0) for t in range(1, 2001)}
    assert times_left[10] is None
    times = np.arange(100, 1250)
    assert [times_left[t] for t in times] == pytest.approx(1400 - times, abs=30)
    assert times_left[2000] == 200


def test_unreachable_surface_does_not_make_the_estimate_grow():
    estimator = TimeLeftEstimator()
    times_left = [estimator.update(t, min(0.2 * t, 150.0), 200.0) for t in range(750, 1250, 50)]
    assert np.diff(times_left) == pytest.approx([-50] * 9)
