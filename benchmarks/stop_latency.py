"""Seconds from each fault until a simulated ROS robot has a zero command. Run `make test` first."""

import os
import signal
import tempfile
import time
from pathlib import Path

from support.ros_fixture import RosFixture

SCENARIO = {"store": {"area": 300}}
SEED = 2_300_000
REPEAT_COUNT = 3
DEVICE_FAULTS = ("scans", "odometry", "reader")
DRIVE_SIGNALS = {
    "a hang": signal.SIGSTOP,
    "an exception": signal.SIGUSR1,
    "Ctrl-C": signal.SIGINT,
    "kill -9": signal.SIGKILL,
}
WATCHDOG_SIGNALS = {"publisher hang": signal.SIGSTOP, "publisher kill -9": signal.SIGKILL}


def measure_stop_latency(fixture, fault):
    fixture.wait_for_motion()
    watchdog_pid = fixture.get_watchdog_pid()
    time.sleep(0.5)
    fault_time = fixture.wait_for_motion()["now"]
    if fault in DRIVE_SIGNALS:
        fixture.signal_drive(DRIVE_SIGNALS[fault])
    elif fault in WATCHDOG_SIGNALS:
        os.kill(watchdog_pid, WATCHDOG_SIGNALS[fault])
    else:  # measured from the last valid message
        state = fixture.toggle_fault(fault)
        fault_time = state["now" if fault == "reader" else "published_at"]
    return fixture.wait_for_stop(timeout=120)["stopped_at"] - fault_time


def clear_fault(fixture, fault, drive):
    """Return the running drive, which is a new one if `fault` has ended `drive`."""
    if fault in DEVICE_FAULTS:
        fixture.toggle_fault(fault)
    elif DRIVE_SIGNALS.get(fault) == signal.SIGSTOP:
        fixture.signal_drive(signal.SIGCONT)
    elif WATCHDOG_SIGNALS.get(fault) == signal.SIGSTOP:
        os.kill(fixture.get_watchdog_pid(), signal.SIGCONT)
    else:
        drive.communicate()
        return fixture.start_drive(fixture.create_settings())
    return drive


def main():
    with tempfile.TemporaryDirectory() as directory, RosFixture(Path(directory), SCENARIO, SEED) as fixture:
        drive = fixture.start_drive(fixture.create_settings())
        for fault in (*DEVICE_FAULTS, *DRIVE_SIGNALS, *WATCHDOG_SIGNALS):
            latencies = []
            for _ in range(REPEAT_COUNT):
                latencies.append(measure_stop_latency(fixture, fault))
                drive = clear_fault(fixture, fault, drive)
            print(f"| {fault} | {max(latencies):.3f} |", flush=True)
        print("Collisions:", fixture.get_state()["collision_count"])


if __name__ == "__main__":
    main()
