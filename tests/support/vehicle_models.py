"""Random tracks, and random vehicles with five kinds of dynamics. Only the first is the simulator's own."""

import math

import numpy as np

from roundsman.speed.protocol import MAX_THROTTLE
from roundsman.speed.sim.config import VehicleConfig
from roundsman.speed.sim.vehicle import SimulatedVehicle, load_simulator_track
from roundsman.speed.tracks.piece_format import TrackSegment, build_track


class AirDragVehicle(SimulatedVehicle):
    """Thrust against quadratic drag."""

    def compute_acceleration(self, throttle, speed):
        config = self.config
        effective_throttle = throttle * self.voltage_scale
        drag_coefficient = 1 / (1.5 * config.motor_lag * config.top_speed)
        friction = 0.7 * config.friction
        fraction = max(effective_throttle - config.dead_band, 0) / (MAX_THROTTLE - config.dead_band)
        thrust = (
            friction * min(effective_throttle / config.dead_band, 1)
            + drag_coefficient * config.top_speed**2 * fraction**1.5
        )
        return thrust - friction - drag_coefficient * speed**2


class StictionVehicle(SimulatedVehicle):
    """Static friction, a traction limit, and a steady speed that saturates toward full throttle."""

    def compute_acceleration(self, throttle, speed):
        config = self.config
        fraction = (throttle * self.voltage_scale - config.dead_band) / (MAX_THROTTLE - config.dead_band)
        min_fraction = 0.06 if speed == 0 else 0
        if fraction <= min_fraction:
            return -config.friction
        steady_speed = config.top_speed * math.tanh(1.3 * fraction) / math.tanh(1.3)
        return min(max((steady_speed - speed) / config.motor_lag, -config.friction), 1.2)


class SuspensionVehicle(SimulatedVehicle):
    """A roll that is superlinear in the lateral acceleration, and exponential coasting."""

    def compute_acceleration(self, throttle, speed):
        config = self.config
        excess_throttle = max(throttle * self.voltage_scale - config.dead_band, 0)
        steady_speed = config.top_speed * excess_throttle / (MAX_THROTTLE - config.dead_band)
        time_constant = config.motor_lag if steady_speed > speed else 0.8 / config.friction
        return (steady_speed - speed) / time_constant - 0.02

    def compute_roll(self, cell, speed):
        rigid_roll = super().compute_roll(cell, speed)
        return rigid_roll * (0.7 + 0.06 * abs(rigid_roll))


class BankedTrackVehicle(SimulatedVehicle):
    """Curves banked by one degree, and a steady speed that is superlinear in the throttle."""

    def compute_acceleration(self, throttle, speed):
        config = self.config
        excess_throttle = max(throttle * self.voltage_scale - config.dead_band, 0)
        fraction = excess_throttle / (MAX_THROTTLE - config.dead_band)
        motor_acceleration = (config.top_speed * fraction**1.3 - speed) / config.motor_lag - 0.03
        return max(motor_acceleration, -config.friction - config.drag * speed**2)

    def compute_roll(self, cell, speed):
        curvature = self.curvature[cell]
        bank_angle = math.copysign(1.0, curvature) if curvature else 0
        return super().compute_roll(cell, speed) - bank_angle


VEHICLE_CLASSES = (SimulatedVehicle, AirDragVehicle, StictionVehicle, SuspensionVehicle, BankedTrackVehicle)


def create_vehicle(track=None, seed=0, **config):
    """Return the simulator's own vehicle, by default on the track `simple`."""
    return SimulatedVehicle(track or load_simulator_track("simple"), VehicleConfig(**config), seed)


def create_ideal_vehicle(track, **config):
    """Return a vehicle without bumps, gyro errors, voltage sag or drag, unless `config` sets them."""
    ideal_config = {"joint_roughness": 0, "gyro_noise": 0, "gyro_bias": 0, "sag": 0, "drag": 0}
    ideal_config |= {"yaw_noise": 0, "yaw_bias": 0, "yaw_scale_error": 0}
    return create_vehicle(track, **ideal_config | config)


def update_vehicle_config(vehicle, **changes):
    vehicle.config = vehicle.config.model_copy(update=changes)


def move_off_start(vehicle, position):
    """Put the vehicle at `position` (m), so that its session begins with an approach to the start marker."""
    vehicle.position = position
    vehicle.handshake = vehicle.handshake.model_copy(update={"at_start": False})


def jam_vehicle(vehicle, start_time, end_time=math.inf):
    compute_acceleration = vehicle.compute_acceleration

    def compute_jammed_acceleration(throttle, speed):
        return -10.0 if start_time < vehicle.t < end_time else compute_acceleration(throttle, speed)

    vehicle.compute_acceleration = compute_jammed_acceleration


def create_straight(piece_length, piece_count):
    return TrackSegment(piece_length, 0.0, piece_count)


def create_curve(radius, degrees):
    """Return a curve of 45-degree pieces. Positive `degrees` turn left."""
    return TrackSegment(radius * math.pi / 4, math.copysign(1 / radius, degrees), abs(degrees) // 45)


def create_switch():
    return TrackSegment(0.256, 0.0, 1, True)


def build_symmetric_track(half_lap, segment_count=None):
    """Close `half_lap`, which turns through 180 degrees, by repeating it.

    With `segment_count`, the markers are evenly spaced and unrelated to the curves.
    """
    track = build_track(half_lap * 2)
    if segment_count is None:
        return track
    return track._replace(markers=np.arange(segment_count) * track.length / segment_count)


def create_random_track(rng):
    piece_length = rng.choice([0.124, 0.128, 0.186, 0.248])
    turns = rng.choice([-90, -45, 45, 90, 135], rng.integers(1, 4)).tolist()
    half_lap = []
    for degrees in [*turns, 180 - sum(turns)]:
        if rng.random() < 0.85 or not half_lap:
            half_lap.append(create_straight(piece_length, int(rng.uniform(0.3, 2.4) / piece_length)))
        if rng.random() < 0.15:
            half_lap.append(create_switch())
        if degrees:
            half_lap.append(create_curve(rng.choice([0.249, 0.282, 0.315, 0.32, 0.348, 0.45, 0.7]), degrees))
    track = build_symmetric_track(half_lap)
    if rng.random() < 0.25:
        return build_symmetric_track(half_lap, math.ceil(track.length / rng.uniform(0.7, 1.6)))
    return track


def create_random_vehicle(seed, voltage_scale=1.0):
    """Return a random vehicle on a random track. Consecutive seeds cycle through `VEHICLE_CLASSES`."""
    rng = np.random.default_rng(seed)
    config = VehicleConfig(
        top_speed=rng.uniform(0.9, 2.0),
        dead_band=rng.uniform(20, 130),
        motor_lag=rng.uniform(0.2, 0.8),
        friction=rng.uniform(0.3, 1.2),
        drag=rng.uniform(0.0, 0.8),
        lean=rng.uniform(0.7, 1.3),
        joint_roughness=rng.uniform(0.0, 0.3),
        switch_roughness=rng.uniform(2.0, 6.0),
        gyro_noise=rng.uniform(0.03, 0.2),
        gyro_bias=rng.uniform(-0.5, 0.5),
        delay=rng.uniform(0.0, 0.1),
        sag=rng.uniform(0.0, 0.01),
        voltage_scale=voltage_scale,
    )
    track = create_random_track(rng)
    config = config.model_copy(update={"gyro_lag": max(rng.uniform(-0.03, 0.05), 0)})
    return VEHICLE_CLASSES[seed % len(VEHICLE_CLASSES)](track, config, seed)
