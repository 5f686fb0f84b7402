"""Typed summaries of a run. Serialized, they are `summary.json` and the output of `--json`."""

from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, Field, computed_field, field_serializer

from roundsman.inventory.planning.tag_belief import UnreadTags
from roundsman.inventory.planning.unreached_regions import UnreachedRegion
from roundsman.inventory.status import StopReason
from roundsman.inventory.stock.summary import StockSummary
from roundsman.inventory.verdict import Problem, is_valid_count
from roundsman.storage.config_loader import FORMAT_VERSION


class RunSummary(BaseModel, frozen=True):
    """How a run ended. `problems` are those of the run itself, before the stock is counted."""

    seconds: float  # of robot time
    stop_reason: StopReason
    fault: str = ""  # the condition that was holding the robot still at the end
    policy_seconds: float = 0.0
    position_std: float = 0.0  # meters; of the trajectory
    unread_estimate: UnreadTags | None = None  # None for a replay
    unreached: list[UnreachedRegion]
    problems: list[Problem]

    @computed_field(alias="valid")  # type: ignore[prop-decorator]
    @property
    def is_valid(self) -> bool:
        return is_valid_count(self.problems)

    @field_serializer("unreached")
    def _serialize_regions(self, regions: list[UnreachedRegion]) -> list[dict[str, Any]]:
        return [region._asdict() for region in regions]

    def serialize(self, distance: float) -> dict[str, Any]:
        """Return the JSON object of a run that drove `distance` meters, without the stock figures."""
        return {"metres": distance} | self.model_dump(mode="json", by_alias=True)


class SimulationSummary(RunSummary, frozen=True):
    """A simulated run, with the simulator's ground truth."""

    simulated: Literal[True] = True
    tags_read: int
    tags_total: int
    tags_readable: int
    readable_tags_read: int
    collisions: int
    t99: float | None  # seconds until 99% of the readable tags were read


class ReplaySummary(RunSummary, frozen=True):
    frame: str


class DriveSummary(RunSummary, frozen=True):
    frame: str
    rejected_read_count: int = Field(serialization_alias="refused_reads")
    has_returned: bool = Field(serialization_alias="returned")


class StoredSummary(BaseModel):
    """The keys of a stored `summary.json` that later commands read."""

    stop_reason: str
    seconds: float = 0.0
    position_std: float = 0.0
    unreached: list[object]
    problems: list[Problem] | None = None  # absent from summaries of release 0.3.0


class RunResult[Summary: RunSummary](NamedTuple):
    """A finalized run: its summary, its stock figures and the paths of its reports."""

    summary: Summary
    distance: float  # m
    stock: StockSummary
    run_directory: Path
    report_path: Path
    stock_report_path: Path

    def serialize_summary(self) -> dict[str, Any]:
        """Return the content of `summary.json`. The stock's verdict includes the run's, and replaces it."""
        return (
            {"format": FORMAT_VERSION, "tags_read": self.stock.tags}
            | self.summary.serialize(self.distance)
            | self.stock.model_dump(mode="json")
        )

    def serialize(self) -> dict[str, Any]:
        """Return the object that `--json` prints."""
        return self.serialize_summary() | {
            "folder": str(self.run_directory),
            "report": str(self.report_path),
            "stock_report": str(self.stock_report_path),
        }
