"""The speed commands against vehicles on loopback, including ones whose link fails."""

import json
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
from support.cli_runner import speed_cli
from support.polling import wait_until

from roundsman.speed.lap import load_laps
from roundsman.speed.protocol import READING_PERIOD, encode_message
from roundsman.speed.sim.config import VehicleConfig
from roundsman.speed.sim.vehicle import SimulatedVehicle, load_simulator_track

TOKEN = "0123456789abcdef" * 2
BOOT_OUTPUT_AND_HANDSHAKE = b'booting\xff\n{"hello": 1, "segments": 12, "lockstep": true, "color": "red"}\n'
CORRUPT_LINES = [
    b"{]\n",
    b"\xff\x00\n",
    b"[1]\n",
    b'{"t": NaN, "segment": 1, "roll": 0, "flipped": false}\n',
    b'{"t": 9e9, "segment": 1, "roll": 0, "flipped": false}\n',
    b"x" * 9000 + b"\n",
]
KERNEL_CHECK_SCRIPT = """
import sys

from roundsman.speed.controllers.model_based.predictive_throttle import compute_max_safe_throttle
from roundsman.speed.estimation.lap_dataset import simulate_laps
from roundsman.speed.estimation.kalman_filter import predict_state
from roundsman.speed.pipelines.config import SpeedSettings
from roundsman.speed.pipelines.factory import open_vehicle

with open_vehicle(SpeedSettings(), sys.argv[1]):
    assert all(kernel.signatures for kernel in (predict_state, compute_max_safe_throttle, simulate_laps))
"""


class VehicleServer(threading.Thread):
    """Serves a lockstep vehicle to one host.

    `transform_line(server, line)` returns the bytes to send for a reading, or None to close the connection.
    """

    def __init__(self, transform_line=lambda server, line: line):
        super().__init__(daemon=True)
        self.vehicle = SimulatedVehicle(load_simulator_track("simple"), VehicleConfig())
        self.hello_message = None
        self.throttles = []
        self.lap_count = 0
        self._transform_line = transform_line
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"socket://127.0.0.1:{self._listener.getsockname()[1]}"
        self.start()

    def run(self):
        with self._listener, self._listener.accept()[0] as connection, connection.makefile("rb") as lines:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.hello_message = json.loads(lines.readline())
            connection.sendall(BOOT_OUTPUT_AND_HANDSHAKE)
            while True:
                reading = self.vehicle.receive_reading()
                line = self._transform_line(self, encode_message(reading._asdict()))
                if line is None:
                    return
                try:
                    connection.sendall(line)
                    self.throttles.append(json.loads(lines.readline())["throttle"])
                except (OSError, ValueError):
                    return
                self.vehicle.send_throttle(self.throttles[-1])
                if self.vehicle.receive_reading().segment < reading.segment:
                    self.lap_count += 1


@contextmanager
def run_simulate_command(*arguments):
    """Yield the URL of `speed simulate`, running in a subprocess."""
    with speed_cli.start("simulate", "--port", 0, *arguments) as process:
        try:
            yield json.loads(process.stdout.readline())["url"]
        finally:
            process.terminate()


@pytest.fixture
def closed_port():
    """A loopback port that is reserved, and refuses connections."""
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        yield reserved_socket.getsockname()[1]


def test_learning_tolerates_corrupt_lines_and_replies_once_per_reading(tmp_path):
    def corrupt_line(server, line):
        cycle_index, offset = divmod(len(server.throttles), 301)
        if offset == 300:
            return CORRUPT_LINES[cycle_index % len(CORRUPT_LINES)]
        return b"noise\n" + line if offset == 150 else line

    server = VehicleServer(corrupt_line)
    summary = speed_cli.run_json("learn", "--vehicle", server.url, "--out", tmp_path)
    server.join(5)
    assert (summary["laps"], summary["flips"], summary["optimal_lap"]) == (10, 0, None)
    assert summary["best_lap"] < 11
    assert server.hello_message == {"hello": 1}
    end_time = load_laps(tmp_path)[-1].t[-1]
    assert len(server.throttles) == round(end_time / READING_PERIOD) + 1
    assert server.throttles[-1] == 0


@pytest.mark.parametrize("replacement", [None, b""], ids=["closed", "silent"])
def test_lost_link_keeps_finished_laps_and_hides_token(tmp_path, replacement):
    def fail_on_fourth_lap(server, line):
        return line if server.lap_count < 3 or server.vehicle.position < 1 else replacement

    server = VehicleServer(fail_on_fourth_lap)
    process = speed_cli.run("learn", "--vehicle", f"{server.url}/{TOKEN}", "--out", tmp_path)
    assert server.hello_message == {"hello": 1, "token": TOKEN}
    assert TOKEN not in process.stdout + process.stderr
    assert not any(TOKEN.encode() in path.read_bytes() for path in tmp_path.rglob("*.*"))
    assert process.returncode == 1
    assert "link is lost" in process.stderr
    assert len(load_laps(tmp_path)) == 3
    assert (tmp_path / "report.html").exists()
    if replacement is not None:
        assert server.throttles[-1] == 0
    summary = speed_cli.run_json("learn", "--vehicle", VehicleServer().url, "--out", tmp_path, "--laps", 5)
    assert summary["laps"] == 5


@pytest.mark.parametrize("stop_signal", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL], ids=signal.strsignal)
def test_signal_to_host_keeps_finished_laps(tmp_path, stop_signal):
    def pace_fourth_lap(server, line):
        if server.lap_count == 3:
            time.sleep(READING_PERIOD)
        return line

    server = VehicleServer(pace_fourth_lap)
    with speed_cli.start("learn", "--vehicle", server.url, "--out", tmp_path) as host:
        wait_until(lambda: server.lap_count == 3 and server.vehicle.position > 0.3)
        host.send_signal(stop_signal)
        host.communicate()
    server.join(5)
    assert len(load_laps(tmp_path)) == 3
    if stop_signal != signal.SIGKILL:
        assert (host.returncode, server.throttles[-1]) == (130, 0)


def test_simulate_command_keeps_vehicle_position_between_hosts(tmp_path):
    with run_simulate_command("complex", "--lockstep") as url:
        assert speed_cli.run_json("check", "--vehicle", url, "--seconds", 2)["rate"] == 50
        speed_cli.run_json("learn", "--vehicle", url, "--laps", 3, "--out", tmp_path)
        assert speed_cli.run_json("learn", "--vehicle", url, "--laps", 5, "--out", tmp_path)["flips"] == 0
    lap_starts = [lap.start for lap in load_laps(tmp_path)]
    assert lap_starts == ["standing", "flying", "flying", "approach", "flying"]


def test_real_time_simulator_ignores_throttle_after_watchdog_timeout():
    with (
        run_simulate_command() as url,
        socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection,
        connection.makefile("rb") as lines,
    ):
        connection.sendall(b'{"hello": 1}\n')
        assert json.loads(lines.readline())["lockstep"] is False
        while (reading := json.loads(lines.readline()))["t"] < 3.5:
            if reading["t"] > 0.5:
                connection.sendall(b'{"throttle": 255}\n')
        assert (reading["segment"], reading["flipped"]) == (0, False)


def test_kernels_are_compiled_when_vehicle_link_opens():
    subprocess.run([sys.executable, "-c", KERNEL_CHECK_SCRIPT, VehicleServer().url], check=True)


def test_connection_error_creates_no_run_directory(tmp_path, closed_port):
    url = f"socket://127.0.0.1:{closed_port}"
    assert url in speed_cli.run_expecting_error("learn", "--vehicle", url, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "address_template",
    ["socket://127.0.0.1:{port}", "socket://127.0.0.1", "127.0.0.1:{port}", "tcp://127.0.0.1:{port}"],
)
def test_connection_error_omits_token(address_template, closed_port):
    address = address_template.format(port=closed_port)
    message = speed_cli.run_expecting_error("check", "--vehicle", f"{address}/{TOKEN}")
    assert address in message
    assert TOKEN not in message
