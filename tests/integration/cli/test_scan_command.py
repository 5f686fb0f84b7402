"""`inventory scan` and `evaluate`, and the files and the report of a simulated run."""

import base64
import csv
import io
import json
import re
import signal
import time

import numpy as np
import pytest
from PIL import Image
from support.cli_runner import inventory_cli

from roundsman.inventory.mapping.map_io import FREE, OCCUPIED, UNKNOWN, RosMap, read_map, write_map
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.inventory.pipelines.simulate import run_simulation


@pytest.fixture(scope="module")
def working_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("scans")


@pytest.fixture(scope="module")
def scan_output(working_directory):
    return inventory_cli.run_json("scan", "--area", 120, "--seed", 5, cwd=working_directory)


@pytest.fixture(scope="module")
def run_directory(working_directory, scan_output):
    return working_directory / scan_output["folder"]


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def test_scan_files_agree_with_json_output(working_directory, run_directory, scan_output):
    paths = {key: scan_output[key] for key in ("folder", "report", "stock_report")}
    assert all((working_directory / path).exists() for path in paths.values())
    assert json.loads((run_directory / "summary.json").read_text()) | paths == scan_output
    assert (scan_output["collisions"], scan_output["stop_reason"]) == (0, "complete")
    assert len({row["epc"] for row in read_csv_rows(run_directory / "reads.csv")}) == scan_output["tags_read"]
    assert json.loads((run_directory / "tuning.json").read_text())["tuning"]

    trajectory = read_csv_rows(run_directory / "trajectory.csv")
    assert float(trajectory[-1]["t"]) == scan_output["seconds"]
    occupancy_map = read_map(run_directory / "map.yaml")
    positions = np.array([(float(row["x"]), float(row["y"])) for row in trajectory])
    columns, rows = ((positions - occupancy_map.origin[:2]) // 0.1).astype(int).T
    assert (occupancy_map.cells[rows, columns] == FREE).all()


def test_report_embeds_the_whole_replay_and_loads_no_resource(run_directory, scan_output):
    page = (run_directory / "report.html").read_text(encoding="utf-8")
    replay = json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])
    assert sum(read_time >= 0 for *_, read_time in replay["tags"]) == scan_output["tags_read"]

    image = Image.open(io.BytesIO(base64.b64decode(replay["cells"].split(",")[1])))
    packed = np.array(image)[::-1] @ (1, 2**8, 2**16)
    observed_frames = packed & 2047
    covered_frames = (packed >> 11) & 2047
    cells = read_map(run_directory / "map.yaml").cells
    np.testing.assert_array_equal(packed >> 22 == 1, cells == OCCUPIED)
    np.testing.assert_array_equal(observed_frames > 0, cells != UNKNOWN)
    assert len(np.unique(covered_frames)) > scan_output["seconds"] / 2
    assert not re.search(r"https?:|<script src", page)


def test_saved_settings_reproduce_the_run(run_directory, tmp_path):
    inventory_cli.run_json(
        "scan", "--settings", run_directory / "settings.toml", "--out", tmp_path / "repeat"
    )
    assert (tmp_path / "repeat/reads.csv").read_bytes() == (run_directory / "reads.csv").read_bytes()


def test_saved_map_can_be_evaluated_as_a_store(run_directory):
    assert inventory_cli.run_json("evaluate", run_directory / "map.yaml", "--episodes", 1)["success"] == 1


def test_scan_of_a_map_repeats_from_another_directory_and_reports_a_lidar_fault(
    run_directory, tmp_path, monkeypatch
):
    settings_path = tmp_path / "failed_lidar.toml"
    settings_path.write_text("[lidar]\ndropout = 1\n[run]\ntime_limit = 20")
    arguments = ("scan", "map.yaml", "--settings", settings_path, "--out", tmp_path / "first")
    monkeypatch.chdir(run_directory)
    first_status, _, _ = inventory_cli.run_in_process(*arguments)
    monkeypatch.chdir(tmp_path)
    status, stdout, _ = inventory_cli.run_in_process("scan", "--settings", "first/settings.toml", "--json")
    summary = json.loads(stdout)
    assert (first_status, status, summary["valid"]) == (1, 1, False)
    assert (summary["fault"], summary["metres"]) == ("the scan has no usable ranges", 0)


def test_existing_run_directory_is_never_overwritten(run_directory):
    def read_files():
        return {path: path.read_bytes() for path in run_directory.iterdir()}

    original_files = read_files()
    for path in (run_directory, run_directory / "reads.csv"):
        assert "not an empty directory" in inventory_cli.run_expecting_error("scan", "--out", path)
    assert "another kind of run" in inventory_cli.run_expecting_error("train", "--out", run_directory)
    assert read_files() == original_files


def test_interrupted_scan_writes_its_report(tmp_path):
    trajectory_path = tmp_path / "trajectory.csv"
    with inventory_cli.start("scan", "warehouse", "--area", 15000, "--out", tmp_path) as process:
        while not (trajectory_path.exists() and trajectory_path.stat().st_size):
            assert process.poll() is None
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert json.load(process.stdout)["stop_reason"] == "interrupted"
    assert process.returncode == 130
    assert (tmp_path / "report.html").exists()


def test_markup_in_a_file_name_is_escaped_in_the_report(tmp_path):
    map_path = tmp_path / "<img src=x onerror=alert(1)>.yaml"
    write_map(map_path, RosMap(np.full((30, 30), FREE), 0.1, (0.0, 0.0, 0.0)))
    result = run_simulation(
        SimulationConfig.model_validate({"store": {"name": str(map_path)}}), tmp_path / "run"
    )
    page = result.report_path.read_text(encoding="utf-8")
    assert "<img" not in page
    assert "&lt;img" in page


def test_shipped_policy_succeeds_unaided_with_any_process_count():
    command = ["evaluate", "paper-simple", "--pilot", "srrl", "--unaided", "--episodes", 10, "--seed", 900]
    summary = inventory_cli.run_json(*command, "--jobs", 2)
    assert summary["success"] >= 0.9
    expected_step_count = np.mean([2 * result["seconds"] for result in summary["results"]])
    assert summary["steps"] == pytest.approx(expected_step_count, abs=0.01)
    assert summary == inventory_cli.run_json(*command, "--jobs", 1)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["scan", "missing.yaml"], "missing.yaml: no such store or file"),
        (["scan", "--pilot", "missing.onnx"], "missing.onnx: no such pilot"),
        (["scan", "--settings", "missing.toml"], "missing.toml: No such file"),
        (["scan", "--seed", "-1"], "seed = -1"),
        (["scan", "retail", "--racks", "3"], "--racks is for the paper stores"),
        (["train", "--minutes", "nan"], "--minutes nan"),
        (["train", "--method", "dqn"], "srrl"),
        (["train", "nowhere"], "nowhere: no such store"),
    ],
)
def test_rejected_input_creates_no_run_directory(tmp_path, arguments, expected_message):
    assert expected_message in inventory_cli.run_expecting_error(*arguments, "--out", tmp_path / "run")
    assert not (tmp_path / "run").exists()
