"""The properties of simulated tags: sensitivity, height and orientation."""

import math
from statistics import NormalDist

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.stores.store import TAG_AXIS, TAG_HEIGHT, create_tags

TAG_SENSITIVITY_STD = 20 * math.log10(2) / NormalDist().inv_cdf(0.99)
"""In dB. One tag in 100 has at most half the median tag's read range."""
DEAD_TAG_SENSITIVITY = -60.0  # dB


def sample_tag_sensitivities(rng: np.random.Generator, tag_count: int) -> FloatArray:
    """Return sensitivities in dB, from a normal distribution clipped at three standard deviations."""
    return np.asarray(TAG_SENSITIVITY_STD * rng.standard_normal(tag_count).clip(-3.0, 3.0))


def sample_tags(positions: FloatArray, scenario: ScenarioConfig, rng: np.random.Generator) -> FloatArray:
    """Return rows of `Store.tags` at `positions` (n, 2). The radio model does not change the draws."""
    tag_count = len(positions)
    is_dead = rng.random(tag_count) < scenario.store.dead_tags
    sensitivities = np.where(is_dead, DEAD_TAG_SENSITIVITY, sample_tag_sensitivities(rng, tag_count))
    tags = create_tags(positions, sensitivities)
    lowest, highest = sorted(scenario.robot.shelf_heights)
    tags[:, TAG_HEIGHT] = rng.uniform(lowest, highest, tag_count)
    axes = rng.standard_normal((tag_count, 3))
    tags[:, TAG_AXIS : TAG_AXIS + 3] = axes / np.linalg.norm(axes, axis=1, keepdims=True)
    return tags


def select_stocked_tags(tags: FloatArray, fraction: float, rng: np.random.Generator) -> FloatArray:
    """Return about `fraction` of `tags`, in patches between 2 and 10 m across."""
    if fraction >= 1 or not len(tags):
        return tags
    wavenumbers = math.pi / rng.uniform(2.0, 10.0, 8) * np.exp(1j * rng.uniform(0, math.tau, 8))
    phases = tags[:, :2] @ np.array([wavenumbers.real, wavenumbers.imag]) + rng.uniform(0, math.tau, 8)
    levels = np.cos(phases).sum(axis=1)
    return np.asarray(tags[levels <= np.quantile(levels, fraction)])
