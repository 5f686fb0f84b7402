"""One participant in a comparison, with all their laps."""

from dataclasses import dataclass, field

from roundsman.speed.lap import LapOutcome
from roundsman.speed.reports.lap_metrics import LapMetrics, find_fastest_lap


@dataclass
class Participant:
    """One person across all their sessions, or one learning run."""

    group: str
    name: str
    laps: list[LapMetrics] = field(default_factory=list)  # without practice laps
    practice_laps: list[LapMetrics] = field(default_factory=list)

    @property
    def best_lap_time(self) -> float | None:
        best_lap = find_fastest_lap(self.laps)
        return best_lap.duration if best_lap else None

    @property
    def flip_count(self) -> int:
        return sum(lap.outcome is LapOutcome.FLIPPED for lap in self.laps)
