"""`inventory drive` and `replay` without ROS: their settings errors and their exit status."""

import json
import tomllib
from pathlib import Path

import pytest
from support.cli_runner import inventory_cli

from roundsman.errors import InputError
from roundsman.inventory.pipelines import replay, robot_run
from roundsman.inventory.pipelines.config import RobotRunConfig
from roundsman.inventory.recording.summary import DriveSummary, ReplaySummary, RunResult
from roundsman.inventory.stock.summary import StockSummary
from roundsman.storage.config_loader import serialize_config, validate_model
from roundsman.storage.run_directory import create_or_resume_run_directory

EXAMPLE_DIRECTORY = Path(__file__).parents[3] / "examples"


@pytest.fixture(autouse=True)
def restore_environment(monkeypatch):
    monkeypatch.setenv("ROS_SUPER_CLIENT", "False")  # `drive` sets it for its whole process


@pytest.fixture
def settings_path(tmp_path):
    path = tmp_path / "robot.toml"
    path.write_text("[robot]\nradius = 0.3")
    return path


def create_result(summary, is_valid, directory):
    stock = StockSummary(
        valid=is_valid, problems=[], tags=1, reads=1, products=1, undecoded=0, placed=0, columns=[]
    )
    return RunResult(summary, 0.0, stock, directory, directory / "report.html", directory / "stock.html")


@pytest.mark.parametrize(
    ("stop_reason", "is_valid", "expected_status"),
    [
        ("complete", True, 0),
        ("complete", False, 1),
        ("time_limit", False, 1),
        ("base_fault", False, 1),
        ("blind", True, 1),
        ("interrupted", False, 130),
    ],
)
def test_drive_exit_status_follows_stop_reason_and_verdict(
    settings_path, monkeypatch, stop_reason, is_valid, expected_status
):
    summary = DriveSummary(
        seconds=1,
        stop_reason=stop_reason,
        unreached=[],
        problems=[],
        frame="odom",
        rejected_read_count=0,
        has_returned=True,
    )
    result = create_result(summary, is_valid, settings_path.parent)
    monkeypatch.setattr(robot_run, "run_robot", lambda *_, **__: result)
    status, stdout, _ = inventory_cli.run_in_process("drive", settings_path, "--json")
    assert (status, json.loads(stdout)["valid"]) == (expected_status, is_valid)


@pytest.mark.parametrize(("is_valid", "expected_status"), [(True, 0), (False, 1)])
def test_replay_exit_status_follows_verdict(tmp_path, monkeypatch, is_valid, expected_status):
    summary = ReplaySummary(seconds=1, stop_reason="end_of_bag", unreached=[], problems=[], frame="map")
    monkeypatch.setattr(replay, "replay_bag", lambda *_, **__: create_result(summary, is_valid, tmp_path))
    status, stdout, _ = inventory_cli.run_in_process("replay", tmp_path, "--json")
    assert (status, json.loads(stdout)["valid"]) == (expected_status, is_valid)


def test_drive_without_ros_error_names_ros(settings_path):
    assert "needs ROS 2" in inventory_cli.run_expecting_error("drive", settings_path)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("[robot]\nmax_speed = 0.3", "robot.radius is missing"),
        ("[robot]\nradius = 0.3\n[[robot.antennas]]\nheight = 1", "Use one of x, y, yaw"),
        ("[robot]\nradius = 0.3\n[reader]\nsource = 'reader.local'", "llrp://HOST"),
        ("[robot]\nradius = 0.3\n[run]\nkeep_out = [[[0, 0], [1, 0], [1, 1]]]", "frame of their corners"),
        ("[robot]\nradius = 0.3\n[ros]\nkeep_out_mask = 'mask'", "frame of their corners"),
        (
            "[robot]\nradius = 0.3\n[sensors]\nlidars = [{ scan = 'rear' }]",
            "sensors.lidars.0.topic is missing",
        ),
        ("[robot]\nradius = 0.3\n[battery]\nreserve = 15", "battery.reserve = 15"),
        ("[robot]\nradius = 0.3\n[reader]\nadditional = [{ source = 'b' }]", "port_offset is missing"),
        (
            "[robot]\nantennas = [{}]\n[reader]\nadditional = [{ source = 'b', port_offset = 4 }]",
            "no antenna under [robot] has a port of the reader b",
        ),
    ],
)
def test_invalid_robot_config_error_names_key(settings_path, text, expected_message):
    settings_path.write_text(text)
    assert expected_message in inventory_cli.run_expecting_error("drive", settings_path)


@pytest.mark.parametrize("name", ["robot.toml", "turtlebot4.toml", "warehouse_robot.toml"])
def test_example_settings_and_ros_arguments_reach_the_drive(name, monkeypatch):
    calls = []
    monkeypatch.setattr(robot_run, "check_robot", lambda *arguments: calls.append(arguments) or [])
    ros_arguments = ["--ros-args", "-r", "__ns:=/a", "--", "--ros-args", "-p", "use_sim_time:=true"]
    arguments = [EXAMPLE_DIRECTORY / name, *ros_arguments[:4], "--dry-run", *ros_arguments[4:]]
    assert inventory_cli.run_in_process("drive", *arguments)[0] == 0
    [(settings, actual_arguments)] = calls
    assert actual_arguments == ros_arguments
    assert settings.resolve_topics(lambda topic: f"/a/{topic}").ros.command == "/a/cmd_vel"
    assert (
        validate_model(type(settings), tomllib.loads(serialize_config(settings).split("\n", 1)[1]), name)
        == settings
    )


def test_keep_out_mask_is_found_beside_the_settings(settings_path):
    settings_path.write_text(
        "[robot]\nradius = 0.3\n[ros]\nframe = 'map'\n[run]\nkeep_out_mask = 'mask.yaml'"
    )
    settings_path.with_name("mask.yaml").write_text("image: mask.pgm\nresolution: 0.05\norigin: [0, 0, 0]")
    error = inventory_cli.run_expecting_error("drive", settings_path)
    assert f"cannot read the image {settings_path.with_name('mask.pgm')}" in error


def test_unfinished_run_of_the_previous_release_can_be_resumed(tmp_path):
    (tmp_path / "settings.toml").write_text(
        """format = 1
        robot = { radius = 0.3, antennas = [{ x = 0.0, y = 0.1, yaw = 1.5, frame = "left" }] }
        ros = { scan = "/scan", odometry = "/odom", command = "/cmd_vel", map = "/roundsman/map" }
        lidar = { upside_down = false, zero_is_clear = false }
        reader = { source = "/tags" }
        run = { pilot = "planner" }"""
    )
    antenna = {"y": 0.1, "z": 0.8, "yaw": 1.5, "frame": "left"}
    settings = RobotRunConfig(robot={"radius": 0.3, "antennas": [antenna]})
    resolved = settings.resolve_topics(lambda topic: "/" + topic.lstrip("/").replace("~", "roundsman"))
    robot_run._check_output_directory(tmp_path, settings)
    create_or_resume_run_directory(tmp_path, resolved, robot_run._list_uncompared_keys(tmp_path))
    in_namespace = settings.resolve_topics(lambda topic: f"/robot2/{topic}")
    with pytest.raises(InputError, match=r"ros\.scan = '/scan'"):
        create_or_resume_run_directory(tmp_path, in_namespace, robot_run._list_uncompared_keys(tmp_path))
