"""Statistics of the simulated radio, measured from its reads as they would be on a real reader."""

import numpy as np

from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.stores.fixtures import Box, FixtureBuilder
from roundsman.inventory.sim.stores.store import TAG_HEIGHT, Store
from roundsman.inventory.sim.stores.tags import sample_tags
from roundsman.inventory.sim.world import create_world, step_world

TAG_COUNT = 150
ROUND_DURATION = 0.1  # s


def create_open_world(tag_positions, tag_height=1.2, **tables):
    """Return a world with the robot at the origin, and no obstacle. No `tag_height` means random."""
    tables["reader"] = {"rate": 2000} | tables.get("reader", {})
    scenario = ScenarioConfig.model_validate(tables | {"lidar": {"beams": 1}})
    rng = np.random.default_rng(0)
    tags = sample_tags(np.array(tag_positions, float), scenario, rng)
    if tag_height:
        tags[:, TAG_HEIGHT] = tag_height
    fixtures = FixtureBuilder(rng)
    fixtures.add_box(Box(-50, -50, 50, 50))
    return create_world(scenario, Store(fixtures.shapes, tags, (0.0, 0.0, 0.0), np.empty((0, 2))), seed=1)


def record_rssi(world, xs):
    """Return the RSSI of each tag in one round at each of `xs`, with NaN for no read."""
    rssi = np.full((len(xs), len(world.first_read_times)), np.nan)
    for row, x in zip(rssi, xs, strict=True):
        world.state["x"] = x
        step_world(world, 0.0, 0.0, ROUND_DURATION)
        read_count = world.state["read_count"][0]
        row[world.read_sources[:read_count, 0]] = world.read_rssi[:read_count]
    return rssi


def measure_rssi_slope(read_range=6.0):
    """Return the dB per decade from 0.5 to 3 m, fitted to all reads. A short range hides weak ones."""
    xs = np.linspace(0.5, 3.0, 100)
    rssi = record_rssi(create_open_world([(0, 0)] * TAG_COUNT, robot={"read_range": read_range}), xs)
    rows, columns = np.nonzero(np.isfinite(rssi))
    return -np.polyfit(np.log10(xs[rows]), rssi[rows, columns], 1)[0]


def measure_standing_deviation():
    rssi = record_rssi(create_open_world([(0, 0.7)] * TAG_COUNT), np.zeros(50))
    return np.median(rssi[:, np.isfinite(rssi).all(axis=0)].std(axis=0))


def measure_pass_statistics():
    """Return the deviation in dB about the trend along a pass, and its correlation at 2 and 10 cm."""
    xs = np.arange(-0.6, 0.6, 0.02) + 0.01
    rssi = record_rssi(create_open_world([(0, 0.7)] * TAG_COUNT), xs)
    rssi = rssi[:, np.isfinite(rssi).all(axis=0)]
    residuals = rssi - np.vander(xs, 3) @ np.polyfit(xs, rssi, 2)
    correlations = [np.mean(residuals[lag:] * residuals[:-lag]) / residuals.var() for lag in (1, 5)]
    return residuals.std(), *correlations


def measure_unread_fractions(distances, antennas=(), tag_count=1500, **reader):
    """Pass a 30 m shelf at 0.5 m/s, once at each of `distances`. Return the unread fraction after each."""
    positions = [(x, 0.0) for x in np.linspace(0, 30, tag_count)]
    world = create_open_world(positions, None, robot={"antennas": antennas}, reader={"rate": 150} | reader)
    fractions = []
    for distance in distances:
        world.state["y"] = -distance
        record_rssi(world, np.arange(-3, 33, 0.5 * ROUND_DURATION))
        fractions.append(np.isnan(world.first_read_times).mean())
    return fractions
