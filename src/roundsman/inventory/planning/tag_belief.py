"""The belief over unread tags, which sets how closely the tour passes, where it returns, and when it ends.

The fraction of tags that a pass misses is modeled as a coefficient over the square of its effort. More effort
means closer and, where the reader is saturated, slower. The coefficient is learned from the surfaces that
the run has finished.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np
from pydantic import BaseModel
from scipy.spatial import KDTree

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.inventory.mapping.costmap import CellFlag, Costmap, clear_flags, set_flag_in_disk, set_flags
from roundsman.inventory.mapping.coverage import (
    convert_to_pass_distances,
    convert_to_proximity,
    downgrade_coverage,
)
from roundsman.inventory.mapping.grid import get_cell_centers, get_square_slices
from roundsman.inventory.planning.cleanup_budget import CleanupBudget, CleanupBudgetConfig
from roundsman.inventory.planning.roadmap import Roadmap
from roundsman.inventory.planning.surface_belief import SurfaceBelief, SurfaceBeliefConfig, SurfaceEvidence
from roundsman.inventory.planning.viewpoints import CoverageTargets, ViewpointConfig, collect_coverage_targets
from roundsman.inventory.rfid.read_statistics import ReadStatistics, TagSightings
from roundsman.inventory.rfid.stock_density import MAX_RARE_COUNT
from roundsman.inventory.rfid.tag_history import TagHistory, find_history_indices, update_history
from roundsman.inventory.rfid.unread_tags import (
    UnreadTagConfig,
    compute_location_weights,
    estimate_overlooked_tags,
    estimate_unread_count,
    has_sighting_counts,
)


class TagBeliefConfig(NamedTuple):
    """Distances are in reliable read distances, unless they are in meters."""

    target_read_fraction: float = 0.995
    unread_tags: UnreadTagConfig = UnreadTagConfig()
    surfaces: SurfaceBeliefConfig = SurfaceBeliefConfig()
    cleanup: CleanupBudgetConfig = CleanupBudgetConfig()
    pass_distance: float = 0.78  # at an effort of 1
    distance_exponent: float = 0.75  # of the effort
    min_pass_distance: float = 0.62  # any closer, and the robot would weave across aisles
    effort_range: tuple[float, float] = (0.4, 2.4)
    first_pass_margin: float = 0.5  # of the allowed unread tags; a second pass costs more than this effort
    # With a history, a second pass knows where to go, which costs less than a slow first pass.
    repeat_max_effort: float = 1.15
    repeat_first_pass_margin: float = 1.1
    max_unread_ratio: float = 2.0  # the upper bound on the unread tags, over the allowed number
    upper_bound_std_count: float = 1.5
    exposure_distance: float = 1.8  # within which a surface's unread tags show in the counts
    min_unread_count: float = 0.75  # fewer are never worth a pass
    # Singletons are too few to steer by, so the effort uses all the rarely sighted tags.
    rare_tag_weight: float = 0.13  # unread tags for each of them
    prior_unread_count: float = 1.0  # weight of the assumption that the initial effort meets the target
    update_interval: int = 5  # replannings between estimates of the effort
    settling_distance: float = 2.6  # from a tag to all remaining targets, for its count to be final
    max_sample_count: int = 4000  # tags that an estimate during the tour uses
    return_radius: float = 1.6  # of the surroundings that a later pass covers
    return_distance_discount: float = 0.03  # of a region's unread tags, per meter from the robot
    return_effort_factor: float = 1.3
    return_margin: float = 1.25  # unread tags in the regions that it returns to, over the excess
    return_yield: float = 0.6  # fraction of the unread tags that it reads, without sighting counts
    return_pass_distance: float = 1.3  # coverage distances: worth another pass, but not uncovered
    max_pass_count: int = 4
    max_region_count: int = 10


class UnreadRegion(BaseModel, frozen=True):
    """A position in meters, and the expected number of unread tags around it."""

    x: float
    y: float
    tags: float


class UnreadTags(BaseModel, frozen=True):
    """The expected number of readable tags that are unread, and the regions with the most."""

    count: float
    regions: list[UnreadRegion]


class CoverageStrategy(Protocol):
    """Chooses the tour's targets and its distance from them, and whether another pass follows."""

    @property
    def read_distance(self) -> float:
        """Meters within which a surface counts as covered."""

    @property
    def pass_index(self) -> int:
        """The number of passes that have ended."""

    def update(self, costmap: Costmap, dt: float) -> None:
        """Advance the time by `dt` seconds."""

    def collect_targets(self, roadmap: Roadmap, config: ViewpointConfig) -> CoverageTargets: ...

    def start_next_pass(self, costmap: Costmap) -> bool:
        """Start another pass, or return False if none is needed."""


class TagBelief:
    """A `CoverageStrategy` that reads until the estimated remainder is under the target.

    `unit_distance` is the reliable read distance in meters.
    """

    def __init__(
        self, statistics: ReadStatistics, unit_distance: float, config: TagBeliefConfig = TagBeliefConfig()
    ) -> None:
        self._statistics = statistics
        self._unit_distance = unit_distance
        self._config = config
        self._history = TagHistory()
        self._search_counts = np.zeros(0)  # finished later passes, for each tag of the history
        self._is_searched = np.zeros(0, np.bool_)  # by the current pass
        self._replanning_count = 0
        self._first_pass_effort = 1.0
        self._return_count = 0
        self._is_returning = False
        self._pass_start_tag_count = 0
        self._pass_start_unread_count = math.inf
        self._cleanup_budget = CleanupBudget(convert_to_proximity(config.exposure_distance), config.cleanup)
        self.pass_index = 0
        self.surfaces = SurfaceBelief(unit_distance, config.surfaces)

    @property
    def read_distance(self) -> float:
        config = self._config
        distance = config.pass_distance / self._statistics.effort**config.distance_exponent
        return float(max(distance, config.min_pass_distance) * self._unit_distance)

    def set_history(self, history: TagHistory) -> None:
        """Use the earlier runs' `history`, in the frame of the maps."""
        self._history = history
        if history.epcs:
            config = self._config
            self._config = config._replace(
                effort_range=(config.effort_range[0], config.repeat_max_effort),
                first_pass_margin=config.repeat_first_pass_margin,
            )
        self._search_counts = np.zeros(len(history.epcs))
        self._is_searched = np.zeros(len(history.epcs), np.bool_)
        self.surfaces.set_history(history.positions)
        self._statistics.effort = self._first_pass_effort = self._limit_effort(history.effort)

    def get_history(self) -> TagHistory:
        """Return the history with this run added."""
        return update_history(self._history, self._statistics, self._first_pass_effort)

    def estimate_unread_count(self) -> float:
        """Return the expected number of readable tags that are unread, on the surfaces passed so far."""
        config = self._config.unread_tags
        pass_yield = len(self._statistics.tag_indices) - self._pass_start_tag_count
        if not has_sighting_counts(self._statistics, config):
            return pass_yield * (1 / self._config.return_yield - 1)  # the removal estimate
        # The history accounts for its own tags. The others predict those that no run has read.
        indices = find_history_indices(self._history, self._statistics)
        new_counts = np.delete(self._statistics.get_sightings().counts, indices[indices >= 0])
        count = estimate_unread_count(new_counts, config)
        count += float(self._estimate_overlooked_tags()[1].sum())
        # A later pass goes to the rarely sighted tags, so their counts then understate the rest.
        if self._pass_start_unread_count < math.inf:
            count = max(count, (count + self._pass_start_unread_count - pass_yield) / 2)
        return count

    def estimate_typical_unread_fraction(self) -> float:
        """Return the unread tags per read tag around the median tag.

        Unlike the total, it ignores stock that is glimpsed beyond a boundary or in a neighbor's store.
        """
        counts, positions, _, _ = self._statistics.get_sightings()
        config = self._config
        total_fraction = self.estimate_unread_count() / max(len(counts), 1)
        if not has_sighting_counts(self._statistics, config.unread_tags):
            return total_fraction
        square_size = config.return_radius * self._unit_distance
        _, squares = np.unique(positions // square_size @ (1, 1j), return_inverse=True)
        rare_fractions = np.bincount(squares, counts <= MAX_RARE_COUNT) / np.bincount(squares)
        return min(config.rare_tag_weight * float(np.median(rare_fractions[squares])), total_fraction)

    def locate_unread_tags(self) -> UnreadTags:
        """The regions are squares twice as wide as the return radius."""
        centers, counts = self._sum_unread_tags(2 * self._config.return_radius * self._unit_distance)
        rows = np.column_stack([centers, counts])[: self._config.max_region_count].round(1).tolist()
        regions = [UnreadRegion(x=x, y=y, tags=count) for x, y, count in rows if count > 0]
        return UnreadTags(count=round(self.estimate_unread_count(), 1), regions=regions)

    def update(self, costmap: Costmap, dt: float) -> None:
        is_cleaning_up = self.pass_index > 0 and not self._is_returning
        self._cleanup_budget.update(costmap, len(self._statistics.tag_indices), is_cleaning_up, dt)

    def collect_targets(self, roadmap: Roadmap, config: ViewpointConfig) -> CoverageTargets:
        """Return the targets that may hold stock. The others are abandoned."""
        targets = collect_coverage_targets(roadmap, config)
        if not has_sighting_counts(self._statistics, self._config.unread_tags):
            return targets
        costmap = roadmap.costmap
        positions = get_cell_centers(costmap.maps, targets.cells)
        sightings = self._statistics.get_sightings()
        self._replanning_count += 1
        if self._replanning_count % self._config.update_interval == 0 and self.pass_index == 0:
            self._update_effort(sightings, positions)
        if self._is_returning:
            if self._compute_excess_count() > 0:
                return targets
            self._abandon_exposed_surfaces(costmap)
            is_pending = costmap.cell_flags[tuple(targets.cells.T)] & CellFlag.SURFACE_ABANDONED.value == 0
            return targets.select(is_pending | targets.is_frontier)
        is_resolved, scales = self._assess_targets(roadmap, targets, positions, sightings)
        return targets.scale_distances(scales, config.max_pass_distance).select(~is_resolved)

    def start_next_pass(self, costmap: Costmap) -> bool:
        """Return to the likeliest unread tags. If there are few enough, give up the surfaces seen so far."""
        config = self._config
        self._search_counts += self._is_searched & self._is_returning
        unread_count = self.estimate_unread_count()
        pass_yield = len(self._statistics.tag_indices) - self._pass_start_tag_count
        if pass_yield > config.max_unread_ratio * self._pass_start_unread_count:
            self._return_count = 0  # that pass found another part of the store, such as behind a person
        excess_count = self._compute_excess_count()
        if excess_count > 0 and self._return_count < config.max_pass_count:
            self._is_returning = True
            self._reopen_surfaces(costmap, config.return_margin * (excess_count + 1))
            self._statistics.effort = self._limit_effort(
                self._statistics.effort * config.return_effort_factor
            )
            self._return_count += 1
            self._pass_start_tag_count = len(self._statistics.tag_indices)
            if has_sighting_counts(self._statistics, config.unread_tags):
                self._pass_start_unread_count = unread_count
        else:
            self._abandon_exposed_surfaces(costmap)
            if self.pass_index > 0:
                return False
        self.pass_index += 1
        return True

    def _compute_excess_count(self) -> float:
        """Return the unread tags by which the remainder, or its upper bound, exceeds what is allowed."""
        config = self._config
        unread_count = self.estimate_unread_count()
        if unread_count < config.min_unread_count:
            return 0.0
        limit = self._get_unread_limit()
        upper_bound = unread_count + config.upper_bound_std_count * math.sqrt(unread_count + 1)
        return max(unread_count - math.ceil(limit + 0.5), upper_bound - config.max_unread_ratio * limit)

    def _abandon_exposed_surfaces(self, costmap: Costmap) -> None:
        """The remainder accounts for the surfaces that the antenna has come near."""
        self._is_returning = False
        is_exposed = costmap.maps.antenna_proximity >= convert_to_proximity(self._config.exposure_distance)
        set_flags(costmap, CellFlag.SURFACE_ABANDONED, is_exposed)

    def _estimate_overlooked_tags(self) -> tuple[FloatArray, FloatArray]:
        config = self._config.unread_tags
        return estimate_overlooked_tags(self._history, self._statistics, config, self._search_counts)

    def _get_unread_limit(self) -> float:
        return (1 / self._config.target_read_fraction - 1) * len(self._statistics.tag_indices)

    def _limit_effort(self, effort: float) -> float:
        return min(max(effort, self._config.effort_range[0]), self._config.effort_range[1])

    def _update_effort(self, sightings: TagSightings, target_positions: FloatArray) -> None:
        """Set the effort at which the settled tags would just have met the target."""
        config = self._config
        stride = 1 + len(sightings.counts) // config.max_sample_count
        sample = TagSightings._make(values[::stride] for values in sightings)
        counts, positions, _, efforts = sample
        radius = config.settling_distance * self._unit_distance
        pending = KDTree(np.vstack([target_positions, self._statistics.position]))
        is_settled = np.isinf(pending.query(positions, distance_upper_bound=radius)[0])
        unread_count = config.rare_tag_weight * np.count_nonzero(counts[is_settled] <= MAX_RARE_COUNT)
        allowed_count = (
            config.first_pass_margin
            * (1 - config.target_read_fraction)
            * float((efforts[is_settled] ** -2).sum())
        )
        allowed_count += config.prior_unread_count / self._limit_effort(self._history.effort) ** 2
        effort = math.sqrt((unread_count + config.prior_unread_count) / allowed_count)
        self._statistics.effort = self._first_pass_effort = self._limit_effort(effort)
        self.surfaces.update_profile(sample, is_settled, stride)

    def _assess_targets(
        self, roadmap: Roadmap, targets: CoverageTargets, positions: FloatArray, sightings: TagSightings
    ) -> tuple[BoolArray, FloatArray]:
        """Abandon the surfaces that need no closer pass. Return them, and each target's distance scale."""
        costmap = roadmap.costmap
        surfaces = np.flatnonzero(~targets.is_frontier)
        distances = convert_to_pass_distances(
            costmap.maps.antenna_proximity[tuple(targets.cells[surfaces].T)]
        )
        known_tags = self._estimate_overlooked_tags()
        is_resolved = np.zeros(len(positions), np.bool_)
        scales = np.ones(len(positions))
        is_resolved[surfaces], scales[surfaces] = self.surfaces.assess_surfaces(
            positions[surfaces],
            self._unit_distance * distances,
            self._unit_distance * costmap.coverage_threshold[0],
            SurfaceEvidence(self._statistics.position, sightings, *known_tags),
        )
        radius = roadmap.block_size * costmap.maps.resolution / 2
        for x, y in positions[is_resolved].tolist():
            set_flag_in_disk(costmap, x, y, radius, CellFlag.SURFACE_ABANDONED)
        return is_resolved, scales

    def _sum_unread_tags(self, square_size: float) -> tuple[FloatArray, FloatArray]:
        """Return the centers of squares, and the unread tags that would be read from each, most first."""
        config = self._config.unread_tags
        counts, positions, _, _ = self._statistics.get_sightings()
        known_positions, probabilities = self._estimate_overlooked_tags()
        weights = compute_location_weights(counts * has_sighting_counts(self._statistics, config), config)
        unknown_count = max(self.estimate_unread_count() - float(probabilities.sum()), 0.0)
        weights *= unknown_count / max(float(weights.sum()), 1e-9)
        positions = np.vstack([positions, known_positions])
        weights = np.concatenate([weights, probabilities])
        corners, squares = np.unique(positions // square_size @ (1, 1j), return_inverse=True)
        totals = np.bincount(squares, weights)
        order = np.argsort(-totals)
        return square_size * (np.column_stack([corners.real, corners.imag])[order] + 0.5), totals[order]

    def _reopen_surfaces(self, costmap: Costmap, unread_count: float) -> None:
        """Downgrade the coverage of the densest regions that together hold `unread_count` unread tags."""
        config = self._config
        radius = config.return_radius * self._unit_distance
        centers, counts = self._sum_unread_tags(radius)
        order = np.argsort(
            -counts
            / (1 + config.return_distance_discount * np.hypot(*(centers - self._statistics.position).T))
        )
        centers, counts = centers[order], counts[order]
        square_count = 1 + np.searchsorted(counts.cumsum(), min(unread_count, 0.95 * float(counts.sum())))
        pass_distance = config.return_pass_distance * costmap.coverage_threshold[0]
        distances, _ = KDTree(centers[:square_count]).query(self._history.positions)
        self._is_searched = np.asarray(distances) < radius
        set_flags(costmap, CellFlag.DEFERRED)
        for x, y in centers[:square_count].tolist():
            cells = get_square_slices(costmap.maps, x, y, radius)
            clear_flags(costmap, CellFlag.DEFERRED | CellFlag.SURFACE_ABANDONED, cells)
            downgrade_coverage(costmap.maps, x, y, radius, pass_distance)
