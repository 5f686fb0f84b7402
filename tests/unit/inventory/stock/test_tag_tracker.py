import math

import numpy as np
import pytest

from roundsman.inventory.messages import Read
from roundsman.inventory.robot import Antenna, Robot
from roundsman.inventory.stock.tag_tracker import TagTracker


def test_tag_is_located_in_the_beam_and_nearest_to_its_strongest_read():
    tracker = TagTracker(Robot(read_range=2.0, antennas=(Antenna(y=0.3, yaw=math.pi / 2, beamwidth=1.0),)))
    tracker.add_reads((0.0, 0.0, 0.0), [Read("A", -70.0, 1), Read("B")])
    tracker.add_reads((1.1, 0.0, 0.0), [Read("A", -60.0, 1)])
    tracker.add_reads((math.nan, 0.0, 0.0), [Read("C", -60.0, 1)])
    assert (len(tracker), "C" in tracker) == (3, True)
    assert tracker.get_positions() == pytest.approx(np.array([(1.0, 1.0), (0.0, 0.0)]))
