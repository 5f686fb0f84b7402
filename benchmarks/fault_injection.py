"""Kills each long command at random times, and runs it on a full disk. Its output must still load and resume.

Each run is a forked process, which avoids the import time. `--full-disk` takes a directory on a small
dedicated file system, such as a 64 MB tmpfs, and fills it.
"""

import argparse
import json
import multiprocessing
import os
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

import torch
from support.bag_writer import write_simulated_bag

from roundsman.cli import main as cli
from roundsman.inventory.pipelines import study
from roundsman.inventory.recording.read_merger import collect_reads
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.stores.factory import build_store
from roundsman.inventory.training import evaluation, runner
from roundsman.speed.lap import load_laps

FORK_CONTEXT = multiprocessing.get_context("fork")
SETTINGS_TOML = "[store]\narea = 80\n[training]\nenvs = 4\nminibatch_envs = 2\nhorizon = 8\n"
SCENARIO = {"store": {"area": 80}}
STORE_EPCS = set(build_store(ScenarioConfig.model_validate(SCENARIO), 0).generate_epcs())
LAP_COUNT = 4
COMMANDS = {
    "scan": "inventory scan --settings {settings}",
    "count": "inventory count {scan} --expected {scan}/shelved.csv",
    "replay": "inventory replay {bag}",
    "train": "inventory train --settings {settings} --method ppo --steps 640",
    "study": "inventory study --settings {settings} --steps 32 --seeds 1 --episodes 1 --jobs 1",
    "speed learn": f"speed learn --laps {LAP_COUNT}",
}
FREE_SPACE_FRACTIONS = (0, 0.01, 0.3, 0.6, 0.9)  # of the size of a complete run's output
READS_HEADER_SIZE = 30  # bytes; a larger reads.csv has a data row
FILLER_FILE = "filler"


def fill_disk(directory, free_byte_count):
    """Write a file in `directory` that leaves `free_byte_count` bytes of its file system free."""
    (directory / FILLER_FILE).write_bytes(bytes(max(shutil.disk_usage(directory).free - free_byte_count, 0)))


class CommandUnderTest:
    """One of `COMMANDS`. The output of its latest run is in `log_path`."""

    def __init__(self, name, arguments, log_path):
        self.name = name
        self.arguments = arguments
        self.log_path = log_path

    def run(self, output_directory, kill_delay=None):
        """Return the exit code. The process is killed after `kill_delay` seconds."""
        process = FORK_CONTEXT.Process(target=self._run_in_child, args=(output_directory,))
        process.start()
        process.join(kill_delay)
        process.kill()
        process.join()
        return process.exitcode

    def run_to_completion(self, output_directory):
        assert self.run(output_directory) == 0, self.log_path.read_text()

    def check_output(self, output_directory):
        """Check that a resumable command completes after an interruption, and that no file is truncated."""
        reads_path = output_directory / "reads.csv"
        if self.name == "speed learn":
            saved_laps = load_laps(output_directory)
            self.run_to_completion(output_directory)
            laps = load_laps(output_directory)
            assert laps[: len(saved_laps)] == saved_laps and len(laps) == LAP_COUNT
        elif self.name in ("train", "study"):
            self.run_to_completion(output_directory)
        elif reads_path.exists() and reads_path.stat().st_size > READS_HEADER_SIZE:
            assert set(collect_reads([output_directory], None).reads.epcs) <= STORE_EPCS
        for path in output_directory.glob("[!.]*.json"):
            json.loads(path.read_text())
        assert all(path.read_text().endswith("</html>") for path in output_directory.glob("*.html"))

    def _run_in_child(self, output_directory):
        os.dup2(os.open(self.log_path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
        os.dup2(2, 1)
        sys.argv = ["roundsman", *self.arguments, "--out", str(output_directory), "--json"]
        cli.main()


def inject_kill(command, output_directory, kill_delay):
    command.run(output_directory, kill_delay)
    command.check_output(output_directory)
    shutil.rmtree(output_directory, ignore_errors=True)


def inject_full_disk(command, disk_directory, free_byte_count):
    output_directory = disk_directory / "out"
    fill_disk(disk_directory, free_byte_count)
    exit_code = command.run(output_directory)
    log = command.log_path.read_text()
    assert exit_code == 0 or (exit_code == 2 and "No space" in log), log
    assert "Traceback" not in log, log
    (disk_directory / FILLER_FILE).unlink()
    command.check_output(output_directory)
    shutil.rmtree(output_directory, ignore_errors=True)


def inject_faults(command, output_directory, kill_count, disk_directory):
    """Run `command` once without a fault and then with each fault, and print a table row."""
    start_time = time.monotonic()
    command.run_to_completion(output_directory)
    duration = time.monotonic() - start_time
    output_size = sum(path.stat().st_size for path in output_directory.rglob("*"))
    shutil.rmtree(output_directory)
    for _ in range(kill_count):
        inject_kill(command, output_directory, random.uniform(0, duration))
    fractions = FREE_SPACE_FRACTIONS if disk_directory else ()
    for fraction in fractions:
        inject_full_disk(command, disk_directory, int(fraction * output_size))
    print(f"| {command.name} | {kill_count} | {len(fractions)} | {duration:.1f} |", flush=True)


def shorten_training_runs():
    """Make checkpoints frequent and skip slow steps that precede a single write, so that kills hit saves."""
    runner.CHECKPOINT_PERIOD = 0.1
    runner.export_policy = lambda *_: None
    evaluation.PAPER_TIME_LIMIT = 1.0
    study.render_study_report = lambda *_: "</html>"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commands", nargs="*", default=COMMANDS)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--full-disk", type=Path)
    options = parser.parse_args()
    random.seed(0)
    torch.set_num_threads(1)  # OpenMP deadlocks in a process that was forked after its threads started
    shorten_training_runs()
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        paths = {"settings": directory / "small.toml", "scan": directory / "scan", "bag": directory / "bag"}
        paths["settings"].write_text(SETTINGS_TOML)
        write_simulated_bag(paths["bag"], SCENARIO, 60)
        arguments = {name: template.format(**paths).split() for name, template in COMMANDS.items()}
        cli.app([*arguments["scan"], "--out", str(paths["scan"])], standalone_mode=False)
        print("| Command | Kills survived | Full disks survived | Seconds a run |")
        for name in options.commands:
            # A run in this process loads the modules and kernels that the forked processes inherit.
            cli.app([*arguments[name], "--out", str(directory / "warmup" / name)], standalone_mode=False)
            command = CommandUnderTest(name, arguments[name], directory / "log")
            inject_faults(command, directory / "out", options.kills, options.full_disk)


if __name__ == "__main__":
    main()
