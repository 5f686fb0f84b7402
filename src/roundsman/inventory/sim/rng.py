"""Random number generation for kernels.

`rng_state` is a uint64 array of shape (1,), updated in place. Each environment has its own, so results do not
depend on the batch size or the thread count.
"""

import math

import numpy as np

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import IntArray

MAX_NORMAL_SAMPLE = 2.0 * math.sqrt(3.0)  # bound on the magnitude of `sample_normal`
UINT16_MAX = 0xFFFF


@inline_kernel
def generate_bits(rng_state: IntArray) -> np.uint64:
    """Return 64 random bits (SplitMix64)."""
    # The arithmetic is modulo 2**64. Without the JIT, scalar operators warn of overflow and ufuncs do not.
    bits = np.add(rng_state[0], np.uint64(0x9E3779B97F4A7C15))
    rng_state[0] = bits
    bits = np.multiply(bits ^ (bits >> np.uint64(30)), np.uint64(0xBF58476D1CE4E5B9))
    bits = np.multiply(bits ^ (bits >> np.uint64(27)), np.uint64(0x94D049BB133111EB))
    return np.uint64(bits ^ (bits >> np.uint64(31)))


@inline_kernel
def sample_uniform(rng_state: IntArray) -> float:
    """Return a uniform sample from [0, 1) with 53 random bits."""
    return float(np.int64(generate_bits(rng_state) >> np.uint64(11))) / 2.0**53


@inline_kernel
def sample_normal(rng_state: IntArray) -> float:
    """Return an approximately standard normal sample: the scaled sum of four uniform samples (Irwin-Hall)."""
    bits = np.int64(generate_bits(rng_state))
    total = (
        (bits & UINT16_MAX)
        + (bits >> 16 & UINT16_MAX)
        + (bits >> 32 & UINT16_MAX)
        + (bits >> 48 & UINT16_MAX)
    )
    return float(total - 2 * UINT16_MAX) * (math.sqrt(3.0) / UINT16_MAX)
