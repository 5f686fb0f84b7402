"""With `NUMBA_DISABLE_JIT=1`, kernels run as plain Python, for debugging and coverage.

Numba reads that variable on import, so the test runs this file as a script.
"""

import json
import os
import subprocess
import sys

import gymnasium
import numba
import numpy as np

from roundsman.inventory import Pilot
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.episode import Episode

SETTINGS = {"store": {"name": "retail", "area": 60, "people": 1}, "lidar": {"beams": 90}}


def run_pilot():
    """Return the pose, the command and the read count of each step."""
    scenario = ScenarioConfig.model_validate(SETTINGS)
    steps = Episode(scenario, seed=0).run(Pilot(scenario.robot), rate=5, time_limit=3)
    return [[*step.pose, step.command.linear, step.command.angular, len(step.reads)] for step in steps]


def run_env():
    """Return the reward and the sum of each observation array of each step."""
    env = gymnasium.make("roundsman/Inventory-v0", settings=SETTINGS)
    env.reset(seed=0)
    rows = []
    for _ in range(3):
        observation, reward, *_ = env.step(np.array([0.5, 0.5], np.float32))
        rows.append([reward, *(float(values.sum()) for values in observation.values())])
    return rows


def test_pilot_and_env_without_jit_match_compiled_results_without_warnings():
    command = [sys.executable, "-W", "error::RuntimeWarning", __file__]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    process = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert process.returncode == 0, process.stderr
    uncompiled = json.loads(process.stdout)
    assert uncompiled["is_jit_disabled"]
    assert any(linear > 0 for _, _, _, linear, _, _ in uncompiled["pilot"])
    np.testing.assert_allclose(uncompiled["pilot"], run_pilot(), atol=1e-4)
    np.testing.assert_allclose(uncompiled["env"], run_env(), atol=1e-3)


if __name__ == "__main__":
    print(json.dumps({"is_jit_disabled": numba.config.DISABLE_JIT, "pilot": run_pilot(), "env": run_env()}))
