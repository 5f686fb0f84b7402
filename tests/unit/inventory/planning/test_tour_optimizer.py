import math

import numpy as np
from support.costmaps import create_room_costmap, update_roadmap

from roundsman.inventory.planning.roadmap import (
    NO_NODE,
    compute_shortest_paths,
    create_roadmap,
    find_nearest_node,
)
from roundsman.inventory.planning.tour_optimizer import TourOptimizer


def run_to_completion(generator):
    try:
        while True:
            next(generator)
    except StopIteration as stop:
        return stop.value


def test_update_orders_viewpoints_and_skips_unprofitable_detour():
    roadmap = create_roadmap(create_room_costmap())
    update_roadmap(roadmap)
    pose = (2.0, 2.0, 0.0)
    compute_shortest_paths(roadmap, find_nearest_node(roadmap, *pose[:2]), NO_NODE)
    positions = [(6.0, 2.0), (3.0, 2.0), (4.0, 6.0), (4.5, 2.0)]
    blocks = np.array([find_nearest_node(roadmap, x, y) for x, y in positions])
    rewards = np.array([math.inf, math.inf, 1.0, math.inf])

    optimizer = TourOptimizer(turn_cost=0.5)
    visited, skipped = run_to_completion(optimizer.update_tour(roadmap, blocks, rewards, pose))
    assert (visited.tolist(), skipped.tolist()) == ([1, 3, 0], [2])
    np.testing.assert_array_equal(optimizer.blocks, blocks[visited])
