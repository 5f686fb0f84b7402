"""Vehicle faults as `speed learn` and `speed run` report them, and a manual session with an approach."""

import json

import pytest
from support.cli_runner import CommandRunner
from support.vehicle_models import create_vehicle, move_off_start

from roundsman.speed.controllers.manual import ManualController
from roundsman.speed.lap import LapStart, load_laps
from roundsman.speed.pipelines.config import SpeedSettings
from roundsman.speed.pipelines.manual_session import ManualSession, run_manual_session


def run_speed_command(tmp_path, *arguments, **vehicle_config):
    """Run a `speed` command in this process. Return its exit code and its summary."""
    settings_path = tmp_path / "vehicle.toml"
    lines = [f"{key} = {value}\n" for key, value in vehicle_config.items()]
    settings_path.write_text("[vehicle]\n" + "".join(lines))
    exit_code, stdout, _ = CommandRunner("speed").run_in_process(
        *arguments, "--settings", settings_path, "--json"
    )
    return exit_code, json.loads(stdout)


@pytest.mark.parametrize(("freeze_time", "gyro_noise"), [(0, 0.1), (125, 0.1), (125, 0.0)])
def test_learn_resumes_after_frozen_gyro(tmp_path, freeze_time, gyro_noise):
    arguments = ("learn", "--out", tmp_path / "run", "--laps", 8)
    exit_code, summary = run_speed_command(
        tmp_path, *arguments, gyro_noise=gyro_noise, gyro_freeze_time=freeze_time, gyro_frozen_roll=1.0
    )
    assert (exit_code, summary["flips"]) == (1, 0)
    assert "the gyro is frozen" in summary["fault"]
    for lap in load_laps(tmp_path / "run"):
        assert lap.gyro_fault == (lap.t[-1] > freeze_time + 0.02)
    exit_code, summary = run_speed_command(tmp_path, *arguments, gyro_noise=gyro_noise)
    assert (exit_code, summary["laps"], summary["flips"]) == (0, 8, 0)
    assert summary["best_lap"] < 1.3 * summary["optimal_lap"]


def test_learn_exits_1_after_repeated_flips(tmp_path):
    exit_code, summary = run_speed_command(tmp_path, "learn", "--out", tmp_path / "run", joint_roughness=200)
    assert (exit_code, summary["flips"]) == (1, 3)
    assert "repeated flips" in summary["fault"]
    assert len(load_laps(tmp_path / "run")) == summary["laps"]


def test_run_exits_1_after_flip(tmp_path):
    exit_code, _ = run_speed_command(tmp_path, "learn", "--out", tmp_path / "run", "--laps", 3)
    assert exit_code == 0
    exit_code, summary = run_speed_command(tmp_path, "run", tmp_path / "run", lean=10)
    assert (exit_code, summary["flips"], summary["fault"]) == (1, 1, "the vehicle flipped on lap 1")


def test_manual_session_off_start_begins_with_approach(tmp_path):
    vehicle = create_vehicle()
    move_off_start(vehicle, 2.0)
    session = ManualSession(name="A", practice=False)
    controller = ManualController(vehicle.handshake, lambda: 120, check_markers=False)
    run_manual_session(vehicle, SpeedSettings(), tmp_path, session, controller, 2, lambda _: None)
    (session_directory,) = tmp_path.iterdir()
    laps = load_laps(session_directory)
    assert [(lap.start, lap.is_valid) for lap in laps] == [(LapStart.APPROACH, True), (LapStart.FLYING, True)]


@pytest.mark.parametrize("has_markers", [True, False])
def test_manual_lap_after_flip_starts_at_the_first_throttle(tmp_path, has_markers):
    vehicle = create_vehicle(markers=has_markers)
    restart_times = []

    def get_throttle():
        if not restart_times:
            return 255
        return 100 if vehicle.t >= restart_times[0] else 0

    session = ManualSession(name="A", practice=False)
    controller = ManualController(vehicle.handshake, get_throttle, check_markers=False)
    run_manual_session(
        vehicle,
        SpeedSettings(),
        tmp_path,
        session,
        controller,
        2,
        lambda _: restart_times.append(vehicle.t + 9),
    )
    flipped_lap, next_lap = load_laps(*tmp_path.iterdir())
    assert flipped_lap.flipped and next_lap.is_valid
    assert next_lap.t[0] == pytest.approx(restart_times[0], abs=0.03)
