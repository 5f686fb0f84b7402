"""Detection that the robot is not advancing along its path."""

from typing import NamedTuple

from roundsman.inventory.robot import KinematicLimits, compute_full_turn_time


class ProgressCheckerConfig(NamedTuple):
    """The timeout is the time that this many full turns and this distance take."""

    timeout_turn_count: float = 2.5
    timeout_distance: float = 0.3  # meters


class ProgressChecker:
    def __init__(
        self, limits: KinematicLimits, config: ProgressCheckerConfig = ProgressCheckerConfig()
    ) -> None:
        turning_time = config.timeout_turn_count * compute_full_turn_time(limits)
        self._timeout = turning_time + config.timeout_distance / limits.max_speed
        self.path_index = 0
        """The path point that the robot has reached."""
        self.stall_time = 0.0
        """Seconds since `path_index` last advanced."""

    @property
    def has_timed_out(self) -> bool:
        return self.stall_time > self._timeout

    def reset(self) -> None:
        self.path_index = 0
        self.stall_time = 0.0

    def update(self, path_index: int, dt: float, expects_progress: bool) -> None:
        is_stalled = expects_progress and path_index == self.path_index
        self.stall_time = self.stall_time + dt if is_stalled else 0.0
        self.path_index = path_index
