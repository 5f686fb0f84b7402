import pytest

from roundsman.inventory.localization.jump_detector import has_pose_jumped


@pytest.mark.parametrize(
    ("pose", "expected"),
    [((0.3, 0.0, 3.1), False), ((0.4, 0.0, 3.1), True), ((0.0, 0.0, -3.1), False), ((0.0, 0.0, 2.8), True)],
)
def test_jump_requires_change_beyond_motion_plus_tolerance(pose, expected):
    assert has_pose_jumped((0.0, 0.0, 3.1), pose, max_distance=0.1, max_angle=0.1) == expected
