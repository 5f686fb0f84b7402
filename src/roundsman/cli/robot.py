"""`roundsman inventory drive`, `replay` and `calibrate`: the commands for a real robot."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from roundsman.cli.console import JsonOption, open_progress_bar, print_result
from roundsman.cli.inventory import exit_if_interrupted, format_stop_summary
from roundsman.cli.options import (
    ClockOffsetOption,
    ExpectedStockOption,
    OutputDirectoryOption,
    PriorOption,
    ResumableDirectoryOption,
    StartPoseOption,
    ZonesOption,
    add_table_options,
)
from roundsman.cli.stock import exit_if_invalid, format_stock_summary
from roundsman.cli.web import HostOption, TokenOption, format_page_url, select_token
from roundsman.core.process import freeze_heap, use_short_switch_interval
from roundsman.errors import InputError

if TYPE_CHECKING:
    from roundsman.inventory.adapters.drive_status import StatusObserver
    from roundsman.inventory.pipelines.config import RobotRunConfig
    from roundsman.inventory.recording.summary import RunResult
    from roundsman.inventory.stock.table_options import TableOptions

ExportsOption = Annotated[list[Path] | None, Option("--reads", help="A reader's export of that run.")]

ROS_ARGUMENTS_FLAG = "--ros-args"

app = typer.Typer()


def split_ros_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Return the command's own arguments, and those of ROS: from each `--ros-args` to `--` or the end."""
    own_arguments: list[str] = []
    ros_arguments: list[str] = []
    is_in_section = False
    for argument in arguments:
        is_in_section |= argument == ROS_ARGUMENTS_FLAG
        (ros_arguments if is_in_section else own_arguments).append(argument)
        is_in_section &= argument != "--"
    return own_arguments, ros_arguments


class RosCommand(TyperCommand):
    """Stores the `--ros-args` sections in the context's `meta`, because their options are not its own."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        own_arguments, ctx.meta[ROS_ARGUMENTS_FLAG] = split_ros_arguments(args)
        return super().parse_args(ctx, own_arguments)


@app.command(cls=RosCommand, epilog="ROS arguments may follow, such as --ros-args -r __ns:=/robot1.")
@add_table_options(exports=False)
def drive(
    context: typer.Context,
    robot: Annotated[Path, Argument(help="The robot's settings file.", metavar="ROBOT.toml")],
    out: ResumableDirectoryOption = None,
    expected: ExpectedStockOption = None,
    zones: ZonesOption = None,
    prior: PriorOption = None,
    start: StartPoseOption = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Check every topic and the reader, without moving.")
    ] = False,
    page_port: Annotated[
        int | None,
        Option("--page", min=0, max=65535, metavar="PORT", help="Serve a live page. 0 selects a free port."),
    ] = None,
    host: HostOption = "127.0.0.1",
    token: TokenOption = None,
    as_json: JsonOption = False,
    *,
    table_options: "TableOptions",
) -> None:
    """Count a real store with a ROS 2 robot."""
    from roundsman.inventory.pipelines.finalize import StockInputs
    from roundsman.inventory.pipelines.robot_run import run_robot
    from roundsman.inventory.status import StopReason
    from roundsman.inventory.stock.expected_stock import load_expected_stock
    from roundsman.inventory.stock.zones import load_zones

    settings = _load_drive_settings(robot, {"prior": prior and str(prior.absolute()), "start": start})
    expected_stock = load_expected_stock(expected, table_options) if expected else None
    stock_inputs = StockInputs(expected_stock, zones=load_zones(zones) if zones else None)
    ros_arguments = context.meta[ROS_ARGUMENTS_FLAG]
    _configure_middleware()
    if dry_run:
        _run_preflight(settings, ros_arguments, as_json)
        return
    # Neither a full garbage collection nor the reader's and the disk's threads may delay a step.
    with (
        _serve_page(host, page_port, token) as observers,
        open_progress_bar() as show_progress,
        use_short_switch_interval(),
    ):
        result = run_robot(
            settings,
            out,
            stock_inputs,
            on_progress=lambda text: show_progress(None, text),
            on_pilot_ready=freeze_heap,
            ros_arguments=ros_arguments,
            observers=observers,
        )
    location = "back" if result.summary.has_returned else "not"
    _print_run_result(result, as_json, f"The robot is {location} at its start.")
    exit_if_interrupted(result.summary)
    if result.summary.stop_reason not in (StopReason.COMPLETE, StopReason.TIME_LIMIT):
        raise typer.Exit(1)
    exit_if_invalid(result.serialize())


@contextmanager
def _serve_page(host: str, port: int | None, token: str | None) -> "Iterator[list[StatusObserver]]":
    """Yield the live page as an observer, unless `port` is None."""
    if port is None:
        yield []
        return
    from roundsman.web.drive_page import open_drive_page
    from roundsman.web.listener import create_listener

    token = select_token(host, token)
    with create_listener(host, port) as listener, open_drive_page(listener, host, token) as page:
        print(f"Open {format_page_url(host, listener.getsockname()[1], token)}", file=sys.stderr, flush=True)
        yield [page]


def _configure_middleware() -> None:
    # A plain client of a Fast DDS discovery server discovers only the topics on which it has an endpoint,
    # but `drive` looks up the types of the command and tag topics first. Without a server this has no effect.
    os.environ["ROS_SUPER_CLIENT"] = "True"
    logging.getLogger("llrpkit").setLevel(logging.ERROR)


def _run_preflight(settings: "RobotRunConfig", ros_arguments: list[str], as_json: bool) -> None:
    from roundsman.inventory.pipelines.robot_run import check_robot

    with open_progress_bar():
        results = check_robot(settings, ros_arguments)
    is_ready = all(result.is_ready for result in results)
    print_result(
        as_json,
        {"ready": is_ready, "checks": [result.model_dump(by_alias=True) for result in results]},
        *(
            f"{'ok   ' if result.is_ready else 'FAULT'} {result.component}: {result.message}"
            for result in results
        ),
    )
    if not is_ready:
        raise typer.Exit(1)


@app.command()
@add_table_options()
def replay(
    bag: Annotated[Path, Argument(help="A ROS 2 bag's directory.")],
    settings: Annotated[Path | None, Option(help="The robot's settings file.")] = None,
    reads: ExportsOption = None,
    clock_offset: ClockOffsetOption = 0.0,
    expected: ExpectedStockOption = None,
    zones: ZonesOption = None,
    out: OutputDirectoryOption = None,
    as_json: JsonOption = False,
    *,
    table_options: "TableOptions",
) -> None:
    """Make the maps and the stock report from a recorded bag. ROS need not be installed."""
    from roundsman.inventory.pipelines.finalize import StockInputs
    from roundsman.inventory.pipelines.replay import replay_bag
    from roundsman.inventory.stock.expected_stock import load_expected_stock
    from roundsman.inventory.stock.zones import load_zones

    robot_settings = _load_robot_settings(settings, defaults={"robot": {}}, run_overrides={})
    expected_stock = load_expected_stock(expected, table_options) if expected else None
    stock_inputs = StockInputs(
        expected_stock, reads or (), clock_offset, table_options, load_zones(zones) if zones else None
    )
    with open_progress_bar() as show_progress:
        result = replay_bag(
            bag,
            robot_settings,
            out,
            stock_inputs,
            on_progress=lambda fraction: show_progress(fraction, f"{fraction:.0%} of the bag"),
        )
    _print_run_result(result, as_json)
    exit_if_invalid(result.serialize())


@app.command()
@add_table_options(stock_list=False)
def calibrate(
    run: Annotated[Path, Argument(help="The directory of a drive, a replay or a scan.")],
    reads: ExportsOption = None,
    clock_offset: ClockOffsetOption = 0.0,
    as_json: JsonOption = False,
    *,
    table_options: "TableOptions",
) -> None:
    """Measure the read range from a recorded run, and print it for the settings file."""
    from roundsman.inventory.recording.read_merger import collect_reads
    from roundsman.inventory.stock.range_calibration import calibrate_read_range

    with open_progress_bar():
        read_table, trajectory, problems = collect_reads(
            [run, *(reads or ())], run, clock_offset, table_options
        )
        assert trajectory
        for problem in problems:
            logging.warning("%s", problem.message)
        calibration = calibrate_read_range(read_table, trajectory, str(run))
    configured_range = trajectory.robot.read_range
    print_result(
        as_json,
        calibration._asdict() | {"stated_read_range": configured_range},
        "[robot]",
        f"read_range = {calibration.read_range}  "
        f"# from {calibration.tags:,} tags; the run was configured with {configured_range}",
    )


def _print_run_result(result: "RunResult[Any]", as_json: bool, *remarks: str) -> None:
    values = result.serialize()
    print_result(
        as_json,
        values,
        " ".join([format_stop_summary(result.summary), *remarks]),
        *format_stock_summary(values),
        f"Report: {result.report_path}",
    )


def _load_drive_settings(path: Path, run_overrides: dict[str, Any]) -> "RobotRunConfig":
    """A robot that is driven must have its size configured: no default is safe."""
    from roundsman.storage.config_loader import read_config_file

    settings = _load_robot_settings(path, defaults={}, run_overrides=run_overrides)
    if not {"radius", "footprint"} & read_config_file(path)["robot"].keys():
        raise InputError(
            f"{path}: robot.radius is missing. Give that of a circle around the whole robot in meters, "
            "or robot.footprint."
        )
    return settings


def _load_robot_settings(
    path: Path | None, defaults: dict[str, Any], run_overrides: dict[str, Any]
) -> "RobotRunConfig":
    from roundsman.inventory.pipelines.config import RobotRunConfig
    from roundsman.storage.config_loader import load_config, merge_config

    run_table = merge_config(_resolve_run_paths(path) if path else {}, run_overrides)
    return load_config(RobotRunConfig, defaults, path, {"run": run_table})


def _resolve_run_paths(settings_path: Path) -> dict[str, Any]:
    """Return the paths under `[run]` as absolute ones, if they exist relative to the settings file."""
    from roundsman.storage.config_loader import read_config_file

    run_table = read_config_file(settings_path).get("run")
    if not isinstance(run_table, dict):
        return {}
    resolved_paths = {}
    for key in ("prior", "pilot", "keep_out_mask"):
        name = run_table.get(key)
        if isinstance(name, str) and (settings_path.parent / name).exists():
            resolved_paths[key] = str((settings_path.parent / name).absolute())
    return resolved_paths
