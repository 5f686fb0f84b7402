"""Comparison of people with the learner: the paper's tables, and Welch's t-test."""

import math
import statistics
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from roundsman.errors import InputError
from roundsman.reporting.html import REPORT_FILE
from roundsman.speed.pipelines.config import SpeedSettings
from roundsman.speed.pipelines.participants import ParticipantSet
from roundsman.speed.reports.comparison_report import render_comparison_report
from roundsman.speed.reports.participant import Participant
from roundsman.speed.reports.summary import (
    LEARNER_GROUP,
    PEOPLE_GROUP,
    ComparisonSummary,
    GroupSummary,
    HypothesisTest,
    MeanResult,
    ParticipantSummary,
    WelchTest,
)
from roundsman.storage.atomic import write_file_atomically
from roundsman.storage.run_directory import check_directory_empty, ensure_output_directory, write_summary

MIN_SAMPLE_SIZE = 3
DEFAULT_CONFIDENCE = 0.99  # as in the paper


class Comparison(NamedTuple):
    summary: ComparisonSummary
    page: str  # the report, as HTML


def write_comparison(
    sources: Sequence[Path], output_directory: Path | None, confidence: float = DEFAULT_CONFIDENCE
) -> tuple[ComparisonSummary, Path]:
    """Write the summary and the report, by default under runs/. Return the summary and the report's path."""
    if output_directory:
        check_directory_empty(output_directory)
    summary, page = build_comparison(sources, confidence)
    if not summary.participants:
        hint = "Give a track's directory from `roundsman web`, runs of `speed learn`, or a CSV file."
        raise InputError(" ".join([f"{', '.join(map(str, sources))}: no laps found.", *summary.notes, hint]))
    output_directory = ensure_output_directory(output_directory, "compare")
    write_summary(output_directory, summary.model_dump())
    report_path = output_directory / REPORT_FILE
    write_file_atomically(report_path, page.encode())
    return summary, report_path


def build_comparison(
    sources: Sequence[Path],
    confidence: float = DEFAULT_CONFIDENCE,
    settings: SpeedSettings | None = None,
    viewer_name: str = "",
) -> Comparison:
    """Compare the participants in `sources`. Each participant's best lap time is one sample.

    Runs that are not comparable with `settings` are excluded. The page starts with the laps of `viewer_name`.
    """
    participant_set = ParticipantSet(sources, settings)
    settings = participant_set.settings
    participants = sorted(
        participant_set.participants, key=lambda participant: participant.best_lap_time or math.inf
    )
    groups: dict[str, list[Participant]] = {}
    notes = participant_set.notes.copy()
    for participant in participants:
        if participant.laps:
            groups.setdefault(participant.group, []).append(participant)
        if not participant.best_lap_time:
            notes.append(f"{participant.name} finished no timed lap, and so is no sample for the test.")

    people_times = _get_best_lap_times(groups.get(PEOPLE_GROUP, []))
    tests = [
        _run_welch_test(people_times, _get_best_lap_times(groups.get(group, [])), group, confidence)
        for group in sorted(groups.keys() - {PEOPLE_GROUP}) or [LEARNER_GROUP]
    ]
    summary = ComparisonSummary(
        simulated=settings.run.simulated if settings else None,
        groups={group: _summarize_group(members) for group, members in groups.items()},
        tests=tests,
        participants=[_summarize_participant(participant) for participant in participants],
        notes=notes,
    )
    page = render_comparison_report(_format_title(settings), summary, participants, viewer_name)
    return Comparison(summary, page)


def _format_title(settings: SpeedSettings | None) -> str:
    if settings is None:
        return "typed lap times"
    return Path(settings.run.track).stem if settings.run.track else "the real vehicle"


def _get_best_lap_times(participants: list[Participant]) -> list[float]:
    """Return the best lap time of each participant who finished a lap."""
    lap_times = (participant.best_lap_time for participant in participants)
    return [lap_time for lap_time in lap_times if lap_time]


def _summarize_participant(participant: Participant) -> ParticipantSummary:
    result = _compute_mean_result([participant])
    return ParticipantSummary(
        name=participant.name,
        group=participant.group,
        practice_lap_count=len(participant.practice_laps),
        lap_count=result.lap_count,
        flip_count=result.flip_count,
        best_lap_time=result.best_lap_time,
    )


def _summarize_group(members: list[Participant]) -> GroupSummary:
    """`members` is sorted with the fastest first."""
    return GroupSummary(
        participant_count=len(members),
        finisher_count=sum(member.best_lap_time is not None for member in members),
        best=_compute_mean_result(members[:1]),
        average=_compute_mean_result(members),
    )


def _compute_mean_result(members: list[Participant]) -> MeanResult:
    best_lap_times = _get_best_lap_times(members)
    return MeanResult(
        lap_count=round(statistics.fmean(len(member.laps) for member in members), 2),
        flip_count=round(statistics.fmean(member.flip_count for member in members), 2),
        best_lap_time=round(statistics.fmean(best_lap_times), 3) if best_lap_times else None,
    )


def _run_welch_test(
    people_times: list[float], learner_times: list[float], learner_group: str, confidence: float
) -> HypothesisTest:
    """Return a `WelchTest`, or the reason why the samples allow none."""
    skip_reason = _find_skip_reason(people_times, learner_times)
    if skip_reason:
        return HypothesisTest(learner_group=learner_group, confidence=confidence, conclusion=skip_reason)
    from scipy import stats  # slow to import, and not needed without a test

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # one variance may be 0
        result = stats.ttest_ind(people_times, learner_times, equal_var=False)
    difference = statistics.fmean(people_times) - statistics.fmean(learner_times)
    low, high = map(float, result.confidence_interval(confidence))
    direction = "slower" if difference > 0 else "faster"
    verdict = "differ" if low * high > 0 else "cannot be told apart"
    conclusion = (
        f"People were {abs(difference):.2f} s {direction} than the {learner_group} runs, "
        f"and at {100 * confidence:g}% confidence the two {verdict}: the difference lies between "
        f"{low:+.2f} and {high:+.2f} s "
        f"(Welch's t = {result.statistic:.2f}, df = {result.df:.1f}, p = {result.pvalue:.2g})."
    )
    return WelchTest(
        learner_group=learner_group,
        confidence=confidence,
        p_value=float(result.pvalue),
        conclusion=conclusion,
        difference=difference,
        interval=(low, high),
        t_statistic=float(result.statistic),
        degrees_of_freedom=float(result.df),
    )


def _find_skip_reason(people_times: list[float], learner_times: list[float]) -> str | None:
    if min(len(people_times), len(learner_times)) < MIN_SAMPLE_SIZE:
        return (
            f"Too few for a test. It needs {MIN_SAMPLE_SIZE} participants and {MIN_SAMPLE_SIZE} runs of "
            f"the learner that finished a timed lap, and has {len(people_times)} and {len(learner_times)}."
        )
    if len(set(people_times)) == 1 and len(set(learner_times)) == 1:
        return "No test: the best laps do not vary within either group."
    return None
