"""Relays Gazebo's topics as JSON lines on standard output, and velocities from standard input to Gazebo.

It runs in Gazebo's own Python, whose version need not be that of ROS.
"""

import json
import math
import sys
import threading

from gz import transport
from gz.msgs import laserscan_pb2, odometry_pb2, twist_pb2

OUTPUT_LOCK = threading.Lock()


def write_message(topic, header, **values):
    line = json.dumps({"topic": topic, "stamp": header.stamp.sec + 1e-9 * header.stamp.nsec} | values)
    with OUTPUT_LOCK:
        print(line, flush=True)


def relay_scan(scan):
    geometry = [scan.angle_min, scan.angle_step, scan.range_min, scan.range_max]
    write_message("scan", scan.header, ranges=list(scan.ranges), geometry=geometry)


def relay_pose(topic, odometry):
    position, orientation = odometry.pose.position, odometry.pose.orientation
    yaw = 2 * math.atan2(orientation.z, orientation.w)
    write_message(topic, odometry.header, pose=[position.x, position.y, yaw])


def main():
    node = transport.Node()
    publisher = node.advertise("/cmd_vel", twist_pb2.Twist)
    node.subscribe(laserscan_pb2.LaserScan, "/scan", relay_scan)
    node.subscribe(odometry_pb2.Odometry, "/wheels", lambda odometry: relay_pose("wheels", odometry))
    node.subscribe(odometry_pb2.Odometry, "/truth", lambda odometry: relay_pose("truth", odometry))
    for line in sys.stdin:
        linear, angular = json.loads(line)
        publisher.publish(twist_pb2.Twist(linear={"x": linear}, angular={"z": angular}))


if __name__ == "__main__":
    main()
