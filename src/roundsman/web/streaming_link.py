"""A vehicle link that streams each reading to a client, and stops the vehicle if the client is gone."""

import time
from typing import NamedTuple

from roundsman.errors import INTERRUPTED
from roundsman.speed.controllers.base import SpeedController
from roundsman.speed.controllers.manual import ManualController
from roundsman.speed.protocol import READING_PERIOD, Reading, VehicleError, VehicleLink
from roundsman.speed.sim.vehicle import SimulatedVehicle
from roundsman.web.client import Client
from roundsman.web.track_service import TrackLayout


class StreamingConfig(NamedTuple):
    # The first four apply only to a real vehicle.
    learner_client_timeout: float = 1.0  # s without a message from the client that end a learning run
    manual_client_timeout: float = 30.0  # s without a message that end a manual session
    stall_timeout: float = 20.0  # s of manual throttle without a marker or a curve
    min_curve_yaw_rate: float = 20.0  # degrees/s
    initial_segment_duration: float = 2.0  # s assumed for a segment until it has been driven
    max_segment_fraction: float = 0.95  # how far a segment is extrapolated before its end marker is seen


class StreamingLink:
    """Wraps a `VehicleLink`. A lockstep vehicle is paced to real time, or to the playback speed.

    Without markers, a real vehicle is drawn where `controller` estimates it to be.
    """

    def __init__(
        self,
        link: VehicleLink,
        client: Client,
        layout: TrackLayout,
        controller: SpeedController,
        config: StreamingConfig = StreamingConfig(),
    ) -> None:
        self.handshake = link.handshake
        self._link = link
        self._client = client
        self._controller = controller
        self._is_manual = isinstance(controller, ManualController)
        self._is_real = not isinstance(link, SimulatedVehicle)
        is_mapping = not self.handshake.has_markers and controller.virtual_markers.track_map is None
        self._is_at_start = self.handshake.at_start or is_mapping  # a new map starts where the vehicle is
        self._config = config
        self._throttle = 0
        self._last_reading = Reading(0.0, 0, 0.0, False)
        self._last_position = 0.0  # laps, on the learned track
        self._frame_sent_at = 0.0  # s on the host's clock; the times below are on the vehicle's
        self._lap_start_time: float | None = None
        self._segment_start_time = 0.0  # 0 until a marker has been seen
        self._stall_start_time = 0.0
        self._segment_durations = [config.initial_segment_duration] * link.handshake.segment_count
        self.set_layout(layout)
        client.send_event(
            {
                "type": "ready",
                "atStart": self._is_at_start,
                "critical": link.handshake.critical_roll,
                "flip": link.handshake.flip_roll,
            }
        )

    def set_layout(self, layout: TrackLayout) -> None:
        self._marker_fractions = layout.marker_fractions
        self._client.send_event(
            {
                "type": "layout",
                "outline": layout.outline,
                "markers": layout.marker_fractions,
                "hasMarkers": self.handshake.has_markers,
            }
        )

    def start_lap_clock(self, start_time: float) -> None:
        """Set the lap's start on the vehicle's clock. Without markers, no reading shows it."""
        self._lap_start_time = start_time

    def receive_reading(self) -> Reading:
        """Return the next reading. Raise `VehicleError` on a stop request, a client timeout or a stall."""
        self._check_client()
        reading = self._link.receive_reading()
        if reading.flipped or (self._is_real and self._client.input.has_timed_out):
            # Otherwise the vehicle would accelerate in the hand of whoever puts it back on the track.
            self._client.input.lock_until_neutral()
        if self._is_real and self._is_manual:
            self._check_stall(reading)
        if reading.segment < self._controller.segment_count:
            self._update_timing(reading)
            self._send_frame(reading)
        if self.handshake.lockstep:
            playback_speed = 1.0 if self._is_manual else self._client.playback_speed
            self._client.wait_for_next_step(READING_PERIOD / playback_speed)
        return reading

    def send_throttle(self, throttle: int) -> None:
        self._throttle = throttle
        self._link.send_throttle(throttle)

    def _check_client(self) -> None:
        config = self._config
        timeout = config.manual_client_timeout if self._is_manual else config.learner_client_timeout
        has_timed_out = self._is_real and self._client.input.time_since_input > timeout
        if has_timed_out or self._client.is_stop_requested:
            raise VehicleError(INTERRUPTED)

    def _check_stall(self, reading: Reading) -> None:
        is_turning = abs(reading.yaw_rate or 0.0) > self._config.min_curve_yaw_rate
        has_moved = (
            reading.segment != self._last_reading.segment if self.handshake.has_markers else is_turning
        )
        if self._throttle == 0 or has_moved:
            self._stall_start_time = reading.t
        elif reading.t - self._stall_start_time > self._config.stall_timeout:
            event = "marker" if self.handshake.has_markers else "curve"
            raise VehicleError(
                f"No {event} for {self._config.stall_timeout:.0f} s: the vehicle has stalled, "
                "or its watchdog has stopped it. Start again."
            )

    def _update_timing(self, reading: Reading) -> None:
        """Update the start times of the lap and the segment, and the duration of the segment just left."""
        previous = self._last_reading
        self._last_reading = reading
        if previous.flipped or reading.segment != previous.segment:
            if not previous.flipped and self._segment_start_time:
                duration = reading.t - self._segment_start_time
                self._segment_durations[previous.segment] = max(duration, READING_PERIOD)
            self._segment_start_time = reading.t
            if reading.segment == 0:
                self._lap_start_time = reading.t
        if previous.flipped and self._is_manual:  # as the lap runner does, wait for the person's throttle
            self._lap_start_time = None
            self._is_at_start = True
        if self._lap_start_time is None and not self.handshake.has_markers and not self._is_at_start:
            markers = self._controller.virtual_markers
            if markers.is_localized and markers.position < self._last_position - 0.5:  # the approach ends
                self._lap_start_time = reading.t
            self._last_position = markers.position
        if self._lap_start_time is None and self._throttle > 0 and self._is_at_start:
            self._lap_start_time = reading.t

    def _send_frame(self, reading: Reading) -> None:
        """Send every reading in real time, and at most two per `READING_PERIOD` in faster playback."""
        now = time.monotonic()
        if self._client.playback_speed != 1 and now - self._frame_sent_at <= READING_PERIOD / 2:
            return
        self._frame_sent_at = now
        lap_time = 0.0 if self._lap_start_time is None else reading.t - self._lap_start_time
        self._client.send_frame(
            {
                "type": "frame",
                "roll": reading.roll,
                "flipped": reading.flipped,
                "lapFraction": round(self._estimate_lap_fraction(reading), 5),
                "clock": round(lap_time, 2),
                "throttle": self._throttle,
            }
        )

    def _estimate_lap_fraction(self, reading: Reading) -> float:
        """Return the simulator's true position, or extrapolate from the segment's previous duration."""
        if isinstance(self._link, SimulatedVehicle):
            return self._link.position / self._link.track.length
        if not self.handshake.has_markers:
            return self._controller.virtual_markers.position
        start, end = self._marker_fractions[reading.segment : reading.segment + 2]
        if not self._segment_start_time:
            return start
        segment_fraction = (reading.t - self._segment_start_time) / self._segment_durations[reading.segment]
        return start + (end - start) * min(segment_fraction, self._config.max_segment_fraction)
