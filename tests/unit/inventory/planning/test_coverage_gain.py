import math

import pytest
from support.costmaps import ONE_CELL_BAND_CONFIG, create_room_costmap

from roundsman.inventory.mapping.costmap import invalidate_costmap
from roundsman.inventory.mapping.coverage_demand import CoverageDemand
from roundsman.inventory.planning.coverage_gain import abandon_visible_surfaces, compute_coverage_gain

DEMAND = CoverageDemand.UNDERCOVERED


def test_gain_is_length_of_coverage_band_within_read_distance():
    costmap = create_room_costmap(ONE_CELL_BAND_CONFIG)
    band_distance = 0.5  # from row 16 to the coverage band in row 11
    chord = 2 * math.sqrt(costmap.stencil.reliable_read_distance**2 - band_distance**2)
    assert compute_coverage_gain(costmap, 16, 40, DEMAND) == pytest.approx(chord, abs=0.1)
    assert compute_coverage_gain(costmap, 40, 40, DEMAND) == 0


def test_abandoned_surfaces_have_no_gain():
    costmap = create_room_costmap(ONE_CELL_BAND_CONFIG)
    abandon_visible_surfaces(costmap, 16, 40, DEMAND)
    invalidate_costmap(costmap)
    assert compute_coverage_gain(costmap, 16, 40, DEMAND) == 0
    assert compute_coverage_gain(costmap, 63, 40, DEMAND) > 1
