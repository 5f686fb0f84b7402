"""Robot time of the planner against tuned baselines, in paired runs on generated stores and ROS maps.

A run that reads under 99% of the readable tags is a failure, and has no time. The times are simulated and
independent of the computer, so `--cache` can keep them between runs of the same code.
"""

import argparse
import hashlib
import itertools
import os
import random
import statistics
import tempfile
from functools import partial
from pathlib import Path

from roundsman.core.parallel import parallel_map
from roundsman.errors import InputError
from roundsman.inventory import Pilot
from roundsman.inventory.navigation.baselines import BASELINES, BaselineConfig
from roundsman.inventory.pipelines.compare import CountResult, create_pilot, run_count, summarize_method
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.policy.onnx_policy import resolve_policy_path
from roundsman.storage.config_loader import merge_config

FIRST_SEED = 2_100_000  # reserved for this benchmark; tune on other seeds
RADIOS = ({"model": "multipath"}, {"model": "planar", "rate": 400})
AREA_RANGES = {"retail": (120, 350), "warehouse": (350, 700)}
TUNING_GRID = list(map(BaselineConfig._make, itertools.product((0.8, 1.0, 1.6, 1.9, 2.2), (0.4, 0.7, 1.5))))
VARIANTS = {"people": {"store": {"people": 5}}, "repeat": {"store": {"changed_tags": 0.08}}}


def create_case(seed, map_path=None):
    """Return the settings of a store with a random radio, stocked fraction, tag density and clutter."""
    rng = random.Random(seed)
    store = {"stocked_fraction": rng.uniform(0.3, 1.0), "tag_density": rng.uniform(0.5, 1.3)}
    if map_path:
        store["name"] = str(map_path.resolve())
    else:
        name = "warehouse" if seed % 3 == 0 else "retail"
        store |= {"name": name, "area": rng.uniform(*AREA_RANGES[name]), "clutter": rng.uniform(0, 3)}
    return {"store": store, "reader": RADIOS[seed % 2]}, seed


def measure_case(methods, cache_directory, case):
    """Return the result of each method: a name and a baseline's config. None for a rejected store."""
    tables, seed = case
    first_pilot = None
    results = {}
    for name, config in methods:
        settings = SimulationConfig.model_validate(merge_config(tables, VARIANTS.get(name, {})))
        is_policy = name not in ("planner", *BASELINES, *VARIANTS)
        policy_bytes = resolve_policy_path(name).read_bytes() if is_policy else b""
        key = hashlib.sha1(repr((tables, seed, name, config)).encode() + policy_bytes).hexdigest()
        path = cache_directory / f"{key}.json"
        try:
            if not path.exists() and name == "repeat":
                if first_pilot is None:
                    first_pilot = Pilot(settings.robot)
                    run_count(first_pilot, SimulationConfig.model_validate(tables), seed)
                prior = first_pilot.get_prior()
                result = run_count(Pilot(settings.robot, prior=prior), settings, seed, prior.start)
                path.write_text(result.model_dump_json())
            elif not path.exists():
                pilot = create_pilot("planner" if name in VARIANTS else name, settings, config)
                path.write_text(run_count(pilot, settings, seed).model_dump_json())
                first_pilot = pilot if name == "planner" else first_pilot
        except InputError as error:
            print(f"Rejected: {error}")
            return None
        results[name, config] = CountResult.model_validate_json(path.read_text())
    return results


def print_table(title, cases):
    print(f"\n{title}: {len(cases)}\n")
    print("| Pilot | Against | Stop | T99 | Read 99% | Least read | Collisions |")
    print("|---" * 7 + "|")
    for name, config in cases[0]:
        reference = next(iter(cases[0])) if name in ("planner", "repeat", *BASELINES) else ("planner", None)
        results = [case[name, config] for case in cases]
        summary = summarize_method(results, [case[reference] for case in cases])
        print(
            f"| {name} {tuple(config) if config else ''} | {reference[0]} | {summary.stop_ratio} "
            f"| {summary.t99_ratio} | {summary.success_count} | {summary.min_read_fraction:.2%} "
            f"| {summary.collisions} |"
        )
        if policy_fraction := statistics.fmean(result.policy_fraction for result in results):
            print(f"The policy drove {policy_fraction:.0%} of the time.")
    results = [result for case in cases for result in case.values() if result.unread_count >= 10]
    accurate_count = sum(
        0.5 <= result.estimated_unread_count / result.unread_count <= 2 for result in results
    )
    print(f"\nRemainder within a factor of two: {accurate_count} of {len(results)} runs that left 10 tags")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "maps", nargs="*", type=Path, help="YAML files of ROS maps, instead of generated stores"
    )
    parser.add_argument("--methods", nargs="+", default=["greedy", "planner", "repeat", "people"])
    parser.add_argument("--policy", help="a shipped policy or an ONNX file, to add to the methods")
    parser.add_argument("--tune", choices=BASELINES, help="compare this baseline's parameters instead")
    parser.add_argument("--count", type=int, default=80, help="generated stores")
    parser.add_argument("--seed", type=int, default=FIRST_SEED)
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--cache", type=Path)
    arguments = parser.parse_args()
    methods = [(name, None) for name in (*arguments.methods, arguments.policy) if name]
    if arguments.tune:
        methods = [(arguments.tune, config) for config in TUNING_GRID]
    map_paths = arguments.maps or [None] * arguments.count
    cases = [create_case(arguments.seed + index, path) for index, path in enumerate(map_paths)]
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache_directory = arguments.cache or Path(temporary_directory)
        cache_directory.mkdir(parents=True, exist_ok=True)
        results = list(parallel_map(partial(measure_case, methods, cache_directory), cases, arguments.jobs))
    for radio in (*RADIOS, None):
        pairs = zip(cases, results, strict=True)
        selected = [result for (tables, _), result in pairs if result and radio in (None, tables["reader"])]
        if selected:
            print_table(radio["model"] if radio else "Both radios", selected)


if __name__ == "__main__":
    main()
