"""Writes a simulated count as a ROS 2 bag."""

import math

import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore
from scipy.spatial.transform import Rotation

from roundsman.inventory.geometry.transforms import compose_poses, invert_pose
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.pipelines.simulation_setup import create_simulation

START_STAMP = 1_800_000_000  # s
LOCALIZER_START_TIME = 7  # s
LIDAR_YAW = math.pi
TYPESTORE = get_typestore(Stores.ROS2_JAZZY)


def create_message(type_name, *fields, **named_fields):
    """`type_name` is such as "std_msgs/String"."""
    return TYPESTORE.types[type_name.replace("/", "/msg/")](*fields, **named_fields)


def create_header(stamp, frame):
    time = create_message("builtin_interfaces/Time", *divmod(round(stamp * 1e9), 10**9))
    return create_message("std_msgs/Header", time, frame)


def create_tf_message(stamp, parent, child, pose, roll=0.0):
    """`pose` is x, y and yaw of `child` in `parent`."""
    x, y, yaw = pose
    translation = create_message("geometry_msgs/Vector3", x, y, 0.0)
    quaternion = Rotation.from_euler("xyz", (roll, 0.0, yaw)).as_quat().tolist()
    rotation = create_message("geometry_msgs/Quaternion", *quaternion)
    transform = create_message("geometry_msgs/Transform", translation, rotation)
    stamped = create_message("geometry_msgs/TransformStamped", create_header(stamp, parent), child, transform)
    return create_message("tf2_msgs/TFMessage", [stamped])


def create_scan_message(stamp, frame, scan, time_increment=0.0):
    """`scan` is a `Scan` whose angles are in `frame`."""
    return create_message(
        "sensor_msgs/LaserScan",
        header=create_header(stamp, frame),
        angle_min=scan.angle_min,
        angle_max=0.0,
        angle_increment=scan.angle_increment,
        time_increment=time_increment,
        scan_time=0.1,
        range_min=scan.range_min,
        range_max=scan.range_max,
        ranges=np.asarray(scan.ranges, np.float32),
        intensities=np.empty(0, np.float32),
    )


def write_simulated_bag(path, scenario, duration, storage=StoragePlugin.MCAP):
    """Record up to `duration` seconds, and return the reads as (stamp, EPC, RSSI, antenna) rows.

    The lidar faces backwards, and the localizer first publishes at `LOCALIZER_START_TIME`.
    """
    settings = SimulationConfig.model_validate(scenario)
    episode, _, steps = create_simulation(settings, settings.run.seed, duration)
    start_pose = episode.store.start_pose
    connections = {}
    read_rows = []
    with Writer(path, version=8, storage_plugin=storage) as bag:

        def write_message(topic, received_at, message):
            type_name = message.__msgtype__
            if topic not in connections:
                connections[topic] = bag.add_connection(topic, type_name, typestore=TYPESTORE)
            bag.write(
                connections[topic], round(received_at * 1e9), TYPESTORE.serialize_cdr(message, type_name)
            )

        for step in steps:
            stamp = START_STAMP + step.t
            odometry_pose = compose_poses(invert_pose(start_pose), step.pose)
            write_message("/tf", stamp, create_tf_message(stamp, "odom", "base_link", odometry_pose))
            if step.t == LOCALIZER_START_TIME:
                write_message("/tf", stamp, create_tf_message(stamp, "map", "odom", start_pose))
                lidar_mount = create_tf_message(0, "base_link", "laser", (0.0, 0.0, LIDAR_YAW))
                write_message("/tf_static", stamp, lidar_mount)
            tag_lines = "\n".join(f"{read.epc},{read.rssi}" for read in step.reads)
            write_message("/tags", stamp + 1e-3, create_message("std_msgs/String", tag_lines))
            scan = episode.world.lidar.scan
            scan = scan._replace(angle_min=scan.angle_min - LIDAR_YAW)
            write_message("/lidar", stamp + 2e-3, create_scan_message(stamp, "laser", scan))
            read_rows += [(stamp, *read) for read in step.reads]
    return read_rows
