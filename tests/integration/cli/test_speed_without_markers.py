"""The speed commands on a simulated vehicle with no marker sensor."""

import json

import numpy as np
import pytest
from support.cli_runner import speed_cli
from support.vehicle_models import create_vehicle

from roundsman.speed.lap import load_laps


def test_q_learning_resumes_draws_track_and_its_run_replays(tmp_path):
    settings_path = tmp_path / "settings.toml"
    settings_path.write_text("[vehicle]\nmarkers = false\nvibration = 0.3\n")
    run_directory = tmp_path / "run"
    arguments = ["learn", "--method", "q-learning", "--settings", settings_path, "--out", run_directory]
    speed_cli.run_json(*arguments, "--laps", 4)
    summary = speed_cli.run_json(*arguments, "--laps", 6)
    throttles = [lap.throttle[-2] for lap in load_laps(run_directory)[1:]]
    assert throttles == [throttles[0] + 5 * index for index in range(5)]
    assert "the learned track" in (run_directory / "report.html").read_text(encoding="utf-8")

    run_summary = speed_cli.run_json("run", run_directory, "--laps", 2)
    assert run_summary["best_lap"] == pytest.approx(summary["best_lap"], rel=0.03)
    replay_summary = speed_cli.run_json("replay", run_directory, "--out", tmp_path / "replay")
    assert replay_summary["lap_times"][:3] == pytest.approx(summary["lap_times"][:3], rel=0.02)


def test_replay_finds_laps_positions_and_flip_in_csv(tmp_path):
    vehicle = create_vehicle(kind="slot_car")
    rows, positions = [], []
    while vehicle.flip_time is None or vehicle.t < vehicle.flip_time + 1:
        reading = vehicle.receive_reading()
        throttle = 0 if reading.t < 1 else 90 if reading.t < 25 else 255
        rows.append((reading.t, reading.yaw_rate, reading.roll, throttle))
        positions.append(vehicle.position / vehicle.track.length)
        vehicle.send_throttle(throttle)
    path = tmp_path / "log.csv"
    np.savetxt(path, rows, "%g", ",", header="t,yaw_rate,roll,throttle", comments="")
    summary = speed_cli.run_json("replay", path, "--out", tmp_path / "out")
    true_lap_ends = [rows[index + 1][0] for index in np.flatnonzero(np.diff(positions) < -0.5)]
    # No gyro shows where on a straight the drive began, so the start line has a constant offset.
    assert summary["lap_times"][1:] == pytest.approx(np.diff(true_lap_ends), abs=0.15)
    assert summary["flip_time"] == pytest.approx(vehicle.flip_time + 0.2, abs=0.2)
    _, estimates = np.loadtxt(tmp_path / "out/positions.csv", delimiter=",", skiprows=1).T
    errors = estimates - np.unwrap(positions, period=1)[: len(estimates)]
    assert np.median(np.abs(errors - np.median(errors))) < 0.02

    np.savetxt(path, rows[:200], "%g", ",", header="t,yaw_rate,roll,throttle", comments="")
    assert "no lap was found" in speed_cli.run_expecting_error("replay", path, "--out", tmp_path / "none")
    assert not (tmp_path / "none").exists()


def test_check_drives_over_protocol_and_reports_vibration(tmp_path):
    settings_path = tmp_path / "settings.toml"
    settings_path.write_text("[vehicle]\nmarkers = false\nvibration = 1.0\n")
    with speed_cli.start("simulate", "--port", 0, "--lockstep", "--settings", settings_path) as simulator:
        try:
            url = json.loads(simulator.stdout.readline())["url"]
            summary = speed_cli.run_json("check", "--drive", "--vehicle", url)
        finally:
            simulator.kill()
    assert summary["vibration"] == pytest.approx(1.0, rel=0.25)
    assert 0 < summary["expected_gap"] < 0.5
    assert summary["flip_roll"] is None  # curves are not tilts
