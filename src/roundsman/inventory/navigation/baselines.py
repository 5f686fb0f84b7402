"""Baseline navigators. They share the `Pilot`'s maps, controller, speed limiter and collision monitor."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from roundsman.inventory.mapping.costmap import CellFlag, Costmap, clear_flags, set_coverage_threshold
from roundsman.inventory.mapping.coverage import convert_to_proximity
from roundsman.inventory.navigation.coverage_navigator import (
    CoverageInputs,
    create_greedy_navigator,
    create_tour_navigator,
)
from roundsman.inventory.navigation.navigator import Navigator
from roundsman.inventory.planning.greedy_selector import GreedySelectorConfig
from roundsman.inventory.planning.grid_search import GoalScoreWeights
from roundsman.inventory.planning.roadmap import NODE_CELL, Roadmap
from roundsman.inventory.planning.tag_belief import TagBelief
from roundsman.inventory.planning.viewpoints import CoverageTargets, ViewpointConfig, collect_coverage_targets
from roundsman.inventory.rfid.tag_history import TagHistory

# Of the pass distance. A goal at the full distance makes the robot stop and start, and take a quarter longer.
GREEDY_GOAL_FRACTION = 0.65
NEAREST_GOAL_WEIGHTS = GoalScoreWeights(0.0, 0.0, 0.0, 0.0)
FREE_SPACE_TARGET_LENGTH = 0.8  # meters of surface that one sampled roadmap node is worth


class BaselineConfig(NamedTuple):
    pass_distance: float = 1.0  # reliable read distances
    effort: float = 1.0  # slows the robot where the reader is saturated


def create_nearest_goal_navigator(
    config: BaselineConfig, inputs: CoverageInputs, belief: TagBelief
) -> Navigator:
    """Return a navigator that drives to the nearest frontier or uncovered surface."""
    belief.set_history(TagHistory(effort=config.effort))
    goal_distance = GREEDY_GOAL_FRACTION * inputs.stencil.reliable_read_distance
    inputs = inputs._replace(stencil=inputs.stencil._replace(reliable_read_distance=goal_distance))
    navigator = create_greedy_navigator(inputs, GreedySelectorConfig(NEAREST_GOAL_WEIGHTS))
    set_coverage_threshold(navigator.costmap, config.pass_distance)
    return navigator


def create_two_phase_navigator(
    config: BaselineConfig, inputs: CoverageInputs, belief: TagBelief
) -> Navigator:
    """Return a navigator that maps the whole store, and then passes near all its free space."""
    belief.set_history(TagHistory(effort=config.effort))
    read_distance = config.pass_distance * inputs.stencil.reliable_read_distance
    return create_tour_navigator(inputs, _TwoPhaseStrategy(read_distance))


BASELINES: dict[str, Callable[[BaselineConfig, CoverageInputs, TagBelief], Navigator]] = {
    "greedy": create_nearest_goal_navigator,
    "explore-then-cover": create_two_phase_navigator,
}

TUNED_CONFIGS = {"multipath": BaselineConfig(1.0, 1.5), "planar": BaselineConfig(1.9, 0.4)}
"""By simulated radio: the fastest greedy robot that read 99% in `benchmarks/coverage_time.py --tune`."""


class _TwoPhaseStrategy:
    """A `CoverageStrategy` with one exploration pass and one coverage pass."""

    pass_index = 0

    def __init__(self, read_distance: float) -> None:
        self.read_distance = read_distance
        self._is_exploring = True

    def update(self, costmap: Costmap, dt: float) -> None:
        """Neither pass depends on the time."""

    def start_next_pass(self, costmap: Costmap) -> bool:
        was_exploring = self._is_exploring
        self._is_exploring = False
        if was_exploring:
            costmap.maps.antenna_proximity[:] = 0
            clear_flags(costmap, CellFlag.DEFERRED)
        return was_exploring

    def collect_targets(self, roadmap: Roadmap, config: ViewpointConfig) -> CoverageTargets:
        targets = collect_coverage_targets(roadmap, config)
        if self._is_exploring:
            return targets.select(targets.is_frontier)
        costmap = roadmap.costmap
        cells = roadmap.key_cells[:, NODE_CELL].astype(np.int64)
        cells = cells[(cells[:, 0] > 0) & (cells // roadmap.block_size % 2 == 0).all(1)]
        covered_proximity = convert_to_proximity(costmap.coverage_threshold[0])
        is_uncovered = costmap.maps.antenna_proximity[tuple(cells.T)] < covered_proximity
        is_deferred = (costmap.cell_flags[tuple(cells.T)] & CellFlag.DEFERRED) > 0
        cells = cells[is_uncovered & ~is_deferred]
        free_space_targets = CoverageTargets(
            cells,
            np.full(len(cells), FREE_SPACE_TARGET_LENGTH),
            np.full(len(cells), config.max_pass_distance),
            np.zeros(len(cells), bool),
            np.ones(len(cells)),
        )
        return CoverageTargets._make(map(np.concatenate, zip(targets, free_space_targets, strict=True)))
