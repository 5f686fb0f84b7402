import math

import pytest
from support.bag_writer import create_tf_message

from roundsman.inventory.adapters.ros.config import RosConfig
from roundsman.inventory.adapters.ros.pose_source import PoseSource
from roundsman.inventory.robot import Antenna, Robot


def add_odometry(source, t, x, y=0.0, yaw=0.0):
    source.on_transforms(create_tf_message(t, "odom", "base_link", (x, y, yaw)), received_at=t)


def add_localization(source, t, x, y=0.0, yaw=0.0):
    source.on_transforms(create_tf_message(t, "map", "odom", (x, y, yaw)), received_at=t)


def test_late_localizer_moves_the_pose_only_by_its_later_corrections():
    source = PoseSource(RosConfig())
    add_odometry(source, 0, x=0.0)
    source.fix_run_frame()
    localizer_offsets = {2: 5.0, 4: 5.2}
    positions = []
    for t in range(1, 6):
        if t in localizer_offsets:
            add_localization(source, t, x=localizer_offsets[t])
        add_odometry(source, t, x=t)
        positions.append(source.lookup_pose(t)[0])
    assert positions == pytest.approx([1, 2, 3, 4.2, 5.2])
    assert source.get_odometry_times() == (5, 5)
    assert (source.reference_frame, source.locate_map_frame((0.0, 0.0, 0.0))) == ("map", (5.0, 0.0, 0.0))


def test_odometry_reset_does_not_move_the_pose():
    source = PoseSource(RosConfig())
    add_odometry(source, 0, x=4.0, y=1.0, yaw=math.pi / 2)
    source.fix_run_frame()
    add_odometry(source, 20, x=0.0)
    add_odometry(source, 21, x=0.5)
    assert source.lookup_pose(21) == pytest.approx((4.0, 1.5, math.pi / 2))


def test_repeated_odometry_is_not_fresh_even_with_a_fresh_localizer():
    source = PoseSource(RosConfig())
    for received_at in (1, 2):
        source.on_transforms(create_tf_message(7.0, "odom", "base_link", (0, 0, 0)), received_at)
        source.on_transforms(create_tf_message(7.0 + received_at, "map", "odom", (0, 0, 0)), received_at)
    assert source.get_odometry_times().received_at == 1


@pytest.mark.parametrize(
    ("is_localized_at_start", "is_localized_at_resume"), [(False, True), (True, False), (True, True)]
)
def test_resumed_run_keeps_its_frame_with_or_without_a_localizer(
    is_localized_at_start, is_localized_at_resume
):
    correction = (5.0, 2.0, 1.0)

    def start_source(is_localized, saved_anchors):
        source = PoseSource(RosConfig())
        add_odometry(source, 0, x=1.0)
        if is_localized:
            add_localization(source, 0, *correction)
        source.fix_run_frame(saved_anchors)
        return source

    original = start_source(is_localized_at_start, None)
    add_localization(original, 0, *correction)
    original_pose = original.lookup_pose(0)
    resumed = start_source(is_localized_at_resume, original.get_frame_anchors())
    assert resumed.lookup_pose(0) == pytest.approx(original_pose)
    assert resumed.run_frame == original.run_frame


def test_antenna_that_names_a_frame_takes_its_pose_from_the_tree():
    source = PoseSource(RosConfig())
    source.on_transforms(create_tf_message(0, "base_link", "left", (0.1, 0.15, 1.571)), 0, is_static=True)
    robot = Robot(antennas=[Antenna(frame="left", beamwidth=1.17), Antenna(y=-0.2)])
    resolved, unchanged = source.resolve_antenna_frames(robot).antennas
    assert (resolved.x, resolved.y, resolved.yaw) == (0.1, 0.15, 1.571)
    assert unchanged == robot.antennas[1]


@pytest.mark.parametrize(
    ("frame", "has_localizer", "expected_x"), [(None, True, 0.0), (None, False, -0.5), ("odom", True, -0.5)]
)
def test_maps_overlay_the_robot_in_a_drifting_frame_and_stay_fixed_in_a_localizers(
    frame, has_localizer, expected_x
):
    pose_source = PoseSource(RosConfig(frame=frame))
    pose_source.on_transforms(create_tf_message(1, "odom", "base_link", (1.0, 0.0, 0.0)), 0)
    if has_localizer:
        pose_source.on_transforms(create_tf_message(1, "map", "odom", (5.0, 0.0, 0.0)), 0)
    pose_source.fix_run_frame()
    assert pose_source.locate_map_frame((0.5, 0.0, 0.0)) == pytest.approx((expected_x, 0.0, 0.0))


def test_antenna_frame_gives_the_height_above_the_floor_and_the_pitch():
    source = PoseSource(RosConfig())
    base = create_tf_message(0, "base_footprint", "base_link", (0, 0, 0))
    base.transforms[0].transform.translation.z = 0.1
    mast = create_tf_message(0, "base_link", "mast", (0, 0, 0), roll=-0.3)  # tilts the left side down
    mast.transforms[0].transform.translation.z = 1.5
    for message in (base, mast, create_tf_message(0, "mast", "left", (0, 0, math.pi / 2))):
        source.on_transforms(message, 0, is_static=True)
    [antenna] = source.resolve_antenna_frames(Robot(antennas=[Antenna(frame="left")])).antennas
    assert (antenna.z, antenna.yaw, antenna.pitch) == (1.6, 1.571, 0.3)
