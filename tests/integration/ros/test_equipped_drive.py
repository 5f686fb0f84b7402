"""One drive of a robot with every optional topic, in a namespace and on simulated time, with a real rclpy."""

import csv
import json
import math
import urllib.request

from support.ros_fixture import RosFixture

SIDE_ANTENNAS = [{"y": side * 0.15, "yaw": side * math.pi / 2, "beamwidth": 1.17} for side in (1, -1)]
SCENARIO = {"store": {"area": 120, "overhangs": False}, "robot": {"antennas": SIDE_ANTENNAS}}
ROS_ARGUMENTS = ["--ros-args", "-r", "__ns:=/robot1", "-r", "scan2:=rear/scan", "-p", "use_sim_time:=true"]
COUNT_STATUS = "robot1/roundsman: count"
OK, WARN, ERROR = 0, 1, 2


def create_settings(fixture):
    antennas = [antenna | {"port": port} for antenna, port in zip(SIDE_ANTENNAS, (1, 5), strict=True)]
    return {
        "robot": {"radius": 0.25, "antennas": antennas, "shelf_heights": [1.0, 1.4]},
        "ros": {"frame": "odom", "keep_out_mask": "keepout_filter_mask"},
        "lidar": {"mount": [0, 0, 0]},
        "sensors": {
            "lidars": [{"topic": "scan2", "mount": [0, 0, math.pi]}],
            "point_clouds": [{"topic": "points"}],
            "bumpers": [{"topic": "bumper"}],
            "emergency_stops": [{"topic": "emergency_stop"}],
        },
        "battery": {"topic": "battery_state"},
        "reader": {"source": fixture.reader_url, "additional": [{"source": "tags", "port_offset": 4}]},
    }


def wait_for_count_status(fixture, level, text):
    def has_status(state):
        fixture.check_drive_is_running()
        actual_level, message = state["diagnostics"].get(COUNT_STATUS, (None, ""))
        return actual_level == level and text in message

    return fixture.wait_until(has_status)


def wait_for_sim_time(fixture, duration):
    end_stamp = fixture.get_state()["stamp"] + duration
    return fixture.wait_until(lambda state: state["stamp"] > end_stamp)


def test_equipped_robot_stops_pauses_charges_and_reports(tmp_path):
    with RosFixture(tmp_path, SCENARIO, 4, real_time=False, equipped=True) as fixture:
        drive = fixture.start_drive(create_settings(fixture), "--page", 0, *ROS_ARGUMENTS)
        page_url = drive.stderr.readline().split()[-1]
        assert fixture.wait_for_motion()["velocity"][0] == 0  # the turns that time the lidar
        state = fixture.wait_until(lambda state: state["path"] and state["covered_count"] and state["tags"])
        assert state["tags"]["frame"] == "odom"
        assert len(state["diagnostics"]) == 12

        for fault, text in (
            ("rear_scans", "/robot1/rear/scan"),
            ("clouds", "/robot1/points"),
            ("emergency_stop", "is pressed"),
        ):
            fixture.wait_for_motion()
            fixture.toggle_fault(fault)
            assert wait_for_count_status(fixture, ERROR, text)["velocity"] == [0, 0]
            fixture.toggle_fault(fault)

        fixture.wait_until(lambda state: state["velocity"][0] > 0.2)
        assert fixture.call_service("pause") == [True, "paused"]
        fixture.toggle_fault("scans reader")
        wait_for_count_status(fixture, WARN, "paused")
        silent_state = wait_for_sim_time(fixture, 1.5)
        assert silent_state["velocity"] == [0, 0]
        assert wait_for_sim_time(fixture, 0.5)["command_count"] == silent_state["command_count"]
        with urllib.request.urlopen(f"{page_url}status") as response:
            assert json.load(response)["state"] == "paused"
        fixture.toggle_fault("scans reader")
        assert fixture.call_service("resume")[0]

        fixture.wait_until(lambda state: state["distance_from_start"] > 1.5)
        fixture.toggle_fault("low_battery")
        assert wait_for_count_status(fixture, WARN, "charging")["distance_from_start"] < 0.35
        assert fixture.call_service("resume") == [False, "the battery is at 10%, and 20% is required"]
        fixture.toggle_fault("low_battery")

        fixture.wait_until(lambda state: state["velocity"][0] > 0.2)
        fixture.toggle_fault("bumper")
        fixture.wait_until(lambda state: state["velocity"][0] < 0)
        fixture.toggle_fault("bumper")
        wait_for_sim_time(fixture, 4)
        assert fixture.call_service("stop")[0]
        summary = json.loads(drive.communicate(timeout=120)[0])
        final_state = fixture.get_state()

    assert (drive.returncode, summary["stop_reason"]) == (130, "interrupted")
    assert {problem["code"] for problem in summary["problems"]} == {"coverage_incomplete", "contact"}
    assert (final_state["collision_count"], final_state["velocity"]) == (0, [0, 0])
    with (fixture.run_directory / "reads.csv").open() as file:
        assert {row["antenna"] for row in csv.DictReader(file)} == {"1", "5"}
