"""Console output: progress on standard error, and results on standard output."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from typer import Option

JsonOption = Annotated[bool, Option("--json", help="Print one JSON object.")]

type ProgressCallback = Callable[[float | None, str], None]
"""Takes the completed fraction, or None if it is unknown, and a status line."""

EXIT_INTERRUPTED = 130
LOG_INTERVAL = 5.0  # seconds between status lines when standard error is not a terminal
COMPILATION_NOTICE = (
    "Compiling kernels for this computer, which can take half a minute. Later runs start at once."
)


@contextmanager
def open_progress_bar(enabled: bool = True) -> Iterator[ProgressCallback]:
    """Yield a function that updates a progress bar. Print a notice if the block has to compile kernels."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

    from roundsman.core.jit import on_first_compilation

    console = Console(stderr=True, quiet=not enabled)
    columns = (SpinnerColumn(), BarColumn(24), TextColumn("{task.description}", markup=False))
    with (
        Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress_bar,
        on_first_compilation(lambda _: console.out(COMPILATION_NOTICE, highlight=False)),
    ):
        task_id = progress_bar.add_task("", total=None)
        logged_at = -LOG_INTERVAL

        def update_progress(fraction: float | None, status: str) -> None:
            nonlocal logged_at
            total = None if fraction is None else 1.0
            progress_bar.update(task_id, total=total, completed=fraction, description=status)
            if not console.is_terminal and time.monotonic() - logged_at > LOG_INTERVAL:
                logged_at = time.monotonic()
                print(status, file=sys.stderr)

        yield update_progress


def print_result(as_json: bool, values: dict[str, Any], *lines: str) -> None:
    """Print `values` as one JSON object if `as_json` is true, and `lines` otherwise."""
    print(json.dumps(values) if as_json else "\n".join(lines))


def format_percent(fraction: float) -> str:
    """Format `fraction` with one decimal, rounded down so that only 1 gives "100.0%"."""
    return f"{int(fraction * 1000 + 1e-9) / 10:.1f}%"
