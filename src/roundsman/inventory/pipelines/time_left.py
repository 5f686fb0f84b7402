"""Estimates the time that a drive still needs, from the progress of its first pass."""

from typing import NamedTuple


class TimeLeftConfig(NamedTuple):
    min_progress: float = 0.05  # below which there is no estimate
    min_run_time: float = 20.0  # s; likewise
    min_growth_ratio: float = 1.02  # of the passed surface, for the first pass to count as advancing
    total_time_ratio: float = 1.4  # the whole run over its first pass; further passes make up the rest
    min_time_left_ratio: float = 0.1  # of the run time, once the estimated total is exceeded


class TimeLeftEstimator:
    """Extrapolates the pace of the first pass. Once no new surface is passed, it counts down."""

    def __init__(self, config: TimeLeftConfig = TimeLeftConfig()) -> None:
        self._config = config
        self._passed_length = 0.0  # when it last grew by `min_growth_ratio`
        self._pass_time = 0.0  # the run time then

    def update(self, run_time: float, passed_length: float, expected_length: float) -> float | None:
        """Return the seconds left, or None if it is too early. The lengths are those of `MapView`."""
        config = self._config
        if passed_length > config.min_growth_ratio * self._passed_length:
            self._passed_length = passed_length
            self._pass_time = run_time
        if run_time < config.min_run_time or self._passed_length <= config.min_progress * expected_length:
            return None
        first_pass_time = self._pass_time * max(expected_length / self._passed_length, 1.0)
        return max(
            config.total_time_ratio * first_pass_time - run_time, config.min_time_left_ratio * run_time
        )
