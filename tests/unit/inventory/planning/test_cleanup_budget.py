import pytest
from support.costmaps import create_room_costmap

from roundsman.inventory.mapping.costmap import CellFlag
from roundsman.inventory.mapping.grid import MAX_PROXIMITY, NO_PROXIMITY
from roundsman.inventory.planning.cleanup_budget import CleanupBudget


@pytest.mark.parametrize(
    ("duration", "tag_rate", "is_cleaning_up", "expected"),
    [
        (110, 0, True, [False, False]),
        (130, 0, True, [True, False]),
        (250, 0, True, [True, True]),
        (400, 1, True, [False, False]),
        (400, 0, False, [False, False]),
    ],
)
def test_periods_without_yield_abandon_smaller_spaces_first(duration, tag_rate, is_cleaning_up, expected):
    costmap = create_room_costmap()
    costmap.maps.antenna_proximity[:] = MAX_PROXIMITY
    costmap.maps.antenna_proximity[15:25, 15:25] = NO_PROXIMITY  # 1 square meter
    costmap.maps.antenna_proximity[40:65, 40:65] = NO_PROXIMITY  # 6 square meters
    budget = CleanupBudget(MAX_PROXIMITY)
    for t in range(duration):
        budget.update(costmap, 1000 + tag_rate * t, is_cleaning_up, 1.0)
    flags = costmap.cell_flags[(20, 50), (20, 50)]
    assert (flags & CellFlag.SURFACE_ABANDONED.value > 0).tolist() == expected
