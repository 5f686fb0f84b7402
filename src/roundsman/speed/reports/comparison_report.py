"""The HTML report that compares people with the learner: the paper's Tables 1 and 2, and Figures 7 to 10."""

from markupsafe import Markup

from roundsman.reporting.colors import BLUE, GRAY, ORANGE, PURPLE, RED
from roundsman.reporting.html import render_page
from roundsman.speed.reports.lap_plots import (
    LapSeries,
    render_best_lap_throttles,
    render_lap_times,
    render_throttles,
)
from roundsman.speed.reports.participant import Participant
from roundsman.speed.reports.summary import PEOPLE_GROUP, ComparisonSummary

LEARNER_COLORS = (BLUE, PURPLE, GRAY, RED)


def render_comparison_report(
    title: str, summary: ComparisonSummary, participants: list[Participant], viewer_name: str = ""
) -> str:
    """Return the HTML page. `participants` is sorted with the fastest first.

    The laps of the person called `viewer_name`, in any case, are shown first.
    """
    people = [participant for participant in participants if participant.group == PEOPLE_GROUP]
    viewer = next((person for person in people if person.name.casefold() == viewer_name.casefold()), None)
    best_laps = {member.group: member.laps for member in reversed(participants) if member.laps}
    learner_groups = sorted(best_laps.keys() - {PEOPLE_GROUP})
    learner_runs = [
        LapSeries(best_laps[group], color, group)
        for group, color in zip(learner_groups, LEARNER_COLORS, strict=False)
    ]
    people_runs = (
        [LapSeries(best_laps[PEOPLE_GROUP], ORANGE, PEOPLE_GROUP)] if PEOPLE_GROUP in best_laps else []
    )
    return render_page(
        "comparison.html",
        title=title,
        summary=summary,
        participants=participants,
        people=people,
        viewer=viewer,
        viewer_figure=_render_viewer_figure(viewer, learner_runs) if viewer else "",
        figures=_render_paper_figures(learner_runs + people_runs),
        settings="",
    )


def _render_viewer_figure(viewer: Participant, learner_runs: list[LapSeries]) -> Markup:
    run = LapSeries(viewer.laps or viewer.practice_laps, ORANGE, "you")
    return render_best_lap_throttles("Throttle on the best lap", [*learner_runs, run])


def _render_paper_figures(runs: list[LapSeries]) -> list[Markup]:
    """`runs` has the fastest participant of each group. Laps from a CSV file have no throttles."""
    figures = [render_lap_times("Figure 7: lap times of the best of each", runs)] if runs else []
    recorded_runs = [run for run in runs if any(lap.segment_mean_throttles for lap in run.laps)]
    figures += [render_throttles(_format_throttle_caption(run.label), run) for run in recorded_runs]
    if recorded_runs:
        figures.append(render_best_lap_throttles("Figure 10: throttle on the best laps", recorded_runs))
    return figures


def _format_throttle_caption(group: str) -> str:
    if group == PEOPLE_GROUP:
        return "Figure 9: the best participant's throttle on each lap"
    return f"Figure 8: the best {group} run's throttle on each lap"
