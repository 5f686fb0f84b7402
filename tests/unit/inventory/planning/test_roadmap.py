import numpy as np
import pytest
from scipy.sparse import coo_array
from scipy.sparse.csgraph import dijkstra
from support.costmaps import (
    BEAM_COUNT,
    ROBOT,
    create_mapper,
    create_room_costmap,
    create_scan,
    create_shelf_room_costmap,
    update_roadmap,
)
from support.reference_simulator import create_box_walls

from roundsman.inventory.mapping.costmap import create_costmap, mark_visited, resize_costmap
from roundsman.inventory.mapping.grid import grow_maps
from roundsman.inventory.planning.grid_search import INFINITE_COST
from roundsman.inventory.planning.roadmap import (
    NO_NODE,
    compute_shortest_paths,
    create_roadmap,
    find_nearest_node,
    get_neighbor_block,
    get_node_position,
    remap_blocks,
)


def test_shortest_paths_match_scipy_dijkstra():
    roadmap = create_roadmap(create_shelf_room_costmap())
    update_roadmap(roadmap)
    source = find_nearest_node(roadmap, 0.0, 0.0)
    compute_shortest_paths(roadmap, source, NO_NODE)

    blocks, directions = np.nonzero(roadmap.edge_costs)
    neighbors = [get_neighbor_block(roadmap, *edge) for edge in zip(blocks, directions, strict=True)]
    shape = (roadmap.block_count, roadmap.block_count)
    graph = coo_array((roadmap.edge_costs[blocks, directions], (blocks, neighbors)), shape)
    expected = dijkstra(graph.tocsr(), indices=source)
    assert np.isfinite(expected).sum() > 100
    np.testing.assert_array_equal(roadmap.path_costs, np.minimum(expected, INFINITE_COST))


def test_incremental_roadmap_equals_rebuilt_roadmap_with_constant_hit_offsets():
    walls = create_box_walls(-2, -4, 12, 4) + create_box_walls(1, 1, 4, 1.6) + create_box_walls(6, -2, 9, -1)
    rng = np.random.default_rng(0)
    mapper = create_mapper()
    roadmap = None
    for x in np.arange(0.0, 8.0, 0.2).tolist():
        pose = (x, 0.0, 0.0)
        assert mapper.update(pose, create_scan(walls, pose, rng.normal(0, 0.01, BEAM_COUNT)))
        mapper.maps.hit_offset[:] = 0  # a change of this layer invalidates no tile
        if roadmap is None:
            roadmap = create_roadmap(create_costmap(mapper.maps, mapper.stencil, ROBOT.radius))
        elif mapper.maps is not roadmap.costmap.maps:
            roadmap = create_roadmap(resize_costmap(roadmap.costmap, mapper.maps))
        mark_visited(roadmap.costmap, x, 0.0)
        last_update_count = update_roadmap(roadmap)

    rebuilt = create_roadmap(roadmap.costmap)
    assert last_update_count < update_roadmap(rebuilt)
    np.testing.assert_array_equal(roadmap.key_cells[..., 0], rebuilt.key_cells[..., 0])
    np.testing.assert_array_equal(roadmap.edge_costs > 0, rebuilt.edge_costs > 0)


def test_remapped_block_keeps_its_position_after_map_growth():
    old_roadmap = create_roadmap(create_room_costmap())
    grown_maps = grow_maps(old_roadmap.costmap.maps, 0.0, 0.0, 3.0)
    new_roadmap = create_roadmap(resize_costmap(old_roadmap.costmap, grown_maps))
    update_roadmap(old_roadmap)
    update_roadmap(new_roadmap)
    old_block = find_nearest_node(old_roadmap, 3.0, 5.0)
    [new_block] = remap_blocks(np.array([old_block]), old_roadmap, new_roadmap)
    assert new_block != old_block
    assert get_node_position(new_roadmap, new_block) == pytest.approx(
        get_node_position(old_roadmap, old_block)
    )
