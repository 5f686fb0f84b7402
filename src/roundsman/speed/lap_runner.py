"""The control loop: one throttle from a `SpeedController` in reply to each reading, grouped into laps."""

from collections.abc import Iterator
from typing import NamedTuple

from roundsman.speed.controllers.base import SpeedController
from roundsman.speed.estimation.gyro_monitor import GyroMonitor
from roundsman.speed.estimation.yaw_bias import YawBiasConfig, YawBiasEstimator
from roundsman.speed.lap import Lap, LapStart
from roundsman.speed.protocol import Reading, VehicleError, VehicleLink
from roundsman.speed.reading_filter import ReadingFilterConfig, iter_valid_readings


class LapRunnerConfig(NamedTuple):
    max_lap_duration: float = 3600.0  # s
    min_turning_rate: float = 20.0  # degrees/s; it shows motion while the first lap has no segments
    yaw_bias: YawBiasConfig = YawBiasConfig()
    reading_filter: ReadingFilterConfig = ReadingFilterConfig()


def drive_laps(
    link: VehicleLink, controller: SpeedController, config: LapRunnerConfig = LapRunnerConfig()
) -> Iterator[Lap]:
    """Drive indefinitely, and yield each lap as it ends. Raise `VehicleError` on a fault.

    A lap is yielded before the reply to the reading that ended it. The caller may therefore block between
    laps only if the vehicle is in lockstep, and the caller's final throttle 0 is the reply to that reading.
    """
    return _LapRunner(link, controller, config).iter_laps()


class _LapRunner:
    def __init__(self, link: VehicleLink, controller: SpeedController, config: LapRunnerConfig) -> None:
        self._link = link
        self._controller = controller
        self._config = config
        self._readings = map(
            YawBiasEstimator(config.yaw_bias).remove_bias, iter_valid_readings(link, config.reading_filter)
        )
        self._gyro_monitor = GyroMonitor(link.handshake, controller.common_config.gyro_monitor)
        self._virtual_markers = None if link.handshake.has_markers else controller.virtual_markers
        self._throttle = 0

    def iter_laps(self) -> Iterator[Lap]:
        handshake = self._link.handshake
        if self._virtual_markers:
            self._virtual_markers.restart(handshake.at_start)
        reading = self._receive_reading()
        start = LapStart.STANDING
        if not handshake.at_start and not self._is_searching_first_lap():
            reading = self._drive_to_start(reading)
            start = LapStart.APPROACH
        lap = Lap(vehicle=handshake, start=start)
        while True:
            if reading.flipped:
                reading = self._wait_for_restart(reading)
                lap = Lap(vehicle=handshake, start=LapStart.STANDING)
            if lap.start is LapStart.APPROACH:
                lap.rest_roll = self._controller.startup_ramp.rest_roll
            reading, next_lap = self._drive_lap(lap, reading)
            yield lap
            lap = next_lap

    def _is_searching_first_lap(self) -> bool:
        return self._virtual_markers is not None and self._virtual_markers.track_map is None

    def _receive_reading(self) -> Reading:
        return self._assign_segment(next(self._readings))

    def _assign_segment(self, reading: Reading) -> Reading:
        if self._virtual_markers is None or reading.flipped:
            return reading
        return reading._replace(segment=self._controller.assign_segment(reading, self._throttle))

    def _send_throttle(self, throttle: int) -> None:
        self._throttle = throttle
        self._link.send_throttle(throttle)

    def _drive_to_start(self, reading: Reading) -> Reading:
        """Drive with the startup ramp until segment 0 begins or the vehicle flips; return that reading."""
        start_time = reading.t
        marker_time = reading.t
        while not reading.flipped:
            self._check_faults(reading, marker_time, start_time)
            if self._gyro_monitor.is_suspect:
                self._send_throttle(0)
            else:
                self._send_throttle(self._controller.startup_ramp.compute_throttle(reading))
            previous_segment = reading.segment
            reading = self._receive_reading()
            if reading.segment != previous_segment or self._is_turning_without_segments(reading):
                marker_time = reading.t
            if reading.segment == 0 and previous_segment != 0:
                break
        return reading

    def _wait_for_restart(self, reading: Reading) -> Reading:
        """Send throttle 0 until the vehicle is upright and the controller is ready; return that reading."""
        if self._virtual_markers:
            self._virtual_markers.restart(is_at_start=True)
        while reading.flipped or not self._controller.is_ready_to_start:
            self._send_throttle(0)
            if reading.flipped and self._controller.uses_gyro:
                self._gyro_monitor.check_flip(reading)
            reading = next(self._readings)
        return self._assign_segment(reading)

    def _drive_lap(self, lap: Lap, reading: Reading) -> tuple[Reading, Lap]:
        """Fill `lap`, starting with `reading`. Return the newest reading, and the next lap before it."""
        self._controller.begin_lap(lap)
        next_lap = Lap(vehicle=lap.vehicle, start=LapStart.FLYING)
        marker_time = reading.t
        _append_reading(lap, reading)
        while not _has_ended(lap):
            if _has_passed_marker(lap) or self._is_turning_without_segments(reading):
                marker_time = reading.t
            self._check_faults(reading, marker_time, lap.t[0])
            if not self._gyro_monitor.is_suspect:
                lap.throttle[-1] = self._controller.compute_throttle(reading)
            self._send_throttle(lap.throttle[-1])
            reading = self._receive_reading()
            _append_reading(lap, reading)
            if self._virtual_markers:
                lap.marker_fault |= not self._virtual_markers.is_localized
                if segments := self._virtual_markers.pop_first_segments():
                    _split_first_lap(lap, segments, next_lap)
        self._gyro_monitor.record_lap(lap)
        self._controller.end_lap(lap)
        return reading, next_lap

    def _is_turning_without_segments(self, reading: Reading) -> bool:
        markers = self._virtual_markers
        if markers is None or (markers.track_map and markers.is_localized):
            return False
        return abs(reading.yaw_rate or 0.0) > self._config.min_turning_rate

    def _check_faults(self, reading: Reading, marker_time: float, start_time: float) -> None:
        """Raise `VehicleError` for a frozen gyro, a stall, or a lap that does not end."""
        if self._controller.uses_gyro:
            self._gyro_monitor.update(reading, self._controller.expected_roll)
        time_since_marker = reading.t - marker_time
        if time_since_marker > self._controller.marker_timeout:
            self._gyro_monitor.check_stall(time_since_marker)
            raise VehicleError(
                f"no marker for {time_since_marker:.0f} s: the vehicle has stalled, its watchdog has "
                "stopped it, or its marker sensor has failed"
            )
        time_since_start = reading.t - start_time
        if time_since_start > self._config.max_lap_duration:
            raise VehicleError(f"the segment has not returned to 0 for {time_since_start:.0f} s")


def _append_reading(lap: Lap, reading: Reading) -> None:
    """Append `reading` with throttle 0. A flip is recorded in the segment of the reading before it."""
    lap.t.append(reading.t)
    lap.segment.append(lap.segment[-1] if reading.flipped else reading.segment)
    lap.roll.append(reading.roll)
    lap.throttle.append(0)
    if reading.yaw_rate is not None:
        lap.yaw_rate += [reading.yaw_rate] * (len(lap.t) - len(lap.yaw_rate))  # it may be absent at first
    lap.flipped = reading.flipped


def _split_first_lap(lap: Lap, segments: list[int], next_lap: Lap) -> None:
    """Set the `segments` of `lap`, and move the readings from its end on, but the newest, to `next_lap`."""
    segments = [0] * (len(lap.t) - len(segments)) + segments  # a search may begin after the first reading
    lap.segment = segments
    end_index = next(index for index in range(1, len(segments)) if segments[index] < segments[index - 1])
    for name in ("t", "segment", "roll", "throttle", "yaw_rate"):
        column = getattr(lap, name)
        setattr(next_lap, name, column[end_index:-1])
        del column[end_index + 1 :]


def _has_passed_marker(lap: Lap) -> bool:
    """Return whether the newest reading is the first of a segment."""
    return len(lap.segment) > 1 and lap.segment[-1] != lap.segment[-2]


def _has_ended(lap: Lap) -> bool:
    return lap.flipped or (lap.segment[-1] == 0 and _has_passed_marker(lap))
