"""CPU time and peak memory of each command and Python entry point, at input scales 1 and 10.

A cold run has no compiled kernels, as after installation. For `drive`, run `make test` first.
"""

import argparse
import os
import tempfile
import uuid
from contextlib import chdir
from pathlib import Path

import numpy as np
from synthetic_run import write_synthetic_run
from timing import TESTS_DIRECTORY, measure_process

from roundsman.core.parallel import parallel_map

SCALES = (1, 10)

# Each case is a Python script or a command line. {scale} is one of SCALES, {zeros} appends a zero to a number
# at scale 10, {out} is a new directory, and {cache} names the kernel cache, which is unique to each checkout.
PILOT_SCRIPT = """
import math, numpy as np
from roundsman.inventory import Pilot, Robot, Scan
pilot = Pilot(Robot())
scan = Scan(np.full(360 * {scale}, 6.0), -math.pi, math.tau / 360 / {scale}, 0.1, 12)
for step in range(1000):
    pilot.step(step / 10, (0, 0, 0), scan)
"""
INVENTORY_ENV_SCRIPT = """
import gymnasium, roundsman
envs = gymnasium.make_vec("roundsman/Inventory-v0", num_envs=16 * {scale})
envs.reset(seed=0)
for step in range(200):
    envs.step(envs.action_space.sample())
"""
SPEED_ENV_SCRIPT = """
import gymnasium, roundsman
env = gymnasium.make("roundsman/Speed-v0")
env.reset(seed=0)
for step in range(1000 * {scale}):
    _, _, terminated, truncated, _ = env.step(110)
    if terminated or truncated:
        env.reset()
"""
DRIVE_SCRIPT = """
from pathlib import Path
from support.ros_fixture import RosFixture
directory = Path("{out}").absolute()
directory.mkdir()
with RosFixture(directory, dict(store=dict(area=300)), 2400000, real_time=False) as fixture:
    run_settings = dict(time_limit=15 * {scale}, return_to_start=False)
    process = fixture.start_drive(fixture.create_settings() | dict(run=run_settings))
    assert process.communicate()[0] and process.returncode == 1  # cut short, so invalid
"""
SPEED_CHECK_SCRIPT = """
import json
from support.cli_runner import speed_cli
with speed_cli.start("simulate", "--port", 0, "--lockstep") as server:
    url = json.loads(server.stdout.readline())["url"]
    speed_cli.run("check", "--vehicle", url, "--seconds", 20 * {scale}).check_returncode()
    server.terminate()
"""
WEB_SCRIPT = """
import urllib.request
from support.web_server import run_web_server
with run_web_server("oval-{scale}.toml", "--out", "{out}") as url:
    urllib.request.build_opener(urllib.request.ProxyHandler(dict())).open(url).read()
"""
CASES = {
    "--help": "--help",
    "scan, 300 m²": "inventory scan retail --area 3{zeros}00 --seed 2400000 --out {out}",
    "evaluate, 3 episodes": "inventory evaluate --pilot srrl --unaided --episodes 3{zeros}",
    "count, 100,000 reads": "inventory count reads-{scale} --expected reads-{scale}/stock.csv --out {out}",
    "calibrate, 100,000 reads": "inventory calibrate reads-{scale}",
    "replay, 1 minute": "inventory replay bag-{scale} --out {out}",
    "drive, 15 s": DRIVE_SCRIPT,
    "train, 4,000 steps": "inventory train --steps 4000{zeros} --out {out}",
    "study, 2,000 steps": "inventory study --steps 2000{zeros} --seeds 1 --episodes 1 --out {out}",
    "speed learn, 7 m": "speed learn oval-{scale}.toml --out {out}",
    "speed run, 5 laps": "speed run profile-{cache} --laps 5{zeros}",
    "speed plan, 2,000 points": "speed plan track-{scale}.csv --lateral 9 --longitudinal 9 --top-speed 60",
    "speed compare, 300 laps": "speed compare laps-{scale}.csv --out {out}",
    "speed simulate and check, 20 s": SPEED_CHECK_SCRIPT,
    "web, 7 m": WEB_SCRIPT,
    "Pilot, 1,000 steps of 360 beams": PILOT_SCRIPT,
    "Inventory-v0, 16 environments": INVENTORY_ENV_SCRIPT,
    "Speed-v0, 1,000 steps": SPEED_ENV_SCRIPT,
}


def write_inputs(scale):
    """Write the input files of all cases into the working directory."""
    from support.bag_writer import write_simulated_bag

    write_synthetic_run(Path(f"reads-{scale}"), 10_000 * scale, 100_000 * scale)
    scenario = {"store": {"area": 600}, "run": {"seed": 2_400_000}}
    write_simulated_bag(Path(f"bag-{scale}"), scenario, 60 * scale)

    angles = np.linspace(0, 2 * np.pi, 2000 * scale, endpoint=False)
    radii = 300 * (scale + 0.2 * np.sin(5 * scale * angles))
    np.savetxt(f"track-{scale}.csv", (radii * np.array([np.cos(angles), np.sin(angles)])).T, delimiter=",")
    half_oval = "{ straight = 2.6 }," * scale + '{ radius = 0.32, degrees = 180, turn = "left" },'
    Path(f"oval-{scale}.toml").write_text(f"pieces = [{half_oval * 2}]")
    lap_rows = (f"P{lap // 10},{11 + lap % 37 / 10}" for lap in range(300 * scale))
    Path(f"laps-{scale}.csv").write_text("\n".join(["name,seconds", *lap_rows]))


def measure_case(case, scale, source_directory, cache_directory):
    """Run `case` with the package in `source_directory`, and return its `ProcessUsage`."""
    output_directory = f"out-{uuid.uuid4().hex}"
    text = case.format(scale=scale, zeros="0" * (scale > 1), out=output_directory, cache=cache_directory.name)
    arguments = ["-c", text] if "import" in text else ["-m", "roundsman", *text.split()]
    variables = {
        "PYTHONPATH": os.pathsep.join([str(source_directory), TESTS_DIRECTORY]),
        "NUMBA_CACHE_DIR": str(cache_directory),
    }
    return measure_process(*arguments, environment=os.environ | variables)


def format_time(usages, attribute):
    """Format the first time, and its ratio to the baseline's if `usages` has a second entry."""
    time, *baseline_times = (getattr(usage, attribute) for usage in usages)
    return f"{time:.1f}" + "".join(f" ({time / baseline_time:.2f})" for baseline_time in baseline_times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="prefixes of the names of the cases to run")
    parser.add_argument("--baseline", type=Path, help="another checkout; prints ratios to its times")
    parser.add_argument("--wall", action="store_true", help="print wall time in place of CPU time")
    options = parser.parse_args()
    attribute = "wall_time" if options.wall else "cpu_time"
    checkouts = filter(None, [Path(__file__).parents[1], options.baseline])
    source_directories = [checkout.absolute() / "src" for checkout in checkouts]

    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        # Workers write the inputs, because a child's peak memory includes that of this process.
        list(parallel_map(write_inputs, SCALES, len(SCALES)))
        print("| Typical input | Cold, s | Warm, s | MB | Ten times larger, s | MB |")
        for name, case in CASES.items():
            if options.only and not name.startswith(tuple(options.only)):
                continue
            # The tests' helpers import this checkout's modules, so their cases have no baseline.
            sources = source_directories[:1] if "from support." in case else source_directories
            versions = [(source, Path(tempfile.mkdtemp(dir=directory))) for source in sources]
            if "{cache}" in case:
                for source, cache in versions:
                    measure_case(f"speed learn --out profile-{cache.name}", 1, source, Path(f"{cache}-setup"))
            cold, warm = ([measure_case(case, 1, *version) for version in versions] for _ in range(2))
            large = measure_case(case, SCALES[1], *versions[0])
            cells = [name, format_time(cold, attribute)]
            for usages in (warm, [large]):
                cells += [format_time(usages, attribute), f"{usages[0].peak_memory:.0f}"]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
