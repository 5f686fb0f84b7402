import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from support.bag_writer import create_header, create_message, create_scan_message, create_tf_message

from roundsman.inventory.adapters.base import SensorUnavailableError
from roundsman.inventory.adapters.ros.config import ExtraLidarConfig, PointCloudConfig, RosConfig
from roundsman.inventory.adapters.ros.obstacle_sources import ExtraScanSource, PointCloudSource
from roundsman.inventory.adapters.ros.point_cloud import decode_points
from roundsman.inventory.adapters.ros.pose_source import PoseSource
from roundsman.inventory.messages import Scan
from roundsman.inventory.robot import Robot

BASE_HEIGHT = 0.1  # m
CAMERA_POSITION = (0.2, 0.0, 1.0)  # m above the floor
OPTICAL_ROTATION = Rotation.from_euler("xyz", (-math.pi / 2 - 0.5, 0, -math.pi / 2))  # z ahead and down


def create_cloud(stamp, points, dtype="<f4", height=1, names="xyz"):
    """Each point has a leading field, and each row trailing padding."""
    rows = np.pad(np.asarray(points), ((0, 0), (1, 0))).astype(dtype).reshape(height, -1)
    data = np.pad(rows.view(np.uint8), ((0, 0), (0, 3)))
    size = rows.itemsize
    fields = [
        create_message("sensor_msgs/PointField", name, size * (index + 1), {4: 7, 8: 8}[size], 1)
        for index, name in enumerate(names)
    ]
    layout = (height, len(points) // height, fields, dtype[0] == ">", 4 * size, data.shape[1])
    return create_message(
        "sensor_msgs/PointCloud2", create_header(stamp, "camera"), *layout, data.ravel(), False
    )


def create_pose_source():
    """The robot drives along x at 1 m/s, from t = 10 to 10.2."""
    pose_source = PoseSource(RosConfig())
    base = create_tf_message(0, "base_footprint", "base_link", (0, 0, 0))
    base.transforms[0].transform.translation.z = BASE_HEIGHT
    camera = create_tf_message(0, "base_link", "camera", (*CAMERA_POSITION[:2], 0))
    transform = camera.transforms[0].transform
    transform.translation.z = CAMERA_POSITION[2] - BASE_HEIGHT
    transform.rotation = create_message("geometry_msgs/Quaternion", *OPTICAL_ROTATION.as_quat())
    for message in (base, camera):
        pose_source.on_transforms(message, 0, is_static=True)
    for t in (10.0, 10.1, 10.2):
        pose_source.on_transforms(create_tf_message(t, "odom", "base_footprint", (t - 10, 0, 0)), t)
    return pose_source


def create_cloud_source(cloud, robot=Robot(radius=0.3), **settings):
    source = PointCloudSource(PointCloudConfig(topic="/points", **settings), robot, create_pose_source())
    source.on_message(cloud, received_at=1)
    return source


def convert_to_camera_frame(points):
    return OPTICAL_ROTATION.inv().apply(np.asarray(points) - CAMERA_POSITION)


@pytest.mark.parametrize(("dtype", "height"), [("<f4", 1), (">f4", 2), ("<f8", 4)])
def test_cloud_keeps_only_the_height_band_outside_the_robot_and_follows_its_motion(dtype, height):
    obstacles = [(1.0, 0.3, 0.12), (1.5, -0.4, 1.9)]
    floor, tilted_floor, ceiling, mast, distant = (
        (1, 0, 0.04),
        (2.5, 0, 0.09),
        (2, 1, 2.1),
        (0.3, 0, 0.5),
        (4, 0, 1),
    )
    points = convert_to_camera_frame(
        [*obstacles, floor, tilted_floor, ceiling, mast, distant, (math.nan,) * 3]
    )
    source = create_cloud_source(create_cloud(10.0, points, dtype, height))
    assert source.get_points(10.2) == pytest.approx(np.array([(0.8, 0.3), (1.3, -0.4)]), abs=1e-5)


def test_cloud_removes_speckles_and_keeps_the_nearest_point_of_a_cell():
    points = convert_to_camera_frame([(1.04, 0.01, 0.5), (1.01, 0.01, 0.6), (2.01, 0.01, 0.5)])
    source = create_cloud_source(create_cloud(10.0, points), min_points=2)
    assert source.get_points(10.0) == pytest.approx(np.array([(1.01, 0.01)]), abs=1e-5)


def test_decimation_keeps_every_column_of_an_organized_cloud():
    columns = np.tile(np.arange(64), 48)
    points = decode_points(create_cloud(0, np.column_stack([columns] * 3), height=48), max_point_count=768)
    assert points.shape[1] <= 768
    assert set(points[0]) == set(range(64))


def test_repeated_lagging_and_malformed_clouds_are_not_used():
    source = create_cloud_source(create_cloud(9.0, [(0, 0, 1)]))
    source.on_message(create_cloud(9.0, [(0, 0, 1)]), received_at=2)
    assert source.received_at == 1
    with pytest.raises(SensorUnavailableError, match=r"clouds on /points are 1\.2 s behind"):
        source.get_points(10.2)
    truncated = create_cloud(10.0, [(0, 0, 1)] * 2)
    truncated.data = truncated.data[:20]
    for cloud in (truncated, create_cloud(10.0, [(0, 0, 1)], names="xyi")):
        with pytest.raises(SensorUnavailableError, match="cloud on /points is invalid"):
            create_cloud_source(cloud).get_points(10.2)


def test_extra_scan_follows_the_motion_and_a_stopped_lidar_is_a_fault():
    source = ExtraScanSource(
        ExtraLidarConfig(topic="/rear", mount=(-0.2, 0.1, 3.0)), Robot(), create_pose_source()
    )
    source.on_message(create_scan_message(10.1, "rear", Scan([2.0] * 5, -1.0, 0.5, 0.1, 9.0)), 1)
    scan = source.get_scan(10.2)
    assert (scan.x, scan.y, scan.angle_min) == pytest.approx((-0.3, 0.1, 2.0))
    source.on_message(create_scan_message(10.2, "rear", Scan([0.0, math.nan], -1.0, 0.5, 0.1, 9.0)), 2)
    with pytest.raises(SensorUnavailableError, match="/rear has no usable ranges"):
        source.get_scan(10.2)
