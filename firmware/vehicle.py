"""The control loop: it applies the host's throttle, and disables the motor on a flip or a command timeout."""

import json
import time

import config
from flip_detector import FlipDetector
from motor import MAX_THROTTLE
from placement import PlacementDetector

READING_PERIOD_MS = 20
IMU_UPDATE_PERIOD_MS = 5
COMMAND_TIMEOUT_MS = 300


class VehicleController:
    def __init__(self, motor, button_pin, imu, marker_counter, server, watchdog):
        """`button_pin` is None for a vehicle without a button."""
        self._motor = motor
        self._button_pin = button_pin
        self._imu = imu
        self._marker_counter = marker_counter
        self._server = server
        self._watchdog = watchdog
        self._flip_detector = FlipDetector(config.FLIP_ROLL)
        self._placement_detector = PlacementDetector()
        self._last_ticks = time.ticks_ms()
        self._uptime_ms = 0  # unlike `ticks_ms`, it does not wrap
        self._last_command_ms = 0
        self._last_reading_ms = 0
        self._last_imu_update_ms = 0
        self._throttle = 0
        self._is_stopped = True  # latched until the next hello
        self._is_flipped = False
        self._is_at_start = False

    def poll(self):
        """Run one iteration: receive commands, read the sensors, set the motor, and send a reading if due."""
        ticks = time.ticks_ms()
        self._uptime_ms += time.ticks_diff(ticks, self._last_ticks)
        self._last_ticks = ticks
        # Check the timeout before receiving, so that a late command cannot re-enable the motor.
        if self._uptime_ms - self._last_command_ms > COMMAND_TIMEOUT_MS:
            self._is_stopped = True
        for message in self._server.receive_messages(allow_new_host=self._is_stopped):
            self._handle_message(message)
        if not self._server.is_connected:
            self._is_stopped = True
        self._marker_counter.poll()
        is_reading_due = self._uptime_ms - self._last_reading_ms >= READING_PERIOD_MS
        if is_reading_due or self._uptime_ms - self._last_imu_update_ms >= IMU_UPDATE_PERIOD_MS:
            self._imu.update((self._uptime_ms - self._last_imu_update_ms) / 1000)
            self._last_imu_update_ms = self._uptime_ms
        if self._is_stopped or self._is_flipped:
            self._throttle = 0
        self._is_at_start = self._is_at_start and self._throttle == 0 and self._marker_counter.segment == 0
        self._motor.set_throttle(self._throttle)
        if is_reading_due:
            self._last_reading_ms = max(
                self._last_reading_ms + READING_PERIOD_MS, self._uptime_ms - READING_PERIOD_MS // 2
            )
            yaw_rate = self._imu.pop_yaw_rate()
            self._update_flip_state(yaw_rate)
            self._send_reading(yaw_rate)

    def _handle_message(self, message):
        throttle = message.get("throttle")
        if "hello" in message:
            self._watchdog.start()  # before the motor can be enabled
            self._is_stopped = False
            self._throttle = 0
            self._last_command_ms = self._uptime_ms
            self._send_handshake()
        elif isinstance(throttle, int) and 0 <= throttle <= MAX_THROTTLE:
            self._throttle = throttle
            self._last_command_ms = self._uptime_ms

    def _update_flip_state(self, yaw_rate):
        """Run once for each reading."""
        roll = self._imu.roll
        if not self._is_flipped and self._flip_detector.update(roll, yaw_rate, self._throttle):
            self._is_flipped = True
            self._is_at_start = False
            self._placement_detector = PlacementDetector()
        elif self._throttle == 0 and self._is_placed_at_start(roll, yaw_rate):
            if self._is_flipped:
                self._flip_detector = FlipDetector(config.FLIP_ROLL)
            self._is_flipped = False
            self._is_at_start = True
            self._marker_counter.segment = 0

    def _is_placed_at_start(self, roll, yaw_rate):
        if self._button_pin is not None:
            return self._button_pin.value() == 0 and abs(roll) <= config.FLIP_ROLL
        return self._is_flipped and self._placement_detector.update(roll, yaw_rate)

    def _send_handshake(self):
        handshake = {
            "critical_roll": config.CRITICAL_ROLL,
            "flip_roll": config.FLIP_ROLL,
            "hello": 1,
            "segments": config.SEGMENTS,
            "at_start": self._is_at_start,
        }
        self._server.send_line(json.dumps(handshake))

    def _send_reading(self, yaw_rate):
        fields = {
            "roll": round(self._imu.roll, 2),
            "yaw_rate": round(yaw_rate, 2),
            "flipped": self._is_flipped,
        }
        if config.SEGMENTS:
            fields["segment"] = self._marker_counter.segment
        # Format `t` from integers: a single-precision float loses milliseconds after a few hours.
        seconds, milliseconds = divmod(self._uptime_ms, 1000)
        self._server.send_line(f'{{"t": {seconds}.{milliseconds:03d}, {json.dumps(fields)[1:]}')
