"""The figures that the speed commands save and print. The aliases are the JSON keys."""

from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from roundsman.speed.lap import Lap, find_best_lap

# Comparison groups. Each of the paper's methods is a further group.
PEOPLE_GROUP = "people"
LEARNER_GROUP = "learner"


class SummaryModel(BaseModel):
    """An immutable model that serializes by alias."""

    model_config = ConfigDict(frozen=True, serialize_by_alias=True)


class RunSummary(SummaryModel):
    """The result of driving laps. Times are in seconds."""

    simulated: bool
    lap_count: int = Field(serialization_alias="laps")
    flip_count: int = Field(serialization_alias="flips")
    best_lap_time: float | None = Field(serialization_alias="best_lap")
    lap_times: list[float | None]  # None for an invalid lap
    fault: str  # why the run stopped early; empty if it did not

    @classmethod
    def from_laps(cls, laps: list[Lap], **other_fields: object) -> Self:
        """Compute the counts and times from `laps`, and take the remaining fields from `other_fields`."""
        best_lap = find_best_lap(laps)
        lap_fields = {
            "lap_count": len(laps),
            "flip_count": sum(lap.flipped for lap in laps),
            "best_lap_time": best_lap.duration if best_lap else None,
            "lap_times": [lap.duration if lap.is_valid else None for lap in laps],
        }
        return cls.model_validate(lap_fields | other_fields)


class LearningSummary(RunSummary):
    """The result of `speed learn`. The two baseline times exist only for a simulated vehicle."""

    format: Literal[1] = 1
    optimal_lap_time: float | None = Field(serialization_alias="optimal_lap")
    fixed_speed_lap_time: float | None = Field(serialization_alias="fixed_speed_lap")


class ReplaySummary(SummaryModel):
    """The result of `speed replay`. Times are in seconds, and the last two are on the log's clock."""

    format: Literal[1] = 1
    lap_count: int = Field(serialization_alias="laps")
    lap_times: list[float]
    lap_ends: list[float]
    flip_time: float | None


class MeanResult(SummaryModel):
    """Means over participants. `best_lap_time`, in seconds, covers only those who finished a lap."""

    lap_count: float = Field(serialization_alias="laps")
    flip_count: float = Field(serialization_alias="failures")
    best_lap_time: float | None = Field(serialization_alias="finish")


class GroupSummary(SummaryModel):
    """The results of the people, or of the runs of one learning method."""

    participant_count: int = Field(serialization_alias="entrants")
    finisher_count: int = Field(serialization_alias="finishers")
    best: MeanResult  # of the fastest participant alone
    average: MeanResult


class ParticipantSummary(SummaryModel):
    """The results of one person or one learning run."""

    name: str
    group: str
    practice_lap_count: int = Field(serialization_alias="practice_laps")
    lap_count: float = Field(serialization_alias="laps")
    flip_count: float = Field(serialization_alias="failures")
    best_lap_time: float | None = Field(serialization_alias="finish")


class HypothesisTest(SummaryModel):
    """The people against one group of learning runs. `p_value` is None if the samples allow no test."""

    learner_group: str = Field(serialization_alias="learner")
    confidence: float
    p_value: float | None = Field(default=None, serialization_alias="p")
    conclusion: str = Field(serialization_alias="says")


class WelchTest(HypothesisTest):
    """Welch's t-test on each participant's best lap time."""

    difference: float  # s; the people's mean minus the learner's
    interval: tuple[float, float]  # s; the confidence interval of `difference`
    t_statistic: float = Field(serialization_alias="t")
    degrees_of_freedom: float = Field(serialization_alias="df")


class ComparisonSummary(SummaryModel):
    """The result of `speed compare`."""

    format: Literal[1] = 1
    simulated: bool | None  # None if every source is a CSV file
    groups: dict[str, GroupSummary]
    tests: list[WelchTest | HypothesisTest]
    participants: list[ParticipantSummary] = Field(serialization_alias="entrants")  # fastest first
    notes: list[str]  # what was excluded, and why
