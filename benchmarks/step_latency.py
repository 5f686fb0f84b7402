"""The duration of every `Pilot.step`, and the peak memory, while counting stores of 5,000 square meters."""

import resource
import subprocess
import sys
import time

import numpy as np

from roundsman.core.process import freeze_heap
from roundsman.inventory import Pilot
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.episode import Episode

SEEDS = {"retail": 3001, "warehouse": 3002}


class TimedPilot(Pilot):
    def __init__(self, robot):
        super().__init__(robot)
        self.step_durations = []

    def step(self, *arguments):
        start_time = time.perf_counter()
        command = super().step(*arguments)
        self.step_durations.append(time.perf_counter() - start_time)
        return command


def measure_store(store_name):
    scenario = ScenarioConfig.model_validate({"store": {"name": store_name, "area": 5000}})
    episode = Episode(scenario, SEEDS[store_name])
    pilot = TimedPilot(scenario.robot)
    freeze_heap()  # as `roundsman inventory drive` does
    for _ in episode.run(pilot, rate=10, time_limit=86_400):
        pass
    median, tail, maximum = 1000 * np.quantile(pilot.step_durations, [0.5, 0.999, 1])
    peak_megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
    print(
        f"| {store_name} | {len(pilot.step_durations):,} | {median:.2f} | {tail:.1f} | {maximum:.1f} "
        f"| {peak_megabytes:.0f} | {episode.read_fraction:.2%} |"
    )


def main():
    if len(sys.argv) > 1:
        measure_store(sys.argv[1])
        return
    print("| Store | Steps | Median ms | 99.9% ms | Worst ms | Peak MB | Tags read |")
    print("|---" * 7 + "|", flush=True)
    for store_name in SEEDS:  # one process each, for separate memory peaks
        subprocess.run([sys.executable, __file__, store_name], check=True)


if __name__ == "__main__":
    main()
