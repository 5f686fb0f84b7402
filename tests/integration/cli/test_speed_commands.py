"""`speed learn`, `speed run` and `speed compare` on the in-process simulator."""

import json

import pytest
from support.cli_runner import speed_cli

from roundsman.speed.controllers.model_based.config import LearnerConfig
from roundsman.speed.lap import load_laps


def test_learn_resumes_and_writes_report_and_drivable_profile(tmp_path):
    first_summary = speed_cli.run_json("learn", "--laps", 4, "--out", tmp_path)
    summary = speed_cli.run_json("learn", "--laps", 11, "--out", tmp_path)
    assert (summary["laps"], summary["flips"]) == (11, 0)
    assert summary["lap_times"][:4] == first_summary["lap_times"]
    optimal_lap_time = summary["optimal_lap"]
    assert optimal_lap_time < summary["best_lap"] < 1.05 * optimal_lap_time < summary["fixed_speed_lap"]
    assert speed_cli.run_json("learn", "--laps", 5, "--out", tmp_path)["lap_times"] == summary["lap_times"]

    paths = {"folder": str(tmp_path), "report": str(tmp_path / "report.html")}
    assert json.loads((tmp_path / "summary.json").read_text()) | paths == summary
    assert tuple(json.loads((tmp_path / "tuning.json").read_text())["tuning"]) == LearnerConfig._fields
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert report.count('role="img"') == 5
    first_time = summary["lap_times"][0]
    assert (
        f"11 laps with no flips, the lap time fell from {first_time:.2f} s to {summary['best_lap']:.2f} s"
        in report
    )

    run_summary = speed_cli.run_json("run", tmp_path, "--laps", 4)
    assert (run_summary["laps"], run_summary["flips"]) == (4, 0)
    assert run_summary["best_lap"] == pytest.approx(summary["best_lap"], rel=0.02)

    assert "segments = 12" in speed_cli.run_expecting_error("run", tmp_path, "complex")
    assert "run.method" in speed_cli.run_expecting_error("learn", "--method", "fixed", "--out", tmp_path)
    (tmp_path / "laps/00003.json").write_text("{")
    message = speed_cli.run_expecting_error("learn", "--laps", 12, "--out", tmp_path)
    assert "00003.json: not valid JSON" in message


def test_resumed_q_learning_continues_throttle_sequence(tmp_path):
    arguments = ["learn", "--method", "q-learning", "--out", tmp_path]
    speed_cli.run_json(*arguments, "--laps", 3)
    speed_cli.run_json(*arguments, "--laps", 5)
    throttles = [lap.throttle[1] for lap in load_laps(tmp_path)[1:]]
    assert throttles == [throttles[0] + 5 * index for index in range(4)]


def test_compare_excludes_repeated_run_and_rejects_mixed_tracks(tmp_path):
    runs = {"a": ("simple", 0), "b": ("simple", 0), "c": ("simple", 1), "d": ("complex", 0)}
    for name, (track, seed) in runs.items():
        options = ["--method", "fixed", "--seed", seed, "--laps", 1, "--out", tmp_path / name]
        speed_cli.run_json("learn", track, *options)
    summary = speed_cli.run_json("compare", *(tmp_path / name for name in "abc"), "--out", tmp_path / "out")
    assert summary["groups"]["fixed speed"]["entrants"] == 2
    assert "same seed" in summary["notes"][0]
    assert "differ in track" in speed_cli.run_expecting_error("compare", tmp_path)
