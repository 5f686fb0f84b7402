"""The pilot in many unseen stores, and the `safe` learner on many unseen vehicles. Failures are listed."""

import argparse
import functools
import math
import os
import random
import statistics
from typing import NamedTuple

import numpy as np
from support.speed_sessions import evaluate_learner
from support.vehicle_models import create_random_vehicle

from roundsman.core.parallel import parallel_map
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.pipelines.simulation_setup import create_simulation
from roundsman.inventory.verdict import is_valid_count

# Reserved for this benchmark; tune on other seeds.
FIRST_SEEDS = {
    "stores": 6_000_000,
    "vehicles": 7_500_000,
    "long": 7_300_000,
    "robots": 8_000_000,
    "mixed": 9_000_000,
}
TIME_LIMIT = 28_800.0


class CountResult(NamedTuple):
    read_fraction: float
    collision_count: int
    stop_reason: str | None
    problem_codes: list[str]
    is_valid: bool


def count_random_store(seed):
    """A fifth of the stores are warehouses, and a seventh have people."""
    name, area_range = ("warehouse", (300, 600)) if seed % 5 == 0 else ("retail", (100, 300))
    store = {"name": name, "area": random.Random(seed).randint(*area_range), "people": 3 * (seed % 7 == 0)}
    return count_store({"store": store}, seed)


def count_with_random_robot(seed):
    """Each small shop gets another robot, lidar and reader."""
    rng = random.Random(seed)

    def sample_values(**ranges):
        return {key: round(rng.uniform(*bounds), 2) for key, bounds in ranges.items()}

    limits = sample_values(
        radius=(0.15, 0.35), max_speed=(0.25, 1.2), max_turn=(0.8, 2.5), max_accel=(0.4, 2.0)
    )
    panels = rng.choice([[], [], [-math.pi / 2, math.pi / 2]])
    tables = {
        "store": {"area": rng.randint(100, 200), "people": rng.choice([0, 0, 0, 2])},
        "robot": limits | sample_values(read_range=(1.5, 6.0)),
        "lidar": sample_values(range=(5, 20), noise=(0.005, 0.025))
        | {"beams": rng.choice([180, 360, 720]), "field_of_view": rng.choice([4.2, 4.7, math.tau])},
        "reader": sample_values(rate=(80, 400), range_factor=(0.8, 1.2)) | {"panels": panels},
        "run": {"rate": rng.choice([5, 10, 15])},
    }
    return count_store(tables, seed)


def count_mixed_store(seed):
    """A small store with a random footprint, pose error, fraction of failed beams and number of people."""
    rng = random.Random(seed)
    name, area_range = ("warehouse", (200, 300)) if seed % 5 == 0 else ("retail", (70, 140))
    length, half_width = rng.uniform(0.5, 0.9), rng.uniform(0.17, 0.28)
    front = length * rng.uniform(0.5, 0.7)
    corners = [
        (front, half_width),
        (front - length, half_width),
        (front - length, -half_width),
        (front, -half_width),
    ]
    tables = {
        "store": {"name": name, "area": rng.randint(*area_range), "people": rng.choice([0, 0, 1, 3])},
        "robot": rng.choice([{"radius": round(half_width, 2)}, {"footprint": np.round(corners, 2).tolist()}]),
        "pose_noise": {"loop_closure": rng.choice([0.0, 0.7])},
        "lidar": {"dropout": rng.choice([0.002, 0.05, 0.25])},
        "faults": {"missing_return": rng.choice(["inf", "nan", "zero"])},
    }
    return count_store(tables, seed)


def count_store(tables, seed):
    episode, pilot, steps = create_simulation(SimulationConfig.model_validate(tables), seed, TIME_LIMIT)
    for _ in steps:
        pass
    codes = [problem.code.value for problem in pilot.get_problems()]
    result = CountResult(
        episode.read_fraction,
        episode.collisions,
        pilot.stop_reason,
        codes,
        is_valid_count(pilot.get_problems()),
    )
    if result.read_fraction < 0.99 or result.collision_count or result.stop_reason != "complete" or codes:
        print(seed, tables, result, flush=True)
    return result


def learn_random_vehicle(seed, lap_count=10):
    result = evaluate_learner(create_random_vehicle(seed), lap_count)
    if result.flip_count or result.has_fault or result.gap > 0.2:
        print(seed, result, flush=True)
    return result


def print_count_summary(results):
    read_fractions = [result.read_fraction for result in results]
    print(f"With a collision: {sum(result.collision_count > 0 for result in results)}")
    print(f"Not complete: {sum(result.stop_reason != 'complete' for result in results)}")
    print(f"With a reported problem: {sum(bool(result.problem_codes) for result in results)}")
    print(f"Invalid: {sum(not result.is_valid for result in results)}")
    valid_fractions = [result.read_fraction for result in results if result.is_valid]
    print(f"Valid, but under 98% read: {sum(fraction < 0.98 for fraction in valid_fractions)}")
    print(f"Under 99% read: {sum(fraction < 0.99 for fraction in read_fractions)}")
    print(f"Read: {statistics.fmean(read_fractions):.2%} on average, {min(read_fractions):.2%} at least")


def print_learning_summary(results):
    median_gap, tail_gap = np.quantile([result.gap for result in results], [0.5, 0.95])
    print(f"With a flip: {sum(result.flip_count > 0 for result in results)}")
    print(f"With a fault: {sum(result.has_fault for result in results)}")
    print(f"Gap: {median_gap:.1%} at the median, {tail_gap:.1%} at the 95th percentile")


def main():
    suites = {
        "stores": (count_random_store, print_count_summary),
        "mixed": (count_mixed_store, print_count_summary),
        "robots": (count_with_random_robot, print_count_summary),
        "vehicles": (learn_random_vehicle, print_learning_summary),
        "long": (functools.partial(learn_random_vehicle, lap_count=40), print_learning_summary),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", choices=suites)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    run_case, print_summary = suites[arguments.suite]
    first_seed = arguments.seed or FIRST_SEEDS[arguments.suite]
    print_summary(
        list(parallel_map(run_case, range(first_seed, first_seed + arguments.count), arguments.jobs))
    )


if __name__ == "__main__":
    main()
