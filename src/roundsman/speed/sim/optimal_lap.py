"""The fastest flying lap of a simulated vehicle under its critical roll: the baseline for the learners."""

import math

import numpy as np

from roundsman.speed.protocol import MAX_THROTTLE
from roundsman.speed.sim.vehicle import GRID_RESOLUTION, SimulatedVehicle
from roundsman.speed.velocity_profile import compute_travel_time

MAX_FORWARD_LAP_COUNT = 50
SPEED_TOLERANCE = 1e-5  # m/s between the entry speeds of consecutive laps
BISECTION_STEP_COUNT = 14


def compute_optimal_lap_time(vehicle: SimulatedVehicle) -> float:
    """Return the lap time in seconds at the current voltage, with perfect knowledge and no delay."""
    speeds = compute_optimal_speeds(vehicle)
    distances = np.append(vehicle.cell_distances, vehicle.track.length)
    return compute_travel_time(distances, np.array([*speeds, speeds[0]]))


def compute_optimal_speeds(vehicle: SimulatedVehicle) -> list[float]:
    """Return the speed in m/s at each of `cell_distances`.

    This is forward-backward velocity profile planning over the vehicle's own dynamics.
    """
    speeds = _compute_full_throttle_speeds(vehicle)
    speed = speeds[-1]
    for cell in [*reversed(range(len(speeds)))] * 2:  # twice, for a coast across the start marker
        max_entry_speed = math.sqrt(speed**2 - 2 * GRID_RESOLUTION * vehicle.compute_acceleration(0, speed))
        speed = min(speeds[cell], max_entry_speed)
        speeds[cell] = speed
    return speeds


def _compute_full_throttle_speeds(vehicle: SimulatedVehicle) -> list[float]:
    """The forward pass: accelerate wherever the roll allows, until the lap is periodic."""
    speeds = [0.0] * len(vehicle.cell_distances)
    critical_speeds = [math.inf] * len(speeds)  # by cell, once found
    speed = 0.0
    for _ in range(MAX_FORWARD_LAP_COUNT):
        entry_speed = speed
        for cell in range(len(speeds)):
            acceleration = vehicle.compute_acceleration(MAX_THROTTLE, speed)
            speed = math.sqrt(max(speed**2 + 2 * GRID_RESOLUTION * acceleration, 1e-6))
            if speed >= critical_speeds[cell]:
                speed = critical_speeds[cell]
            elif abs(vehicle.compute_roll(cell, speed)) > vehicle.config.critical_roll:
                speed = critical_speeds[cell] = _find_critical_speed(vehicle, cell, speed)
            speeds[cell] = speed
        if abs(speed - entry_speed) < SPEED_TOLERANCE:
            break
    return speeds


def _find_critical_speed(vehicle: SimulatedVehicle, cell: int, unsafe_speed: float) -> float:
    """Bisect for the highest speed below `unsafe_speed` that stays under the critical roll at `cell`."""
    safe_speed = 0.0
    for _ in range(BISECTION_STEP_COUNT):
        speed = (safe_speed + unsafe_speed) / 2
        if abs(vehicle.compute_roll(cell, speed)) > vehicle.config.critical_roll:
            unsafe_speed = speed
        else:
            safe_speed = speed
    return safe_speed
