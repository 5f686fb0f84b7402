import numpy as np
import pytest
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from scipy.spatial import KDTree
from support.costmaps import OCCUPIED, create_room_costmap, create_shelf_room_costmap

from roundsman.inventory.mapping.clearance import compute_traversal_cost, get_clearance
from roundsman.inventory.mapping.costmap import CellFlag, set_flags
from roundsman.inventory.mapping.coverage_demand import CoverageDemand
from roundsman.inventory.mapping.grid import FREE, UNKNOWN, world_to_cell
from roundsman.inventory.planning.grid_search import (
    GoalScoreWeights,
    advance_search,
    create_grid_search,
    get_search_result,
    start_coverage_search,
    start_position_search,
)

START_POSE = (2.55, 4.05, 0.0)


def finish_search(search, costmap):
    assert advance_search(search, costmap, 10**9)
    return get_search_result(search, costmap)


def test_incremental_path_costs_match_scipy_dijkstra():
    costmap = create_shelf_room_costmap()
    set_flags(costmap, CellFlag.SURFACE_ABANDONED | CellFlag.FRONTIER_ABANDONED)
    search = create_grid_search(costmap)
    start_coverage_search(search, costmap, (0.01, 0.01, 0.0), CoverageDemand.UNDERCOVERED, 0.0)
    slice_count = 1
    while not advance_search(search, costmap, 100):
        slice_count += 1
    assert slice_count > 10

    cells = np.argwhere(costmap.maps.occupancy == FREE)
    clearances = np.array([get_clearance(costmap, *cell) for cell in cells])
    is_traversable = clearances >= costmap.config.min_clearance
    cells = cells[is_traversable]
    step_lengths = KDTree(cells).sparse_distance_matrix(KDTree(cells), 1.5).tocsr()
    cell_costs = [100 * compute_traversal_cost(value, costmap.config) for value in clearances[is_traversable]]
    [start] = np.flatnonzero((cells == world_to_cell(costmap.maps, 0.01, 0.01)).all(axis=1))
    expected = dijkstra(step_lengths @ sparse.diags(cell_costs), indices=start)
    np.testing.assert_allclose(search.path_costs[tuple(cells.T)], expected, rtol=0.011)

    result = get_search_result(search, costmap)
    assert result.path is None
    assert result.explored_area == pytest.approx(0.01 * len(cells))


@pytest.mark.parametrize(
    ("target", "expected_end"),
    [((5.55, 2.55), (5.55, 2.55)), ((7.85, 4.05), (6.65, 4.05))],
    ids=["free", "outside"],
)
def test_position_search_ends_at_closest_reachable_cell(target, expected_end):
    costmap = create_room_costmap()
    search = create_grid_search(costmap, GoalScoreWeights(0.0, 0.0, 0.0))
    start_position_search(search, costmap, START_POSE, target)
    path = finish_search(search, costmap).path
    np.testing.assert_allclose(path[[0, -1]], [START_POSE[:2], expected_end])


def test_frontier_behind_narrow_gap_is_found_only_if_narrow_passages_are_allowed():
    costmap = create_room_costmap()
    costmap.maps.occupancy[10:70, 40] = OCCUPIED
    costmap.maps.occupancy[39:42, 40] = FREE
    costmap.maps.occupancy[:, 55:] = UNKNOWN
    set_flags(costmap, CellFlag.SURFACE_ABANDONED)
    search = create_grid_search(costmap)

    start_coverage_search(search, costmap, START_POSE, CoverageDemand.UNCOVERED, 0.0)
    assert finish_search(search, costmap).path is None

    start_coverage_search(
        search, costmap, START_POSE, CoverageDemand.UNCOVERED, 0.0, allow_narrow_passages=True
    )
    result = finish_search(search, costmap)
    assert (result.gain, result.demand, result.allows_narrow_passages) == (0, CoverageDemand.UNCOVERED, True)
    assert result.path[-1, 0] == pytest.approx(5.45)
