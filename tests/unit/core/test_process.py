import sys

import pytest

from roundsman.core.process import use_short_switch_interval


def test_switch_interval_is_set_only_within_the_block():
    previous_interval = sys.getswitchinterval()
    with use_short_switch_interval(0.002):
        assert sys.getswitchinterval() == pytest.approx(0.002)
    assert sys.getswitchinterval() == pytest.approx(previous_interval, rel=1e-3)
