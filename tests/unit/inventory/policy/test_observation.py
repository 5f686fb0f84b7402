import math

import numpy as np
import pytest
from support.mapping import ROBOT, build_mapper, simulate_scan
from support.reference_simulator import create_box_walls

from roundsman.inventory.policy.observation import (
    BLOCK_SIZES,
    OBSERVATION_RESOLUTION,
    SECTOR_COUNT,
    allocate_observation,
    encode_observation,
)


@pytest.mark.parametrize("yaw", [0.0, 1.0, -2.5])
def test_obstacle_on_left_is_encoded_on_left_at_any_yaw(yaw):
    x, y = 2.5 * math.cos(yaw + math.pi / 2), 2.5 * math.sin(yaw + math.pi / 2)
    walls = create_box_walls(x - 0.2, y - 0.2, x + 0.2, y + 0.2)
    pose = (0.0, 0.0, yaw)
    maps = build_mapper(walls, [pose], OBSERVATION_RESOLUTION, block_sizes=BLOCK_SIZES).maps
    observation = allocate_observation(1)
    encode_observation(observation, 0, maps, pose, simulate_scan(walls, pose), ROBOT.limits, (0.0, 0.0), 0)
    expected_pixel = (7.5 + 2.3 / 0.4, 7.5)  # the near surface is 2.3 m away, and a pixel is 0.4 m
    for view in (observation.occupancy[0, 1], observation.radio[0, 1]):
        assert np.argwhere(view).mean(axis=0) == pytest.approx(expected_pixel, abs=1)
    assert abs(observation.sensors[0, :SECTOR_COUNT].argmax() - SECTOR_COUNT // 4) <= 1
