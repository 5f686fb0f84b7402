"""The posterior tag density of a surface, from the tags that were sighted near it.

A stocked surface that the antenna has passed from afar yields many rarely sighted tags. A bare or an already
read one yields only as many as the other stock nearby explains. Each count is negative binomial, and the
prior is a mixture of stocked and bare.
"""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.inventory.rfid.read_statistics import TagSightings

MAX_RARE_COUNT = 4  # sightings of a rarely sighted tag
MAX_LOG_ODDS = 20.0


class StockDensityConfig(NamedTuple):
    miss_fraction: float = 0.005  # of a surface's tags, after a pass at the coverage distance
    rare_fraction_scale: float = 0.55  # rarely sighted tags, over the square root of the miss fraction
    max_rare_fraction: float = 0.25
    dispersion: float = 3.0  # the shape of the gamma distribution of a stocked surface's density
    min_background_count: float = 0.3  # rarely sighted tags that leak from other surfaces
    exposure_spread_ratio: float = 2.0  # distance from which stock gives reads, over the median spread
    density_sample_count: int = 200


class StockProfile(NamedTuple):
    """What the run has shown of this store and radio. By default, no surface can be judged."""

    exposure_distance: float = 0.0  # meters from which a stocked surface gives reads
    window_tag_count: float = 0.0  # tags that a stocked surface has in one window
    rare_fraction: float = 0.0  # of the tags on closely passed surfaces
    lone_fraction: float = 1.0  # tags with no neighbor, which a surface that looks bare may also hold


def estimate_stock_profile(
    sightings: TagSightings, is_settled: BoolArray, stride: int, radius: float, config: StockDensityConfig
) -> StockProfile:
    """`sightings` has every `stride`-th tag, and `is_settled` marks those whose counts are final.

    `radius` is that of a window, in meters.
    """
    counts, positions, spreads, _ = sightings
    tree = KDTree(positions)
    sample = positions[:: 1 + len(positions) // config.density_sample_count]
    neighbor_count = stride * float(np.median(tree.query_ball_point(sample, radius, return_length=True)))
    lone_count = np.isinf(tree.query(positions[is_settled], [2], distance_upper_bound=radius)[0]).sum()
    return StockProfile(
        exposure_distance=config.exposure_spread_ratio * float(np.median(spreads)),
        window_tag_count=neighbor_count / 2,  # an aisle has two sides
        rare_fraction=float((counts[is_settled] <= MAX_RARE_COUNT).sum() / (is_settled.sum() + 1)),
        lone_fraction=float(1 + lone_count) / len(counts),
    )


def compute_relative_densities(
    profile: StockProfile,
    priors: FloatArray,
    miss_ratios: FloatArray,
    tag_counts: IntArray,
    rare_counts: IntArray,
    config: StockDensityConfig = StockDensityConfig(),
) -> FloatArray:
    """Return each surface's posterior tag density, over that of a typical stocked one.

    `priors` are the probabilities of being stocked. `miss_ratios` are the fractions missed so far, over that
    at the coverage distance. The counts are of the tags that were sighted in each surface's window.
    """
    shape = config.dispersion
    rare_fractions = config.rare_fraction_scale * np.sqrt(config.miss_fraction * miss_ratios)
    bare_means = config.min_background_count + profile.rare_fraction * tag_counts
    stocked_means = (
        bare_means + np.minimum(rare_fractions, config.max_rare_fraction) * profile.window_tag_count
    )

    def compute_log_likelihoods(means: FloatArray) -> FloatArray:
        return np.asarray(rare_counts * np.log(means) - (rare_counts + shape) * np.log(means + shape))

    log_ratios = compute_log_likelihoods(stocked_means) - compute_log_likelihoods(bare_means)
    # Few tags of any kind speak against stock. Many do not speak for it, because they may be a neighbor's.
    log_ratios += shape * np.log(np.minimum((1 + tag_counts) / (1 + profile.window_tag_count / 2), 1.0))
    odds = priors / (1 - priors) * np.exp(np.minimum(log_ratios, MAX_LOG_ODDS))
    stocked_densities = np.minimum((shape + rare_counts) / (shape + stocked_means), 1.0)
    return np.asarray(odds / (1 + odds) * stocked_densities + profile.lone_fraction)
