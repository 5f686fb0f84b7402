"""A simulated model train or slot car on a closed track. Lengths are in meters, and roll is in degrees."""

import math
from collections import deque
from pathlib import Path

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.speed.protocol import MAX_THROTTLE, Handshake, Reading, check_roll_limits
from roundsman.speed.sim.config import VehicleConfig
from roundsman.speed.sim.disturbances import YAW_PER_ROLL_VIBRATION, Disturbances
from roundsman.speed.tracks.loader import load_track
from roundsman.speed.tracks.track import Track

GRAVITY = 9.81  # m/s²
MAX_SUBSTEP = 0.005  # s, of the integration
SLIP_LAG = 0.08  # s, the time constant of the slip angle
GRID_RESOLUTION = 0.002  # m along the track
JOINT_WIDTH = 0.015  # m, of the Gaussian bump at a rail joint
SWITCH_WIDTH = 0.04  # m
FLIP_RESET_DELAY = 2.0  # s from a flip until the vehicle is back at the start
MAX_TRACK_LENGTH = 100.0  # m
MIN_SEGMENT_COUNT = 2
MAX_SEGMENT_COUNT = 1000


def load_simulator_track(name: str | Path) -> Track:
    """Load a closed track, and scale it down to `MAX_TRACK_LENGTH` if it is longer."""
    track = load_track(name)
    segment_count = len(track.markers)
    if not MIN_SEGMENT_COUNT <= segment_count <= MAX_SEGMENT_COUNT:
        raise InputError(
            f"{name}: a lap needs {MIN_SEGMENT_COUNT} to {MAX_SEGMENT_COUNT:,} segments, "
            f"not {segment_count}. Each row of the track file is one segment."
        )
    return track.scale_lengths(min(1.0, MAX_TRACK_LENGTH / track.length))


class SimulatedVehicle:
    """A `VehicleLink` in lockstep. Override `compute_acceleration` and `compute_roll` for other dynamics."""

    def __init__(self, track: Track, config: VehicleConfig, seed: int = 0) -> None:
        self.track = track
        self.config = config
        handshake = Handshake(
            segment_count=len(track.markers) if config.markers else 0,
            critical_roll=config.critical_roll,
            flip_roll=config.flip_roll,
            lockstep=True,
        )
        self.handshake = check_roll_limits(handshake, "[vehicle]")
        self._rng = np.random.default_rng(seed)
        self._disturbances = Disturbances(config, seed)

        # Track properties by grid cell. They are lists, which Python indexes faster than arrays.
        self.cell_distances = np.arange(0, track.length, GRID_RESOLUTION)
        self.curvature: list[float] = np.interp(self.cell_distances, track.distance, track.curvature).tolist()
        joint_heights = config.joint_roughness * self._rng.standard_normal(len(track.joints))
        switch_heights = np.full(len(track.switches), config.switch_roughness)
        joint_bumps = self._rasterize_bumps(track.joints, joint_heights, JOINT_WIDTH)
        switch_bumps = self._rasterize_bumps(track.switches, switch_heights, SWITCH_WIDTH)
        self._roughness: list[float] = (joint_bumps + switch_bumps).tolist()
        self._segments: list[int] = (
            np.searchsorted(track.markers, self.cell_distances, "right") - 1
        ).tolist()
        self._track_length = track.length

        self.t = 0.0
        self.next_interval = next(self._disturbances.intervals)  # s by which `send_throttle` will advance
        self.position = 0.0
        self.speed = 0.0
        self.voltage_scale = config.voltage_scale
        self.true_roll = 0.0
        self.peak_roll = 0.0  # the largest absolute true roll since a caller last reset it
        self.flip_time: float | None = None  # None while the vehicle is upright
        self._slip_angle = 0.0
        self._true_yaw_rate = 0.0  # degrees/s
        self._filtered_roll = 0.0
        self._filtered_yaw_rate = 0.0
        self._frozen_yaw_rate: float | None = None
        self._frozen_roll = config.gyro_frozen_roll
        self._throttle = 0
        self._delayed_commands: deque[tuple[float, int]] = deque()  # time of effect, and throttle

    def compute_acceleration(self, throttle: float, speed: float) -> float:
        """Return m/s²: a first-order response to the throttle. The motor cannot brake, so it may coast."""
        config = self.config
        coast_acceleration = -config.friction - config.drag * speed
        if throttle == 0:
            return coast_acceleration
        fraction = (throttle * self.voltage_scale - config.dead_band) / (MAX_THROTTLE - config.dead_band)
        return max((config.top_speed * fraction - speed) / config.motor_lag, coast_acceleration)

    def compute_roll(self, cell: int, speed: float) -> float:
        """Return the true roll at index `cell` of `cell_distances`, from lateral acceleration and bumps."""
        lateral_acceleration = speed * speed * self.curvature[cell]
        apparent_tilt = math.degrees(math.atan(lateral_acceleration / GRAVITY))
        return self.config.lean * apparent_tilt + self._roughness[cell] * speed

    def receive_reading(self) -> Reading:
        """Sample the sensors. Time does not advance."""
        config = self.config
        roll = self._filtered_roll + config.gyro_bias + config.gyro_noise * self._rng.standard_normal()
        vibration_std = config.vibration * self.speed
        if vibration_std:
            roll += vibration_std * next(self._disturbances.roll_vibration)
        yaw_rate = self._measure_yaw_rate(vibration_std) if config.yaw_sensor else None
        roll = round(round(roll / config.gyro_resolution) * config.gyro_resolution, 3)
        if config.gyro_freeze_time is not None and self.t >= config.gyro_freeze_time:
            if self._frozen_roll is None:
                self._frozen_roll = roll
            if self._frozen_yaw_rate is None:
                self._frozen_yaw_rate = yaw_rate
            roll, yaw_rate = self._frozen_roll, self._frozen_yaw_rate
        segment = self._segments[int(self.position / GRID_RESOLUTION)] if config.markers else 0
        return Reading(round(self.t, 3), segment, roll, self.flip_time is not None, yaw_rate)

    def send_throttle(self, throttle: int) -> None:
        """Queue a command, and advance the simulation by `next_interval`."""
        config = self.config
        start_time = self.t
        interval = self.next_interval
        self.next_interval = next(self._disturbances.intervals)
        substep_count = math.ceil(interval / MAX_SUBSTEP - 1e-9)
        dt = interval / substep_count
        gyro_smoothing = 1 + config.gyro_lag * substep_count / interval
        load_scale = 1 + config.lap_variation * next(self._disturbances.load) if config.lap_variation else 1.0
        self._delayed_commands.append((self.t + config.delay, throttle))
        for _ in range(substep_count):
            while self._delayed_commands and self._delayed_commands[0][0] <= self.t + 1e-9:
                _, self._throttle = self._delayed_commands.popleft()
            self.t += dt
            if self.flip_time is None:
                self._step_motion(dt, load_scale)
            self._filtered_roll += (self.true_roll - self._filtered_roll) / gyro_smoothing
            self._filtered_yaw_rate += (self._true_yaw_rate - self._filtered_yaw_rate) / gyro_smoothing
        if self._throttle > 0:
            self.voltage_scale *= 1 - config.sag * interval / 60
        if start_time <= config.voltage_step_time < self.t:
            self.voltage_scale *= 1 + config.voltage_step
        if self.flip_time is not None and self.t > self.flip_time + FLIP_RESET_DELAY:
            self._reset_to_start()

    def _measure_yaw_rate(self, roll_vibration_std: float) -> float:
        config = self.config
        yaw_rate = self._filtered_yaw_rate * (1 + config.yaw_scale_error) + config.yaw_bias
        yaw_rate += config.yaw_noise * next(self._disturbances.yaw_noise)
        if roll_vibration_std:
            yaw_rate += YAW_PER_ROLL_VIBRATION * roll_vibration_std * next(self._disturbances.yaw_vibration)
        return round(yaw_rate, 2)

    def _step_motion(self, dt: float, load_scale: float) -> None:
        """`load_scale` multiplies the speed-dependent resistance, so it divides the steady speed."""
        speed = max(self.speed + self.compute_acceleration(self._throttle, load_scale * self.speed) * dt, 0.0)
        self.position = (self.position + 0.5 * (self.speed + speed) * dt) % self._track_length
        self.speed = speed
        cell = int(self.position / GRID_RESOLUTION)
        self.true_roll = self.compute_roll(cell, speed)
        turn_rate = speed * self.curvature[cell]  # rad/s
        slip_rate = (self.config.slip * speed * turn_rate / GRAVITY - self._slip_angle) / SLIP_LAG
        self._slip_angle += slip_rate * dt
        self._true_yaw_rate = math.degrees(turn_rate) + slip_rate
        self.peak_roll = max(self.peak_roll, abs(self.true_roll))
        if abs(self.true_roll) > self.config.flip_roll:
            self.flip_time = self.t
            self.speed = 0.0
            self._slip_angle = 0.0
            self._true_yaw_rate = 0.0
            self.true_roll = math.copysign(90.0, self.true_roll)

    def _reset_to_start(self) -> None:
        self.flip_time = None
        self.position = 0.0
        self.true_roll = 0.0
        self._filtered_roll = 0.0

    def _rasterize_bumps(self, distances: FloatArray, heights: FloatArray, width: float) -> FloatArray:
        """Return the sum, by grid cell, of Gaussian bumps centered at `distances`."""
        bumps = np.zeros(len(self.cell_distances))
        radius = int(3 * width / GRID_RESOLUTION)
        offsets = np.arange(-radius, radius + 1)
        shape = np.exp(-((offsets * GRID_RESOLUTION / width) ** 2))
        for distance, height in zip(distances, heights, strict=True):
            bumps[(round(distance / GRID_RESOLUTION) + offsets) % len(bumps)] += height * shape
        return bumps
