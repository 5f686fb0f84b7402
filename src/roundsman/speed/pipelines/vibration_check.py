"""Measurement of a vehicle's vibration on a slow drive, and the lap time gap that it predicts."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from roundsman.core.typing import FloatArray
from roundsman.speed.controllers.startup_ramp import StartupRamp
from roundsman.speed.estimation.yaw_bias import YawBiasEstimator
from roundsman.speed.protocol import Reading, VehicleError, VehicleLink
from roundsman.speed.reading_filter import ReadingFilterConfig, iter_valid_readings
from roundsman.speed.reports.summary import SummaryModel
from roundsman.speed.sim.vehicle import GRAVITY

# The median gap of the `safe` learner against the vibration, from benchmarks/speed_learners.py.
BENCHMARK_CRITICAL_ROLL = 6.0  # degrees
BENCHMARK_VIBRATIONS = (0.0, 1.5, 3.0)  # degrees per m/s
BENCHMARK_GAPS = (0.047, 0.063, 0.073)
BENCHMARK_MARKERLESS_GAPS = (0.063, 0.063, 0.073)  # the first is that at 1.5, an upper estimate


class VibrationCheckConfig(NamedTuple):
    rest_duration: float = 1.0  # s at throttle 0, in which the sensor's bias and noise are measured
    heading_change: float = 720.0  # degrees turned in curves, to either side, that end the drive
    min_curve_yaw_rate: float = 10.0  # degrees/s
    min_curve_count: int = 50  # readings
    smoothing_size: int = 9  # readings in the moving average of the yaw rate
    noise_lag: int = 3  # readings over which the vibration is uncorrelated


class VibrationSummary(SummaryModel):
    """The result of `speed check --drive`. A value that was not measured is None."""

    drive_noise: float | None = None  # degrees: the standard deviation of the roll under power
    drive_speed: float | None = None  # m/s in curves
    vibration: float | None = None  # degrees per m/s
    expected_gap: float | None = None  # the learned lap time over the optimum, minus 1


class VibrationCheck:
    """Drives with the learner's startup ramp, which keeps an unknown vehicle well under its critical roll."""

    def __init__(self, config: VibrationCheckConfig = VibrationCheckConfig()) -> None:
        self._config = config
        self._rest_readings: list[Reading] = []
        self._readings: list[Reading] = []

    def drive_vehicle(
        self, link: VehicleLink, max_duration: float, on_reading: Callable[[Reading], None]
    ) -> None:
        """Drive through `heading_change`, or one lap without a yaw rate. A flip raises `VehicleError`."""
        config = self._config
        handshake = self._handshake = link.handshake
        ramp = StartupRamp(handshake.critical_roll, has_markers=handshake.has_markers)
        readings = map(YawBiasEstimator().remove_bias, iter_valid_readings(link, ReadingFilterConfig()))
        first = previous = next(readings)
        link.send_throttle(0)
        progress = 0.0
        for reading in readings:
            on_reading(reading)
            if reading.flipped:
                raise VehicleError("the vehicle reports a flip. Put it back on the track")
            if progress >= 1 or reading.t - first.t >= max_duration:
                return
            if reading.t - first.t < config.rest_duration:
                self._rest_readings.append(reading)
                link.send_throttle(0)
            else:
                link.send_throttle(ramp.compute_throttle(reading))
                self._readings.append(reading)
            if reading.yaw_rate is None:
                progress += (reading.segment != previous.segment) / handshake.segment_count
            elif abs(reading.yaw_rate) > config.min_curve_yaw_rate:
                progress += abs(reading.yaw_rate) * (reading.t - previous.t) / config.heading_change
            previous = reading

    def get_summary(self) -> VibrationSummary:
        """Return the measurements so far. In a curve, the speed is g tan(roll) over the yaw rate."""
        config = self._config
        if len(self._rest_readings) <= config.noise_lag or len(self._readings) < config.min_curve_count:
            return VibrationSummary()
        rest_roll, rest_yaw_rate = _get_columns(self._rest_readings)
        roll, yaw_rate = _get_columns(self._readings)
        noise_samples = self._compute_noise_samples(roll)
        if self._readings[0].yaw_rate is None:
            return VibrationSummary(drive_noise=round(noise_samples[-len(roll) // 4 :].mean(), 2))
        yaw_rate = ndimage.uniform_filter1d(yaw_rate - rest_yaw_rate.mean(), config.smoothing_size)
        is_curve = ndimage.binary_erosion(
            np.abs(yaw_rate) > config.min_curve_yaw_rate, iterations=config.smoothing_size
        )
        if np.count_nonzero(is_curve) < config.min_curve_count:
            return VibrationSummary()
        lateral_acceleration = GRAVITY * np.tan(np.radians(roll - rest_roll.mean())) * np.sign(yaw_rate)
        speed = abs(lateral_acceleration[is_curve].sum()) / np.radians(np.abs(yaw_rate[is_curve])).sum()
        noise = float(noise_samples[is_curve].mean())
        rest_noise = float(self._compute_noise_samples(rest_roll).mean())
        vibration = math.sqrt(max(noise**2 - rest_noise**2, 0.0)) / max(speed, 0.01)
        return VibrationSummary(
            drive_noise=round(noise, 2),
            drive_speed=round(speed, 2),
            vibration=round(vibration, 2),
            expected_gap=estimate_gap(vibration, self._handshake.critical_roll, self._handshake.has_markers),
        )

    def _compute_noise_samples(self, roll: FloatArray) -> FloatArray:
        """Return values whose mean is the standard deviation of Gaussian noise on a smooth `roll`."""
        return np.abs(roll - np.roll(roll, self._config.noise_lag)) * math.sqrt(math.pi) / 2


def estimate_gap(vibration: float, critical_roll: float, has_markers: bool) -> float | None:
    """Interpolate the benchmark's gap at an equal signal-to-noise ratio. Return None beyond its range.

    The speed in a curve grows as the square root of the critical roll's tangent, and the noise with it.
    """

    def compute_noise_ratio(roll: float) -> float:
        return math.sqrt(math.tan(math.radians(roll))) / roll

    scale = compute_noise_ratio(critical_roll) / compute_noise_ratio(BENCHMARK_CRITICAL_ROLL)
    if scale * vibration > BENCHMARK_VIBRATIONS[-1]:
        return None
    gaps = BENCHMARK_GAPS if has_markers else BENCHMARK_MARKERLESS_GAPS
    return round(float(np.interp(scale * vibration, BENCHMARK_VIBRATIONS, gaps)), 3)


def _get_columns(readings: list[Reading]) -> FloatArray:
    """Return the rows roll and yaw rate. A missing yaw rate is 0."""
    return np.array([(reading.roll, reading.yaw_rate or 0.0) for reading in readings]).T
