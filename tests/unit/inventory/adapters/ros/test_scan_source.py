import math

import pytest
from support.bag_writer import create_scan_message, create_tf_message

from roundsman.inventory.adapters.base import SensorUnavailableError
from roundsman.inventory.adapters.ros.config import HardwareConfig
from roundsman.inventory.adapters.ros.pose_source import PoseSource
from roundsman.inventory.adapters.ros.scan_source import ScanSource
from roundsman.inventory.messages import Scan

SCAN = Scan(ranges=[0.0] + [2.0] * 99, angle_min=-1.0, angle_increment=0.02, range_min=0.1, range_max=9.0)


def create_sources(**tables):
    settings = HardwareConfig.model_validate({"robot": {}} | tables)
    pose_source = PoseSource(settings.ros)
    return pose_source, ScanSource("/scan", settings.lidar, settings.robot, pose_source)


def test_pose_is_taken_mid_sweep_across_the_yaw_wrap_and_extrapolated():
    pose_source, scan_source = create_sources()
    pose_source.on_transforms(create_tf_message(10.0, "odom", "base_link", (1.0, 0.0, 3.1)), 0)
    pose_source.on_transforms(create_tf_message(10.1, "odom", "base_link", (1.1, 0.0, -3.1)), 0)
    scan_source.on_scan(create_scan_message(10.0, "base_link", SCAN, time_increment=0.001), 0)
    x, _, yaw = scan_source.get_reading().pose
    assert (x, abs(yaw)) == pytest.approx((1.05, math.pi))
    scan_source.on_scan(create_scan_message(10.15, "base_link", SCAN), 0)
    assert scan_source.get_reading().pose[0] == pytest.approx(1.15)


def test_silent_localizer_is_not_a_fault():
    pose_source, scan_source = create_sources()
    pose_source.on_transforms(create_tf_message(0, "map", "odom", (5.0, 0.0, 0.0)), 0)
    pose_source.on_transforms(create_tf_message(60, "odom", "base_link", (1.0, 0.0, 0.0)), 60)
    scan_source.on_scan(create_scan_message(60, "base_link", SCAN), 60)
    assert scan_source.get_reading().pose == pytest.approx((6.0, 0.0, 0.0))


def test_repeated_scan_is_not_fresh():
    _, scan_source = create_sources()
    message = create_scan_message(6.0, "base_link", SCAN)
    assert scan_source.on_scan(message, received_at=1)
    assert not scan_source.on_scan(message, received_at=2)
    assert scan_source.received_at == 1


def test_scan_that_lags_the_odometry_is_a_fault():
    pose_source, scan_source = create_sources()
    pose_source.on_transforms(create_tf_message(7.0, "odom", "base_link", (0, 0, 0)), 1)
    scan_source.on_scan(create_scan_message(6.0, "base_link", SCAN), 1)
    with pytest.raises(SensorUnavailableError, match=r"scans on /scan are 1\.0 s behind"):
        scan_source.get_reading()


@pytest.mark.parametrize("is_mount_configured", [False, True])
def test_upside_down_lidar_sweeps_in_the_opposite_direction(is_mount_configured):
    mount = (0.2, 0.0, 0.5)
    lidar_table = {"mount": mount, "upside_down": True} if is_mount_configured else {}
    pose_source, scan_source = create_sources(lidar=lidar_table)
    pose_source.on_transforms(create_tf_message(0, "/odom", "/base_link", (0, 0, 0)), 0)
    if not is_mount_configured:
        message = create_tf_message(0, "base_link", "laser", mount, roll=math.pi)
        pose_source.on_transforms(message, 0, is_static=True)
    scan_source.on_scan(create_scan_message(0, "laser", SCAN), 0)
    scan = scan_source.get_reading().scan
    assert (scan.angle_min, scan.angle_increment, scan.x) == pytest.approx((1.5, -0.02, 0.2))


def test_congested_link_shows_as_excess_latency():
    _, scan_source = create_sources()
    latencies = []
    for stamp, received_at in ((100.0, 5.0), (100.1, 5.1), (100.2, 6.7), (100.3, 6.8), (102.0, 7.0)):
        scan_source.on_scan(create_scan_message(stamp, "base_link", SCAN), received_at)
        latencies.append(scan_source.excess_latency)
    assert latencies == pytest.approx([0, 0, 1.5, 1.5, 0], abs=0.02)
