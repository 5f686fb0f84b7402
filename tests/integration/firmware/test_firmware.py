"""The real firmware under the real MicroPython interpreter, in real time."""

import itertools
import json
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from support.cli_runner import speed_cli
from support.polling import wait_until

from roundsman.speed.adapters.serial_link import open_serial_link
from roundsman.speed.estimation.track_map import integrate_yaw_rate
from roundsman.speed.lap import find_best_lap, load_laps
from roundsman.speed.protocol import encode_message

PROJECT_ROOT = Path(__file__).parents[3]
FAKE_BOARD_SCRIPT = Path(__file__).parent / "fake_board.py"
THROTTLE_LINE = b'{"throttle": 30}\n'
# Values for config.py. Its defaults are the simplest build.
SIMPLEST_BUILD = {}
FULL_BUILD = {"SEGMENTS": 4, "BUTTON": 27}
LINEAR_HALL_BUILD = {"SEGMENTS": 4, "HALL": 34, "MOTOR": 25, "MOTOR_IN2": None}


class Board:
    """fake_board.py in a subprocess, with `directory` as its file system."""

    def __init__(self, directory, **config_values):
        search_path = f"{PROJECT_ROOT / '.venv/bin'}{os.pathsep}{os.environ['PATH']}"
        interpreter = shutil.which("micropython", path=search_path)
        assert interpreter, "MicroPython is missing: `make test` installs it"
        with socket.create_server(("127.0.0.1", 0)) as free_socket:
            self.port = free_socket.getsockname()[1]
        self._action_path = directory / "action"
        self.set_action("")
        arguments = [FAKE_BOARD_SCRIPT, PROJECT_ROOT / "firmware", str(self.port), self._action_path]
        arguments.append(json.dumps(config_values))
        self.process = subprocess.Popen(
            [interpreter, *arguments], stdout=subprocess.PIPE, text=True, cwd=directory
        )
        self.url = self.process.stdout.readline().strip()
        self.address, self.token = self.url.rsplit("/", 1)
        assert self.address == f"socket://127.0.0.1:{self.port}"
        assert re.fullmatch("[0-9a-f]{32}", self.token)
        self.events = []
        self.is_motor_on = False
        threading.Thread(target=self._read_events, daemon=True).start()

    def power_off(self):
        self.process.kill()
        self.process.wait()

    def set_action(self, action):
        """`action` is "tilt", "press", "unplug", or empty for none."""
        temporary_path = self._action_path.with_suffix(".new")
        temporary_path.write_text(action)
        temporary_path.replace(self._action_path)

    def wait_for_motor(self, is_on):
        wait_until(lambda: self.is_motor_on == is_on, timeout=60)

    def _read_events(self):
        for line in self.process.stdout:
            event, *values = line.split()
            self.events.append(event)
            if event == "duty":
                self.is_motor_on = float(values[0]) > 0


class Host:
    """A TCP client of the board that sends raw protocol lines."""

    def __init__(self, board):
        self.socket = socket.create_connection(("127.0.0.1", board.port), timeout=10)
        self.lines = self.socket.makefile("rb")
        self.hello_line = encode_message({"hello": 1, "token": board.token})

    def perform_handshake(self):
        """Send the hello message, and return the board's reply."""
        self.socket.sendall(self.hello_line)
        while True:
            message = json.loads(self.lines.readline())
            if "hello" in message:
                return message

    def reply_to_readings(self, line, reading_count=15):
        """Send `line` after each of `reading_count` readings, and return the last reading."""
        for _ in range(reading_count):
            reading = json.loads(self.lines.readline())
            self.socket.sendall(line)
        return reading


@pytest.fixture
def board(request, tmp_path):
    board = Board(tmp_path, **getattr(request, "param", FULL_BUILD))
    yield board
    board.power_off()


@pytest.mark.parametrize("board", [SIMPLEST_BUILD], indirect=True)
def test_host_learns_without_markers_and_motor_stops_when_host_is_killed(board, tmp_path):
    run_directory = tmp_path / "run"
    with speed_cli.start("learn", "--vehicle", board.url, "--out", run_directory) as host:
        while not (run_directory / "laps/00005.json").exists():
            assert host.poll() is None
            time.sleep(0.05)
        board.wait_for_motor(is_on=True)
        host.kill()
    board.wait_for_motor(is_on=False)
    laps = load_laps(run_directory)
    assert (laps[0].start, laps[0].vehicle.segment_count) == ("standing", 0)
    headings = [integrate_yaw_rate(np.array(lap.t), np.array(lap.yaw_rate))[-1] for lap in laps]
    assert headings == pytest.approx([360] * len(laps), abs=30)
    assert not any(lap.flipped for lap in laps)
    assert find_best_lap(laps).duration < 0.9 * laps[1].duration
    assert not any(board.token.encode() in path.read_bytes() for path in run_directory.rglob("*.*"))


def test_command_timeout_stops_motor_until_next_handshake(board):
    host = Host(board)
    expected_handshake = {"hello": 1, "segments": 4, "critical_roll": 6, "flip_roll": 7, "at_start": False}
    assert host.perform_handshake() == expected_handshake
    host.reply_to_readings(b'garbage\n[]\n{"throttle": 999}\n' + THROTTLE_LINE)
    assert board.is_motor_on
    host.reply_to_readings(b"", reading_count=25)
    assert not board.is_motor_on
    host.reply_to_readings(THROTTLE_LINE)
    assert not board.is_motor_on
    host.perform_handshake()
    host.reply_to_readings(THROTTLE_LINE)
    assert board.is_motor_on


def test_flip_stops_motor_until_button_is_pressed(board):
    host = Host(board)
    host.perform_handshake()
    for action, is_flipped in (("", False), ("tilt", True), ("", True), ("press", False)):
        board.set_action(action)
        assert host.reply_to_readings(THROTTLE_LINE, reading_count=25)["flipped"] == is_flipped
        board.wait_for_motor(is_on=not is_flipped)


@pytest.mark.parametrize("board", [SIMPLEST_BUILD], indirect=True)
def test_without_button_flip_is_cleared_by_setting_vehicle_down(board):
    host = Host(board)
    assert host.perform_handshake()["segments"] == 0
    board.set_action("tilt")
    reading = host.reply_to_readings(THROTTLE_LINE, reading_count=60)
    assert reading["flipped"]
    assert set(reading) == {"t", "roll", "yaw_rate", "flipped"}
    board.set_action("")
    assert host.reply_to_readings(THROTTLE_LINE, reading_count=50)["flipped"]
    assert not board.is_motor_on
    assert not host.reply_to_readings(THROTTLE_LINE, reading_count=90)["flipped"]
    board.wait_for_motor(is_on=True)


@pytest.mark.parametrize("board", [FULL_BUILD, LINEAR_HALL_BUILD], indirect=True)
def test_lap_counts_each_marker_and_one_left_turn(board):
    host = Host(board)
    host.perform_handshake()
    readings = [host.reply_to_readings(b'{"throttle": 100}\n', reading_count=1)]
    while not (readings[-1]["segment"] == 0 and readings[-2:][0]["segment"] == 3):
        readings.append(host.reply_to_readings(b'{"throttle": 100}\n', reading_count=1))
        assert len(readings) < 1000
    segments = [segment for segment, _ in itertools.groupby(reading["segment"] for reading in readings)]
    assert segments == [0, 1, 2, 3, 0]
    heading = sum(new["yaw_rate"] * (new["t"] - old["t"]) for old, new in itertools.pairwise(readings))
    assert heading == pytest.approx(360, abs=5)


def test_sensor_failure_stops_motor(board):
    host = Host(board)
    host.perform_handshake()
    host.reply_to_readings(THROTTLE_LINE)
    assert board.is_motor_on
    board.set_action("unplug")
    assert board.process.wait(10) != 0
    board.wait_for_motor(is_on=False)


def test_token_is_random_and_persists_across_restarts(tmp_path):
    def boot_and_get_token():
        board = Board(tmp_path)
        board.power_off()
        return board.token

    first_token = boot_and_get_token()
    assert boot_and_get_token() == first_token
    (tmp_path / "token.txt").unlink()
    second_token = boot_and_get_token()
    (tmp_path / "token.txt").write_text("")  # as after a power loss during the first boot
    assert len({first_token, second_token, boot_and_get_token()}) == 3


def test_only_hello_with_token_starts_watchdog_and_then_motor(board):
    invalid_tokens = ["", None, 1, [], board.token[:-1], board.token + "0", "0" * 32, "é" * 16]
    invalid_lines = [b'{"hello": 1}\n', THROTTLE_LINE, b"\xff{[\n", b"[" * 200 + b"\n"]
    invalid_lines += [encode_message({"hello": 1, "token": token}) for token in invalid_tokens]
    for line in invalid_lines:
        client = Host(board)
        client.socket.sendall(line + THROTTLE_LINE)
        assert client.lines.read() == b'{"error": "invalid_token"}\n'
    assert board.events == []
    host = Host(board)
    host.socket.sendall(host.hello_line + THROTTLE_LINE)
    board.wait_for_motor(is_on=True)
    host.perform_handshake()
    assert board.events[:2] == ["watchdog", "duty"]
    assert board.events.count("watchdog") == 1


def test_clients_without_token_cannot_block_displace_or_stop_host(board):
    idle_clients = [Host(board) for _ in range(5)]
    idle_clients[-1].socket.sendall(b'{"hello": 1, "tok')
    host = Host(board)
    host.perform_handshake()
    host.reply_to_readings(THROTTLE_LINE)
    board.wait_for_motor(is_on=True)
    late_client = Host(board)
    for client in (idle_clients[-2], late_client):
        client.socket.sendall(b'{"hello": 1}\n{"throttle": 0}\n')
    host.reply_to_readings(THROTTLE_LINE)
    assert board.events == ["watchdog", "duty"]
    # Other clients are served only after the command timeout has stopped the vehicle.
    assert json.loads(late_client.lines.readline()) == {"error": "invalid_token"}
    assert host.perform_handshake()["hello"] == 1  # the host's connection is still open


def test_new_host_with_token_replaces_silent_host(board):
    silent_host = Host(board)
    silent_host.perform_handshake()
    with open_serial_link(board.url) as link:
        assert link.handshake.segment_count == 4


def test_missing_or_incorrect_token_is_reported_without_its_value(board):
    assert "token is missing" in speed_cli.run_expecting_error("check", "--vehicle", board.address)
    message = speed_cli.run_expecting_error("check", "--vehicle", board.url[:-1])
    assert f"{board.address}: the vehicle's token is incorrect" in message
    assert board.token[:-1] not in message
