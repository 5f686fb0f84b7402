"""The problems that a count inherits from run directories, and reading their trajectories."""

import json

import pytest

from roundsman.inventory.recording.run_problems import collect_run_problems
from roundsman.inventory.recording.run_reader import load_trajectory_rows


def create_run(directory, stop_reason, codes=None):
    """`stop_reason` None gives a killed run, and `codes` None a summary of release 0.3.0."""
    directory.mkdir()
    (directory / "trajectory.csv").write_text("t,x,y,yaw\n0,0,0,0\n1,2,3,0.5")
    summary = {"format": 1, "stop_reason": stop_reason, "unreached": []}
    if codes is not None:
        summary["problems"] = [{"code": code, "message": "Text."} for code in codes]
    if stop_reason:
        (directory / "summary.json").write_text(json.dumps(summary))
    return directory


@pytest.mark.parametrize(
    ("runs", "expected_codes"),
    [
        ([("complete", None)], []),
        ([("end_of_bag", None)], []),
        ([("time_limit", None)], ["coverage_incomplete"]),
        ([(None, None)], ["coverage_incomplete"]),
        ([("reader_fault", ["reader_fault", "no_tags", "contact"])], ["reader_fault", "contact"]),
        (
            [("base_fault", ["base_fault", "contact"]), (None, None), ("complete", [])],
            ["partial_run", "contact", "partial_run"],
        ),
        ([("lost", None), ("complete", ["antenna_fault"])], ["coverage_incomplete", "antenna_fault"]),
        ([("lost", None), ("complete", ["no_tags"])], ["coverage_incomplete"]),
        ([("lost", None), ("end_of_bag", [])], ["coverage_incomplete"]),
    ],
)
def test_count_inherits_unresolved_problems_of_its_runs(tmp_path, runs, expected_codes):
    directories = [create_run(tmp_path / f"run{index}", *run) for index, run in enumerate(runs)]
    problems = collect_run_problems([*directories, directories[0]])
    assert [problem.code for problem in problems] == expected_codes
    for problem in problems:
        has_run_name = "run0" in problem.message or "run1" in problem.message
        assert has_run_name == (len(runs) > 1)


@pytest.mark.parametrize(("stop_reason", "row_count"), [("complete", 2), (None, 1)])
def test_last_row_without_newline_is_dropped_only_from_a_killed_run(tmp_path, stop_reason, row_count):
    assert len(load_trajectory_rows(create_run(tmp_path / "run", stop_reason))) == row_count
