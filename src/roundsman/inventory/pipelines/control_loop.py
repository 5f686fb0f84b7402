"""The real-time loop of a drive: it steps the pilot on each scan, commands the base, and records the run."""

import math
import time
from collections.abc import Callable, Sized
from contextlib import closing, suppress
from typing import NamedTuple

from roundsman.inventory.adapters.base import (
    DeviceUnavailableError,
    OperatorRequest,
    RobotInterface,
    SensorReading,
    TagReader,
)
from roundsman.inventory.adapters.drive_status import CHARGING_STATE, PAUSED_STATE
from roundsman.inventory.messages import ZERO_VELOCITY, Read
from roundsman.inventory.navigation.pilot import Pilot
from roundsman.inventory.pipelines.charging import ChargeScheduler
from roundsman.inventory.pipelines.config import RobotRunConfig
from roundsman.inventory.pipelines.run_clock import RunClock, RunClockConfig
from roundsman.inventory.pipelines.status_reporter import LoopState, StatusReporter
from roundsman.inventory.pipelines.timing_calibration import TimingCalibration
from roundsman.inventory.recording.background_writer import BackgroundWriter
from roundsman.inventory.recording.recorder import RunRecorder
from roundsman.inventory.recording.run_reader import load_trajectory_rows
from roundsman.inventory.recording.snapshot import Snapshot, iter_recorded_steps, load_snapshot
from roundsman.inventory.status import PilotState, StopReason
from roundsman.inventory.stock.read_table import READS_FILE, load_reads
from roundsman.reporting.html import REPORT_FILE
from roundsman.storage.run_directory import SUMMARY_FILE


class ControlLoopConfig(NamedTuple):
    poll_period: float = 0.02  # s
    startup_timeout: float = 30.0  # s for the first step, if that is longer than the fault timeout
    max_read_delay: float = 0.1  # s after the latest step at which a read may be recorded
    sync_period: float = 0.5  # s
    map_period: float = 2.0  # s
    snapshot_period: float = 5.0  # s of wall time or of run time, whichever passes first
    max_pending_writes: int = 1  # above this, snapshots are skipped
    clock: RunClockConfig = RunClockConfig()


class _PeriodicTimer:
    def __init__(self, period: float) -> None:
        self._period = period
        self._next_time = 0.0

    def poll(self, now: float) -> bool:
        """Return whether the period has elapsed, and restart it if so."""
        if now < self._next_time:
            return False
        self._next_time = now + self._period
        return True


class ControlLoop:
    """Drives `robot` with `pilot`, continuing whatever trajectory the recorder's directory holds.

    `fault` describes the condition that holds the robot still, or is empty.
    """

    def __init__(
        self,
        robot: RobotInterface,
        reader: TagReader,
        pilot: Pilot,
        recorder: RunRecorder,
        reporter: StatusReporter,
        settings: RobotRunConfig,
        config: ControlLoopConfig = ControlLoopConfig(),
    ) -> None:
        self._robot = robot
        self._reader = reader
        self._pilot = pilot
        self._recorder = recorder
        self._reporter = reporter
        self._options = settings.run
        self._config = config
        self._clock = RunClock(self._resume_pilot(), config.clock)
        self._charge_scheduler = ChargeScheduler(pilot, settings.battery)
        self._calibration = TimingCalibration(pilot.robot)
        self._is_paused = False
        self._stop_reason: StopReason | None = None  # other than the pilot's own
        self.step_count = 0
        self.fault = ""
        self._fault_stop_reason = StopReason.FAULT
        self._pending_reads: list[Read] = []
        self._last_scan_received_at = math.inf
        self._last_snapshot_run_time = self.run_time
        self._writer = BackgroundWriter(recorder)
        self._sync_timer = _PeriodicTimer(config.sync_period)
        self._map_timer = _PeriodicTimer(config.map_period)
        self._snapshot_timer = _PeriodicTimer(config.snapshot_period)

    @property
    def run_time(self) -> float:
        """The robot's clock since the first step, less pauses, charging and the gaps between resumes."""
        return self._clock.run_time

    @property
    def state(self) -> str:
        """The pilot's state, `PAUSED_STATE` or `CHARGING_STATE`."""
        if self._is_paused:
            return PAUSED_STATE
        return CHARGING_STATE if self._pilot.state is PilotState.PARKED else self._pilot.state

    @property
    def _is_standing_by(self) -> bool:
        return self.state in (PAUSED_STATE, CHARGING_STATE)

    def _resume_pilot(self) -> float | None:
        """Restore the pilot from the recorded part of the run, if any. Return that part's last time."""
        run_directory = self._recorder.run_directory
        rows = load_trajectory_rows(run_directory)
        if not len(rows):
            return None
        snapshot = load_snapshot(run_directory)
        reads = load_reads(run_directory / READS_FILE, is_timed=True)
        for _, pose, step_reads in iter_recorded_steps(reads, rows):
            self._reporter.tag_tracker.add_reads(pose, step_reads)
        steps = iter_recorded_steps(reads, rows)
        if snapshot:
            self._pilot.resume(snapshot.history.maps, steps, snapshot.localizer_state)
        else:
            self._pilot.resume(None, steps)
        return float(rows[-1, 0])

    def handle_request(self, request: OperatorRequest) -> tuple[bool, str]:
        """Apply `request` on the next iteration. Return whether it is accepted, and a message."""
        if request is OperatorRequest.STOP:
            self._stop_reason = StopReason.INTERRUPTED
            return True, "stopping"
        battery = self._robot.get_battery()
        is_early_resume = request is OperatorRequest.RESUME and self._pilot.state is PilotState.PARKED
        if is_early_resume and battery and (refusal := self._charge_scheduler.request_resume(battery)):
            return False, refusal
        self._is_paused = request is OperatorRequest.PAUSE
        return True, self.state

    def run(self, pending_signals: Sized, on_progress: Callable[[str], None]) -> StopReason:
        """Loop until the pilot is done, a fault times out, or a request or `pending_signals` stops it."""
        last_healthy_time = time.monotonic()
        startup_deadline = last_healthy_time + self._config.startup_timeout
        while not (self._pilot.stop_reason or self._stop_reason or pending_signals):
            self._robot.poll(self._config.poll_period)
            self._record_reads()
            is_healthy = self._stand_by() if self._is_standing_by else self._command_base()
            now = time.monotonic()
            if is_healthy:
                last_healthy_time = now
            is_starting = self.step_count == 0 and now <= startup_deadline
            # The reports need one recorded step, even if the base fails during startup.
            if self.step_count and (failure := self._robot.find_base_failure()):
                self.fault = failure
                self._stop_reason = StopReason.BASE_FAULT
            elif now - last_healthy_time > self._options.fault_timeout and not is_starting:
                self._stop_reason = self._fault_stop_reason
            else:
                self._run_periodic_tasks(now, on_progress)
        self._stop_reason = self._pilot.stop_reason or self._stop_reason or StopReason.INTERRUPTED
        return self._stop_reason

    def _record_reads(self) -> None:
        """Stamp new reads with the run time: a reader's own clock is often wrong."""
        if self.step_count == 0:
            return
        tag_tracker = self._reporter.tag_tracker
        reads = self._reader.take_reads()
        if self._is_standing_by:  # hours at a charger would add millions of reads of the same tags
            reads = [read for read in reads if read.epc not in tag_tracker]
        if not reads:
            return
        delay = min(max(time.monotonic() - self._last_scan_received_at, 0.0), self._config.max_read_delay)
        self._pending_reads += reads
        tag_tracker.add_reads(self._pilot.pose, reads)
        self._recorder.record_reads(self.run_time + delay, reads)
        self._recorder.flush()

    def _stand_by(self) -> bool:
        """Leave the base to others. Return True: no fault counts, since a dock may switch sensors off."""
        self.fault = ""
        self._clock.record_pause()
        self._robot.release_base()
        self._robot.take_contacts()
        self._track_pose()
        battery = self._robot.get_battery()
        is_charging = self.state == CHARGING_STATE
        if is_charging and battery and not self._charge_scheduler.update_parked(time.monotonic(), battery):
            self._stop_reason = StopReason.LOW_BATTERY
        return True

    def _track_pose(self) -> None:
        """Keep the pilot localized while it does not drive, because a person may move the robot."""
        with suppress(DeviceUnavailableError):
            self._robot.check_sensors()
            reading = self._robot.take_reading()
            if reading and self.step_count and self._clock.accept_stamp(reading.stamp):
                self._pilot.stand_by(self._clock.pilot_time, reading.pose, reading.scan)

    def _command_base(self) -> bool:
        """Send one velocity command. Return False if this iteration counts towards the fault timeout."""
        try:
            deadline = min(self._robot.check_sensors(), self._reader.check_liveness())
            self._robot.check_base()
            reading = self._robot.take_reading()
        except DeviceUnavailableError as error:
            self.fault = str(error)
            self._fault_stop_reason = error.stop_reason
            self._robot.send_velocity(ZERO_VELOCITY, deadline=0.0)
            self._track_pose()
            return False
        velocity = None
        for bearing in self._robot.take_contacts():
            self._pilot.report_contact(bearing)
            self._calibration.is_finished = True
            velocity = ZERO_VELOCITY  # without waiting for the next scan
        if reading and not self._calibration.is_finished:
            self.fault = ""
            velocity = self._calibration.compute_velocity(reading, self._robot.is_scan_timing_known())
        if reading and self._calibration.is_finished and self._clock.accept_stamp(reading.stamp):
            velocity = self._step_pilot(reading)
        self._robot.send_velocity(velocity, deadline)
        return not self.fault or self._pilot.is_waiting  # a waiting pilot applies the fault timeout itself

    def _step_pilot(self, reading: SensorReading) -> tuple[float, float]:
        self._clock.record_step()
        self._last_scan_received_at = reading.received_at
        if self.run_time >= self._options.time_limit:
            self._pilot.end()
        t = self._clock.pilot_time
        command = self._pilot.step(
            t, reading.pose, reading.scan, self._pending_reads, reading.obstacles, reading.extra_scans
        )
        self._pending_reads = []
        self.fault = "" if command.done else command.reason
        self._fault_stop_reason = StopReason.FAULT
        velocity = (command.linear, command.angular)
        if self._pilot.stop_reason != StopReason.WRONG_FRAME:
            self._record_step(velocity, reading.stamp)
        if battery := self._robot.get_battery():
            self._charge_scheduler.update_driving(t, battery)
        return velocity

    def _record_step(self, velocity: tuple[float, float], stamp: float) -> None:
        if self.step_count == 0:  # the result of an earlier part of the run is now out of date
            for name in (SUMMARY_FILE, REPORT_FILE):
                (self._recorder.run_directory / name).unlink(missing_ok=True)
        self.step_count += 1
        pilot = self._pilot
        self._recorder.record_step(
            self.run_time, pilot.pose, pilot.maps, pilot.requested_velocity, velocity, stamp
        )

    def _run_periodic_tasks(self, now: float, on_progress: Callable[[str], None]) -> None:
        self._writer.collect_finished_writes()
        if self._sync_timer.poll(now):
            self._writer.sync_rows()
            self._report_status()
            fault_suffix = f"; standing still because {self.fault}" if self.fault else ""
            suffix = f"; {self.state}" if self._is_standing_by else fault_suffix
            on_progress(f"{self._pilot.tag_count:,} tags, {self.run_time:.0f} s{suffix}")
        if self.step_count and self._map_timer.poll(now):
            self._reporter.request_map_view()
        # A simulated robot's clock may run faster than wall time.
        is_snapshot_stale = self.run_time > self._last_snapshot_run_time + self._config.snapshot_period
        is_snapshot_due = self._snapshot_timer.poll(now) or is_snapshot_stale
        if is_snapshot_due and self._writer.pending_count <= self._config.max_pending_writes:
            self._save_snapshot()

    def _report_status(self) -> None:
        battery = self._robot.get_battery()
        loop_state = LoopState(
            state=self.state,
            fault=self.fault,
            stop_reason=self._stop_reason or "",
            run_time=self.run_time,
            time_to_limit=max(self._options.time_limit - self.run_time, 0.0),
            battery_charge=battery.charge if battery else None,
            stamp=self._clock.stamp,
        )
        self._reporter.report_status(loop_state)

    def _save_snapshot(self) -> None:
        self._last_snapshot_run_time = self.run_time
        history = self._recorder.history
        if history and self.step_count and not self._pilot.is_localizing:
            snapshot = Snapshot(history, self._robot.get_frame_anchors(), self._pilot.localizer_state)
            self._writer.save_snapshot(snapshot)

    def close(self) -> None:
        """Save the last reads and a snapshot. Call it after an exception too, so that the run can resume."""
        with closing(self._writer), closing(self._reporter):
            self._record_reads()
            self._save_snapshot()
        self._report_status()
