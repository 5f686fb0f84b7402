import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.reference_simulator import cast_rays
from support.sim_worlds import create_room_world, create_world_with_shapes, sample_shapes

from roundsman.inventory.sim.stores.fixtures import Box
from roundsman.inventory.sim.world import step_world


@given(seed=st.integers(0, 2**32 - 1), beam_count=st.integers(1, 500), field_of_view=st.floats(0.1, math.tau))
def test_noiseless_scan_matches_reference_ray_casting(seed, beam_count, field_of_view):
    rng = np.random.default_rng(seed)
    shapes, walls = sample_shapes(rng)
    position = rng.uniform(-1, 1, 2)
    yaw = rng.uniform(-9, 9)
    lidar = {"beams": beam_count, "field_of_view": field_of_view, "range": 6, "noise": 0, "dropout": 0}
    scan = create_world_with_shapes(shapes, start_pose=(*position, yaw), lidar=lidar).lidar.scan
    expected = cast_rays(walls, position, yaw + scan.angle_min + scan.angle_increment * np.arange(beam_count))
    np.testing.assert_allclose(scan.ranges, np.where(expected > 6, np.inf, expected), atol=1e-3)


def test_range_noise_has_configured_standard_deviation():
    world = create_room_world(obstacles=[Box(2, -9, 3, 9)], lidar={"noise": 0.03})
    forward_ranges = []
    for _ in range(3000):
        step_world(world, 0.0, 0.0, 0.1)
        forward_ranges.append(world.lidar.scan.ranges[180])
    assert np.nanmean(forward_ranges) == pytest.approx(2, abs=0.006)
    assert np.nanstd(forward_ranges) == pytest.approx(0.03, rel=0.1)
