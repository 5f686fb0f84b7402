import math

import numpy as np
import pytest
from scipy.spatial import KDTree
from support.costmaps import OCCUPIED, ROBOT, create_room_costmap, create_shelf_room_costmap

from roundsman.inventory.mapping.clearance import get_clearance, get_clearance_at
from roundsman.inventory.mapping.costmap import (
    ALL_FLAGS,
    CellFlag,
    CostmapConfig,
    clear_flags,
    invalidate_costmap,
    is_near_visited_cell,
    mark_visited,
    reclassify_dynamic_obstacles,
    resize_costmap,
    set_coverage_threshold,
    set_flag_in_disk,
    set_flags,
)
from roundsman.inventory.mapping.costmap_tiles import update_all_tiles
from roundsman.inventory.mapping.grid import FREE, cell_to_world, get_hit_position, grow_maps


def test_clearance_matches_nearest_neighbor_distance():
    costmap = create_shelf_room_costmap()
    maps = costmap.maps
    free_cells = np.argwhere(maps.occupancy == FREE)
    obstacles = KDTree([get_hit_position(maps, *cell) for cell in np.argwhere(maps.occupancy > 0)])
    distances, _ = obstacles.query([cell_to_world(maps, *cell) for cell in free_cells])
    expected = np.minimum(distances - ROBOT.radius, costmap.config.max_clearance)
    update_all_tiles(costmap)
    np.testing.assert_allclose([get_clearance(costmap, *cell) for cell in free_cells], expected, atol=1e-5)


def test_clearance_saturates_at_configured_maximum():
    costmap = create_room_costmap(CostmapConfig(max_clearance=0.6))
    assert get_clearance_at(costmap, 4.0, 4.0) == pytest.approx(0.6)


def test_new_obstacle_is_traversable_until_reclassified():
    costmap = create_room_costmap()
    update_all_tiles(costmap)
    costmap.maps.occupancy[40, 40] = OCCUPIED
    invalidate_costmap(costmap)
    config = costmap.config
    assert config.min_clearance <= get_clearance(costmap, 40, 40) < config.narrow_clearance

    reclassify_dynamic_obstacles(costmap, OCCUPIED + 1)
    invalidate_costmap(costmap)
    assert get_clearance(costmap, 40, 40) >= config.min_clearance

    reclassify_dynamic_obstacles(costmap, OCCUPIED)
    invalidate_costmap(costmap)
    assert get_clearance(costmap, 40, 40) == -math.inf
    assert get_clearance(costmap, 40, 41) == pytest.approx(0.1 - ROBOT.radius)


def test_clearing_one_flag_keeps_the_others():
    costmap = create_room_costmap()
    mark_visited(costmap, 4.0, 4.0)
    set_flag_in_disk(costmap, 4.0, 4.0, 0.15, CellFlag.BLOCKED)
    assert get_clearance_at(costmap, 4.0, 4.0) == -math.inf

    clear_flags(costmap, CellFlag.BLOCKED)
    assert get_clearance_at(costmap, 4.0, 4.0) > 0
    assert is_near_visited_cell(costmap, 4.0, 4.0)


def test_clearing_all_flags_affects_only_selected_cells():
    costmap = create_room_costmap()
    set_flags(costmap, ALL_FLAGS)
    clear_flags(costmap, ALL_FLAGS, (slice(0, 5), slice(None)))
    assert (costmap.cell_flags[:5] == 0).all()
    assert (costmap.cell_flags[5:] == 0xFF).all()


def test_resized_costmap_keeps_flags_threshold_and_config():
    costmap = create_room_costmap(CostmapConfig(min_clearance=0.1))
    mark_visited(costmap, 3.05, 4.05)
    set_coverage_threshold(costmap, 0.7)
    resized = resize_costmap(costmap, grow_maps(costmap.maps, 0.0, 0.0, 3.0))
    assert resized.cell_flags.shape > costmap.cell_flags.shape
    assert is_near_visited_cell(resized, 3.05, 4.05)
    assert (resized.coverage_threshold[0], resized.config) == (0.7, costmap.config)
