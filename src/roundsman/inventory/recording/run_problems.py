"""The problems that a stock count inherits from its run directories."""

from collections.abc import Sequence
from pathlib import Path

from roundsman.inventory.recording.run_reader import is_run_finished, load_settings, load_summary
from roundsman.inventory.status import StopReason
from roundsman.inventory.verdict import INVALIDATING_CODES, Problem, ProblemCode, is_valid_count
from roundsman.storage.run_directory import SETTINGS_FILE

# Every other code depends on the reads and the stock list, and is recomputed for each count.
RUN_LEVEL_CODES = frozenset(
    {
        ProblemCode.COVERAGE_INCOMPLETE,
        ProblemCode.READER_FAULT,
        ProblemCode.READER_OUTAGE,
        ProblemCode.ANTENNA_FAULT,
        ProblemCode.BASE_FAULT,
        ProblemCode.CONTACT,
        ProblemCode.OPEN_EXIT,
        ProblemCode.UNREACHED_REGIONS,
    }
)


def collect_run_problems(run_directories: Sequence[Path]) -> list[Problem]:
    """Return the run-level problems of `run_directories`, prefixed with the directory if there are several.

    A valid, complete run may cover the whole store, so the other runs' faults then become `PARTIAL_RUN`.
    That does not hold if they had different boundaries, as robots that share a store do.
    """
    directories = {directory.resolve(): directory for directory in run_directories}.values()
    outcomes = {directory: _read_outcome(directory) for directory in directories}
    complete_boundaries = [
        _load_boundary(directory)
        for directory, (stop_reason, problems) in outcomes.items()
        if stop_reason == StopReason.COMPLETE and is_valid_count(problems)
    ]
    inherited_problems = []
    for directory, (_, problems) in outcomes.items():
        prefix = f"{directory}: " if len(outcomes) > 1 else ""
        has_complete_run = None in complete_boundaries or _load_boundary(directory) in complete_boundaries
        for problem in problems:
            if problem.code in RUN_LEVEL_CODES:
                is_superseded = has_complete_run and problem.code in INVALIDATING_CODES
                code = ProblemCode.PARTIAL_RUN if is_superseded else problem.code
                inherited_problems.append(Problem(code=code, message=prefix + problem.message))
    return inherited_problems


def _load_boundary(run_directory: Path) -> list[tuple[float, float]] | None:
    return load_settings(run_directory).run.boundary if (run_directory / SETTINGS_FILE).is_file() else None


def _read_outcome(run_directory: Path) -> tuple[str | None, list[Problem]]:
    """Return the stop reason, which is None for an unfinished run, and all problems of the run."""
    if not is_run_finished(run_directory):
        message = "The run was killed or is still in progress, so its coverage is incomplete."
        return None, [Problem(code=ProblemCode.COVERAGE_INCOMPLETE, message=message)]
    summary = load_summary(run_directory)
    if summary.problems is not None or summary.stop_reason in (StopReason.COMPLETE, StopReason.END_OF_BAG):
        return summary.stop_reason, summary.problems or []
    message = f"The run stopped before its coverage was complete (stop_reason: {summary.stop_reason})."
    return summary.stop_reason, [Problem(code=ProblemCode.COVERAGE_INCOMPLETE, message=message)]
