import itertools
import math

import numpy as np
import pytest

from roundsman.inventory.planning.tsp import create_tour, improve_tour, select_profitable_nodes


def compute_distances(positions):
    """Return the Euclidean distance matrix of `positions`, with a dummy end node appended."""
    distances = np.linalg.norm(positions[:, None] - positions, axis=2)
    return np.pad(distances, (0, 1)).astype(np.float32)


def create_random_tour(rng, viewpoint_count):
    """Return a tour whose last two nodes are the robot and the dummy."""
    distances = compute_distances(rng.random((viewpoint_count + 1, 2)))
    return create_tour(distances, np.array([viewpoint_count, viewpoint_count + 1]))


def compute_length(tour, order):
    return sum(tour.distances[start, end] for start, end in itertools.pairwise(order))


@pytest.mark.parametrize("viewpoint_count", range(8))
def test_small_tour_matches_exhaustive_search(viewpoint_count):
    rng = np.random.default_rng(viewpoint_count)
    robot_node = viewpoint_count
    for _ in range(3):
        tour = create_random_tour(rng, viewpoint_count)
        improve_tour(tour, rng.random((40, 4)))
        assert sorted(tour.order) == list(range(viewpoint_count + 2))
        assert (tour.order[0], tour.order[-1]) == (robot_node, robot_node + 1)
        permutations = itertools.permutations(range(viewpoint_count))
        expected = min(compute_length(tour, (robot_node, *order)) for order in permutations)
        assert compute_length(tour, tour.order) == pytest.approx(expected, abs=2e-3)


def test_lattice_tour_is_within_one_percent_of_optimum():
    positions = np.random.default_rng(0).permutation(np.mgrid[:14, :14].reshape(2, -1).T)
    tour = create_tour(compute_distances(positions), np.array([0, len(positions)]))
    improve_tour(tour, np.random.default_rng(1).random((300, 4)))
    assert compute_length(tour, tour.order) < 1.01 * (len(positions) - 1)


@pytest.mark.parametrize("seed", range(5))
def test_profitable_nodes_match_exhaustive_search(seed):
    rng = np.random.default_rng(seed)
    tour = create_random_tour(rng, 8)
    rewards = np.append(0.3 * rng.random(8), (math.inf, math.inf))

    def compute_cost(is_selected):
        return compute_length(tour, tour.order[is_selected]) + rewards[tour.order[~is_selected]].sum()

    masks = [np.array([True, *mask, True]) for mask in itertools.product((False, True), repeat=8)]
    expected = min(map(compute_cost, masks))
    assert compute_cost(select_profitable_nodes(tour, rewards)) == pytest.approx(expected, abs=1e-5)
