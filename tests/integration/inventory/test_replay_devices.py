"""`replay` of a bag from a namespaced robot with two lidars and two readers."""

import csv
import math

import numpy as np
from rosbags.rosbag2 import Writer
from support.bag_writer import TYPESTORE, create_message, create_scan_message, create_tf_message

from roundsman.inventory.mapping.map_io import OCCUPIED, read_map
from roundsman.inventory.messages import Scan
from roundsman.inventory.pipelines.config import RobotRunConfig
from roundsman.inventory.pipelines.replay import replay_bag

ROOM_RADIUS = 3.0  # m
NARROW_SCAN = Scan(np.full(100, ROOM_RADIUS), -0.5, 0.01, 0.1, 10.0)


def test_both_lidars_map_and_both_readers_keep_their_ports(tmp_path):
    with Writer(tmp_path / "bag", version=8) as bag:
        connections = {}
        for stamp in 100 + 0.1 * np.arange(20):
            messages = {
                "/robot1/tf": create_tf_message(stamp, "odom", "base_link", (0, 0, 0)),
                "/robot1/rear/scan": create_scan_message(stamp, "rear", NARROW_SCAN),
                "/robot1/tags": create_message("std_msgs/String", "AAAA,-50,1"),
                "/apriltag/tags": create_message("std_msgs/String", "CCCC"),
                "/robot1/upper_tags": create_message("std_msgs/String", "BBBB,-50,1"),
                "/robot1/scan": create_scan_message(stamp, "base_link", NARROW_SCAN),
            }
            for index, (topic, message) in enumerate(messages.items()):
                if topic not in connections:
                    connections[topic] = bag.add_connection(topic, message.__msgtype__, typestore=TYPESTORE)
                data = TYPESTORE.serialize_cdr(message, message.__msgtype__)
                bag.write(connections[topic], round(stamp * 1e9) + index, data)
    settings = RobotRunConfig(
        robot={},
        sensors={"lidars": [{"topic": "rear/scan", "mount": [0, 0, math.pi]}]},
        reader={"additional": [{"source": "upper_tags", "port_offset": 4}]},
    )
    replay_bag(tmp_path / "bag", settings, tmp_path / "run")

    occupancy_map = read_map(tmp_path / "run/map.yaml")
    wall_x = (
        occupancy_map.origin[0] + occupancy_map.resolution * np.nonzero(occupancy_map.cells == OCCUPIED)[1]
    )
    assert min(np.sum(wall_x > 2.4), np.sum(wall_x < -2.4)) > 20
    with (tmp_path / "run/reads.csv").open() as file:
        assert {(row["epc"], row["antenna"]) for row in csv.DictReader(file)} == {
            ("AAAA", "1"),
            ("BBBB", "5"),
        }
