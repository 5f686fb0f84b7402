"""False flips and detection delay of the flip detector, on random vehicles driven near the critical roll."""

import argparse
import math

import numpy as np
from support.vehicle_models import update_vehicle_config
from support.vibrating_vehicles import create_vibrating_vehicle

from roundsman.speed.flip_detector import FlipDetector
from roundsman.speed.protocol import MAX_THROTTLE
from roundsman.speed.sim.optimal_lap import compute_optimal_speeds
from roundsman.speed.sim.vehicle import GRID_RESOLUTION

FIRST_SEED = 7_700_000  # reserved for this benchmark: tune on others
CASES = (("train", 0.0), ("train", 1.5), ("train", 3.0), ("slot_car", 3.0), ("slot_car", 4.0))
DRIVE_DURATION = 40.0  # s
FLIP_TIMEOUT = 15.0  # s at full throttle; some vehicles are too slow to flip
LOOKAHEAD_TIME = 0.2  # s
SPEED_GAIN = 2.0


def compute_throttle(vehicle, optimal_speeds):
    """Track `optimal_speeds` with the true state, coasting whenever the vehicle is too fast."""
    config = vehicle.config
    cells = [int((vehicle.position + time * vehicle.speed) / GRID_RESOLUTION) for time in (0, LOOKAHEAD_TIME)]
    target_speed = min(optimal_speeds[cell % len(optimal_speeds)] for cell in cells)
    if vehicle.speed > target_speed:
        return 0
    fraction = (target_speed + SPEED_GAIN * (target_speed - vehicle.speed)) / config.top_speed
    return round(config.dead_band + (MAX_THROTTLE - config.dead_band) * min(fraction, 1))


def evaluate_vehicle(vehicle):
    """Return whether a flip was reported falsely, the seconds driven, and the delay for the true flip."""
    update_vehicle_config(vehicle, gyro_bias=0.0)  # as after `speed check`
    optimal_speeds = compute_optimal_speeds(vehicle)
    detector = FlipDetector(vehicle.config.flip_roll)
    while vehicle.t < DRIVE_DURATION + FLIP_TIMEOUT or vehicle.flip_time is not None:
        throttle = compute_throttle(vehicle, optimal_speeds) if vehicle.t < DRIVE_DURATION else MAX_THROTTLE
        flip_time = vehicle.flip_time
        vehicle.send_throttle(throttle)
        if flip_time is not None and vehicle.flip_time is None:
            return False, flip_time, math.inf
        reading = vehicle.receive_reading()
        if detector.update(reading.roll, reading.yaw_rate, throttle):
            if vehicle.flip_time is None:
                return True, vehicle.t, math.nan
            return False, vehicle.flip_time, vehicle.t - vehicle.flip_time
    return False, vehicle.t, math.nan


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--vehicles", type=int, default=200, help="For each row.")
    vehicle_count = parser.parse_args().vehicles
    print("| Vehicle | Vibration | Minutes | False flips | True flips | Missed | Median delay, s | Longest |")
    print("|---" * 8 + "|")
    for index, (kind, vibration) in enumerate(CASES):
        seeds = FIRST_SEED + index * vehicle_count + np.arange(vehicle_count)
        results = [evaluate_vehicle(create_vibrating_vehicle(int(seed), vibration, kind)) for seed in seeds]
        is_false, durations, delays = np.array(results).T
        detected = delays[np.isfinite(delays)]
        print(
            f"| {kind} | {vibration:g} | {durations.sum() / 60:.0f} | {is_false.sum():.0f} "
            f"| {np.count_nonzero(~np.isnan(delays))} | {np.isinf(delays).sum()} "
            f"| {np.median(detected):.2f} | {detected.max():.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
