"""The `speed plan` command."""

import math

import numpy as np
import pytest
from support.centerlines import ELLIPSE_CSV
from support.cli_runner import speed_cli

LIMIT_OPTIONS = ["--lateral", 8, "--longitudinal", 5, "--top-speed", 20]


def test_raceline_file_matches_summary_and_loads_as_track(tmp_path):
    track_path = tmp_path / "oval.csv"
    raceline_path = tmp_path / "raceline.csv"
    track_path.write_text(ELLIPSE_CSV)
    summary = speed_cli.run_json("plan", track_path, *LIMIT_OPTIONS, "--out", raceline_path)

    distance, _, _, heading, _, speed, _ = np.loadtxt(raceline_path, delimiter=";", skiprows=3).T
    assert (distance[-1], heading[0]) == pytest.approx((summary["length"], math.pi / 2), abs=1e-3)
    assert np.sum(np.diff(distance) / speed[1:]) == pytest.approx(summary["lap_time"], rel=0.005)
    second_summary = speed_cli.run_json("plan", raceline_path, *LIMIT_OPTIONS)
    assert second_summary["lap_time"] == pytest.approx(summary["lap_time"], rel=0.005)


def test_existing_output_file_is_not_overwritten(tmp_path):
    output_path = tmp_path / "raceline.csv"
    output_path.write_text("previous")
    assert "already exists" in speed_cli.run_expecting_error(
        "plan", "simple", *LIMIT_OPTIONS, "--out", output_path
    )
    assert output_path.read_text() == "previous"


def test_nan_limit_error_names_option():
    assert "--lateral nan" in speed_cli.run_expecting_error(
        "plan", "simple", *LIMIT_OPTIONS, "--lateral", "nan"
    )
