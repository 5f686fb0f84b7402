"""Recoveries for a robot that its collision monitor keeps from following the path."""

from typing import NamedTuple

from roundsman.inventory.mapping.costmap import Costmap, is_near_visited_cell
from roundsman.inventory.robot import KinematicLimits, compute_full_turn_time


class RecoveryConfig(NamedTuple):
    """Start and end times are stall times, in multiples of the time of a full turn."""

    reduced_margin_start: float = 0.5
    reduced_margin: float = 0.02  # meters
    reduced_margin_speed: float = 0.08  # m/s
    spin_start: float = 1.0
    spin_end: float = 2.0


class RecoverySchedule:
    """Decides from the stall time which recoveries apply."""

    def __init__(self, limits: KinematicLimits, config: RecoveryConfig = RecoveryConfig()) -> None:
        self._turn_time = compute_full_turn_time(limits)
        self._config = config

    def is_reduced_margin_due(self, stall_time: float, costmap: Costmap, x: float, y: float) -> bool:
        """Whether to crawl toward (x, y) with a smaller margin: the robot fits where it has driven before."""
        is_late = stall_time > self._config.reduced_margin_start * self._turn_time
        return is_late and is_near_visited_cell(costmap, x, y)

    def is_spin_due(self, stall_time: float) -> bool:
        """Whether to turn in place: the path may be blocked only by space that the lidar has not observed."""
        return (
            self._config.spin_start * self._turn_time < stall_time < self._config.spin_end * self._turn_time
        )
