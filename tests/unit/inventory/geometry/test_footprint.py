import math

import numpy as np
import pytest
import shapely
from support.shaped_robots import CENTERED, OFF_CENTER, create_outline, sample_robot

from roundsman.inventory import Robot, Scan
from roundsman.inventory.geometry.footprint import compute_signed_distance
from roundsman.inventory.messages import mask_self_hits


def test_signed_distance_matches_shapely():
    rng = np.random.default_rng(0)
    for _ in range(20):
        robot = sample_robot(rng)
        footprint, outline = robot.limits.footprint, create_outline(robot, (0, 0, 0))
        for point in shapely.points(rng.uniform(-1, 1, (20, 2))):
            expected = outline.exterior.distance(point) * (-1 if outline.contains(point) else 1)
            assert compute_signed_distance(footprint, point.x, point.y) == pytest.approx(expected)


@pytest.mark.parametrize("corners", [OFF_CENTER, OFF_CENTER[::-1], [*OFF_CENTER, OFF_CENTER[0]]])
def test_footprint_may_be_clockwise_or_closed(corners):
    robot = Robot(footprint=corners)
    assert robot.radius == pytest.approx(math.hypot(0.65, 0.275))
    assert robot.half_width == 0.275
    assert compute_signed_distance(robot.limits.footprint, 0.0, 0.0) == pytest.approx(-0.25)


@pytest.mark.parametrize(
    ("corners", "message"),
    [
        (CENTERED[:2], "at least 3"),
        ([(1, 1), (-1, -1), (1, -1), (-1, 1)], "crosses itself"),
        ([(0, 0), (0, 0), (0, 0)], "no area"),
        ([(0, 0), (0.9, 0), (0.9, 0.5), (0, 0.5)], "turning point"),
        (np.multiply(CENTERED, 1000).tolist(), "in meters"),
        ([(math.nan, 0), *CENTERED], "finite"),
    ],
)
def test_invalid_footprint_is_rejected(corners, message):
    with pytest.raises(ValueError, match=message):
        Robot(footprint=corners)


def test_only_returns_inside_polygon_are_self_hits():
    scan = Scan(np.array([0.6, 0.3, 0.3, 0.2]), 0.0, math.pi / 2, 0.05, 8.0)
    mask_self_hits(scan, Robot(footprint=OFF_CENTER).limits.footprint)
    assert scan.ranges.tolist() == [-math.inf, 0.3, 0.3, -math.inf]
