"""The optional topics of simulated_robot.py, and its view of a drive's status topics and services.

Its faults are rear_scans and clouds (no messages), emergency_stop, bumper, and low_battery.
"""

import math
from array import array

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from nav_msgs.msg import OccupancyGrid, Path
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from ros_messages import create_header, create_laser_scan
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import BatteryState, LaserScan, PointCloud2
from sensor_msgs.msg import PointField as Field
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

NAMESPACE = "/robot1"
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
CLOUD_FIELDS = [
    Field(name=name, offset=4 * "xyz".index(name), datatype=Field.FLOAT32, count=1) for name in "xyz"
]
FLOOR_POINTS = [(x, y, 0.0) for x in (0.4, 0.6, 0.8) for y in (-0.2, 0.0, 0.2)]
MASK_ORIGIN = (40.0, 40.0)  # m; outside the store


class RobotEquipment:
    def __init__(self, node, episode):
        self._episode = episode
        self._clock_publisher = node.create_publisher(Clock, "/clock", 1)
        self._scan_publisher = node.create_publisher(LaserScan, "rear/scan", qos_profile_sensor_data)
        self._cloud_publisher = node.create_publisher(PointCloud2, "points", qos_profile_sensor_data)
        self._bumper_publisher = node.create_publisher(Bool, "bumper", qos_profile_sensor_data)
        self._battery_publisher = node.create_publisher(
            BatteryState, "battery_state", qos_profile_sensor_data
        )
        self._stop_publisher = node.create_publisher(Bool, "emergency_stop", LATCHED_QOS)
        self._is_stop_pressed = False
        mask = OccupancyGrid(header=create_header(0, "odom"), data=[100] * 4)
        mask.info.resolution, mask.info.width, mask.info.height = 0.5, 2, 2
        mask.info.origin.position.x, mask.info.origin.position.y = MASK_ORIGIN
        node.create_publisher(OccupancyGrid, "keepout_filter_mask", LATCHED_QOS).publish(mask)

        self._messages = {}
        self._diagnostics = {}
        node.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)
        for name, message_type in (
            ("path", Path),
            ("coverage", OccupancyGrid),
            ("tag_positions", PointCloud2),
        ):
            node.create_subscription(
                message_type,
                f"roundsman/{name}",
                lambda message, name=name: self._messages.update({name: message}),
                LATCHED_QOS,
            )
        self._clients = {
            name: node.create_client(Trigger, f"roundsman/{name}") for name in ("pause", "resume", "stop")
        }
        self._call = None

    def publish_sensors(self, stamp, faults):
        header = create_header(stamp, "base_link")
        self._clock_publisher.publish(Clock(clock=header.stamp))
        scan = self._episode.world.lidar.scan
        if "rear_scans" not in faults:  # the rear half of the circle, from a lidar that faces backwards
            ranges = np.roll(scan.ranges, len(scan.ranges) // 4)[: len(scan.ranges) // 2]
            angle_min = scan.angle_min - len(scan.ranges) // 4 * scan.angle_increment + math.pi
            self._scan_publisher.publish(create_laser_scan(stamp, ranges, angle_min, *scan[2:5]))
        if "clouds" not in faults:
            data = np.array(FLOOR_POINTS, "<f4").tobytes()
            cloud = PointCloud2(header=header, height=1, width=len(FLOOR_POINTS), fields=CLOUD_FIELDS)
            cloud.point_step, cloud.row_step, cloud.data = 12, len(data), array("B", data)
            self._cloud_publisher.publish(cloud)
        self._bumper_publisher.publish(Bool(data="bumper" in faults))
        if self._is_stop_pressed != ("emergency_stop" in faults):
            self._is_stop_pressed = not self._is_stop_pressed
            self._stop_publisher.publish(Bool(data=self._is_stop_pressed))
        status = BatteryState.POWER_SUPPLY_STATUS_DISCHARGING
        charge = 0.1 if "low_battery" in faults else 0.95
        self._battery_publisher.publish(BatteryState(percentage=charge, power_supply_status=status))

    def call_service(self, name):
        self._call = self._clients[name].call_async(Trigger.Request())

    def _on_diagnostics(self, message):
        self._diagnostics = {status.name: [ord(status.level), status.message] for status in message.status}

    def get_state(self):
        response = self._call and self._call.result()
        path, coverage, tags = map(self._messages.get, ("path", "coverage", "tag_positions"))
        return {
            "diagnostics": self._diagnostics,
            "has_services": all(client.service_is_ready() for client in self._clients.values()),
            "response": response and [response.success, response.message],
            "path": path and [(pose.pose.position.x, pose.pose.position.y) for pose in path.poses],
            "covered_count": coverage and coverage.data.count(100),
            "tags": tags and {"frame": tags.header.frame_id, "count": tags.width},
        }
