import pytest
from support.costmaps import OCCUPIED, create_room_costmap

from roundsman.inventory.mapping.costmap import CellFlag
from roundsman.inventory.mapping.grid import UNKNOWN
from roundsman.inventory.planning.hidden_space import flag_small_spaces, has_closed_passage


@pytest.mark.parametrize(
    ("has_frontier", "keep_frontiers", "expected"),
    [(False, True, True), (True, False, True), (True, True, False)],
)
def test_only_small_spaces_are_flagged(has_frontier, keep_frontiers, expected):
    costmap = create_room_costmap()
    occupancy = costmap.maps.occupancy
    occupancy[25, 10:26] = occupancy[10:26, 25] = OCCUPIED  # an alcove of 2 square meters
    if has_frontier:
        occupancy[17:19, 17:19] = UNKNOWN
    flag_small_spaces(costmap, 3.0, keep_frontiers)
    assert bool(costmap.cell_flags[19, 19] & CellFlag.PASSAGE_INSPECTED) == expected
    assert not costmap.cell_flags[45, 45] & CellFlag.PASSAGE_INSPECTED


@pytest.mark.parametrize(("door_width", "expected"), [(8, False), (2, True)])
def test_passage_is_closed_if_it_splits_the_trajectory(door_width, expected):
    costmap = create_room_costmap()
    costmap.cell_flags[40, 20:60] |= CellFlag.VISITED.value
    costmap.maps.occupancy[10 : 40 - door_width // 2, 40] = OCCUPIED
    costmap.maps.occupancy[41 + door_width // 2 : 70, 40] = OCCUPIED
    assert has_closed_passage(costmap) == expected
