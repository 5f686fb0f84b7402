"""The terminal side of `roundsman speed check`."""

import contextlib
import sys

from roundsman.cli.console import open_progress_bar, print_result
from roundsman.speed.adapters.flip_monitor import FlipMonitor
from roundsman.speed.adapters.serial_link import open_serial_link
from roundsman.speed.pipelines.roll_calibration import RollCalibration, RollCalibrationSummary
from roundsman.speed.pipelines.vibration_check import VibrationCheck, VibrationSummary
from roundsman.speed.protocol import Reading, VehicleError

MOTOR_TEST_DURATION = 1.0  # s
TILT_INSTRUCTIONS = """\
Leave the vehicle level for two seconds.
Then tilt it to each side until it balances, and hold it there.
If it has a marker sensor, push it over a marker to see the segment change.
Ctrl-C ends the check."""
DRIVE_INSTRUCTIONS = """\
Leave the vehicle on a closed track. It will start by itself, drive slowly through a few curves, and stop.
Ctrl-C stops it sooner."""


def run_vehicle_check(url: str, duration: float, motor_throttle: int, drive: bool, as_json: bool) -> str:
    """Run the check for up to `duration` seconds, and print its result. Return the fault, or ""."""
    print(DRIVE_INSTRUCTIONS if drive else TILT_INSTRUCTIONS, file=sys.stderr)
    calibration = RollCalibration()
    vibration_check = VibrationCheck()
    fault = ""
    try:
        with (
            open_progress_bar() as update_progress,
            open_serial_link(url) as link,
            contextlib.suppress(KeyboardInterrupt),
        ):

            def on_reading(reading: Reading) -> None:
                calibration.update(reading, is_tilted_by_hand=not drive)
                text = _format_reading(reading, calibration.max_tilts)
                update_progress(calibration.elapsed_time / duration, text)

            if drive:
                vibration_check.drive_vehicle(FlipMonitor(link), duration, on_reading)
            while not drive and calibration.elapsed_time < duration:
                on_reading(link.receive_reading())
                is_motor_test = 0 <= calibration.elapsed_time < MOTOR_TEST_DURATION
                link.send_throttle(motor_throttle if is_motor_test else 0)
    except VehicleError as error:
        fault = str(error)
    summary = calibration.get_summary()
    vibration = vibration_check.get_summary()
    measurements, limits = _format_calibration(summary)
    result = _format_vibration(vibration) if drive else limits
    print_result(as_json, summary.model_dump() | vibration.model_dump(), measurements, result)
    return fault


def _format_reading(reading: Reading, max_tilts: dict[str, float]) -> str:
    flipped_suffix = ", flipped" if reading.flipped else ""
    yaw_rate = "" if reading.yaw_rate is None else f"yaw {reading.yaw_rate:+4.0f}°/s, "
    return (
        f"roll {reading.roll:+6.1f}°, {yaw_rate}segment {reading.segment}{flipped_suffix}; "
        f"held left {max_tilts['left']}°, right {max_tilts['right']}°"
    )


def _format_calibration(summary: RollCalibrationSummary) -> list[str]:
    measurements = (
        f"{summary.reading_rate} readings a second. Level at {summary.roll_bias}°, "
        f"with {summary.roll_noise}° of noise. Segments seen: {summary.segments_seen}."
    )
    if not summary.flip_roll:
        return [measurements, "No roll limits: the vehicle was not held at a tilt on both sides."]
    limits = f"CRITICAL_ROLL = {summary.critical_roll} and FLIP_ROLL = {summary.flip_roll}"
    return [measurements, f"In the firmware's config.py, set {limits}."]


def _format_vibration(summary: VibrationSummary) -> str:
    if summary.drive_noise is None:
        return "No vibration was measured: the vehicle did not drive through enough curves."
    if summary.vibration is None:
        return f"{summary.drive_noise}° of noise under power. Its speed is unknown, as it sends no yaw_rate."
    measurement = (
        f"{summary.drive_noise}° of noise at {summary.drive_speed} m/s: "
        f"a vibration of {summary.vibration}° per m/s."
    )
    if summary.expected_gap is None:
        return f"{measurement} That is more than the learner was tested with. Mount the sensor on foam."
    return f"{measurement} Expect a best lap about {summary.expected_gap:.0%} slower than the optimum."
