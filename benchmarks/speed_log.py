"""Laps, position error and flip detection on a real slot car's log, through `roundsman speed replay`.

The directory holds race.json: the file src/main/resources/data/57a9d26703640475afe784d6 of
github.com/FastAndFurious/fnf.utsukushii (Apache-2.0).
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np

from roundsman.speed.adapters.log_reader import LogOptions, read_log
from roundsman.speed.pipelines.replay import POSITIONS_FILE, replay_log
from roundsman.storage.csv_io import write_csv

GYRO_COUNTS_PER_DEGREE = 14.375
REST_SAMPLE_COUNT = 4
ROLL_TIME_CONSTANT = 0.03  # s, as in firmware/imu.py
FLIP_ROLL = 55.0  # degrees, the default of a simulated slot car
SPEED_WINDOW = 0.3  # s


def get_column(events, key, scale=1.0):
    return np.array([event[key] for event in events]) * scale


def convert_to_readings(race):
    """Return rows of what the firmware would send: t, roll and yaw rate, with the throttle."""
    events = race["sensorEvents"]
    t = get_column(events, "t", 1e-3)
    acceleration = get_column(events, "a")
    gyro = get_column(events, "g", 1 / GYRO_COUNTS_PER_DEGREE)
    # The sensor is pitched. Rotate it to the flat mounting that the firmware requires.
    up = acceleration[:REST_SAMPLE_COUNT].mean(axis=0)
    left = np.cross(up, [1, 0, 0])
    rotation = np.array([axis / np.linalg.norm(axis) for axis in (np.cross(left, up), left, up)])
    _, lateral, vertical = rotation @ acceleration.T
    roll_rate, _, yaw_rate = rotation @ (gyro - gyro[:REST_SAMPLE_COUNT].mean(axis=0)).T
    roll = np.degrees(np.arctan2(lateral, vertical))
    for index, dt in enumerate(np.diff(t), 1):
        predicted = roll[index - 1] + roll_rate[index] * min(dt, ROLL_TIME_CONSTANT)
        roll[index] = predicted + (roll[index] - predicted) * dt / (dt + ROLL_TIME_CONSTANT)
    commands = race["powerControls"]
    throttle = np.interp(t, get_column(commands, "t", 1e-3), get_column(commands, "p")).round()
    return np.column_stack([t, roll, yaw_rate, throttle])


def compute_barrier_errors(positions):
    """Return, in laps, the median offset of each crossing from the nearest crossing of each other lap.

    The log gives neither a barrier's identity nor its position, and misses some crossings.
    """
    laps = np.floor(positions)
    errors = []
    for position, lap in zip(positions, laps, strict=True):
        offsets = (positions - position + 0.5) % 1 - 0.5
        nearest = [min(offsets[laps == other], key=abs) for other in set(laps) - {lap}]
        errors.append(abs(np.median(nearest)))
    return np.array(errors)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    race = json.loads((parser.parse_args().directory / "race.json").read_text())
    with tempfile.TemporaryDirectory() as temporary_directory:
        path = Path(temporary_directory) / "log.csv"
        write_csv(path, ("t", "roll", "yaw_rate", "throttle"), convert_to_readings(race).tolist())
        log = read_log(path, LogOptions(flip_roll=FLIP_ROLL))
        summary, output_directory = replay_log(log, path, path.parent / "out")
        t, position = np.loadtxt(output_directory / POSITIONS_FILE, delimiter=",", skiprows=1).T

    barrier_times = get_column(race["velocityMessages"], "t", 1e-3)
    barrier_speeds = get_column(race["velocityMessages"], "velocity", 1e-2)
    before, after = (np.interp(barrier_times + sign * SPEED_WINDOW / 2, t, position) for sign in (-1, 1))
    lap_length = 1 / np.median((after - before) / SPEED_WINDOW / barrier_speeds)
    print(f"{summary.lap_count} laps of {lap_length:.1f} m, ending at {summary.lap_ends} s")
    print(f"First flip reported at {summary.flip_time} s")
    constant_speed = np.interp(barrier_times, [t[0], *summary.lap_ends], range(summary.lap_count + 1))
    for label, positions in (
        ("Localizer", np.interp(barrier_times, t, position)),
        ("Constant speed between the lap ends", constant_speed),
    ):
        is_in_lap = barrier_times < summary.lap_ends[-1]
        median, high = np.quantile(lap_length * compute_barrier_errors(positions[is_in_lap]), [0.5, 0.9])
        print(f"{label}: median {median:.3f} m, 90th percentile {high:.3f} m, {is_in_lap.sum()} crossings")


if __name__ == "__main__":
    main()
