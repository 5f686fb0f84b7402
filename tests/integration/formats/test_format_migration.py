"""Files stored by earlier releases still open. data/format-1.zip has a sample of version 1 of each format.

The archive must never change. Scripts drove its manual session and its demonstration, and its network weights
are zeroed to keep it small.
"""

import zipfile
from pathlib import Path

import pytest

from roundsman.inventory import load_prior
from roundsman.inventory.pipelines.config import RobotRunConfig, SimulationConfig
from roundsman.inventory.pipelines.stock_report import create_stock_report
from roundsman.inventory.pipelines.study import StudyRunResult
from roundsman.inventory.policy import Policy
from roundsman.inventory.recording.snapshot import load_snapshot
from roundsman.inventory.training import runner
from roundsman.inventory.training.config import TrainingRunConfig
from roundsman.inventory.training.demonstration_env import load_demonstration_dataset
from roundsman.speed.pipelines.compare import build_comparison
from roundsman.speed.pipelines.config import SpeedSettings
from roundsman.speed.pipelines.learn import run_learning
from roundsman.speed.pipelines.run_profile import run_profile
from roundsman.storage.config_loader import load_config, read_json_model
from roundsman.storage.run_directory import create_or_resume_run_directory


@pytest.fixture
def sample_directory(tmp_path):
    with zipfile.ZipFile(Path(__file__).parent / "data/format-1.zip") as archive:
        archive.extractall(tmp_path)
    return tmp_path


def resume_run(config_model, run_directory):
    """Load a stored run's config, check that the run can resume with it, and return it."""
    config = load_config(config_model, {}, run_directory / "settings.toml", {})
    create_or_resume_run_directory(run_directory, config)
    return config


@pytest.mark.parametrize(
    ("run_name", "config_model", "tag_count"),
    [("scan", SimulationConfig, 137), ("drive", RobotRunConfig, 68)],
)
def test_stored_run_gives_prior_and_stock_report(sample_directory, run_name, config_model, tag_count):
    run_directory = sample_directory / run_name
    assert resume_run(config_model, run_directory).robot.radius == 0.25
    assert load_prior(run_directory).free_space.sum() > 1000
    summary = create_stock_report([run_directory], output_directory=sample_directory / "out")
    assert summary["tags"] == summary["placed"] == tag_count


def test_truncated_trajectory_row_does_not_change_prior_start_pose(sample_directory):
    expected_start = load_prior(sample_directory / "drive").start
    with (sample_directory / "drive/trajectory.csv").open("a") as file:
        file.write("99.0,1")
    assert load_prior(sample_directory / "drive").start == expected_start


def test_stored_snapshot_loads_maps_and_frame_anchors(sample_directory):
    history, frame_anchors, _ = load_snapshot(sample_directory / "drive")
    assert frame_anchors.first_root == "odom"
    assert history.maps.resolution == 0.1
    assert history.maps.antenna_proximity.max() == 255


def test_stored_policy_loads_with_description(sample_directory):
    assert Policy(sample_directory / "train/policy.onnx").description["training"]["steps"] == 64


def test_stored_training_run_resumes(sample_directory, monkeypatch):
    monkeypatch.setattr(runner, "export_policy", lambda *_: None)  # slow, and not what is tested
    run_directory = sample_directory / "train"
    config = resume_run(TrainingRunConfig, run_directory)
    progress = runner.train_policy(config, run_directory, runner.TrainingBudget(steps=96), "cpu")
    assert [point["steps"] for point in progress.curve] == [32, 64, 96]


def test_stored_study_result_loads(sample_directory):
    assert len(read_json_model(StudyRunResult, sample_directory / "result.json").trials) == 8


def test_stored_speed_run_drives_resumes_and_compares_with_manual_session(sample_directory):
    run_directory = sample_directory / "speed"
    config = resume_run(SpeedSettings, run_directory)
    assert next(run_profile(run_directory / "profile.json", config, None, 1)).is_valid
    assert run_learning(config, run_directory, lap_count=4).summary.lap_count == 4
    comparison = build_comparison([run_directory, sample_directory / "turn"])
    assert [participant.name for participant in comparison.summary.participants] == ["speed", "script"]


def test_stored_demonstration_loads_as_dataset(sample_directory):
    dataset = load_demonstration_dataset(sample_directory / "script.demo.npz")
    assert dataset.actions[0].tolist() == [0.5, 0.25]
