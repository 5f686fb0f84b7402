"""`inventory drive` with a real rclpy and real LLRP. benchmarks/stop_latency.py times the stops."""

import csv
import json
import math
import os
import signal
import time

import numpy as np
from support.cli_runner import inventory_cli
from support.ros_fixture import RosFixture

from roundsman.inventory.geometry.transforms import invert_pose, transform_points
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.stores.factory import build_store

SMALL_STORE = {"store": {"area": 60, "overhangs": False}}
SIDE_ANTENNAS = [
    {"y": side * 0.15, "z": z, "yaw": side * math.pi / 2, "beamwidth": 1.17}
    for z in (0.7, 1.8)
    for side in (1, -1)
]
ABSENT_EPC = "3034257BF4FFFFC000000001"


def wait_for_json(drive, timeout=120):
    stdout, stderr = drive.communicate(timeout=timeout)
    assert stdout, stderr
    return json.loads(stdout)


def compute_median_position_error(tags_path, store):
    """The run frame is the odometry's, whose origin is the start pose."""
    positions = transform_points(store.tags[:, :2], invert_pose(store.start_pose))
    true_positions = dict(zip(store.generate_epcs(), positions, strict=True))
    with tags_path.open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if row["x"]]
    return np.median(
        [math.dist(true_positions[row["epc"]], (float(row["x"]), float(row["y"]))) for row in rows]
    )


def test_killed_drive_resumes_and_counts_the_whole_store(tmp_path):
    scenario = SMALL_STORE | {
        "robot": {"antennas": SIDE_ANTENNAS},
        "lidar": {"x": 0.15, "field_of_view": 4.7, "beams": 270},
    }
    store = build_store(ScenarioConfig.model_validate(scenario), 3)
    stock_path = tmp_path / "stock.csv"
    stock_path.write_text("\n".join(["EPC", *store.generate_epcs(), ABSENT_EPC]))
    with RosFixture(tmp_path, scenario, 3, tf=True, stamped=True, real_time=False) as fixture:
        run_directory = fixture.run_directory
        antennas = [{"frame": f"antenna{index}", "beamwidth": 1.17} for index in range(4)]
        settings = {"robot": {"radius": 0.25, "antennas": antennas}, "reader": {"source": fixture.reader_url}}
        fixture.start_drive(settings)
        start_time = fixture.wait_for_motion()["now"]
        fixture.wait_until(lambda state: state["now"] > start_time + 6.5)
        state_before_kill = fixture.wait_for_motion()
        fixture.signal_drive(signal.SIGKILL)
        fixture.wait_for_stop()
        saved_reads = (run_directory / "reads.csv").read_text()
        assert saved_reads.count("\n") - 1 >= state_before_kill["reported_count_one_second_ago"] > 0
        assert (run_directory / "maps.npz").exists()

        drive = fixture.start_drive(settings, "--expected", stock_path)
        summary = wait_for_json(drive, timeout=280)
        final_state = fixture.get_state()

    assert (drive.returncode, summary["valid"]) == (0, True), summary["problems"]
    assert (summary["stop_reason"], summary["returned"]) == ("complete", True)
    assert (final_state["collision_count"], final_state["velocity"]) == (0, [0, 0])
    assert final_state["distance_from_start"] < 0.35
    published_map = final_state["map"]
    assert published_map["frame"] == "map"
    assert min(published_map["occupied_count"], published_map["free_count"]) > 200
    assert (run_directory / "reads.csv").read_text().startswith(saved_reads[: saved_reads.rindex("\n")])
    assert (run_directory / "tuning.json").exists()
    assert summary["tags"] >= 0.99 * final_state["readable_tag_count"]
    assert (summary["missing"], summary["unexpected"]) == (len(store.tags) + 1 - summary["tags"], 0)
    assert compute_median_position_error(run_directory / "tags.csv", store) < 0.5

    saved_summary = (run_directory / "summary.json").read_bytes()
    error = inventory_cli.run_expecting_error("drive", fixture.settings_path, "--out", run_directory)
    assert "holds a finished count" in error
    assert (run_directory / "summary.json").read_bytes() == saved_summary


def test_robot_stands_still_during_each_fault_and_stops_on_sigint(tmp_path):
    with RosFixture(tmp_path, SMALL_STORE, 4) as fixture:
        drive = fixture.start_drive(fixture.create_settings())
        for fault in ("scans", "odometry", "reader", "delay"):
            fixture.wait_for_motion()
            fixture.toggle_fault(fault)
            stopped_at = fixture.wait_for_stop()["stopped_at"]
            time.sleep(0.6)
            assert fixture.toggle_fault(fault)["stopped_at"] == stopped_at, fault

        fixture.wait_for_motion()
        fixture.signal_drive(signal.SIGSTOP)
        fixture.wait_for_stop()
        fixture.signal_drive(signal.SIGCONT)

        fixture.wait_for_motion()
        fixture.signal_drive(signal.SIGUSR1)
        _, stderr = drive.communicate(timeout=60)
        assert "ZeroDivisionError" in stderr
        assert fixture.get_state()["velocity"] == [0, 0]

        drive = fixture.start_drive(fixture.create_settings())
        fixture.wait_for_motion()
        fixture.signal_drive(signal.SIGINT)
        summary = wait_for_json(drive)
        final_state = fixture.get_state()

    assert (drive.returncode, summary["stop_reason"]) == (130, "interrupted")
    assert (final_state["collision_count"], final_state["velocity"]) == (0, [0, 0])
    assert summary["tags"] > 0
    assert (fixture.run_directory / "stock.html").exists()


def test_dry_run_sends_no_command_and_time_limited_drive_returns_with_topic_reads(tmp_path):
    with RosFixture(tmp_path, SMALL_STORE, 5, real_time=False) as fixture:
        settings = fixture.create_settings("/tags") | {"run": {"time_limit": 15}}
        preflight = wait_for_json(fixture.start_drive(settings, "--dry-run"))
        assert preflight["ready"], preflight
        assert fixture.get_state()["command_count"] == 0
        assert not fixture.run_directory.exists()

        summary = wait_for_json(fixture.start_drive(settings))
        final_state = fixture.get_state()

        repeated_drive = fixture.start_drive(settings)
        stdout, stderr = repeated_drive.communicate(timeout=120)
        assert (repeated_drive.returncode, stdout) == (2, "")
        assert "run.time_limit above" in stderr
        assert fixture.get_state()["command_count"] == final_state["command_count"]

    assert (summary["stop_reason"], summary["returned"]) == ("time_limit", True)
    assert summary["tags"] > 20
    assert summary["metres"] > 4
    assert final_state["collision_count"] == 0
    assert final_state["distance_from_start"] < 0.35


def test_watchdog_and_reader_faults_end_with_a_report_under_a_discovery_server(tmp_path):
    def check_failed_drive(drive, expected_stop_reason, expected_fault):
        summary = wait_for_json(drive)
        assert (drive.returncode, summary["stop_reason"], summary["valid"]) == (
            1,
            expected_stop_reason,
            False,
        )
        assert expected_fault in summary["fault"]
        assert (fixture.run_directory / "report.html").exists()
        assert fixture.get_state()["velocity"] == [0, 0]

    with RosFixture(tmp_path, SMALL_STORE, 4, discovery_server=True) as fixture:
        drive = fixture.start_drive(fixture.create_settings("/tags"))
        fixture.wait_for_motion()
        watchdog_pid = fixture.get_watchdog_pid()
        os.kill(watchdog_pid, signal.SIGSTOP)
        try:
            fixture.wait_for_stop()
        finally:
            os.kill(watchdog_pid, signal.SIGCONT)
        fixture.wait_for_motion()
        os.kill(watchdog_pid, signal.SIGKILL)
        check_failed_drive(drive, "base_fault", "exited with status -9")

        drive = fixture.start_drive(fixture.create_settings() | {"run": {"patience": 2}})
        fixture.wait_for_motion()
        fixture.toggle_fault("reader")
        check_failed_drive(drive, "reader_fault", "is lost")


def test_dry_run_names_each_faulty_component(tmp_path):
    with RosFixture(tmp_path, SMALL_STORE, 5, equipped=True) as fixture:
        settings = {
            "robot": {"radius": 0.25, "antennas": [{"port": 1}]},
            "reader": {"source": fixture.reader_url},
            "ros": {"stamped": True, "frame": "odom", "keep_out_mask": "absent_mask"},
            "sensors": {"emergency_stops": [{"topic": "emergency_stop"}], "bumpers": [{"topic": "absent"}]},
        }
        fixture.toggle_fault("antenna emergency_stop")  # which is published once, before the drive starts
        drive = fixture.start_drive(settings, "--dry-run", "--ros-args", "-r", "__ns:=/robot1")
        checks = wait_for_json(drive)["checks"]
    faults = {check["part"]: check["says"] for check in checks if not check["ok"]}
    assert (drive.returncode, list(faults)) == (
        1,
        [
            "pose",
            "reader",
            "base",
            "bumper /robot1/absent",
            "emergency stop /robot1/emergency_stop",
            "keep-out mask",
        ],
    )
    assert "is pressed" in faults["emergency stop /robot1/emergency_stop"]
    assert "from base_link to laser" in faults["pose"]
    assert "port 1 is unplugged" in faults["reader"]
