"""The `roundsman speed` commands. Each imports its dependencies when it runs, so that --help is fast."""

import contextlib
import math
import socket
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from roundsman.cli.console import JsonOption, open_progress_bar, print_result
from roundsman.cli.options import OutputDirectoryOption, ResumableDirectoryOption, resolve_file_argument
from roundsman.core.blas import limit_blas_threads
from roundsman.core.process import use_short_switch_interval
from roundsman.errors import INTERRUPTED, InputError

if TYPE_CHECKING:
    from roundsman.speed.lap import Lap
    from roundsman.speed.pipelines.config import SpeedSettings
    from roundsman.speed.reports.summary import ComparisonSummary, RunSummary

MIN_PLAN_LIMIT = 1e-6  # m/s or m/s²
MAX_PLAN_LIMIT = 1e6
VEHICLE_HELP = "A serial device or the address that the vehicle prints."

TrackArgument = Annotated[
    str | None, Argument(help="simple (the default), complex, a TOML file or a CSV file.", show_default=False)
]
VehicleOption = Annotated[str | None, Option("--vehicle", help=f"{VEHICLE_HELP} Default: the simulator.")]
SimulatorSeedOption = Annotated[
    int | None, Option(help="Seeds the simulator's rail joints and noise. Default: 0.")
]
VehicleSettingsOption = Annotated[
    Path | None, Option("--settings", help="A TOML file with a [vehicle] table to simulate.")
]

app = typer.Typer(help="Learn the fastest lap that does not derail a vehicle.", no_args_is_help=True)


@app.command("learn")
def learn_profile(
    track: TrackArgument = None,
    url: VehicleOption = None,
    method: Annotated[Literal["safe", "q-learning", "fixed"] | None, Option(help="Default: safe.")] = None,
    reward: Annotated[
        int | None, Option(help="For q-learning: the paper's equation, 2 or 3. Default: 3.")
    ] = None,
    lap_count: Annotated[
        int | None,
        Option("--laps", min=1, max=10_000, help="The total across resumes. Default: what the method needs."),
    ] = None,
    out: ResumableDirectoryOption = None,
    seed: SimulatorSeedOption = None,
    settings_path: VehicleSettingsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Learn lap by lap, and write a run directory with a profile and a report."""
    from roundsman.reporting.html import REPORT_FILE
    from roundsman.speed.pipelines.learn import DEFAULT_LAP_COUNT, run_learning

    settings = load_speed_settings(settings_path, track, url, method=method, reward=reward, seed=seed)
    with limit_blas_threads(), _use_switch_interval_for(url), open_progress_bar() as update_progress:

        def on_lap(laps: "list[Lap]") -> None:
            expected_lap_count = lap_count or max(len(laps), DEFAULT_LAP_COUNT)
            update_progress(len(laps) / expected_lap_count, _format_last_lap(laps))

        summary, run_directory = run_learning(settings, out, url, lap_count, on_lap)
    report_path = run_directory / REPORT_FILE
    text = _format_run_summary(summary)
    if summary.optimal_lap_time:
        text += f" The simulator's optimum is {summary.optimal_lap_time:.2f} s."
    paths = {"folder": str(run_directory), "report": str(report_path)}
    print_result(as_json, summary.model_dump() | paths, text, f"Report: {report_path}")
    _exit_on_fault(summary.fault)


@app.command("run")
def drive_profile(
    profile: Annotated[Path, Argument(help="A run directory, or its profile.json.")],
    track: TrackArgument = None,
    url: VehicleOption = None,
    lap_count: Annotated[int, Option("--laps", min=1)] = 5,
    seed: SimulatorSeedOption = None,
    settings_path: VehicleSettingsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Drive a saved profile, without learning."""
    from roundsman.speed.pipelines.run_profile import PROFILE_FILE, run_profile
    from roundsman.speed.protocol import VehicleError
    from roundsman.speed.reports.summary import RunSummary
    from roundsman.storage.run_directory import SETTINGS_FILE

    profile_path = profile / PROFILE_FILE if profile.is_dir() else profile
    saved_settings_path = profile_path.parent / SETTINGS_FILE
    if settings_path is None and not url and profile_path.exists() and saved_settings_path.exists():
        settings_path = saved_settings_path
    settings = load_speed_settings(settings_path, track, url, seed=seed)
    laps = []
    fault = ""
    try:
        with limit_blas_threads(), _use_switch_interval_for(url), open_progress_bar() as update_progress:
            for lap in run_profile(profile_path, settings, url, lap_count):
                laps.append(lap)
                update_progress(len(laps) / lap_count, _format_last_lap(laps))
                if lap.flipped:
                    fault = f"the vehicle flipped on lap {len(laps)}"
    except (VehicleError, KeyboardInterrupt) as error:
        fault = str(error) or INTERRUPTED
    summary = RunSummary.from_laps(laps, simulated=url is None, fault=fault)
    print_result(as_json, summary.model_dump(), _format_run_summary(summary))
    _exit_on_fault(fault)


@app.command("replay")
def replay_drive(
    path: Annotated[
        Path,
        Argument(metavar="LOG", help="A run directory, or a CSV or JSON log with a time and a yaw rate."),
    ],
    time: Annotated[str | None, Option(help="The heading of the time column.")] = None,
    yaw_rate: Annotated[str | None, Option(help="The heading of the gyro's vertical axis.")] = None,
    yaw_scale: Annotated[
        float | None, Option(help="That column's value at 1 degree/s. Default: from its heading, or 1.")
    ] = None,
    flip_roll: Annotated[
        float | None, Option(help="The roll in degrees that is a flip. Default: the run's own, or 70.")
    ] = None,
    out: OutputDirectoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Find the laps, the track and any flip in a recorded drive, without markers."""
    from roundsman.reporting.html import REPORT_FILE
    from roundsman.speed.adapters.log_reader import LogOptions, read_log
    from roundsman.speed.pipelines.replay import replay_log
    from roundsman.storage.run_directory import check_directory_empty

    if yaw_scale is not None and not 0 < abs(yaw_scale) < math.inf:
        raise InputError(f"--yaw-scale {yaw_scale} is invalid. Give a finite number other than 0.")
    if flip_roll is not None and not 0 < flip_roll <= 90:
        raise InputError(f"--flip-roll {flip_roll} is invalid. Give more than 0 and at most 90 degrees.")
    if out:
        check_directory_empty(out)
    log = read_log(path, LogOptions(time, yaw_rate, yaw_scale, flip_roll))
    summary, directory = replay_log(log, path, out)
    text = f"{summary.lap_count} laps: {', '.join(f'{seconds:.2f}' for seconds in summary.lap_times)} s."
    if summary.flip_time is not None:
        text += f" A flip at t = {summary.flip_time:.2f} s."
    paths = {"folder": str(directory), "report": str(directory / REPORT_FILE)}
    print_result(as_json, summary.model_dump() | paths, text, f"Report: {paths['report']}")


@app.command("plan")
def plan_profile(
    track: Annotated[str, Argument(help="simple, complex, a TOML file or a CSV file.")],
    lateral: Annotated[float, Option(help="The maximum lateral acceleration, m/s².")],
    longitudinal: Annotated[float, Option(help="The maximum acceleration and deceleration, m/s².")],
    top_speed: Annotated[float, Option(help="m/s.")],
    closed: Annotated[
        bool | None, Option("--closed/--open", help="Required if the ends of the track do not meet.")
    ] = None,
    out: Annotated[Path | None, Option(help="A new raceline CSV file to write.")] = None,
    headings: Annotated[Literal["f1tenth", "tum"], Option(help="Zero along x, or zero along y.")] = "f1tenth",
    as_json: JsonOption = False,
) -> None:
    """Compute the optimal speed profile for known limits."""
    from roundsman.speed.tracks.loader import load_track
    from roundsman.speed.velocity_profile import compute_velocity_profile
    from roundsman.storage.atomic import write_file_atomically

    for option, value in (("lateral", lateral), ("longitudinal", longitudinal), ("top-speed", top_speed)):
        if not MIN_PLAN_LIMIT <= value <= MAX_PLAN_LIMIT:
            raise InputError(
                f"--{option} {value} is invalid. Give a number from {MIN_PLAN_LIMIT:g} to "
                f"{MAX_PLAN_LIMIT:g}, in meters and seconds."
            )
    if out and out.exists():
        raise InputError(f"{out}: already exists. Choose another --out.")
    profile = compute_velocity_profile(load_track(track, closed), lateral, longitudinal, top_speed)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        write_file_atomically(out, profile.to_csv(north_is_zero=headings == "tum").encode())
    boundary_condition = "as a flying lap" if profile.track.closed else "from rest to rest"
    print_result(
        as_json,
        {"lap_time": profile.lap_time, "length": profile.track.length, "closed": profile.track.closed},
        f"{profile.lap_time:.2f} s for {profile.track.length:,.2f} m, {boundary_condition}.",
    )


@app.command("compare")
def compare_laps(
    sources: Annotated[
        list[Path],
        Argument(help="A track's directory from `roundsman web`, runs of `speed learn`, and CSV files."),
    ],
    confidence: Annotated[float, Option(min=0.5, max=0.9999, help="The interval's confidence level.")] = 0.99,
    out: OutputDirectoryOption = None,
    as_json: JsonOption = False,
) -> None:
    """Compare people's laps with the learner's."""
    from roundsman.speed.pipelines.compare import write_comparison

    summary, report_path = write_comparison(sources, out, confidence)
    values = summary.model_dump() | {"report": str(report_path)}
    print_result(as_json, values, *_format_comparison(summary), f"Report: {report_path}")


@app.command("simulate")
def simulate_vehicle(
    track: TrackArgument = None,
    port: Annotated[int, Option(min=0, max=65535, help="On loopback; 0 selects a free port.")] = 7070,
    lockstep: Annotated[
        bool, Option("--lockstep", help="Advance on each throttle, instead of in real time.")
    ] = False,
    seed: SimulatorSeedOption = None,
    settings_path: VehicleSettingsOption = None,
    as_json: JsonOption = False,
) -> None:
    """Serve a simulated vehicle over the wire protocol, until interrupted."""
    from roundsman.speed.pipelines.factory import create_simulated_vehicle
    from roundsman.speed.sim.server import serve_vehicle

    vehicle = create_simulated_vehicle(load_speed_settings(settings_path, track, None, seed=seed))
    with socket.create_server(("127.0.0.1", port)) as listener, contextlib.suppress(KeyboardInterrupt):
        url = f"socket://127.0.0.1:{listener.getsockname()[1]}"
        print_result(as_json, {"url": url}, f"A simulated vehicle is at {url}")
        sys.stdout.flush()
        serve_vehicle(listener, vehicle, lockstep)


@app.command("check")
def check_vehicle(
    url: Annotated[str, Option("--vehicle", help=VEHICLE_HELP)],
    duration: Annotated[
        float, Option("--seconds", min=0.1, help="On the vehicle's clock. Ctrl-C ends the check sooner.")
    ] = 120.0,
    motor_throttle: Annotated[
        int,
        Option("--motor", min=0, max=255, help="A throttle to hold for the first second. Lift the wheels."),
    ] = 0,
    drive: Annotated[
        bool, Option("--drive", help="Drive slowly on a closed track instead, and measure the vibration.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Show live readings, and find the roll limits as the vehicle is tilted by hand, or its vibration."""
    from roundsman.cli.vehicle_check import run_vehicle_check

    if drive and motor_throttle:
        raise InputError("--motor is for lifted wheels, and --drive for the track. Give one of them.")
    _exit_on_fault(run_vehicle_check(url, duration, motor_throttle, drive, as_json))


def load_speed_settings(
    path: Path | None, track: str | None, url: str | None, **run_options: object
) -> "SpeedSettings":
    """Merge the defaults, the file at `path` and the options. An option that is None overrides nothing."""
    from roundsman.speed.pipelines.config import DEFAULT_TRACK, SpeedSettings
    from roundsman.speed.tracks.loader import BUILTIN_TRACKS
    from roundsman.storage.config_loader import load_config

    defaults = {"track": None if url else DEFAULT_TRACK}
    overrides = {"track": resolve_file_argument(track, BUILTIN_TRACKS), "simulated": url is None}
    return load_config(SpeedSettings, {"run": defaults}, path, {"run": run_options | overrides})


def _use_switch_interval_for(url: str | None) -> contextlib.AbstractContextManager[None]:
    """A real vehicle's control loop cannot wait long for the thread that fits the model."""
    return use_short_switch_interval() if url else contextlib.nullcontext()


def _format_last_lap(laps: "list[Lap]") -> str:
    return f"lap {len(laps)}: {laps[-1].duration:.2f} s, {laps[-1].outcome}"


def _format_run_summary(summary: "RunSummary") -> str:
    noun = "simulated laps" if summary.simulated else "laps"
    best_lap_time = f"{summary.best_lap_time:.2f} s" if summary.best_lap_time else "none"
    return f"{summary.lap_count} {noun}, {summary.flip_count} flips. Best lap: {best_lap_time}."


def _format_comparison(summary: "ComparisonSummary") -> list[str]:
    results = {f"{name}, best": group.best for name, group in summary.groups.items()}
    results |= {f"{name}, average": group.average for name, group in summary.groups.items()}
    lines = [f"{'':32}  Laps  Failures  Finish, s"]
    for label, result in results.items():
        best_lap_time = result.best_lap_time or math.nan
        lines.append(f"{label:32}{result.lap_count:6g}{result.flip_count:10g}{best_lap_time:11.2f}")
    return [*lines, *(test.conclusion for test in summary.tests), *summary.notes]


def _exit_on_fault(fault: str) -> None:
    if fault:
        print(f"Stopped early: {fault}.", file=sys.stderr)
        raise typer.Exit(130 if fault == INTERRUPTED else 1)
