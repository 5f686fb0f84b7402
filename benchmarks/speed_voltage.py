"""Flips and lap times of `safe` when the supply voltage rises, on random vehicles."""

import argparse

import numpy as np
from support.speed_sessions import VOLTAGE_STEP, run_session
from support.vehicle_models import create_random_vehicle

from roundsman.core.blas import limit_blas_threads

FIRST_SEED = 6_450_000  # reserved for this benchmark: tune on others
LOW_VOLTAGE_SCALE = 0.7


def evaluate_vehicle(seed):
    """Return the result of each scenario by its name."""

    def run_scenario(lap_count, voltage_scale=1.0, **options):
        return run_session(create_random_vehicle(seed, voltage_scale), lap_count, **options)

    rng = np.random.default_rng([seed, 1])
    learned = run_scenario(10)
    results = {"learn, no rise": learned}
    for timing, fraction in (("between laps", 0.0), ("mid-lap", rng.random())):
        step_lap = int(rng.integers(2, 9))
        results[f"learn, 5% {timing}"] = run_scenario(10, step_lap=step_lap, step_fraction=fraction)
        results[f"run, 5% {timing}"] = run_scenario(
            4, profile=learned.profile, step_lap=2, step_fraction=fraction
        )
    results["run, 5% between sessions"] = run_scenario(3, 1 + VOLTAGE_STEP, profile=learned.profile)
    results["resume, 5% between sessions"] = run_scenario(3, 1 + VOLTAGE_STEP, history=learned.laps[:8])
    learned_at_low_voltage = run_scenario(8, LOW_VOLTAGE_SCALE)
    results["run, 70% to 100%"] = run_scenario(3, profile=learned_at_low_voltage.profile)
    results["resume, 70% to 100%"] = run_scenario(5, history=learned_at_low_voltage.laps)
    return results


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--vehicle-count", type=int, default=30)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.vehicle_count)
    with limit_blas_threads():
        vehicle_results = [evaluate_vehicle(seed) for seed in seeds]
    print("| Scenario | Runs with a flip | Faults | Median gap | Worst gap |")
    print("|---" * 5 + "|")
    for scenario in vehicle_results[0]:
        results = [result_by_scenario[scenario] for result_by_scenario in vehicle_results]
        flipped_run_count = sum(result.flip_count > 0 for result in results)
        fault_count = sum(result.has_fault for result in results)
        gaps = [result.gap for result in results]
        print(
            f"| {scenario} | {flipped_run_count} of {len(seeds)} | {fault_count} "
            f"| {np.median(gaps):.1%} | {max(gaps):.1%} |"
        )


if __name__ == "__main__":
    main()
