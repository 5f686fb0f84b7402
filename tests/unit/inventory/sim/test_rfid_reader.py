import math

import numpy as np
import pytest
from support.sim_worlds import create_room_world

from roundsman.inventory.sim.channel import compute_antenna_gain
from roundsman.inventory.sim.stores.fixtures import WALL_LOSS, Box
from roundsman.inventory.sim.stores.tags import sample_tag_sensitivities
from roundsman.inventory.sim.world import step_world

READ_RANGE = 3.0  # m, of the default robot


def measure_read_probability(distance, sensitivity=0.0, obstacles=()):
    """Return the probability that a tag at `distance` is read within one second."""
    world = create_room_world([(distance, 0, sensitivity)] * 150, obstacles, reader={"rate": 2000})
    read_fractions = []
    for _ in range(40):
        world.first_read_times[:] = np.nan
        step_world(world, 0.0, 0.0, 1.0)
        read_fractions.append(np.isfinite(world.first_read_times).mean())
    return np.mean(read_fractions)


def test_median_tag_at_read_range_is_read_with_probability_one_half():
    assert measure_read_probability(READ_RANGE) == pytest.approx(0.5, abs=0.03)


def test_first_percentile_tag_has_half_the_read_range():
    sensitivity = np.quantile(sample_tag_sensitivities(np.random.default_rng(0), 200_000), 0.01)
    assert measure_read_probability(READ_RANGE / 2, sensitivity) == pytest.approx(0.5, abs=0.05)


def test_wall_reduces_read_range_to_one_quarter():
    assert pytest.approx(20 * math.log10(4), abs=0.1) == 2 * WALL_LOSS
    probability = measure_read_probability(READ_RANGE / 4, obstacles=[Box(0.4, -1, 0.5, 1)])
    assert probability == pytest.approx(0.5, abs=0.04)


def test_saturated_reader_keeps_its_rate_and_rssi_falls_40_db_per_decade():
    world = create_room_world([(0.3, 0, 0)] * 300 + [(1.2, 0, 3)] * 300, reader={"rate": 125})
    tag_indices = []
    rssi_values = []
    for _ in range(30):
        step_world(world, 0.0, 0.0, 1.0)
        read_count = world.state["read_count"][0]
        tag_indices += world.read_sources[:read_count, 0].tolist()
        rssi_values += world.read_rssi[:read_count].tolist()
    is_near = np.array(tag_indices) < 300
    rssi = np.array(rssi_values)
    assert len(tag_indices) / 30 == pytest.approx(125, abs=1)
    assert rssi[is_near].mean() - rssi[~is_near].mean() == pytest.approx(40 * math.log10(4) - 3, abs=0.5)


@pytest.mark.parametrize(("degrees", "expected_gain"), [(0, 0), (-30, -2.4), (75, -12.6), (180, -22.6)])
def test_antenna_gain_interpolates_pattern(degrees, expected_gain):
    assert compute_antenna_gain(math.radians(degrees), math.radians(67)) == pytest.approx(expected_gain)


def test_directional_antenna_reads_only_the_tag_in_front():
    world = create_room_world([(0, 1, 0), (0, -1, 0)], reader={"panels": [math.pi / 2]})
    step_world(world, 0.0, 0.0, 1.0)
    assert np.isfinite(world.first_read_times).tolist() == [True, False]
