from support.costmaps import create_room_costmap

from roundsman.inventory.mapping.costmap import CellFlag, set_flags
from roundsman.inventory.mapping.grid import UNKNOWN
from roundsman.inventory.planning.frontiers import is_frontier, is_frontier_goal


def test_only_cells_next_to_unknown_region_are_frontiers():
    costmap = create_room_costmap()
    costmap.maps.occupancy[:, 50:] = UNKNOWN
    assert [column for column in range(11, 50) if is_frontier(costmap, 40, column)] == [49]


def test_gap_between_beams_is_not_a_frontier():
    costmap = create_room_costmap()
    costmap.maps.occupancy[40, 30:50] = UNKNOWN
    assert not is_frontier(costmap, 41, 40)


def test_abandoned_frontier_is_not_a_goal():
    costmap = create_room_costmap()
    costmap.maps.occupancy[:, 50:] = UNKNOWN
    assert is_frontier_goal(costmap, 40, 49)
    set_flags(costmap, CellFlag.FRONTIER_ABANDONED)
    assert not is_frontier_goal(costmap, 40, 49)
