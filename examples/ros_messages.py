"""Builds ROS messages from poses and scans. Stamps are in seconds."""

import math

from builtin_interfaces.msg import Time
from geometry_msgs.msg import Quaternion, TransformStamped
from nav_msgs.msg import Odometry
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import LaserScan
from std_msgs.msg import Header


def create_header(stamp, frame):
    seconds, nanoseconds = divmod(round(stamp * 1e9), 10**9)
    return Header(stamp=Time(sec=seconds, nanosec=nanoseconds), frame_id=frame)


def create_quaternion(yaw, is_upside_down=False):
    roll = math.pi if is_upside_down else 0.0
    x, y, z, w = Rotation.from_euler("xyz", (roll, 0.0, yaw)).as_quat().tolist()
    return Quaternion(x=x, y=y, z=z, w=w)


def create_transform(stamp, parent, child, pose, is_upside_down=False, z=0.0):
    """Return an element of a `TFMessage`. `pose` is x, y and yaw of `child` in `parent`."""
    x, y, yaw = map(float, pose)
    message = TransformStamped(header=create_header(stamp, parent), child_frame_id=child)
    message.transform.translation.x = x
    message.transform.translation.y = y
    message.transform.translation.z = z
    message.transform.rotation = create_quaternion(yaw, is_upside_down)
    return message


def create_odometry(stamp, pose):
    x, y, yaw = map(float, pose)
    message = Odometry(header=create_header(stamp, "odom"), child_frame_id="base_link")
    message.pose.pose.position.x = x
    message.pose.pose.position.y = y
    message.pose.pose.orientation = create_quaternion(yaw)
    return message


def create_laser_scan(stamp, ranges, angle_min, angle_increment, range_min, range_max):
    return LaserScan(
        header=create_header(stamp, "laser"),
        ranges=list(ranges),
        angle_min=angle_min,
        angle_max=angle_min + angle_increment * (len(ranges) - 1),
        angle_increment=angle_increment,
        range_min=range_min,
        range_max=range_max,
    )
