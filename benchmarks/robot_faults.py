"""Counts with each injected fault, paired with the same stores without one."""

import argparse
import math
import os
import statistics
from collections import Counter
from functools import partial
from typing import NamedTuple

from roundsman.core.parallel import parallel_map
from roundsman.errors import InputError
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.pipelines.simulation_setup import create_simulation
from roundsman.inventory.sim.world import COLLISION_COUNT_PERIOD
from roundsman.inventory.verdict import is_valid_count

TIME_LIMIT = 2500.0
SIDE_PANELS = {
    "robot": {"antennas": [{"yaw": yaw, "beamwidth": 1.17} for yaw in (math.pi / 2, -math.pi / 2)]}
}
SCENARIOS = {
    "none": {},
    "failed-1%": {"lidar": {"dropout": 0.01}, "faults": {"missing_return": "inf"}},
    "failed-25%": {"lidar": {"dropout": 0.25}, "faults": {"missing_return": "inf"}},
    "dark": {"faults": {"dark_fixtures": 2}},
    "glass": {"faults": {"glass_length": 4.0}},
    "glass-slip": {"faults": {"glass_length": 4.0, "wheel_slip": True}},
    "door": {"faults": {"door_width": 1.5}},
    "door-posts": {"faults": {"door_width": 1.5, "exterior_posts": 200}},
    "scan-outage": {"faults": {"scan_outages": [{"start": start, "duration": 2} for start in (20, 50, 80)]}},
    "base-outage": {"faults": {"base_outages": [{"start": 30, "duration": 20}]}},
    "base-dead": {"faults": {"base_outages": [{"start": 30}]}},
    "reader-outage": {"faults": {"reader_outages": [{"start": 40, "duration": 30}]}},
    "reader-dead": {"faults": {"reader_outages": [{"start": 40}]}},
    "panels": SIDE_PANELS,
    "antenna-outage": SIDE_PANELS
    | {"faults": {"reader_outages": [{"start": 40, "duration": 30, "port": 2}]}},
    "antenna-dead": SIDE_PANELS | {"faults": {"reader_outages": [{"start": 40, "port": 2}]}},
}


class CountResult(NamedTuple):
    read_fraction: float
    duration: float
    contact_time: float
    max_distance: float  # from the start
    outcome: str


def run_count(tables, store, seed):
    """Return the result of one count, or None if the store has no room for the fault."""
    try:
        episode, pilot, steps = create_simulation(
            SimulationConfig.model_validate(tables | {"store": store}), seed, TIME_LIMIT
        )
    except InputError:
        return None
    max_distance = max(math.dist(step.pose[:2], episode.store.start_pose[:2]) for step in steps)
    problems = pilot.get_problems()
    validity = "valid" if is_valid_count(problems) else "invalid"
    return CountResult(
        episode.read_fraction,
        episode.elapsed_time,
        episode.collisions * COLLISION_COUNT_PERIOD,
        max_distance,
        " ".join([pilot.stop_reason or "time_limit", validity, *(problem.code for problem in problems)]),
    )


def format_row(name, results, baseline_results):
    pairs = [(result, baseline) for result, baseline in zip(results, baseline_results, strict=True) if result]
    results = [result for result, _ in pairs]
    outcomes = Counter(result.outcome for result in results)
    cells = [
        name,
        f"{min(result.read_fraction for result in results):.1%}",
        f"{statistics.geometric_mean(result.duration / baseline.duration for result, baseline in pairs):.2f}",
        f"{max(result.contact_time for result in results):.1f}",
        f"{max(result.max_distance for result in results):.0f}",
        "; ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()),
    ]
    return f"| {' | '.join(cells)} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("faults", nargs="*", choices=SCENARIOS, metavar="FAULT")
    parser.add_argument("--count", type=int, default=12, help="of stores")
    parser.add_argument("--seed", type=int, default=12_000)
    parser.add_argument("--store", default="retail")
    parser.add_argument("--area", type=float, default=200.0)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    arguments = parser.parse_args()
    store = {"name": arguments.store, "area": arguments.area}
    seeds = range(arguments.seed, arguments.seed + arguments.count)

    def run_scenario(name):
        return list(parallel_map(partial(run_count, SCENARIOS[name], store), seeds, arguments.jobs))

    baseline_results = run_scenario("none")
    print("| Fault | Least read | Time ratio | Most contact, s | Farthest, m | Outcomes |")
    print("|---" * 6 + "|")
    for name in arguments.faults or SCENARIOS:
        results = baseline_results if name == "none" else run_scenario(name)
        print(format_row(name, results, baseline_results), flush=True)


if __name__ == "__main__":
    main()
