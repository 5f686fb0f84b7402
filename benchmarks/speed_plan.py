"""Time the solver of `speed plan` against toppra on the same points, and time `speed learn`.

Usage: python benchmarks/speed_plan.py TRACK_DIRECTORY. Requires the `bench` extra.
"""

import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import toppra
from toppra.constraint import JointAccelerationConstraint, JointVelocityConstraint

from roundsman.speed.tracks.loader import BUILTIN_TRACKS, load_track
from roundsman.speed.velocity_profile import compute_velocity_profile

MAX_ACCELERATION = 12.0  # m/s²
MAX_SPEED = 70.0  # m/s


def create_toppra_solver(track):
    """toppra's fast solver takes box limits, not an ellipse: the same problem size, another solution."""
    path = toppra.SplineInterpolator(track.distance, track.points)
    constraints = [
        JointVelocityConstraint([MAX_SPEED] * 2),
        JointAccelerationConstraint([MAX_ACCELERATION] * 2),
    ]
    problem = toppra.algorithm.TOPPRA(constraints, path, track.distance, "seidel")
    solve = partial(problem.compute_parameterization, 0, 0)
    assert np.isfinite(solve()[1]).all()
    return solve


def measure_milliseconds(function):
    return 1000 * min(timeit.repeat(function, number=1, repeat=15))


def measure_learn_seconds(track_name):
    with tempfile.TemporaryDirectory() as output_directory:
        command = [sys.executable, "-m", "roundsman", "speed", "learn", track_name, "--out", output_directory]
        start_time = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        return time.perf_counter() - start_time


def print_solver_table(track_directory):
    print("| Track | Points | Lap time, s | Roundsman, ms | toppra, ms | Ratio |\n" + "|---" * 6 + "|")
    for path in sorted(track_directory.glob("*.csv")):
        track = load_track(path)
        solve = partial(compute_velocity_profile, track, MAX_ACCELERATION, MAX_ACCELERATION, MAX_SPEED)
        roundsman_time = measure_milliseconds(solve)
        toppra_time = measure_milliseconds(create_toppra_solver(track))
        print(
            f"| {path.stem} | {len(track.distance):,} | {solve().lap_time:.1f} "
            f"| {roundsman_time:.2f} | {toppra_time:.1f} | {toppra_time / roundsman_time:.0f} |"
        )


def print_command_table():
    print("\n| Command | Wall time, s |\n|---|---|")
    for track_name in BUILTIN_TRACKS:
        median_time = statistics.median(measure_learn_seconds(track_name) for _ in range(3))
        print(f"| `speed learn {track_name}` | {median_time:.1f} |")


if __name__ == "__main__":
    print_solver_table(Path(sys.argv[1]))
    print_command_table()
