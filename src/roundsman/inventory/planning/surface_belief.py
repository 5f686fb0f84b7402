"""How closely each surface must be passed, given the stock that it probably holds.

A surface's expected unread tags are its posterior density times a miss fraction that grows as a power of the
pass distance. It is resolved once they are as few as on a stocked surface at the coverage distance.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.inventory.rfid.read_statistics import TagSightings
from roundsman.inventory.rfid.stock_density import (
    MAX_RARE_COUNT,
    StockDensityConfig,
    StockProfile,
    compute_relative_densities,
    estimate_stock_profile,
)


class SurfaceBeliefConfig(NamedTuple):
    """Distances are in reliable read distances."""

    density: StockDensityConfig = StockDensityConfig()
    far_miss_ratio: float = 40.0  # misses at the exposure distance, over those at the coverage distance
    min_exposure_ratio: float = 1.5  # of those two distances, which bounds the power
    distance_margin: float = 0.85  # the planned pass distance, over that which would resolve a surface
    max_exposure_distance: float = 2.2  # must be within the coverage stencil
    window_margin: float = 0.9  # beyond the pass distance, within which a surface's tags are sighted
    density_radius: float = 1.3
    update_radius: float = 8.0  # around the robot; the evidence on other surfaces does not change
    neighbor_radius: float = 1.0  # less than an aisle, whose other side says nothing of this one
    max_neighbor_count: int = 400  # the latest resolved surfaces, which include those near the robot
    stocked_probability: float = 0.6
    neighbor_stocked_probability: float = 0.1  # of a surface next to a resolved one
    restocked_probability: float = 0.05  # of a surface near which no known tag is unread
    max_stocked_probability: float = 0.95


class SurfaceEvidence(NamedTuple):
    """Positions are in meters, with shape (n, 2)."""

    robot_position: tuple[float, float]
    sightings: TagSightings
    known_positions: FloatArray  # of the earlier runs' tags that this run has not read
    known_weights: FloatArray  # the probability that each would still be there if a pass missed it


class SurfaceBelief:
    """`unit_distance` is the reliable read distance in meters.

    Attributes:
        resolved_positions: Surfaces that were passed only from afar, because they hold no unread stock.
    """

    def __init__(self, unit_distance: float, config: SurfaceBeliefConfig = SurfaceBeliefConfig()) -> None:
        self._unit_distance = unit_distance
        self._config = config
        self._profile = StockProfile()
        self._history_tree: KDTree | None = None
        self.resolved_positions: list[tuple[float, float]] = []

    def set_history(self, positions: FloatArray) -> None:
        """Use the `positions` from which the earlier runs read their tags."""
        self._history_tree = KDTree(positions) if len(positions) else None

    def update_profile(self, sightings: TagSightings, is_settled: BoolArray, stride: int) -> None:
        """See `estimate_stock_profile`."""
        config = self._config
        radius = config.density_radius * self._unit_distance
        profile = estimate_stock_profile(sightings, is_settled, stride, radius, config.density)
        max_distance = config.max_exposure_distance * self._unit_distance
        self._profile = profile._replace(exposure_distance=min(profile.exposure_distance, max_distance))

    def assess_surfaces(
        self,
        positions: FloatArray,
        distances: FloatArray,
        coverage_distance: float,
        evidence: SurfaceEvidence,
    ) -> tuple[BoolArray, FloatArray]:
        """Return which surfaces are resolved, and the multiple of `coverage_distance` that each one needs.

        `distances` are the antenna's closest approaches so far. All are in meters.
        """
        config = self._config
        profile = self._profile
        update_radius = config.update_radius * self._unit_distance
        margin = config.window_margin * self._unit_distance
        is_near = _is_within(positions, evidence.robot_position, update_radius)
        priors = self._compute_priors(positions, is_near, coverage_distance + margin, evidence)
        densities = priors + profile.lone_fraction

        exposed = np.flatnonzero(is_near & (distances < profile.exposure_distance))
        counts, tag_positions, _, _ = evidence.sightings
        is_local = _is_within(
            tag_positions, evidence.robot_position, update_radius + profile.exposure_distance + margin
        )
        tag_counts, rare_counts = (
            _create_tree(tag_positions[mask]).query_ball_point(
                positions[exposed], distances[exposed] + margin, return_length=True
            )
            for mask in (is_local, is_local & (counts <= MAX_RARE_COUNT))
        )
        exposure_ratio = profile.exposure_distance / coverage_distance
        exponent = math.log(config.far_miss_ratio, max(exposure_ratio, config.min_exposure_ratio))
        miss_ratios = (distances[exposed] / coverage_distance) ** exponent
        densities[exposed] = compute_relative_densities(
            profile, priors[exposed], miss_ratios, tag_counts, rare_counts, config.density
        )
        is_resolved = np.zeros(len(positions), np.bool_)
        is_resolved[exposed] = densities[exposed] * miss_ratios < 1
        self.resolved_positions += map(tuple, positions[is_resolved].tolist())
        scales = np.minimum(densities ** (-1 / exponent), exposure_ratio)
        return is_resolved, np.maximum(config.distance_margin * scales, 1.0)

    def _compute_priors(
        self, positions: FloatArray, is_near: BoolArray, radius: float, evidence: SurfaceEvidence
    ) -> FloatArray:
        """Return the probabilities of unread stock, before this run's sightings within `radius` meters."""
        config = self._config
        priors = np.full(len(positions), config.stocked_probability)
        if self._history_tree is not None:
            distances, _ = self._history_tree.query(positions, distance_upper_bound=radius)
            priors[np.isinf(distances)] = config.restocked_probability
            update_radius = config.update_radius * self._unit_distance
            is_local = _is_within(evidence.known_positions, evidence.robot_position, update_radius + radius)
            pairs = _create_tree(positions[is_near]).sparse_distance_matrix(
                _create_tree(evidence.known_positions[is_local]), radius, output_type="ndarray"
            )
            weights = np.bincount(pairs["i"], evidence.known_weights[is_local][pairs["j"]], is_near.sum())
            priors[is_near] = 1 - (1 - config.restocked_probability) * np.exp(-weights)
        elif self.resolved_positions:
            tree = _create_tree(np.array(self.resolved_positions[-config.max_neighbor_count :]))
            distances, _ = tree.query(
                positions, distance_upper_bound=config.neighbor_radius * self._unit_distance
            )
            priors[np.isfinite(distances)] = config.neighbor_stocked_probability
        return np.asarray(np.minimum(priors, config.max_stocked_probability))


def _is_within(positions: FloatArray, center: tuple[float, float], half_width: float) -> BoolArray:
    """Return which of `positions` are in the square around `center`."""
    x, y = positions.T
    return np.asarray((np.abs(x - center[0]) < half_width) & (np.abs(y - center[1]) < half_width))


def _create_tree(positions: FloatArray) -> KDTree:
    """These options build it fastest."""
    return KDTree(positions, balanced_tree=False, compact_nodes=False)
