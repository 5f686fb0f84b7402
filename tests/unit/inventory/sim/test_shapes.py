import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from support.reference_simulator import compute_wall_distance
from support.shaped_robots import create_outline, sample_robot
from support.sim_worlds import sample_shapes

from roundsman.inventory.sim.shapes import Shapes, compute_obstacle_loss, is_colliding, is_footprint_colliding


@given(seed=st.integers(0, 2**32 - 1))
def test_collision_starts_at_reference_wall_distance(seed):
    rng = np.random.default_rng(seed)
    shapes, walls = sample_shapes(rng)
    position = rng.uniform(-1, 1, 2)
    distance = compute_wall_distance(walls, position)
    assert is_colliding(shapes, *position, distance + 1e-4)
    assert not is_colliding(shapes, *position, distance - 1e-4)


def test_circle_loss_is_proportional_to_chord_length():
    loss_per_meter = 5.0
    shapes = Shapes(np.empty((0, 6)), np.array([[2.0, 0.6, 1.0, loss_per_meter, 1.0]]))
    loss = compute_obstacle_loss(shapes, np.empty(0, np.int64), 0.0, 0.0, 9.0, 0.0)
    assert loss == pytest.approx(loss_per_meter * 1.6)


def test_footprint_collision_matches_shapely():
    rng = np.random.default_rng(0)
    collision_count = 0
    for _ in range(30):
        robot = sample_robot(rng)
        starts = rng.uniform(-2, 2, (4, 2))
        ends = starts + rng.normal(0, 1, (4, 2)) * rng.choice(
            [0.05, 2.0], (4, 1)
        )  # some fit inside the robot
        circle = (*rng.uniform(-2, 2, 2), rng.uniform(0.02, 1.0))
        shapes = Shapes(np.hstack([starts, ends, np.ones((4, 2))]), np.array([[*circle, 1.0, 1.0]]))
        lines = shapely.multilinestrings(np.stack([starts, ends], axis=1))
        footprint = robot.limits.footprint
        for pose in map(tuple, rng.uniform((-2, -2, -4), (2, 2, 4), (40, 3)).tolist()):
            outline = create_outline(robot, pose)
            expected = outline.intersects(lines) or outline.distance(shapely.Point(circle[:2])) < circle[2]
            assert is_footprint_colliding(shapes, footprint, pose) == expected
            collision_count += expected
    assert 300 < collision_count < 900
