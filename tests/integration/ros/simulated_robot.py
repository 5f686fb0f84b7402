"""A simulated robot on real ROS topics, with an LLRP reader. It executes its last command indefinitely.

Its one argument is a JSON object: the `scenario`, its `seed`, and these flags:
    tf         Publish on /tf, with a localizer and an upside-down lidar, and not on /odom.
    stamped    Subscribe to TwistStamped, and not to Twist.
    real_time  Use wall-clock stamps. Otherwise each command to move starts the next step at once.
    equipped   Run in the namespace /robot1, with /clock and the topics of robot_equipment.py.
Each line on standard input toggles a fault (scans, odometry, delay, reader, antenna, or one of the
equipment), calls a service of the drive (call_pause, call_resume or call_stop), or is empty.
The response is the robot's state, as a line of JSON.
"""

import json
import math
import select
import sys
import time

import rclpy
from emulated_reader import PORTS, EmulatedReader
from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import OccupancyGrid, Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from robot_equipment import NAMESPACE, RobotEquipment
from ros_messages import create_laser_scan, create_odometry, create_transform
from sensor_msgs.msg import LaserScan
from std_msgs.msg import String
from tf2_msgs.msg import TFMessage

from roundsman.inventory.geometry.transforms import compose_poses, invert_pose
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.episode import Episode
from roundsman.inventory.sim.world import get_reported_pose, get_true_pose, step_world

STEP_DURATION = 0.1  # s
READER_DELAY = 0.006  # s for the reader's thread to send a step's reads
LIDAR_YAW = 2.0  # rad, with `tf`
LOCALIZER_UPDATE_DISTANCE = 0.3  # m; as in AMCL, the localizer publishes only after movement
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


class SimulatedRobot:
    def __init__(self, scenario, seed, tf, stamped, real_time, equipped):
        self._scenario = ScenarioConfig.model_validate(scenario)
        self._uses_tf = tf
        self._is_real_time = real_time
        self._episode = Episode(self._scenario, seed)
        self._reader = EmulatedReader()
        self._start_pose = self._episode.store.start_pose
        self._last_localized_pose = self._start_pose
        self._faults = set()
        self._velocity = (0.0, 0.0)
        self._command_count = 0
        self._map = None
        self._stamp = 0.0
        self._stopped_at = None
        self._published_at = 0.0
        self._reported_counts = []  # monotonic time and the reader's total, after each step

        self._node = rclpy.create_node("simulated_robot", namespace=NAMESPACE if equipped else None)
        self._equipment = RobotEquipment(self._node, self._episode) if equipped else None
        self._scan_publisher = self._node.create_publisher(LaserScan, "scan", qos_profile_sensor_data)
        self._tag_publisher = self._node.create_publisher(String, "tags", 100)
        if tf:
            self._pose_publisher = self._node.create_publisher(TFMessage, "tf", 10)
            self._publish_mounts()
        else:
            self._pose_publisher = self._node.create_publisher(Odometry, "odom", 10)
        self._node.create_subscription(TwistStamped if stamped else Twist, "cmd_vel", self._on_command, 10)
        self._node.create_subscription(OccupancyGrid, "roundsman/map", self._on_map, LATCHED_QOS)

    def _publish_mounts(self):
        lidar = self._scenario.lidar
        lidar_pose = (lidar.x, lidar.y, LIDAR_YAW)
        transforms = [create_transform(0, "base_link", "laser", lidar_pose, is_upside_down=True)]
        for index, antenna in enumerate(self._scenario.robot.antennas):
            pose = (antenna.x, antenna.y, antenna.yaw)
            transforms.append(create_transform(0, "base_link", f"antenna{index}", pose, z=antenna.z))
        publisher = self._node.create_publisher(TFMessage, "tf_static", LATCHED_QOS)
        publisher.publish(TFMessage(transforms=transforms))

    def _on_command(self, message):
        twist = getattr(message, "twist", message)
        self._velocity = (twist.linear.x, twist.angular.z)
        self._command_count += 1
        if any(self._velocity):
            self._stopped_at = None
        elif self._stopped_at is None:
            self._stopped_at = time.monotonic()

    def _on_map(self, grid):
        self._map = grid

    def run(self):
        """Step until standard input closes."""
        while True:
            self._step()
            previous_command_count = self._command_count
            while time.monotonic() < self._published_at + STEP_DURATION:
                rclpy.spin_once(self._node, timeout_sec=0.004)
                if select.select([sys.stdin], [], [], 0)[0]:
                    line = sys.stdin.readline()
                    if not line:
                        return
                    self._toggle_faults(line.split())
                    print(json.dumps(self._get_state()), flush=True)
                has_motion_command = self._command_count > previous_command_count and any(self._velocity)
                if has_motion_command and not self._is_real_time:
                    time.sleep(READER_DELAY)
                    break

    def _step(self):
        step_world(self._episode.world, *self._velocity, STEP_DURATION)
        if not self._is_real_time:
            self._stamp = self._episode.elapsed_time
        elif "delay" in self._faults:
            self._stamp += 0.001
        else:
            self._stamp = time.time()
        self._publish_pose()
        if self._equipment:
            self._equipment.publish_sensors(self._stamp, self._faults)
        if "scans" not in self._faults:
            self._publish_scan()
        self._publish_reads()
        self._published_at = time.monotonic()

    def _publish_pose(self):
        pose = get_reported_pose(self._episode.world)
        odometry_pose = compose_poses(invert_pose(self._start_pose), pose)
        if "odometry" not in self._faults:
            if self._uses_tf:
                self._publish_transform("odom", "base_link", odometry_pose)
            else:
                self._pose_publisher.publish(create_odometry(self._stamp, odometry_pose))
        if self._uses_tf and math.dist(pose[:2], self._last_localized_pose[:2]) > LOCALIZER_UPDATE_DISTANCE:
            self._last_localized_pose = pose
            self._publish_transform("map", "odom", self._start_pose)

    def _publish_transform(self, parent, child, pose):
        self._pose_publisher.publish(
            TFMessage(transforms=[create_transform(self._stamp, parent, child, pose)])
        )

    def _publish_scan(self):
        scan = self._episode.world.lidar.scan
        if self._uses_tf:
            scan = scan._replace(angle_min=LIDAR_YAW - scan.angle_min, angle_increment=-scan.angle_increment)
        message = create_laser_scan(
            self._stamp, scan.ranges, scan.angle_min, scan.angle_increment, scan.range_min, scan.range_max
        )
        if self._equipment:  # a sweep, however short, makes the drive estimate its timing first
            message.time_increment = 1e-6
        self._scan_publisher.publish(message)

    def _publish_reads(self):
        reads = self._episode.get_reads()
        if self._equipment:  # the second antenna is on the first port of a second reader
            self._reader.queue_reads([read for read in reads if read.antenna == 1])
            reads = [read._replace(antenna=1) for read in reads if read.antenna == 2]
        else:
            self._reader.queue_reads(reads)
        self._tag_publisher.publish(
            String(data="\n".join(f"{epc},{rssi},{port}" for epc, rssi, port in reads))
        )
        self._reported_counts.append((time.monotonic(), self._reader.reported_count))

    def _toggle_faults(self, faults):
        if faults and faults[0].startswith("call_"):
            self._equipment.call_service(faults[0].removeprefix("call_"))
            return
        self._faults ^= set(faults)
        self._reader.is_unresponsive = "reader" in self._faults
        self._reader.set_connected_ports(() if "antenna" in self._faults else PORTS)

    def _get_state(self):
        now = time.monotonic()
        earlier_counts = (
            count for step_time, count in reversed(self._reported_counts) if step_time < now - 1
        )
        return {
            "now": now,
            "published_at": self._published_at,
            "stopped_at": self._stopped_at,
            "velocity": self._velocity,
            "command_count": self._command_count,
            "collision_count": self._episode.collisions,
            "distance_from_start": math.dist(get_true_pose(self._episode.world)[:2], self._start_pose[:2]),
            "reported_count_one_second_ago": next(earlier_counts, 0),
            "reader_port": self._reader.port,
            "map": self._map and self._describe_map(),
            "readable_tag_count": self._episode.tags_readable,
            "stamp": self._stamp,
            "position": get_true_pose(self._episode.world)[:2],
        } | (self._equipment.get_state() if self._equipment else {})

    def _describe_map(self):
        cells = self._map.data
        return {
            "frame": self._map.header.frame_id,
            "occupied_count": cells.count(100),
            "free_count": cells.count(0),
        }


if __name__ == "__main__":
    rclpy.init()
    SimulatedRobot(**json.loads(sys.argv[1])).run()
