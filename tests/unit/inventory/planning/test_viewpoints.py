import numpy as np
import pytest
from support.costmaps import create_shelf_room_costmap, update_roadmap

from roundsman.inventory.geometry.raycast import has_line_of_sight
from roundsman.inventory.planning.grid_search import INFINITE_COST
from roundsman.inventory.planning.roadmap import (
    NO_NODE,
    NODE_CELL,
    compute_shortest_paths,
    create_roadmap,
    find_nearest_node,
)
from roundsman.inventory.planning.viewpoints import (
    UNASSIGNED,
    collect_coverage_targets,
    defer_targets,
    select_viewpoints,
)


@pytest.fixture
def roadmap():
    roadmap = create_roadmap(create_shelf_room_costmap())
    update_roadmap(roadmap)
    compute_shortest_paths(roadmap, find_nearest_node(roadmap, 0.0, 0.0), NO_NODE)
    return roadmap


def test_each_viewpoint_is_reachable_and_has_line_of_sight_to_its_targets(roadmap):
    targets = collect_coverage_targets(roadmap)
    viewpoints = select_viewpoints(roadmap, targets, np.zeros(roadmap.block_count, bool))
    is_assigned = viewpoints.assignments != UNASSIGNED
    assert 0 < len(viewpoints.blocks) < is_assigned.sum() / 2
    assert (roadmap.path_costs[viewpoints.blocks] < INFINITE_COST).all()
    assert (viewpoints.target_distances < targets.pass_distances)[is_assigned].all()

    maps = roadmap.costmap.maps
    node_cells = roadmap.key_cells[viewpoints.blocks[viewpoints.assignments[is_assigned]], NODE_CELL]
    for target_cell, node_cell in zip(targets.cells[is_assigned].tolist(), node_cells.tolist(), strict=True):
        assert has_line_of_sight(maps.occupancy, maps.barriers, *target_cell, *node_cell)


def test_deferred_targets_are_not_collected_again(roadmap):
    targets = collect_coverage_targets(roadmap)
    is_deferred = (targets.cells[:, 1] < np.median(targets.cells[:, 1])) & ~targets.is_frontier
    assert is_deferred.any()
    defer_targets(roadmap, targets, is_deferred)
    update_roadmap(roadmap)
    np.testing.assert_array_equal(collect_coverage_targets(roadmap).cells, targets.select(~is_deferred).cells)
