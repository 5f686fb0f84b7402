"""Goal selection by a researcher's own object, after which the planner finishes the count."""

import math
from collections.abc import Sequence
from typing import Any, Protocol

from roundsman.errors import InputError
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.costmap_updater import CostmapUpdater
from roundsman.inventory.mapping.map_export import create_map_arrays
from roundsman.inventory.planning.base import Goal, GoalSelector
from roundsman.inventory.planning.position_selector import PositionSelector


class GoalChooser(Protocol):
    def select_goal(self, pose: Pose2D, maps: dict[str, Any]) -> Sequence[float] | None:
        """Return the next (x, y), or None to finish. Called whenever a goal is reached or blocked."""


class CustomSelector:
    """A `GoalSelector` that drives to the positions from `chooser`, and then leaves the rest to `planner`."""

    def __init__(self, costmaps: CostmapUpdater, chooser: GoalChooser, planner: GoalSelector) -> None:
        self._costmaps = costmaps
        self._chooser = chooser
        self._planner = planner
        self._position_selector = PositionSelector(costmaps, (0.0, 0.0))
        self._active: GoalSelector = self._position_selector

    @property
    def is_finished(self) -> bool:
        return self._active.is_finished

    @property
    def is_searching(self) -> bool:
        return self._active.is_searching

    @property
    def speed_scale(self) -> float:
        return self._active.speed_scale

    @property
    def reachable_area(self) -> float:
        return self._active.reachable_area

    def update(self, pose: Pose2D, dt: float) -> None:
        self._active.update(pose, dt)

    def select_goal(self, pose: Pose2D, current_goal: Goal | None) -> Goal | None:
        if self._active is self._position_selector and not self.is_searching:
            target = self._chooser.select_goal(pose, create_map_arrays(self._costmaps.costmap.maps))
            if target is None:
                self._active = self._planner
                return None
            if len(target) != 2 or not math.isfinite(sum(target)):
                raise InputError(f"select_goal must return a finite (x, y) or None, not {target!r}.")
            self._position_selector.target = (float(target[0]), float(target[1]))
        return self._active.select_goal(pose, current_goal)

    def cancel(self) -> None:
        self._active.cancel()

    def restart(self) -> None:
        self._active.restart()
