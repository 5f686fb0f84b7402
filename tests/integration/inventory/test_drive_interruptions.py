"""Pauses and charging in the control loop, with the simulator in place of ROS. Each poll is one step."""

import math
import time
from contextlib import closing

import numpy as np
import pytest

from roundsman.inventory import Pilot
from roundsman.inventory.adapters.base import (
    BatteryReading,
    NullTagReader,
    OperatorRequest,
    ReaderUnavailableError,
    SensorReading,
)
from roundsman.inventory.localization.frame_anchors import FrameAnchors
from roundsman.inventory.pipelines.config import RobotRunConfig
from roundsman.inventory.pipelines.control_loop import ControlLoop, ControlLoopConfig
from roundsman.inventory.pipelines.status_reporter import StatusReporter
from roundsman.inventory.recording.recorder import RunRecorder
from roundsman.inventory.recording.run_reader import load_trajectory_rows
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.episode import Episode
from roundsman.inventory.sim.world import get_reported_pose, get_true_pose, step_world
from roundsman.inventory.status import StopReason

DT = 0.1  # s
SCENARIO = ScenarioConfig.model_validate({"store": {"area": 60}})
CONFIG = ControlLoopConfig(sync_period=0.05, map_period=0.05, snapshot_period=1e6)


class SimulatedDrive(NullTagReader):
    """The robot, its reader and an observer. `script` runs before each step, and may set attributes."""

    def __init__(self, run_directory, script, **tables):
        self.episode = Episode(SCENARIO, 3)
        self.pilot = Pilot(SCENARIO.robot, return_to_start=True, fault_timeout=5)
        self.battery = None
        self.is_reader_lost = False
        self.velocity = (0.0, 0.0)
        self.statuses = []
        self._script = script
        settings = RobotRunConfig.model_validate({"robot": SCENARIO.robot} | tables)
        with closing(RunRecorder(run_directory, has_stamps=True)) as recorder:
            self.loop = ControlLoop(
                self, self, self.pilot, recorder, StatusReporter(self.pilot, [self]), settings, CONFIG
            )
            with closing(self.loop):
                self.stop_reason = self.loop.run(pending_signals=[], on_progress=lambda _: None)

    @property
    def distance_from_start(self):
        return math.dist(get_true_pose(self.episode.world)[:2], self.episode.store.start_pose[:2])

    def poll(self, timeout):
        assert self.episode.elapsed_time < 1000
        self._script(self)
        step_world(self.episode.world, *self.velocity, DT)
        self._reads = [] if self.is_reader_lost else self.episode.get_reads()

    def take_reads(self):
        reads, self._reads = self._reads, []
        return reads

    def check_liveness(self):
        if self.is_reader_lost:
            raise ReaderUnavailableError("the reader is lost")
        return math.inf

    def take_reading(self):
        world = self.episode.world
        return SensorReading(
            self.episode.elapsed_time,
            get_reported_pose(world),
            world.lidar.scan,
            time.monotonic(),
            self.episode.get_obstacles(),
        )

    def send_velocity(self, velocity, deadline):
        self.velocity = velocity

    def release_base(self):
        self.velocity = (0.0, 0.0)

    def get_battery(self):
        return self.battery

    def publish_status(self, status):
        self.statuses.append(status)

    def check_sensors(self):
        return math.inf

    def check_base(self):
        pass

    def find_base_failure(self):
        return None

    def is_scan_timing_known(self):
        return True

    def take_contacts(self):
        return []

    def get_frame_anchors(self):
        return FrameAnchors(first_root="odom", anchors={})


def check_complete_count(drive):
    assert (drive.stop_reason, drive.episode.collisions, drive.pilot.is_back) == (
        StopReason.COMPLETE,
        0,
        True,
    )
    assert drive.pilot.get_problems() == []
    assert drive.pilot.tag_count == drive.statuses[-1].tag_count
    assert drive.episode.read_fraction >= 0.99


def test_pause_with_a_lost_reader_and_a_moved_robot_is_no_fault_and_takes_no_run_time(tmp_path):
    def script(drive):
        t = drive.episode.elapsed_time
        if t in (20, 80):
            assert drive.loop.handle_request(OperatorRequest.PAUSE if t == 20 else OperatorRequest.RESUME)[0]
        drive.is_reader_lost = 30 <= t < 80
        if 40 <= t < 43:
            drive.velocity = (0.0, 1.0)

    drive = SimulatedDrive(tmp_path, script)
    check_complete_count(drive)
    assert drive.loop.run_time == pytest.approx(drive.episode.elapsed_time - 59, abs=0.3)
    assert np.diff(load_trajectory_rows(tmp_path)[:, 0]).max() == pytest.approx(1.0)
    view = drive.statuses[-1].map_view
    assert view.passed_length == pytest.approx(view.expected_length, rel=0.3)
    assert len(view.tag_positions) > 0.9 * drive.pilot.tag_count


def test_robot_returns_with_its_reserve_and_continues_once_charged_and_unplugged(tmp_path):
    arrival_charges = []

    def script(drive):
        charge, is_discharging = drive.battery or (0.3, True)
        if drive.loop.state != "charging":
            assert is_discharging
            drive.battery = BatteryReading(charge - 0.002 * DT, True)
            return
        if is_discharging:
            assert drive.distance_from_start < 0.35
            arrival_charges.append(charge)
        drive.battery = BatteryReading(min(charge + 0.01, 1.0), charge == 1.0)

    drive = SimulatedDrive(tmp_path, script)
    check_complete_count(drive)
    assert arrival_charges
    assert 0.15 <= min(arrival_charges) <= max(arrival_charges) < 0.3


def test_battery_that_is_not_charged_ends_the_run_before_it_is_empty(tmp_path):
    def script(drive):
        drive.battery = BatteryReading(0.2 - 0.005 * drive.episode.elapsed_time, True)
        if drive.loop.state == "charging":
            assert not drive.loop.handle_request(OperatorRequest.RESUME)[0]

    drive = SimulatedDrive(tmp_path, script)
    assert (drive.stop_reason, drive.pilot.is_back) == (StopReason.LOW_BATTERY, True)
    assert drive.battery.charge == pytest.approx(0.05, abs=0.001)
    assert [problem.code for problem in drive.pilot.get_problems(drive.stop_reason)] == [
        "coverage_incomplete"
    ]
