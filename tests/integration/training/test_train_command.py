import json
import subprocess
import sys
import time

from support.cli_runner import inventory_cli
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from roundsman.inventory.policy.onnx_policy import Policy


def read_training_metadata(run_directory):
    return Policy(run_directory / "policy.onnx").description["training"]


def test_killed_run_resumes_and_conflicting_runs_are_rejected(tmp_path):
    settings_path = tmp_path / "small.toml"
    settings_path.write_text("[training]\nenvs = 8\nhorizon = 16\n")
    run_directory = tmp_path / "run"
    checkpoint_path = run_directory / "checkpoint.safetensors"
    arguments = ["train", "--settings", settings_path, "--out", run_directory]
    with inventory_cli.start(*arguments) as process:
        try:
            while not checkpoint_path.exists():
                assert process.poll() is None
                time.sleep(0.1)
            assert "another process" in inventory_cli.run_expecting_error(*arguments)
        finally:
            process.kill()

    # The killed run has already spent this budget, so the command only exports.
    checkpointed_step_count = inventory_cli.run_json(*arguments, "--minutes", 0.01)["steps"]
    extended_minutes = read_training_metadata(run_directory)["minutes"] + 0.25
    step_count = inventory_cli.run_json(*arguments, "--minutes", extended_minutes)["steps"]
    assert step_count > checkpointed_step_count > 0
    events = EventAccumulator(str(run_directory / "tensorboard")).Reload().Scalars("loss/value")
    assert [event.step for event in events] == list(range(128, step_count + 1, 128))
    assert read_training_metadata(run_directory)["steps"] == step_count

    assert "training.seed = 0, not 1" in inventory_cli.run_expecting_error(*arguments, "--seed", 1)
    checkpoint_path.write_bytes(b"truncated")
    assert "checkpoint.safetensors: damaged" in inventory_cli.run_expecting_error(*arguments)
    assert checkpoint_path.read_bytes() == b"truncated"
    checkpoint_path.unlink()
    assert "contains a policy but no checkpoint" in inventory_cli.run_expecting_error(*arguments)


def test_two_processes_under_torchrun_train_one_policy(tmp_path):
    (tmp_path / "small.toml").write_text("[training]\nenvs = 4\n")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    arguments = ["train", "--settings", "small.toml", "--steps", "512", "--out", "run", "--json"]
    command = [*torchrun, "--nproc-per-node", "2", "-m", "roundsman", "inventory", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, timeout=300)
    assert json.loads(result.stdout)["steps"] == 512, result.stderr
    assert "leaked" not in result.stderr
    metadata = read_training_metadata(tmp_path / "run")
    assert metadata["processes"] == 2
    assert len(metadata["curve"]) == 4
    assert json.loads((tmp_path / "run/tuning.json").read_text())["tuning"]["ppo"] == {"max_grad_norm": 0.5}


def test_residual_policy_completes_scan_and_is_rejected_without_planner(tmp_path):
    settings_path = tmp_path / "small.toml"
    settings_path.write_text("[store]\narea = 80\n[training]\nenvs = 2\nhorizon = 32\n")
    policy_path = inventory_cli.run_json(
        "train", "--method", "guided", "--settings", settings_path, "--steps", 128, "--out", tmp_path / "run"
    )["policy"]
    summary = inventory_cli.run_json(
        "scan", "--pilot", policy_path, "--settings", settings_path, "--out", tmp_path / "scan"
    )
    assert summary["stop_reason"] == "complete"
    assert summary["collisions"] == 0
    assert summary["readable_tags_read"] >= 0.99 * summary["tags_readable"]
    assert summary["seconds"] / 2 < summary["policy_seconds"] < summary["seconds"]
    assert "guided" in inventory_cli.run_expecting_error("evaluate", "--pilot", policy_path, "--unaided")
