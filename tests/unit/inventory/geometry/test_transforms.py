import cmath
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from roundsman.inventory.geometry.transforms import (
    compose_poses,
    compute_relative_pose,
    transform_point,
    transform_points,
    wrap_angle,
)

COORDINATES = st.floats(-100, 100)
ANGLES = st.floats(-10, 10)
POSES = st.tuples(COORDINATES, COORDINATES, ANGLES)


@given(POSES, COORDINATES, COORDINATES)
def test_point_transforms_match_complex_arithmetic(pose, x, y):
    point = complex(*pose[:2]) + complex(x, y) * cmath.exp(1j * pose[2])
    expected = pytest.approx((point.real, point.imag), abs=1e-9)
    assert transform_point(pose, x, y) == expected
    assert tuple(transform_points(np.array([[x, y]]), pose)[0]) == expected


@given(POSES, POSES)
def test_relative_pose_inverts_composition(origin, pose):
    assert compute_relative_pose(origin, compose_poses(origin, pose)) == pytest.approx(pose, abs=1e-9)


@given(ANGLES)
def test_wrapped_angle_is_equivalent_and_bounded(angle):
    wrapped = wrap_angle(angle)
    assert abs(wrapped) <= math.pi
    assert cmath.exp(1j * wrapped) == pytest.approx(cmath.exp(1j * angle))
