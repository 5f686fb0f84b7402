import numpy as np
import pytest

from roundsman.inventory.sim.rng import MAX_NORMAL_SAMPLE, generate_bits, sample_normal, sample_uniform

# Called from Python, these functions run uncompiled, where an integer overflow could raise a warning.
pytestmark = pytest.mark.filterwarnings("error")


def test_generate_bits_matches_splitmix64_reference_sequence():
    rng_state = np.zeros(1, np.uint64)
    sequence = [int(generate_bits(rng_state)) for _ in range(3)]
    assert sequence == [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]


def test_uniform_samples_fill_unit_interval():
    rng_state = np.ones(1, np.uint64)
    samples = np.array([sample_uniform(rng_state) for _ in range(4000)])
    assert ((samples >= 0) & (samples < 1)).all()
    assert np.quantile(samples, [0.1, 0.5, 0.9]) == pytest.approx([0.1, 0.5, 0.9], abs=0.04)


def test_normal_samples_are_standardized_and_bounded():
    rng_state = np.ones(1, np.uint64)
    samples = np.array([sample_normal(rng_state) for _ in range(4000)])
    assert (samples.mean(), samples.std()) == pytest.approx((0, 1), abs=0.07)
    assert np.abs(samples).max() <= MAX_NORMAL_SAMPLE
