"""The `roundsman` command. Each command imports its dependencies when it runs, so that --help is fast."""

import logging
import signal
import sys

import typer

from roundsman.cli import inventory, robot, speed, stock, training, web
from roundsman.cli.console import EXIT_INTERRUPTED
from roundsman.core.process import configure_garbage_collector
from roundsman.errors import InputError

EXIT_INVALID_INPUT = 2

app = typer.Typer(
    help="Mobile robots that learn their rounds.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command_module in (robot, stock, training):
    inventory.app.add_typer(command_module.app)
app.add_typer(inventory.app, name="inventory")
app.add_typer(speed.app, name="speed")
app.command()(web.web)


def main() -> None:
    """Configure the process, run the command in `sys.argv`, and exit with its status."""
    _configure_process()
    try:
        app()
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(EXIT_INVALID_INPUT)
    except SystemError as error:  # a KeyboardInterrupt during a kernel call arrives as its cause
        if not _is_caused_by_interrupt(error):
            raise
        sys.exit(EXIT_INTERRUPTED)


def _configure_process() -> None:
    logging.basicConfig(format="%(levelname)s: %(message)s")
    configure_garbage_collector()
    # SIGTERM raises KeyboardInterrupt too, so that motors are stopped and files are completed.
    # SIGINT is set explicitly because a shell script's background jobs start with it ignored.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)


def _is_caused_by_interrupt(error: BaseException) -> bool:
    cause = error.__cause__
    return cause is not None and (isinstance(cause, KeyboardInterrupt) or _is_caused_by_interrupt(cause))
