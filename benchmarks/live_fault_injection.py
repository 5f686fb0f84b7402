"""`inventory drive` and `web`, killed at random moments and on a full disk, as in fault_injection.py.

Run `make test` first. A script drives the page's laps and demonstrations.
"""

import argparse
import itertools
import json
import random
import shutil
import signal
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from fault_injection import FILLER_FILE, fill_disk
from support.cli_runner import CommandRunner
from support.ros_fixture import RosFixture
from support.web_server import OVAL_TRACK_TOML
from websockets.sync.client import connect

from roundsman.inventory.recording.demonstrations import DEMONSTRATION_SUFFIX, load_demonstration
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.stores.factory import build_store
from roundsman.speed.pipelines.participants import ParticipantSet

SCENARIO = {"store": {"area": 300, "overhangs": False}}
SEED = 2_300_001
FREE_BYTE_COUNTS = (0, 5_000, 20_000, 50_000, 100_000)
KILL = None  # in a list of faults, in which each other entry is the number of free bytes on the disk
CLIENT_SCRIPTS = (
    [{"type": "race", "track": "oval", "name": "Script"}],
    [{"type": "watch", "track": "oval"}],
    [{"type": "teach", "store": "paper-simple", "view": "store", "name": "Script"}, {"type": "keep"}],
)


def list_faults(kill_count, small_disk):
    return [KILL] * kill_count + list(FREE_BYTE_COUNTS if small_disk else ())


@contextmanager
def limit_free_space(small_disk, free_bytes):
    fill_disk(small_disk, free_bytes)
    yield
    (small_disk / FILLER_FILE).unlink()


def read_complete_rows(path):
    return path.read_bytes().rpartition(b"\n")[0] if path.exists() else b""


def kill_drive(fixture, settings, should_wait_for_motion):
    drive = fixture.start_drive(settings)
    if should_wait_for_motion:
        fixture.wait_for_motion()
    time.sleep(random.uniform(0, 1.5 if should_wait_for_motion else 6))
    fixture.signal_drive(signal.SIGKILL)
    drive.communicate(timeout=120)


def drive_on_full_disk(fixture, settings, small_disk, free_bytes):
    with limit_free_space(small_disk, free_bytes):
        drive = fixture.start_drive(settings)
        _, stderr = drive.communicate(timeout=120)
    assert drive.returncode == 2 and "No space" in stderr and "Traceback" not in stderr, stderr


def inject_drive_faults(scratch_directory, kill_count, small_disk):
    """One count, resumed after every fault. Every second kill waits until the robot moves."""
    with RosFixture(scratch_directory, SCENARIO, SEED, tf=True, stamped=True, real_time=False) as fixture:
        fixture.run_directory = (small_disk or scratch_directory) / "run"
        settings = {"robot": {"radius": 0.25}, "reader": {"source": fixture.reader_url}}
        faults = list_faults(kill_count, small_disk)
        previous_reads = b""
        for index, fault in enumerate(random.sample(faults, len(faults))):
            if fault is KILL:
                kill_drive(fixture, settings, should_wait_for_motion=index % 2 == 1)
            else:
                drive_on_full_disk(fixture, settings, small_disk, fault)
            assert not any(fixture.get_state()["velocity"])
            reads = read_complete_rows(fixture.run_directory / "reads.csv")
            assert reads.startswith(previous_reads)
            previous_reads = reads
        stdout, stderr = fixture.start_drive(settings).communicate(timeout=900)
        assert stdout, stderr
        summary = json.loads(stdout)
        collision_count = fixture.get_state()["collision_count"]
        shutil.rmtree(fixture.run_directory)
    stop_reason = summary["stop_reason"]
    tag_count = len(build_store(ScenarioConfig.model_validate(SCENARIO), SEED).tags)
    print(f"drive: {stop_reason}, {summary['tags']} of {tag_count} tags, {collision_count} collisions")


def iter_pending_messages(websocket):
    with suppress(TimeoutError):
        while True:
            yield json.loads(websocket.recv(0))


def run_clients_then_kill(server, duration):
    """Repeat each of `CLIENT_SCRIPTS` on its own connection. Return the errors that ended any session."""
    url = json.loads(server.stdout.readline())["url"]
    socket_url = f"{url.replace('http', 'ws')}socket"
    deadline = time.monotonic() + duration
    errors = set()
    with ExitStack() as stack:
        clients = [
            (stack.enter_context(connect(socket_url, proxy=None, max_queue=None)), itertools.cycle(script))
            for script in CLIENT_SCRIPTS
        ]
        while time.monotonic() < deadline:
            for websocket, requests in clients:
                websocket.send(json.dumps({"type": "controls", "forward": 0.45, "playbackSpeed": 100}))
                for message in iter_pending_messages(websocket):
                    if message["type"] in ("config", "ended"):
                        errors.add(message.get("error", ""))
                        websocket.send(json.dumps(next(requests)))
                    elif message.get("pose") and message["clock"] > 0.5:
                        websocket.send(json.dumps({"type": "stop"}))
            time.sleep(0.02)
        server.kill()
    return errors - {""}


def inject_web_faults(scratch_directory, kill_count, small_disk):
    """Each server continues in the directory that the previous one left."""
    track_path = scratch_directory / "oval.toml"
    track_path.write_text(OVAL_TRACK_TOML)
    output_directory = (small_disk or scratch_directory) / "web"

    def run_server(duration):
        with CommandRunner("web").start(track_path, "--port", 0, "--out", output_directory) as server:
            return run_clients_then_kill(server, duration)

    previous_files = set()
    for fault in list_faults(kill_count, small_disk):
        if fault is KILL:
            errors = run_server(random.uniform(0, 7))
            assert not errors, errors
        else:
            with limit_free_space(small_disk, fault):
                errors = run_server(4)
            assert errors and all("No space" in error for error in errors), errors
        participants = ParticipantSet(list(output_directory.glob("oval-*"))).participants
        demonstrations = list(map(load_demonstration, output_directory.rglob(f"[!.]*{DEMONSTRATION_SUFFIX}")))
        files = {*output_directory.rglob("[!.]*.json"), *output_directory.rglob("[!.]*.npz")}
        assert previous_files <= files
        previous_files = files
    shutil.rmtree(output_directory)
    lap_count = sum(len(participant.laps) for participant in participants)
    print(
        f"web: loaded {lap_count} laps of {len(participants)} participants, "
        f"and {len(demonstrations)} demonstrations"
    )


def main():
    benchmarks = {"drive": inject_drive_faults, "web": inject_web_faults}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("command", choices=benchmarks)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument(
        "--full-disk", type=Path, help="a directory on a small file system that may be filled"
    )
    arguments = parser.parse_args()
    random.seed(0)
    with tempfile.TemporaryDirectory() as directory:
        benchmarks[arguments.command](Path(directory), arguments.kills, arguments.full_disk)


if __name__ == "__main__":
    main()
