"""The time that the search for leftover targets may take, once the unread tags are few enough.

A cluttered map keeps producing small targets. Each period that yields neither tags nor floor raises the area
that a leftover space must have, so the search always ends, and tries the largest spaces longest.
"""

from typing import NamedTuple

import numpy as np

from roundsman.inventory.mapping.costmap import Costmap
from roundsman.inventory.planning.hidden_space import abandon_small_spaces


class CleanupBudgetConfig(NamedTuple):
    """Times are in seconds, and areas in square meters."""

    min_period: float = 120.0  # outlasts a person in a doorway
    period_fraction: float = 0.05  # of the run's time so far
    min_area: float = 3.0  # of a leftover space, after the first period without yield
    area_growth_factor: float = 4.0
    min_tag_yield: float = 0.002  # fraction of the tags read so far
    min_area_yield: float = 0.02  # fraction of the floor that the antenna has come near
    surface_distance: float = 1.0  # meters from a space to the surfaces and frontiers that belong to it


class CleanupBudget:
    """Floor counts as reached where the antenna's proximity is at least `min_proximity`."""

    def __init__(self, min_proximity: int, config: CleanupBudgetConfig = CleanupBudgetConfig()) -> None:
        self._min_proximity = min_proximity
        self._config = config
        self._time = 0.0
        self._deadline: float | None = None
        self._tag_count = 0
        self._reached_cell_count = 0
        self._min_area = config.min_area

    def update(self, costmap: Costmap, tag_count: int, is_cleaning_up: bool, dt: float) -> None:
        self._time += dt
        if not is_cleaning_up:
            self._deadline = None
        elif self._deadline is None or self._time >= self._deadline:
            self._start_period(costmap, tag_count)

    def _start_period(self, costmap: Costmap, tag_count: int) -> None:
        config = self._config
        is_reached = costmap.maps.antenna_proximity >= self._min_proximity
        reached_cell_count = int(np.count_nonzero(is_reached))
        if (
            self._deadline is None
            or tag_count - self._tag_count > config.min_tag_yield * tag_count
            or reached_cell_count - self._reached_cell_count > config.min_area_yield * reached_cell_count
        ):
            self._min_area = config.min_area
        else:
            abandon_small_spaces(costmap, is_reached, self._min_area, config.surface_distance)
            self._min_area *= config.area_growth_factor
        self._tag_count = tag_count
        self._reached_cell_count = reached_cell_count
        self._deadline = self._time + max(config.min_period, config.period_fraction * self._time)
