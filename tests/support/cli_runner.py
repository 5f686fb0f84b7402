"""Runs the `roundsman` command from tests and benchmarks."""

import io
import json
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from unittest.mock import patch

from roundsman.cli.main import main

SUBPROCESS_TIMEOUT = 300  # s


class CommandRunner:
    """Runs `roundsman NAME ...`. `run` and `start` use a subprocess; the faster methods use this process."""

    def __init__(self, name):
        self.name = name
        self.command = [sys.executable, "-m", "roundsman", name]

    def run(self, *arguments, cwd=None):
        """Run the command in a subprocess, and return its `CompletedProcess`."""
        command = [*self.command, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, cwd=cwd, timeout=SUBPROCESS_TIMEOUT)

    def start(self, *arguments):
        """Start the command with --json in a subprocess, and return its `Popen`."""
        command = [*self.command, *map(str, arguments), "--json"]
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)

    def run_json(self, *arguments, cwd="."):
        """Run the command with --json, assert that it succeeds, and return its parsed output."""
        with chdir(cwd):
            exit_code, stdout, stderr = self.run_in_process(*arguments, "--json")
        assert exit_code == 0, stderr
        return json.loads(stdout)

    def run_expecting_error(self, *arguments):
        """Run the command, assert that it rejects its input, and return its standard error."""
        exit_code, stdout, stderr = self.run_in_process(*arguments)
        assert (exit_code, stdout) == (2, ""), stderr
        return stderr

    def run_in_process(self, *arguments):
        """Run the command, and return its exit code, standard output and standard error."""
        with (
            patch("sys.argv", ["roundsman", self.name, *map(str, arguments)]),
            redirect_stdout(io.StringIO()) as stdout,
            redirect_stderr(io.StringIO()) as stderr,
        ):
            try:
                main()
            except SystemExit as system_exit:
                return system_exit.code, stdout.getvalue(), stderr.getvalue()


inventory_cli = CommandRunner("inventory")
speed_cli = CommandRunner("speed")
