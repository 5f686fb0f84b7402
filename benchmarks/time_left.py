"""The error of a drive's estimate of its time left, in simulated first and repeat counts."""

import argparse
import random

import numpy as np

from roundsman.inventory import Pilot
from roundsman.inventory.pipelines.map_view import create_map_view
from roundsman.inventory.pipelines.time_left import TimeLeftEstimator
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.episode import Episode

FIRST_SEED = 7200  # the estimator was tuned on seeds 7000 to 7100
AREA_RANGES = {"retail": (150, 500), "warehouse": (400, 800)}
RUN_FRACTIONS = (0.1, 0.25, 0.5, 0.75, 0.9)
STEP_RATE = 10.0  # Hz
VIEW_STRIDE = 50  # steps between estimates
TIME_LIMIT = 7200.0  # s


def measure_ratios(scenario, seed, prior=None):
    """Return the estimated duration over the true one at `RUN_FRACTIONS`, and the next run's prior."""
    episode = Episode(scenario, seed, prior.start if prior else None)
    pilot = Pilot(scenario.robot, prior=prior)
    estimator = TimeLeftEstimator()
    estimates = []
    for index, step in enumerate(episode.run(pilot, STEP_RATE, TIME_LIMIT), 1):
        if index % VIEW_STRIDE == 0:
            view = create_map_view(pilot.maps, np.empty((0, 2)))
            if time_left := estimator.update(step.t, view.passed_length, view.expected_length):
                estimates.append((step.t, step.t + time_left))
    return np.interp(RUN_FRACTIONS, *np.transpose(estimates) / episode.elapsed_time), pilot.get_prior()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stores", type=int, default=9)
    ratios = {"first": [], "repeat": []}
    for seed in range(FIRST_SEED, FIRST_SEED + parser.parse_args().stores):
        name = "retail" if seed % 3 else "warehouse"
        store = {"name": name, "area": random.Random(seed).randint(*AREA_RANGES[name])}
        scenario = ScenarioConfig.model_validate({"store": store})
        first_ratios, prior = measure_ratios(scenario, seed)
        ratios["first"].append(first_ratios)
        ratios["repeat"].append(measure_ratios(scenario, seed, prior)[0])
    print("Estimated over true duration, as median (range), at run fractions", *RUN_FRACTIONS)
    for kind, rows in ratios.items():
        cells = (f"{np.median(row):.2f} ({row.min():.2f} to {row.max():.2f})" for row in np.transpose(rows))
        print(kind, *cells, sep=" | ")


if __name__ == "__main__":
    main()
