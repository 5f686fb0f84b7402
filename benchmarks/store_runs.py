"""Pairs of simulated counts of one store, before and after its stock changed, cached in a directory."""

import argparse
import math
import shutil
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import shapely

from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.pipelines.simulate import run_simulation
from roundsman.inventory.sim.stores.factory import build_store
from roundsman.inventory.sim.stores.store import TAG_IS_READABLE, TAG_SERIAL, Store
from roundsman.inventory.sim.stores.tags import sample_tags

FIRST_SEED = 3_200_002  # lower seeds were used for tuning
RANGE_FACTORS = (1.0, 0.75, 1.25)
ANTENNA_SETUPS = {
    "Omnidirectional": [],
    "Two side panels": [{"y": side * 0.15, "yaw": side * math.pi / 2, "beamwidth": 1.17} for side in (1, -1)],
}
CHANGED_FRACTION = 0.15  # of the tags; a third each is sold, moved and delivered
NEIGHBOR_TAG_COUNT = 400
NEIGHBOR_DISTANCE_RANGE = (0.3, 2.5)  # m beyond the outer walls
FIRST_NEIGHBOR_SERIAL = 1_000_000


class StoreRun(NamedTuple):
    directory: Path
    config: SimulationConfig
    store: Store

    @property
    def true_positions(self):
        """The x and y of each EPC, including the neighbors'."""
        return dict(zip(self.store.generate_epcs(), self.store.tags[:, :2], strict=True))

    @property
    def neighbor_epcs(self):
        epcs = np.array(self.store.generate_epcs())
        return set(epcs[self.store.tags[:, TAG_SERIAL] >= FIRST_NEIGHBOR_SERIAL].tolist())


@contextmanager
def parse_arguments(description):
    """Yield the cache directory, the names of the antenna setups and the seeds from the command line."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--stores", type=int, default=4)
    parser.add_argument("--first-seed", type=int, default=FIRST_SEED)
    parser.add_argument("--antennas", nargs="+", choices=ANTENNA_SETUPS, default=list(ANTENNA_SETUPS))
    parser.add_argument("--cache", type=Path, help="A directory in which to keep the runs for reuse.")
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.stores)
    with tempfile.TemporaryDirectory() as directory_name:
        yield arguments.cache or Path(directory_name), arguments.antennas, seeds


def get_first_run(cache_directory, setup_name, seed):
    """Return a count of the store of `seed`, which is a warehouse for every fourth seed."""
    config = _create_config(setup_name, seed)
    directory = cache_directory / f"{setup_name.split()[0].lower()}-{seed}-first"
    return _simulate_once(StoreRun(directory, config, build_store(config, seed)))


def get_second_run(cache_directory, setup_name, seed):
    """Return a count with the first as its prior, after stock has changed and neighbors have moved in."""
    prior = get_first_run(cache_directory, setup_name, seed).directory
    config = _create_config(setup_name, seed, {"changed_tags": CHANGED_FRACTION}, {"prior": str(prior)})
    store = _add_neighbor_tags(build_store(config, seed), config)
    return _simulate_once(StoreRun(prior.with_name(prior.name.replace("first", "second")), config, store))


def get_room_corners(store):
    """Return the four corners of the outer walls, which are a procedural store's first segments."""
    endpoints = shapely.MultiPoint(store.shapes.segments[:4, :4].reshape(-1, 2))
    return shapely.get_coordinates(shapely.oriented_envelope(endpoints))[:4]


def _create_config(setup_name, seed, store_options=None, run_options=None):
    store = {"name": "warehouse", "area": 400} if seed % 4 == 3 else {"name": "retail", "area": 200}
    return SimulationConfig.model_validate(
        {
            "store": store | (store_options or {}),
            "robot": {"antennas": ANTENNA_SETUPS[setup_name]},
            "reader": {"range_factor": RANGE_FACTORS[seed % len(RANGE_FACTORS)]},
            "run": {"seed": seed} | (run_options or {}),
        }
    )


def _add_neighbor_tags(store, config):
    rng = np.random.default_rng(config.run.seed)
    corners = get_room_corners(store)
    wall_indices = rng.integers(4, size=NEIGHBOR_TAG_COUNT)
    starts, ends = corners[wall_indices], corners[(wall_indices + 1) % 4]
    normals = (starts + ends) / 2 - corners.mean(axis=0)
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    positions = starts + rng.random((NEIGHBOR_TAG_COUNT, 1)) * (ends - starts)
    positions += normals * rng.uniform(*NEIGHBOR_DISTANCE_RANGE, (NEIGHBOR_TAG_COUNT, 1))
    tags = sample_tags(positions, config, rng)
    tags[:, TAG_SERIAL] += FIRST_NEIGHBOR_SERIAL
    tags[:, TAG_IS_READABLE] = 0
    return store._replace(tags=np.vstack([store.tags, tags]))


def _simulate_once(run):
    if not (run.directory / "report.html").exists():
        shutil.rmtree(run.directory, ignore_errors=True)
        with patch("roundsman.inventory.sim.episode.build_store", return_value=run.store):
            run_simulation(run.config, run.directory)
    return run
