"""The examples in the docs run, and their documented defaults are the actual ones."""

import re
import shlex
import tomllib
import zipfile
from pathlib import Path

import pytest
from support.bag_writer import write_simulated_bag
from support.web_server import run_web_server
from typer.testing import CliRunner

from roundsman.cli.main import app
from roundsman.inventory.pipelines.config import RobotRunConfig, SimulationConfig
from roundsman.inventory.training.config import TrainingRunConfig
from roundsman.speed.pipelines.config import SpeedSettings
from roundsman.speed.tracks.loader import load_track

ROOT = Path(__file__).parents[3]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


COMMAND_PATTERN = re.compile(r"(?:^|[ /])roundsman ((?:inventory|speed|web)\b.*)")
SMALL_BUDGET_OPTIONS = {
    "study": "--settings small.toml --steps 1 --seeds 1 --episodes 1 --jobs 1",
    "scan": "--settings small.toml",
    "train": "--settings small.toml --steps 1",
    "evaluate": "--episodes 1",
    "learn": "--laps 3",
    "inventory compare": "--area 60 --episodes 1 --jobs 1 --out comparison",
}


def extract_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.mark.parametrize("code", [code for page in PAGES for code in extract_code_blocks(page, "python")])
def test_python_examples_run(code):
    namespace = {}
    exec(code, namespace)
    assert namespace.keys() - {"__builtins__"}


@pytest.mark.parametrize(
    ("page", "model"), [("inventory.md", SimulationConfig), ("training.md", TrainingRunConfig)]
)
def test_documented_defaults_match_config(page, model):
    assert (
        model.model_validate(tomllib.loads(extract_code_blocks(ROOT / "docs" / page, "toml")[0])) == model()
    )


def test_speed_page_has_closed_track_and_actual_defaults(tmp_path):
    track, vehicle = extract_code_blocks(ROOT / "docs/speed.md", "toml")
    (tmp_path / "track.toml").write_text(track)
    assert load_track(tmp_path / "track.toml").closed
    assert SpeedSettings.model_validate(tomllib.loads(vehicle)) == SpeedSettings()


def test_robot_page_has_valid_settings_and_actual_defaults():
    small, defaults = (
        RobotRunConfig.model_validate(tomllib.loads(text))
        for text in extract_code_blocks(ROOT / "docs/robot.md", "toml")
    )
    assert (small.robot.ports, defaults) == ([1, 2], RobotRunConfig.model_validate({"robot": {}}))


def test_sensor_page_has_valid_settings():
    [text] = extract_code_blocks(ROOT / "docs/sensors.md", "toml")
    assert len(RobotRunConfig.model_validate(tomllib.loads(text)).reader.assignments) == 2


def extract_commands(page):
    lines = (line.strip() for block in extract_code_blocks(page, "sh") for line in block.splitlines())
    return [shlex.split(match[1], comments=True) for line in lines if (match := COMMAND_PATTERN.search(line))]


def create_example_files(page, directory):
    """Create the files that the page assumes its reader has."""
    (directory / "small.toml").write_text("[store]\narea = 60\n[training]\nenvs = 2")
    for table in extract_code_blocks(page, "csv"):
        (directory / "lap-times.csv").write_text(table)
        (directory / "runs/web/simple").mkdir(parents=True)
        with zipfile.ZipFile(ROOT / "tests/integration/formats/data/format-1.zip") as archive:
            archive.extract("script.demo.npz", directory / "runs/web/demonstrations/paper-simple")
    if page.name in ("robot.md", "operation.md"):
        (directory / "examples").symlink_to(ROOT / "examples")
        (directory / "robot.toml").write_text("[robot]\nradius = 0.25")
        (directory / "stock.csv").write_text("gtin,quantity\n614141000012,3")
    if page.name == "research.md":
        (directory / "researcher.py").symlink_to(ROOT / "examples/researcher.py")
    if page.name == "robot.md":
        write_simulated_bag(directory / "my_bag", {"store": {"area": 60}}, 150)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_commands(page)], ids=lambda page: page.name
)
def test_commands_run(page, tmp_path, monkeypatch):
    """Run in order with small budgets. `drive` runs until it needs ROS; the ROS tests cover the rest."""
    monkeypatch.chdir(tmp_path)
    create_example_files(page, tmp_path)
    for arguments in extract_commands(page):
        name = next(word for word in arguments if word not in ("inventory", "speed"))
        if name == "web":
            with run_web_server(*arguments[1:]) as url:
                assert url.startswith("http://127.0.0.1:")
            continue
        if name == "study":
            monkeypatch.setattr("roundsman.inventory.training.runner.export_policy", lambda *_: None)
            monkeypatch.setattr("roundsman.inventory.training.evaluation.PAPER_TIME_LIMIT", 1.0)
        if name == "calibrate":  # a replay substitutes for the preceding drive
            assert CliRunner().invoke(app, ["inventory", "replay", "my_bag", "--out", arguments[-1]]).stdout
        options = SMALL_BUDGET_OPTIONS.get(name) or SMALL_BUDGET_OPTIONS.get(" ".join(arguments[:2]), "")
        result = CliRunner().invoke(app, [*arguments, *options.split()])
        if name == "drive":
            assert "needs ROS 2" in str(result.exception), arguments
        else:
            assert result.exit_code == 0 and result.stdout, (arguments, result.exception, result.output)


def test_link_targets_exist():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text(encoding="utf-8")):
            path = page.parent / target if target else page
            assert path.exists(), f"{page.name} links to {target}"
            if anchor:
                titles = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8").lower(), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles], anchor
