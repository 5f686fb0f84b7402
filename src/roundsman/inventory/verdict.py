"""The verdict on a count: its problems, and whether its stock figures can be trusted."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any

from pydantic import BaseModel


class ProblemCode(StrEnum):
    """The `code` of a problem in `summary.json`."""

    COVERAGE_INCOMPLETE = "coverage_incomplete"
    READER_FAULT = "reader_fault"
    READER_OUTAGE = "reader_outage"
    ANTENNA_FAULT = "antenna_fault"
    BASE_FAULT = "base_fault"
    CONTACT = "contact"
    OPEN_EXIT = "open_exit"
    UNREACHED_REGIONS = "unreached_regions"
    PARTIAL_RUN = "partial_run"
    UNREAD_TAGS = "unread_tags"
    LOCALIZATION_DOUBTFUL = "localization_doubtful"
    LOCALIZATION_LOST = "localization_lost"

    NO_TAGS = "no_tags"
    UNREADABLE_HEIGHTS = "unreadable_heights"
    UNDECODABLE_EPCS = "undecodable_epcs"
    SKIPPED_ROWS = "skipped_rows"
    UNKNOWN_ZONES = "unknown_zones"
    FRAME_ALIGNED = "frame_aligned"
    FRAME_MISMATCH = "frame_mismatch"

    CLOCK_OFFSET_CORRECTED = "clock_offset_corrected"
    CLOCK_OFFSET_UNKNOWN = "clock_offset_unknown"


INVALIDATING_CODES = frozenset(
    {
        ProblemCode.COVERAGE_INCOMPLETE,
        ProblemCode.READER_FAULT,
        ProblemCode.ANTENNA_FAULT,
        ProblemCode.BASE_FAULT,
        ProblemCode.LOCALIZATION_LOST,
        ProblemCode.NO_TAGS,
        ProblemCode.UNDECODABLE_EPCS,
    }
)


class Problem(BaseModel, frozen=True):
    """Something that went wrong in a count. `message` is a complete sentence for the user."""

    code: ProblemCode
    message: str


def is_valid_count(problems: Iterable[Problem]) -> bool:
    """Whether the stock figures can be trusted despite `problems`."""
    return not any(problem.code in INVALIDATING_CODES for problem in problems)


def serialize_verdict(problems: list[Problem]) -> dict[str, Any]:
    """Return the `valid` and `problems` keys of a summary."""
    return {
        "valid": is_valid_count(problems),
        "problems": [problem.model_dump(mode="json") for problem in problems],
    }
