"""Flip detection on the host, for a vehicle whose own firmware misses a flip."""

from typing import NamedTuple

from roundsman.speed.flip_detector import FlipDetector
from roundsman.speed.protocol import Reading, VehicleError, VehicleLink


class FlipMonitorConfig(NamedTuple):
    roll_margin: float = 10.0  # degrees beyond flip_roll, since the host does not know the gyro's bias
    max_flip_roll: float = 80.0  # degrees; a vehicle on its side must exceed the limit
    grace_count: int = 5  # readings for which the vehicle may report the flip first
    report_timeout: float = 1.0  # s


class FlipMonitor:
    """A `VehicleLink` that sets `flipped` on the readings of `link` once it detects a flip.

    Only the vehicle can tell that it is back at the start, so a flip that it does not report within
    `report_timeout` raises `VehicleError`.
    """

    def __init__(self, link: VehicleLink, config: FlipMonitorConfig = FlipMonitorConfig()) -> None:
        self.handshake = link.handshake
        self._link = link
        self._config = config
        self._throttle = 0
        self._last_sample: tuple[float, float | None] | None = None
        self._detection_count = 0  # consecutive readings
        self._flip_time: float | None = None
        self._reset()

    def receive_reading(self) -> Reading:
        reading = self._link.receive_reading()
        if reading.flipped:
            self._reset()
            return reading
        if self._flip_time is None:
            self._update_detector(reading)
        if self._flip_time is None:
            return reading
        if reading.t - self._flip_time > self._config.report_timeout:
            raise VehicleError(
                f"the readings show a flip at t = {self._flip_time:.2f} s, which the vehicle has not "
                "reported. Put it back at the start, and run the command again"
            )
        return reading._replace(flipped=True)

    def send_throttle(self, throttle: int) -> None:
        self._throttle = throttle
        self._link.send_throttle(throttle)

    def _update_detector(self, reading: Reading) -> None:
        sample = (reading.roll, reading.yaw_rate)
        if sample == self._last_sample:  # a frozen gyro is no evidence; `GyroMonitor` reports it
            return
        self._last_sample = sample
        is_detected = self._detector.update(*sample, self._throttle)
        self._detection_count = self._detection_count + 1 if is_detected else 0
        if self._detection_count > self._config.grace_count:
            self._flip_time = reading.t

    def _reset(self) -> None:
        flip_roll = self.handshake.flip_roll
        roll_limit = min(flip_roll + self._config.roll_margin, self._config.max_flip_roll)
        self._detector = FlipDetector(max(roll_limit, flip_roll))
        self._detection_count = 0
        self._flip_time = None
