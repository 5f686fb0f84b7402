"""Behavior at process start: lazy imports, environment registration, compilation and a missing extra."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import roundsman

KERNELS_MODULE = """
from roundsman.core.jit import kernel

@kernel
def add_one(x):
    return x + 1

@kernel
def add_two(x):
    return x + 2

def warm_up():
    add_two(1)
"""
COMPILING_SCRIPT = """
import kernels
from roundsman.cli.console import open_progress_bar
from roundsman.core.jit import compile_in_background

with open_progress_bar(), compile_in_background(kernels.warm_up):
    kernels.add_one(1)
print(kernels.add_two(1), len(kernels.add_two.stats.cache_hits))
"""


def run_python(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | environment)


def test_cli_import_loads_no_heavy_library():
    script = "import sys, roundsman.cli.main; print(*{'numpy', 'pydantic', 'gymnasium'} & sys.modules.keys())"
    assert run_python(script).stdout == "\n"


@pytest.mark.parametrize("imports", ["roundsman, gymnasium", "gymnasium, roundsman"])
def test_environments_are_registered_in_either_import_order(imports):
    script = f"import {imports}; print(*(name for name in gymnasium.registry if 'roundsman' in name))"
    assert run_python(script).stdout == "roundsman/Inventory-v0 roundsman/Speed-v0\n"


def test_inventory_env_does_not_import_torch():
    script = (
        "import roundsman, gymnasium, sys; gymnasium.make('roundsman/Inventory-v0').reset(); "
        "print('torch' in sys.modules)"
    )
    assert run_python(script).stdout == "False\n"


def test_only_first_run_reports_compilation_and_background_process_fills_cache(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS_MODULE)
    python_path = os.pathsep.join([str(tmp_path), str(Path(roundsman.__file__).parents[1])])
    first_run = run_python(COMPILING_SCRIPT, PYTHONPATH=python_path, NUMBA_NUM_THREADS="2")
    second_run = run_python(COMPILING_SCRIPT, PYTHONPATH=python_path, NUMBA_NUM_THREADS="2")
    assert (first_run.stdout, first_run.stderr.count("Compiling")) == ("3 1\n", 1)
    assert (second_run.stdout, second_run.stderr) == ("3 1\n", "")


@pytest.mark.parametrize("command", ["train", "study"])
def test_missing_extra_error_gives_install_command(tmp_path, command):
    script = "import sys; sys.modules['torch'] = None; from roundsman.cli.main import main; main()"
    process = run_python(script, "inventory", command, "--out", str(tmp_path / "run"))
    assert process.returncode == 2
    install_command = shlex.split(process.stderr.split("Run: ")[1])
    assert install_command == [sys.executable, "-m", "pip", "install", "roundsman[train]"]
