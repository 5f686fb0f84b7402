"""Counts on drifting odometry and with loop closures, paired with the same stores on true poses."""

import argparse
import csv
import math
import os
import statistics
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roundsman.core.parallel import parallel_map
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.pipelines.simulate import TRUE_STOCK_FILE, run_simulation

FIRST_SEED = 14_000  # reserved for this benchmark; tune on other seeds
CONDITIONS = {
    "true poses": {
        "pose_noise": {"position": 0, "heading": 0, "distance_drift": 0, "heading_drift": 0},
        "run": {"localize": False},
    },
    "drift": {},
    "loop closures": {"pose_noise": {"loop_closure": 0.7}},
}


class CountResult(NamedTuple):
    seconds: float
    read_fraction: float
    collision_count: int
    is_valid: bool
    tag_error: float  # the median, in meters
    within_error_fraction: float  # of the tags that are within twice their reported `error`


def count_store(case):
    store, seed, condition = case
    tables = CONDITIONS[condition]
    settings = SimulationConfig.model_validate(
        tables | {"store": store, "run": tables.get("run", {}) | {"seed": seed}}
    )
    with tempfile.TemporaryDirectory() as directory:
        summary = run_simulation(settings, Path(directory)).summary
        true_positions = load_positions(Path(directory, TRUE_STOCK_FILE))
        positions = load_positions(Path(directory, "tags.csv"))
    errors = np.array([math.dist(row[:2], true_positions[epc][:2]) for epc, row in positions.items()])
    reported_errors = np.array([row[2] for row in positions.values()])
    result = CountResult(
        summary.seconds,
        summary.readable_tags_read / summary.tags_readable,
        summary.collisions,
        summary.is_valid,
        float(np.median(errors)),
        float(np.mean(errors <= 2 * reported_errors)),
    )
    print(store, seed, condition, result, flush=True)
    return result


def load_positions(path):
    """Return x, y and the reported error of each tag that has a position, by EPC."""
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["x"]]
    return {row["epc"]: [float(row.get(key, 0)) for key in ("x", "y", "error")] for row in rows}


def print_summary(condition, results, baseline):
    ratios = [result.seconds / other.seconds for result, other in zip(results, baseline, strict=True)]
    print(
        f"| {condition} | {statistics.geometric_mean(ratios):.2f} (at most {max(ratios):.2f}) "
        f"| {min(result.read_fraction for result in results):.1%} "
        f"| {sum(result.collision_count for result in results)} "
        f"| {sum(result.is_valid for result in results)} of {len(results)} "
        f"| {statistics.median(result.tag_error for result in results):.2f} m "
        f"(at most {max(result.tag_error for result in results):.2f}) "
        f"| {statistics.fmean(result.within_error_fraction for result in results):.0%} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("stores", nargs="+", help="retail, warehouse, or the YAML files of ROS maps")
    parser.add_argument("--area", type=float, help="of a generated store, in square meters")
    parser.add_argument("--count", type=int, default=1, help="seeds per store")
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    cases = [
        ({"name": name, "area": arguments.area}, seed, condition)
        for name in arguments.stores
        for seed in range(arguments.seed, arguments.seed + arguments.count)
        for condition in CONDITIONS
    ]
    results = list(parallel_map(count_store, cases, arguments.jobs))
    print("| Poses | Time | Least read | Collisions | Valid | Median tag error | Within twice `error` |")
    print("|---|---|---|---|---|---|---|")
    for index, condition in enumerate(CONDITIONS):
        print_summary(condition, results[index :: len(CONDITIONS)], results[:: len(CONDITIONS)])


if __name__ == "__main__":
    main()
