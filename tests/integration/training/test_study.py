from itertools import product

import pytest
import tomli_w

from roundsman.errors import InputError
from roundsman.inventory.pipelines.study import StudyRunConfig, run_study
from roundsman.inventory.recording.study_results import StudyRunResult
from roundsman.inventory.training import evaluation, runner
from roundsman.inventory.training.stored_runs import IMPLIED_NETWORK
from roundsman.storage.config_loader import read_config_file


def test_interrupted_study_resumes_and_gives_each_run_its_budget(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "export_policy", lambda *_: None)  # slow, and covered by test_onnx_export.py
    monkeypatch.setattr(evaluation, "PAPER_TIME_LIMIT", 5.0)
    settings = {"store": {"name": "paper-simple"}, "training": {"envs": 2, "gamma": 0.995}}
    study = {"steps": 64, "ours_steps": 32, "seeds": 2, "episodes": 2}
    config = StudyRunConfig.model_validate(settings | {"study": study})

    def interrupt_after_third_run(completed_count, total_count):
        if completed_count == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_study(config, tmp_path, "cpu", on_progress=interrupt_after_third_run)
    first_result_path = tmp_path / "srrl-0/result.json"
    modified_at = first_result_path.stat().st_mtime_ns
    summary = run_study(config, tmp_path, "cpu")

    assert first_result_path.stat().st_mtime_ns == modified_at
    assert [len(method_summary.success_complex) for method_summary in summary.rows.values()] == [2] * 9
    assert len(list(tmp_path.glob("*/result.json"))) == 18
    for method, seed_index in product(summary.rows, range(2)):
        result_path = tmp_path / f"{method}-{seed_index}/result.json"
        result = StudyRunResult.model_validate_json(result_path.read_text())
        assert (result.curve[-1]["steps"], len(result.trials)) == (32 if method == "ours" else 64, 8)
    tables = {
        name: read_config_file(tmp_path / f"{name}-0/settings.toml")["training"] for name in summary.rows
    }
    assert {table["gamma"] for table in tables.values()} == {0.995}  # set, although it equals the default
    assert [tables[name]["maps"] for name in ("srrl", "rirl", "ppo", "ours")] == [
        "raw",
        "none",
        "raw",
        "fused",
    ]
    report = (tmp_path / "report.html").read_text()
    assert report.count("<img") == 8
    assert "PPO<br><small>64 steps" in report
    assert "Our recipe<br><small>32 steps" in report
    with pytest.raises(InputError, match=r"study\.steps = 64"):
        run_study(StudyRunConfig.model_validate(settings), tmp_path, "cpu")


def test_study_of_some_methods_resumes_with_more(tmp_path, monkeypatch):
    monkeypatch.setattr(runner, "export_policy", lambda *_: None)
    monkeypatch.setattr(evaluation, "PAPER_TIME_LIMIT", 1.0)

    def run_methods(*methods):
        study = {"methods": methods, "steps": 1, "seeds": 1, "episodes": 1}
        settings = {"store": {"name": "paper-simple"}, "training": {"envs": 2}, "study": study}
        return list(run_study(StudyRunConfig.model_validate(settings), tmp_path, "cpu").rows)

    assert run_methods("ppo") == ["ppo"]
    assert [path.name for path in tmp_path.glob("*-0")] == ["ppo-0"]
    assert run_methods("rirl") == ["rirl", "ppo"]  # the summary keeps the finished methods
    with pytest.raises(ValueError, match="'dqn' is not one of srrl, rirl"):
        run_methods("dqn")


def test_format_1_study_rejects_an_ablation(tmp_path):
    study = {"methods": ["no-lstm"], "steps": 1, "seeds": 1, "episodes": 1}
    config = StudyRunConfig.model_validate({"study": study})
    stored_settings = config.model_dump(mode="json", exclude_none=True)
    for key in IMPLIED_NETWORK:
        del stored_settings["training"][key]
    (tmp_path / "settings.toml").write_text(tomli_w.dumps(stored_settings))
    with pytest.raises(InputError, match="no-lstm does not compare"):
        run_study(config, tmp_path, "cpu")
