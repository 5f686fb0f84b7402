from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from roundsman.inventory.adapters.ros.tf_buffer import STATIC_STAMP, TransformBuffer

VECTORS = st.tuples(*[st.floats(-3, 3)] * 3)


def add_static_transform(buffer, parent, child, position, euler_angles):
    """Add the transform to `buffer`, and return it as a (4, 4) matrix."""
    rotation = Rotation.from_euler("xyz", euler_angles)
    translation = SimpleNamespace(**dict(zip("xyz", position, strict=True)))
    quaternion = SimpleNamespace(**dict(zip("xyzw", rotation.as_quat(), strict=True)))
    buffer.add_transform(parent, child, STATIC_STAMP, translation, quaternion)
    matrix = np.eye(4)
    matrix[:3] = np.column_stack([rotation.as_matrix(), position])
    return matrix


@given(st.lists(st.tuples(VECTORS, VECTORS), min_size=3, max_size=3))
def test_lookup_across_branches_equals_matrix_product(transforms):
    buffer = TransformBuffer()
    b_in_a = add_static_transform(buffer, "a", "b", *transforms[0])
    c_in_b = add_static_transform(buffer, "b", "c", *transforms[1])
    d_in_a = add_static_transform(buffer, "a", "d", *transforms[2])
    assert buffer.lookup_transform("d", "c", 0.0) == pytest.approx(np.linalg.inv(d_in_a) @ b_in_a @ c_in_b)


def test_lookup_of_unconnected_frame_returns_none():
    buffer = TransformBuffer()
    add_static_transform(buffer, "a", "b", (1, 0, 0), (0, 0, 0))
    assert buffer.lookup_transform("a", "other", 0.0) is None
