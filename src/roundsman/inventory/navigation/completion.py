"""The final checks before a count is complete."""

from typing import NamedTuple

from roundsman.inventory.navigation.navigator import Navigator


class CompletionConfig(NamedTuple):
    retry_delay: float = 2.0  # seconds at rest, and without a new tag, before each retry
    max_retry_delay: float = 20.0  # seconds, if new tags keep arriving
    retry_count: int = 2
    trapped_retry_count: int = 14
    trapped_area: float = 0.5  # square meters of reachable space below which the robot is trapped
    max_shut_off_fraction: float = 0.03  # of the surfaces; if more are unreached, contact barriers shrink
    min_shut_off_fraction: float = 0.01  # above it, passages that may have been blocked are retried
    passage_retry_count: int = 5
    max_passage_retry_count: int = 15  # above `max_shut_off_fraction`; outlasts a stale depth obstacle
    max_door_width: float = 3.0  # meters; a wider opening without returns ends the count as `blind`


class CompletionChecker:
    """Once the navigator has finished, waits for the reader and for moving obstacles, and has it retry."""

    def __init__(self, config: CompletionConfig = CompletionConfig()) -> None:
        self._config = config
        self._wait_time = 0.0
        self._retry_count = 0
        self.passage_retry_count = 0

    def retry_passages(self, navigator: Navigator) -> None:
        self.passage_retry_count += 1
        navigator.retry_passages()
        self.reset()

    def reset(self) -> None:
        self._retry_count = 0

    def is_trapped(self, navigator: Navigator) -> bool:
        return navigator.selector.reachable_area < self._config.trapped_area

    def verify_completion(self, navigator: Navigator, time_since_new_tag: float, dt: float) -> bool:
        """Call while the robot is at rest with a finished `navigator`. Return True once no retry is left."""
        config = self._config
        self._wait_time += dt
        is_reading = time_since_new_tag < config.retry_delay and self._wait_time < config.max_retry_delay
        if self._wait_time < config.retry_delay or is_reading:
            return False
        self._wait_time = 0.0
        self._retry_count += 1
        if self._retry_count > (
            config.trapped_retry_count if self.is_trapped(navigator) else config.retry_count
        ):
            return True
        navigator.retry_blocked_paths()
        return False
