"""The control loop with a real pilot and recorder, and a scripted robot and reader in place of ROS."""

import math
import time
from contextlib import closing

import numpy as np
import pytest

from roundsman.inventory import Pilot, Robot, Scan
from roundsman.inventory.adapters.base import (
    BaseUnavailableError,
    NullTagReader,
    ReaderUnavailableError,
    SensorReading,
    SensorUnavailableError,
)
from roundsman.inventory.localization.frame_anchors import FrameAnchors
from roundsman.inventory.pipelines.config import RobotRunConfig
from roundsman.inventory.pipelines.control_loop import ControlLoop
from roundsman.inventory.pipelines.status_reporter import StatusReporter
from roundsman.inventory.recording.recorder import RunRecorder
from roundsman.inventory.recording.run_reader import load_trajectory_rows
from roundsman.inventory.recording.snapshot import load_snapshot
from roundsman.inventory.status import StopReason

CIRCULAR_ROOM = Scan(np.full(360, 3.0), 0.0, math.tau / 360, 0.1, 10.0)
FRAME_ANCHORS = FrameAnchors(first_root="odom", anchors={"odom": (0.0, 0.0, 0.0)})


class ScriptedDevices(NullTagReader):
    """A stationary robot and its reader. After a scan for each of `stamps`, one check raises `error_type`."""

    def __init__(self, stamps, error_type):
        self._stamps = list(stamps)
        self._error_type = error_type
        self.commands = []

    def _check_device(self, error_type):
        if not self._stamps and error_type is self._error_type:
            raise error_type("the script has ended")
        return math.inf

    def poll(self, timeout):
        time.sleep(timeout)

    def check_sensors(self):
        return self._check_device(SensorUnavailableError)

    def check_liveness(self):
        return self._check_device(ReaderUnavailableError)

    def check_base(self):
        self._check_device(BaseUnavailableError)

    def find_base_failure(self):
        return None

    def take_reading(self):
        if not self._stamps:
            return None
        return SensorReading(self._stamps.pop(0), (0.0, 0.0, 0.0), CIRCULAR_ROOM, time.monotonic())

    def send_velocity(self, velocity, deadline):
        self.commands.append((velocity, deadline))

    def is_scan_timing_known(self):
        return True

    def take_contacts(self):
        return []

    def get_battery(self):
        return None

    def get_frame_anchors(self):
        return FRAME_ANCHORS


def run_loop(run_directory, devices):
    snapshot = load_snapshot(run_directory)
    with closing(
        RunRecorder(run_directory, has_stamps=True, history=snapshot and snapshot.history)
    ) as recorder:
        pilot = Pilot(Robot())
        settings = RobotRunConfig(robot=Robot(), run={"patience": 1})
        loop = ControlLoop(devices, devices, pilot, recorder, StatusReporter(pilot), settings)
        with closing(loop):
            return loop.run(pending_signals=[], on_progress=lambda _: None)


@pytest.mark.parametrize(
    ("error_type", "expected_stop_reason"),
    [
        (SensorUnavailableError, StopReason.FAULT),
        (ReaderUnavailableError, StopReason.READER_FAULT),
        (BaseUnavailableError, StopReason.BASE_FAULT),
    ],
)
def test_lasting_fault_stops_the_robot_and_sets_the_stop_reason(tmp_path, error_type, expected_stop_reason):
    devices = ScriptedDevices([100.0, 100.1], error_type)
    assert run_loop(tmp_path, devices) is expected_stop_reason
    assert set(devices.commands[2:]) == {((0.0, 0.0), 0.0)}
    assert load_snapshot(tmp_path).frame_anchors == FRAME_ANCHORS


def test_run_time_skips_fast_scans_and_bridges_clock_changes_and_resumes(tmp_path):
    run_loop(tmp_path, ScriptedDevices([100.0, 100.01, 100.1, 5.0, 5.1], SensorUnavailableError))
    run_loop(tmp_path, ScriptedDevices([900.0, 900.1], SensorUnavailableError))
    assert load_trajectory_rows(tmp_path)[:, 0] == pytest.approx([0.0, 0.1, 1.1, 1.2, 2.2, 2.3])
