"""Simulator steps per CPU second on one core: the vector environment and ir-sim with its fog map.

Both get a 50 x 50 m room with five cylinders, a 10 m lidar, maps at 0.25 m, and random commands.
Requires the `bench` extra.
"""

import contextlib
import io
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import yaml

from roundsman.inventory.sim.env import InventoryVectorEnv

BEAM_COUNTS = (360, 64)
ENV_COUNT = 64
REPEAT_COUNT = 5
MEASUREMENT_DURATION = 2.0  # CPU seconds


def measure_throughput(step, steps_per_call):
    """Call `step` for `MEASUREMENT_DURATION`, and return the steps per CPU second."""
    start_time = time.process_time()
    call_count = 0
    while time.process_time() - start_time < MEASUREMENT_DURATION:
        step()
        call_count += 1
    return call_count * steps_per_call / (time.process_time() - start_time)


def create_roundsman_stepper(beam_count, lidar_range):
    """Return a function that steps `ENV_COUNT` environments with random actions."""
    env = InventoryVectorEnv(
        num_envs=ENV_COUNT,
        store="paper-simple",
        racks=5,
        beams=beam_count,
        threads=1,
        settings={"lidar": {"range": lidar_range}},
    )
    env.reset(seed=0)
    rng = np.random.default_rng(0)

    def step():
        env.step(rng.uniform((0, -1), (1, 1), (ENV_COUNT, 2)))

    step()  # compiles the kernels
    return step


def create_ir_sim_stepper(beam_count):
    """Return a function that steps one ir-sim environment with a random action."""
    lidar = {
        "name": "lidar2d",
        "range_max": 10,
        "angle_range": 2 * np.pi,
        "number": beam_count,
        "noise": True,
    }
    cylinder_centers = [(10, 10), (40, 12), (25, 35), (8, 40), (42, 42)]
    wall_vertices = [[0, 0], [50, 0], [50, 50], [0, 50], [0, 0]]
    obstacles = [{"shape": {"name": "circle", "radius": 1}, "state": [x, y, 0]} for x, y in cylinder_centers]
    obstacles.append({"shape": {"name": "linestring", "vertices": wall_vertices}, "state": [0, 0, 0]})
    world = {
        "world": {"width": 50, "height": 50, "fog_map": True, "fog_map_resolution": 0.25},
        "robot": {
            "kinematics": {"name": "diff"},
            "shape": {"name": "circle", "radius": 0.25},
            "state": [25, 25, 0],
            "sensors": [lidar],
        },
        "obstacle": obstacles,
    }
    with tempfile.TemporaryDirectory() as directory, contextlib.redirect_stdout(io.StringIO()):
        import irsim

        path = Path(directory) / "room.yaml"
        path.write_text(yaml.safe_dump(world))
        env = irsim.make(str(path), display=False, disable_all_plot=True, log_level="ERROR")
    rng = np.random.default_rng(0)

    def step():
        env.step(rng.uniform((0, -1), (1, 1))[:, None])
        if env.robot.collision:
            env.reset()

    return step


def main():
    print("| Beams | ir-sim | Roundsman | Ratio | Ratio with our lidar at 15 m |\n|---|---|---|---|---|")
    for beam_count in BEAM_COUNTS:
        steppers = [
            (create_ir_sim_stepper(beam_count), 1),
            (create_roundsman_stepper(beam_count, lidar_range=10.0), ENV_COUNT),
            (create_roundsman_stepper(beam_count, lidar_range=15.0), ENV_COUNT),
        ]
        # The repeats are interleaved, so that a change in machine load affects all simulators equally.
        repeats = [[measure_throughput(*stepper) for stepper in steppers] for _ in range(REPEAT_COUNT)]
        baseline, throughput, long_range_throughput = map(statistics.median, zip(*repeats, strict=True))
        print(
            f"| {beam_count} | {baseline:,.0f} | {throughput:,.0f} | {throughput / baseline:.1f} "
            f"| {long_range_throughput / baseline:.1f} |"
        )


if __name__ == "__main__":
    main()
