"""Learning from a recorded episode, which a script drives in a constant left turn."""

import numpy as np
import pytest
import torch

from roundsman.errors import InputError
from roundsman.inventory.pipelines.teleoperation import TeleoperationSession
from roundsman.inventory.recording.demonstrations import find_demonstration_files
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.training.config import TrainingRunConfig
from roundsman.inventory.training.demonstration_env import load_demonstration_dataset
from roundsman.inventory.training.trainer import Trainer

SCRIPTED_ACTION = (0.2, 0.8)


@pytest.fixture
def recorded_session(tmp_path):
    """Save one demonstration in `tmp_path`, and return its session."""
    session = TeleoperationSession(ScenarioConfig.model_validate({"store": {"area": 60}}), "script", "maps")
    for action in [(0.0, 0.0)] * 10 + [SCRIPTED_ACTION] * 1000:
        session.step(*action)
    session.save(tmp_path)
    return session


def test_dataset_has_recorded_actions_and_task_rewards(recorded_session, tmp_path):
    dataset = load_demonstration_dataset(tmp_path)
    assert dataset.dones.tolist() == [False] * 40 + [True]
    assert dataset.actions[:40] == pytest.approx(np.tile(SCRIPTED_ACTION, (40, 1)))
    assert dataset.sensors[1, 64:66] == pytest.approx([0.6, 0.9])  # the previous action, scaled to [0, 1]
    expected_return = 0.01 * recorded_session.episode.tags_read - 41 * 0.0001 + recorded_session.is_done
    assert dataset.rewards.sum() == pytest.approx(expected_return)


def test_dagger_on_dataset_learns_recorded_action(recorded_session, tmp_path):
    hyperparameters = {"demonstrations": str(tmp_path), "envs": 16, "horizon": 4, "minibatch_envs": 4}
    config = TrainingRunConfig.model_validate(
        {"store": {"name": "paper-simple"}, "training": hyperparameters}
    )
    dataset = load_demonstration_dataset(tmp_path, has_routes=True)
    trainer = Trainer(config, torch.device("cpu"), dataset)
    trainer.create_environments(0)
    for phase_progress in np.linspace(0, 1, 20):
        trainer.run_dagger_iteration(phase_progress)

    steps = {name: getattr(dataset, name)[:30] for name in trainer.agent.observation_shapes}
    observations = trainer.agent.pack_observation(steps).transpose(0, 1)
    episode_starts = torch.zeros(30, 1, dtype=torch.bool)
    output = trainer.agent(observations, trainer.agent.lstm.create_initial_state(1), episode_starts)
    assert output.action_means.mean((0, 1)).tolist() == pytest.approx(SCRIPTED_ACTION, abs=0.1)


def test_truncated_demonstration_error_names_file(recorded_session, tmp_path):
    (path,) = find_demonstration_files(tmp_path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match=f"{path.name}: not a complete demonstration"):
        load_demonstration_dataset(tmp_path)


def test_missing_demonstration_directory_is_rejected(tmp_path):
    with pytest.raises(InputError, match="no demonstrations"):
        load_demonstration_dataset(tmp_path / "missing")
