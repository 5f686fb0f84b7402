"""Lap times and flips of the speed learners on random tracks and vehicles not used for tuning."""

import argparse
import functools
import itertools
import multiprocessing
import statistics

import numpy as np
from support.speed_sessions import FAILED_GAP, LearningResult, evaluate_learner
from support.vehicle_models import create_random_vehicle, create_vehicle, update_vehicle_config
from support.vibrating_vehicles import create_vibrating_vehicle

from roundsman.core.blas import limit_blas_threads
from roundsman.speed.controllers.fixed_speed import FixedSpeedController
from roundsman.speed.controllers.q_learning import QLearningController
from roundsman.speed.lap import find_best_lap
from roundsman.speed.pipelines.factory import learn_in_lockstep
from roundsman.speed.protocol import VehicleError
from roundsman.speed.sim.optimal_lap import compute_optimal_lap_time
from roundsman.speed.sim.vehicle import load_simulator_track

FIRST_SEED = 7_800_000  # this and the following 100,000 are reserved for this benchmark: tune on others
SEEDS_PER_SCENARIO = 10_000
PAPER_METHODS = {
    "Fixed speed": FixedSpeedController,
    "Q-learning, Eq. 2": functools.partial(QLearningController, equation=2),
    "Q-learning, Eq. 3": functools.partial(QLearningController, equation=3),
}
MAX_PAPER_LAP_COUNT = 150


def create_roll_only_vehicle(seed, vibration):
    vehicle = create_random_vehicle(seed)
    update_vehicle_config(vehicle, yaw_sensor=False, vibration=vibration)
    return vehicle


# The vehicle for a seed, and the number of laps. Each scenario has its own seeds.
SCENARIOS = {
    "quiet": (create_random_vehicle, 7),
    "vibration-1.5": (functools.partial(create_vibrating_vehicle, vibration=1.5), 10),
    "vibration-1.5-no-markers": (
        functools.partial(create_vibrating_vehicle, vibration=1.5, markers=False),
        12,
    ),
    "vibration-3": (functools.partial(create_vibrating_vehicle, vibration=3.0), 10),
    "vibration-3-no-markers": (functools.partial(create_vibrating_vehicle, vibration=3.0, markers=False), 12),
    "roll-only": (functools.partial(create_roll_only_vehicle, vibration=0.0), 10),
    "roll-only-vibration-1.5": (functools.partial(create_roll_only_vehicle, vibration=1.5), 10),
    "slot-car-no-markers": (
        functools.partial(create_vibrating_vehicle, vibration=4.0, kind="slot_car", markers=False),
        12,
    ),
}


def evaluate_method(method, vehicle):
    if method == "safe":
        with limit_blas_threads():
            return evaluate_learner(vehicle)
    try:
        laps = learn_in_lockstep(vehicle, PAPER_METHODS[method](vehicle.handshake), MAX_PAPER_LAP_COUNT)
    except VehicleError:
        return LearningResult(0, 0, None, FAILED_GAP, has_fault=True)
    flip_count = sum(lap.flipped for lap in laps)
    best_lap = find_best_lap(laps)
    if best_lap is None:
        return LearningResult(len(laps), flip_count, None, FAILED_GAP)
    gap = best_lap.duration / compute_optimal_lap_time(vehicle) - 1
    return LearningResult(
        len(laps), flip_count, best_lap.duration, gap, driving_time=sum(lap.duration for lap in laps)
    )


def evaluate_scenario(name, seed):
    create_scenario_vehicle, lap_count = SCENARIOS[name]
    with limit_blas_threads():
        result = evaluate_learner(create_scenario_vehicle(seed), lap_count)
    return result._replace(gap=result.strict_gap)


def evaluate_seed(method, seed):
    return evaluate_method(method, create_random_vehicle(seed))


def print_summary_row(label, seeds, results):
    median_gap, high_gap = np.quantile([result.gap for result in results], [0.5, 0.95])
    median_lap_count = statistics.median(result.lap_count for result in results)
    driving_time = statistics.median(result.driving_time for result in results)
    flipped_seeds = [seed for seed, result in zip(seeds, results, strict=True) if result.flip_count]
    print(
        f"| {label} | {len(results)} | {median_lap_count:g} | {median_gap:.1%} | {high_gap:.1%} "
        f"| {driving_time:.0f} | {len(flipped_seeds)} | {sum(result.has_fault for result in results)} "
        f"| {flipped_seeds[:5]} |",
        flush=True,
    )


def print_random_vehicle_table(names, paper_methods, offsets, process_count):
    """For `safe`, only laps whose true roll stays under critical_roll count."""
    print(
        "| Scenario | Vehicles | Laps | Median gap | 95th percentile | Time, s | Flipped | Faults | Seeds |"
    )
    print("|---" * 9 + "|")
    with multiprocessing.get_context("spawn").Pool(process_count) as pool:
        for name in names:
            seeds = [
                FIRST_SEED + SEEDS_PER_SCENARIO * list(SCENARIOS).index(name) + offset for offset in offsets
            ]
            print_summary_row(
                name, seeds, pool.map(functools.partial(evaluate_scenario, name), seeds, chunksize=1)
            )
        seeds = [FIRST_SEED + offset for offset in offsets]
        for method in paper_methods:
            print_summary_row(
                method, seeds, pool.map(functools.partial(evaluate_seed, method), seeds, chunksize=1)
            )


def print_built_in_track_table(paper_methods):
    print("\n| Track | Method | Laps | Flips | Best lap, s | Gap |")
    print("|---" * 6 + "|")
    for track_name, method in itertools.product(("simple", "complex"), ("safe", *paper_methods)):
        result = evaluate_method(method, create_vehicle(load_simulator_track(track_name)))
        print(
            f"| {track_name} | {method} | {result.lap_count} | {result.flip_count} "
            f"| {result.best_lap_time:.2f} | {result.gap:.1%} |"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--safe-only", action="store_true", help="Skip the paper's methods.")
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--vehicle-count", type=int, default=200, help="In each scenario.")
    parser.add_argument("--first-vehicle", type=int, default=0)
    parser.add_argument("--process-count", type=int)
    arguments = parser.parse_args()
    paper_methods = () if arguments.safe_only else PAPER_METHODS
    offsets = range(arguments.first_vehicle, arguments.first_vehicle + arguments.vehicle_count)
    print_random_vehicle_table(arguments.scenarios, paper_methods, offsets, arguments.process_count)
    print_built_in_track_table(paper_methods)


if __name__ == "__main__":
    main()
