import pytest
import torch

from roundsman.inventory.training import runner
from roundsman.inventory.training.checkpoint import TrainingProgress, load_checkpoint, save_checkpoint
from roundsman.inventory.training.config import TrainingRunConfig
from roundsman.inventory.training.stored_runs import load_agent
from roundsman.inventory.training.trainer import Trainer


def assert_equal_tensors(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


@pytest.mark.parametrize("method", ["srrl", "rirl", "ppo", "gail"])
def test_method_trains_and_checkpoint_restores_weights_and_optimizers(tmp_path, method):
    config = TrainingRunConfig.model_validate(
        {"store": {"name": "paper-simple"}, "training": {"method": method, "envs": 4, "horizon": 8}}
    )
    trainer = Trainer(config, torch.device("cpu"))
    new_trainer = Trainer(config, torch.device("cpu"))
    trainer.create_environments(0)
    trainer.collect_demonstrations(max_duration=0.0, max_step_count=1)
    metrics = trainer.run_ppo_iteration(0.0)
    assert ("loss/discriminator" in metrics) == (method != "ppo")
    assert not torch.equal(trainer.agent.log_std, new_trainer.agent.log_std)

    path = tmp_path / "checkpoint"
    progress = TrainingProgress(32, 1.5, 0, [{"steps": 32} | metrics])
    save_checkpoint(path, trainer.networks, trainer.optimizers, progress)
    assert load_checkpoint(path, new_trainer.networks, new_trainer.optimizers) == progress
    assert_equal_tensors(new_trainer.networks.state_dict(), trainer.networks.state_dict())
    for restored, original in zip(new_trainer.optimizers, trainer.optimizers, strict=True):
        assert_equal_tensors(restored.state_dict()["state"], original.state_dict()["state"])


def test_fine_tuning_starts_from_shipped_weights(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "export_policy", lambda *_: None)  # slow, and covered by test_onnx_export.py
    training = {"initial_policy": "srrl", "envs": 2, "imitation_rate": 1e-4}
    config = TrainingRunConfig.model_validate({"store": {"area": 60}, "training": training})
    runner.train_policy(config, tmp_path, runner.TrainingBudget(steps=1), "cpu")
    tuned, shipped = (
        torch.nn.utils.parameters_to_vector(load_agent(source).encoder.parameters())
        for source in (tmp_path, "srrl")
    )
    assert 0 < (tuned - shipped).abs().max() < 1e-3
