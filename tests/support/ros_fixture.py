"""A simulated robot and `inventory drive`, as separate processes on their own loopback ROS domain."""

import itertools
import json
import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import tomli_w

REPOSITORY_ROOT = Path(__file__).parents[2]
ROS_PYTHON = REPOSITORY_ROOT / ".venv/ros/bin/python"  # created by tests/integration/ros/install.sh
SIMULATED_ROBOT_SCRIPT = REPOSITORY_ROOT / "tests/integration/ros/simulated_robot.py"
DOMAIN_COUNTER = itertools.count(10 * os.getpid())
SERVER_COMMAND_INDEX = 42  # what `fastdds discovery` passes to its executable for a plain server
MAIN_RAISING_ON_SIGUSR1 = """
import signal
from roundsman.cli.main import main
signal.signal(signal.SIGUSR1, lambda *_: 1 / 0)
main()
"""


class RosFixture:
    """Starts simulated_robot.py, which lists the options. On exit, kills the processes that it started."""

    def __init__(
        self,
        directory,
        scenario,
        seed,
        tf=False,
        stamped=False,
        real_time=True,
        equipped=False,
        discovery_server=False,
    ):
        self.settings_path = directory / "robot.toml"
        self.run_directory = directory / "run"
        self._processes = []
        self._drive = None
        self._environment = os.environ | {
            "ROS_DOMAIN_ID": str(1 + next(DOMAIN_COUNTER) % 100),
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
            "ROS_LOG_DIR": str(directory),
            "PYTHONPATH": os.pathsep.join(str(REPOSITORY_ROOT / name) for name in ("src", "examples")),
        }
        if discovery_server:
            self._start_discovery_server()
        options = {
            "scenario": scenario,
            "seed": seed,
            "tf": tf,
            "stamped": stamped,
            "real_time": real_time,
            "equipped": equipped,
        }
        self._robot = self._start_python(SIMULATED_ROBOT_SCRIPT, json.dumps(options), stdin=subprocess.PIPE)
        self.reader_url = f"llrp://127.0.0.1:{self.get_state()['reader_port']}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self._processes):
            if process.poll() is None:
                os.killpg(process.pid, signal.SIGKILL)
            process.communicate()

    def _start_python(self, *arguments, **popen_options):
        process = subprocess.Popen(
            [ROS_PYTHON, *map(str, arguments)],
            stdout=subprocess.PIPE,
            text=True,
            env=self._environment,
            start_new_session=True,
            **popen_options,
        )
        self._processes.append(process)
        return process

    def _start_discovery_server(self):
        """Start a Fast DDS discovery server on loopback, and make all later processes its plain clients."""
        with socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        # The ROS environment's Python sets the library path that the executable needs.
        launcher = "import os, sys; os.execv(sys.argv[1], sys.argv[1:])"
        executable = ROS_PYTHON.with_name("fast-discovery-server")
        self._start_python("-c", launcher, executable, SERVER_COMMAND_INDEX, "-l", "127.0.0.1", "-p", port)
        self._environment |= {"ROS_DISCOVERY_SERVER": f"127.0.0.1:{port}", "ROS_SUPER_CLIENT": "False"}

    def create_settings(self, reader_source=None):
        """Return minimal settings for a robot without `tf`. The default reader is the LLRP one."""
        return {
            "robot": {"radius": 0.25},
            "lidar": {"mount": [0, 0, 0]},
            "reader": {"source": reader_source or self.reader_url},
        }

    def start_drive(self, settings, *options):
        """Start `inventory drive --json`, and return its `Popen`. SIGUSR1 raises an exception in it."""
        self.settings_path.write_text(tomli_w.dumps(settings))
        arguments = [
            "inventory",
            "drive",
            self.settings_path,
            "--out",
            self.run_directory,
            "--json",
            *options,
        ]
        self._drive = self._start_python("-c", MAIN_RAISING_ON_SIGUSR1, *arguments, stderr=subprocess.PIPE)
        return self._drive

    def signal_drive(self, signal_number):
        """Signal the latest drive's whole process group, as a terminal does."""
        os.killpg(self._drive.pid, signal_number)

    def get_watchdog_pid(self):
        """Return the process ID of the latest drive's velocity watchdog, its only child without --page."""
        return int(subprocess.check_output(["pgrep", "-P", str(self._drive.pid)]))

    def call_service(self, name):
        """Call a service of the drive from an `equipped` robot, and return `success` and `message`."""
        self.wait_until(lambda state: state["has_services"])
        self.toggle_fault(f"call_{name}")
        return self.wait_until(lambda state: state["response"])["response"]

    def get_state(self):
        return self.toggle_fault("")

    def toggle_fault(self, fault):
        """Begin or end `fault`, and return the robot's state."""
        print(fault, file=self._robot.stdin, flush=True)
        return json.loads(self._robot.stdout.readline())

    def wait_until(self, condition, timeout=120):
        """Return the first state of the robot that satisfies `condition`."""
        deadline = time.monotonic() + timeout
        while not condition(state := self.get_state()):
            assert time.monotonic() < deadline, state
            time.sleep(0.02)
        return state

    def check_drive_is_running(self):
        assert self._drive.poll() is None, self._drive.communicate()

    def wait_for_motion(self):
        def is_moving(state):
            self.check_drive_is_running()
            return any(state["velocity"])

        return self.wait_until(is_moving)

    def wait_for_stop(self, timeout=5):
        return self.wait_until(lambda state: state["stopped_at"], timeout)
