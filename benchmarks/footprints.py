"""Rectangular robots against a round one of the same width, in the same unseen stores."""

import argparse
import functools
import gc
import math
import os
import statistics
import time
from typing import NamedTuple

from roundsman.core.parallel import parallel_map
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.pipelines.simulation_setup import create_simulation
from roundsman.inventory.verdict import is_valid_count

FIRST_SEED = 9_100_000  # reserved for this benchmark; tune on other seeds
TIME_LIMIT = 7200.0
LENGTH = 0.9
HALF_WIDTH = 0.275


def create_rectangle(rear_length):
    front = LENGTH - rear_length
    corners = [
        (front, HALF_WIDTH),
        (-rear_length, HALF_WIDTH),
        (-rear_length, -HALF_WIDTH),
        (front, -HALF_WIDTH),
    ]
    return {"footprint": corners}


ROBOTS = {
    "Round": ({"radius": HALF_WIDTH}, {}),
    "Centered": (create_rectangle(0.45), {}),
    "Off-center": (create_rectangle(0.25), {}),
    "Centered, front lidar": (create_rectangle(0.45), {"field_of_view": 1.5 * math.pi, "x": 0.4}),
}


class CountResult(NamedTuple):
    read_fraction: float
    collision_count: int
    is_valid: bool
    seconds: float
    median_step_time: float
    max_step_time: float


def count_store(robot_name, seed):
    """A fifth of the stores are warehouses, half have people, and a third have failed beams."""
    robot, lidar = ROBOTS[robot_name]
    name, area = ("warehouse", 400) if seed % 5 == 0 else ("retail", 150)
    tables = {
        "store": {"name": name, "area": area, "people": 3 * (seed % 2)},
        "robot": robot,
        "lidar": lidar | ({"dropout": 0.2} if seed % 3 == 0 else {}),
        "faults": {"missing_return": "inf"},
    }
    episode, pilot, steps = create_simulation(SimulationConfig.model_validate(tables), seed, TIME_LIMIT)
    gc.collect()
    gc.freeze()
    step_times = []
    start_time = time.thread_time()
    for _ in steps:
        step_times.append(time.thread_time() - start_time)
        start_time = time.thread_time()
    gc.unfreeze()
    result = CountResult(
        episode.read_fraction,
        episode.collisions,
        is_valid_count(pilot.get_problems()),
        episode.elapsed_time,
        statistics.median(step_times),
        max(step_times),
    )
    if result.read_fraction < 0.99 or result.collision_count or not result.is_valid:
        print(robot_name, seed, result, flush=True)
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=12)
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    seeds = range(arguments.seed, arguments.seed + arguments.count)
    print("| Robot | Mean read | Least read | With a collision | Invalid | Time ratio | Step times, ms |")
    round_results = None
    for name in ROBOTS:
        results = list(parallel_map(functools.partial(count_store, name), seeds, arguments.jobs))
        round_results = round_results or results
        fractions, collision_counts, validities, _, median_times, max_times = zip(*results, strict=True)
        time_ratio = statistics.geometric_mean(
            result.seconds / baseline.seconds for result, baseline in zip(results, round_results, strict=True)
        )
        print(
            f"| {name} | {statistics.fmean(fractions):.1%} | {min(fractions):.1%} "
            f"| {sum(map(bool, collision_counts))} | {validities.count(False)} | {time_ratio:.2f} "
            f"| {1000 * statistics.median(median_times):.2f}, {1000 * max(max_times):.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
