"""A small store in Gazebo, exposed as a ROS 2 robot with an LLRP reader. docs/robot.md has the commands.

Gazebo simulates the physics and the lidar, and Roundsman's RFID model supplies the reads. The only pose
that is published is the wheel odometry, which drifts. Ctrl-C prints the ground truth.
"""

import json
import math
import os
import signal
import subprocess
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import jinja2
import rclpy
from emulated_reader import EmulatedReader
from geometry_msgs.msg import Twist
from rclpy.qos import DurabilityPolicy, QoSProfile, qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions
from ros_messages import create_header, create_laser_scan, create_transform
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import LaserScan
from tf2_msgs.msg import TFMessage

from roundsman.inventory.geometry.transforms import compose_poses
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.episode import Episode
from roundsman.inventory.sim.rfid_reader import ROUND_DURATION
from roundsman.inventory.sim.shapes import is_colliding
from roundsman.inventory.sim.world import step_world
from roundsman.storage.config_loader import read_config_file

EXAMPLE_DIRECTORY = Path(__file__).parent
STORE_SEED = 2_100_000
READER_PORT = 5084
LIDAR_X = 0.15  # m ahead of the axle
CONTACT_MARGIN = 0.006  # m


def render_world_sdf(store):
    walls = [
        ((x1 + x2) / 2, (y1 + y2) / 2, math.atan2(y2 - y1, x2 - x1), math.hypot(x2 - x1, y2 - y1))
        for x1, y1, x2, y2, _, is_opaque in store.shapes.segments
        if is_opaque
    ]
    template = jinja2.Template((EXAMPLE_DIRECTORY / "gazebo_world.sdf").read_text())
    return template.render(
        walls=walls, posts=store.shapes.circles[:, :3], start=store.start_pose, lidar_x=LIDAR_X
    )


class GazeboBridge:
    """Relays messages between Gazebo and ROS, and moves the episode's RFID antennas with the true pose."""

    def __init__(self, episode, relay):
        self.contact_count = 0
        self._episode = episode
        self._relay = relay
        self._reader = EmulatedReader(READER_PORT)
        self._true_pose = self._odometry_pose = episode.store.start_pose

        self.node = rclpy.create_node("gazebo_bridge")
        self._scan_publisher = self.node.create_publisher(LaserScan, "/scan", qos_profile_sensor_data)
        self._tf_publisher = self.node.create_publisher(TFMessage, "/tf", 10)
        self._clock_publisher = self.node.create_publisher(Clock, "/clock", 1)
        latched_qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        static_publisher = self.node.create_publisher(TFMessage, "/tf_static", latched_qos)
        lidar_mount = create_transform(0, "base_link", "laser", (LIDAR_X, 0, 0))
        static_publisher.publish(TFMessage(transforms=[lidar_mount]))
        self.node.create_subscription(Twist, "/cmd_vel", self._on_command, 10)
        threading.Thread(target=self._receive_messages, daemon=True).start()

    @property
    def odometry_error(self):
        """The distance in meters from the odometry's position to the true one."""
        return math.dist(self._odometry_pose[:2], self._true_pose[:2])

    def _on_command(self, twist):
        print(json.dumps([twist.linear.x, twist.angular.z]), file=self._relay.stdin, flush=True)

    def _receive_messages(self):
        handlers = {"scan": self._on_scan, "wheels": self._on_wheel_odometry, "truth": self._on_true_pose}
        for line in self._relay.stdout:
            message = json.loads(line)
            handlers[message.pop("topic")](**message)

    def _on_scan(self, stamp, ranges, geometry):
        self._scan_publisher.publish(create_laser_scan(stamp, ranges, *geometry))

    def _on_wheel_odometry(self, stamp, pose):
        self._odometry_pose = compose_poses(self._episode.store.start_pose, pose)
        self._clock_publisher.publish(Clock(clock=create_header(stamp, "").stamp))
        self._tf_publisher.publish(TFMessage(transforms=[create_transform(stamp, "odom", "base_link", pose)]))

    def _on_true_pose(self, stamp, pose):
        self._true_pose = pose
        if stamp >= self._episode.elapsed_time + ROUND_DURATION:
            self._simulate_inventory_round(pose)

    def _simulate_inventory_round(self, true_pose):
        world = self._episode.world
        world.state["x"], world.state["y"], world.state["yaw"] = true_pose
        step_world(world, 0.0, 0.0, ROUND_DURATION)
        self._reader.queue_reads(self._episode.get_reads())
        self.contact_count += is_colliding(world.shapes, *true_pose[:2], world.limits.radius + CONTACT_MARGIN)


def main():
    robot = read_config_file(EXAMPLE_DIRECTORY / "robot.toml")["robot"]
    episode = Episode(
        ScenarioConfig.model_validate({"store": {"area": 100, "overhangs": False}, "robot": robot}),
        STORE_SEED,
    )
    os.environ["GZ_IP"] = "127.0.0.1"
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as directory:
        world_path = Path(directory) / "store.sdf"
        world_path.write_text(render_world_sdf(episode.store))
        command = ["gz", "sim", "-s", "-r", "--headless-rendering", world_path]
        gazebo = subprocess.Popen(command, start_new_session=True)
        relay = subprocess.Popen(
            ["python", EXAMPLE_DIRECTORY / "gazebo_relay.py"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        try:
            bridge = GazeboBridge(episode, relay)
            with suppress(KeyboardInterrupt):
                while gazebo.poll() is None and relay.poll() is None:
                    rclpy.spin_once(bridge.node, timeout_sec=0.1)
        finally:
            relay.kill()
            os.killpg(gazebo.pid, signal.SIGKILL)
    print(
        f"Read {episode.tags_read} of {episode.tags_total} tags: {episode.read_fraction:.1%} of the readable."
    )
    print(f"Contacts: {bridge.contact_count}.")
    print(f"The odometry ended {bridge.odometry_error:.1f} m from the true position.")


if __name__ == "__main__":
    main()
