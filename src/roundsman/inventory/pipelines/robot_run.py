"""One count on a real robot, recorded so that it can be resumed after a kill."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from roundsman.core.signals import defer_signals
from roundsman.errors import InputError
from roundsman.inventory.adapters.base import NullTagReader, OperatorRequest, TagReader
from roundsman.inventory.adapters.drive_status import CheckResult, StatusObserver
from roundsman.inventory.adapters.llrp import LlrpReader
from roundsman.inventory.adapters.reader_config import EXPORT_SOURCE
from roundsman.inventory.adapters.reader_group import ReaderGroup, create_port_mappers
from roundsman.inventory.adapters.ros.config import ROS_TOPIC_KEYS, BatteryConfig, SensorsConfig
from roundsman.inventory.mapping.keepout import Polygon
from roundsman.inventory.mapping.keepout_mask import create_mask_zone
from roundsman.inventory.mapping.map_io import read_map
from roundsman.inventory.mapping.static_layer import Prior
from roundsman.inventory.navigation.pilot import Pilot
from roundsman.inventory.pipelines.config import LiveRunOptions, RobotRunConfig
from roundsman.inventory.pipelines.control_loop import ControlLoop
from roundsman.inventory.pipelines.finalize import StockInputs, finalize_run
from roundsman.inventory.pipelines.preflight import Preflight
from roundsman.inventory.pipelines.prior_setup import create_prior_mismatch_error, load_configured_prior
from roundsman.inventory.pipelines.status_reporter import StatusReporter
from roundsman.inventory.recording.recorder import RunRecorder
from roundsman.inventory.recording.run_reader import load_summary, load_trajectory_rows
from roundsman.inventory.recording.snapshot import load_snapshot, truncate_incomplete_rows
from roundsman.inventory.recording.summary import DriveSummary, RunResult
from roundsman.inventory.recording.tag_history_file import save_tag_history
from roundsman.inventory.status import StopReason
from roundsman.reporting.html import REPORT_FILE
from roundsman.storage.config_loader import read_config_file
from roundsman.storage.run_directory import (
    SETTINGS_FILE,
    SUMMARY_FILE,
    check_directory_empty,
    create_or_resume_run_directory,
    ensure_output_directory,
    lock_directory,
)
from roundsman.storage.tuning import save_tuning

if TYPE_CHECKING:
    from roundsman.inventory.adapters.ros.node import RosNode
    from roundsman.inventory.adapters.ros.robot import RosRobot

KEYS_CHANGEABLE_ON_RESUME = (
    "run.time_limit",
    "run.patience",
    "reader.source",
    "reader.keepalive",
    *(f"battery.{key}" for key in BatteryConfig.model_fields),
)
KEYS_RESOLVED_BY_ROS = (
    "robot.antennas",
    "reader.additional",
    *(f"ros.{key}" for key in ROS_TOPIC_KEYS),
    *(f"sensors.{key}" for key in SensorsConfig.model_fields),
)
"""These were saved with their frames and topic names resolved, so they are compared after connecting."""


class _Devices(NamedTuple):
    node: "RosNode"
    robot: "RosRobot"
    readers: ReaderGroup
    status_publisher: StatusObserver
    settings: RobotRunConfig  # with absolute topic names


def run_robot(
    settings: RobotRunConfig,
    output_directory: Path | None = None,
    stock_inputs: StockInputs = StockInputs(),
    on_progress: Callable[[str], None] = lambda _: None,
    on_pilot_ready: Callable[[], None] = lambda: None,
    ros_arguments: Sequence[str] = (),
    observers: Sequence[StatusObserver] = (),
) -> RunResult[DriveSummary]:
    """Count a store. An unfinished run in `output_directory` is resumed, if its settings are the same.

    `on_pilot_ready` is called once, after the pilot's kernels are loaded and before the robot moves.
    `ros_arguments` are the `--ros-args` sections of a command line.
    """
    if output_directory:
        _check_output_directory(output_directory, settings)
    prior = load_configured_prior(settings.run)
    zones = _load_zones(settings.run)
    with ExitStack() as stack:
        node, robot, reader, status_publisher, settings = stack.enter_context(
            _connect_devices(settings, ros_arguments)
        )
        preflight = Preflight(robot, reader, settings, zones)
        _require_ready(preflight.run())
        resolved_robot = robot.pose_source.resolve_antenna_frames(settings.robot)
        settings = settings.model_copy(update={"robot": resolved_robot})
        pilot = _create_pilot(settings, prior, preflight.zones)
        on_pilot_ready()

        run_directory = ensure_output_directory(output_directory, "drive")
        create_or_resume_run_directory(run_directory, settings, _list_uncompared_keys(run_directory))
        stack.enter_context(lock_directory(run_directory))
        pending_signals = stack.enter_context(defer_signals())
        save_tuning(run_directory, pilot.config)
        recorder = stack.enter_context(closing(_restore_recording(run_directory, robot)))
        reporter = StatusReporter(pilot, [status_publisher, *observers], preflight.check_components)
        loop = ControlLoop(robot, reader, pilot, recorder, reporter, settings)
        for request in OperatorRequest:
            node.create_trigger_service(f"~/{request}", partial(loop.handle_request, request))
        with closing(loop), robot.enable_base():
            stop_reason = loop.run(pending_signals, on_progress)

        frame = robot.pose_source.run_frame
        if stop_reason is StopReason.WRONG_FRAME:
            raise _create_frame_mismatch_error(run_directory, frame)
        if prior and stop_reason is StopReason.WRONG_PRIOR:
            raise create_prior_mismatch_error(settings.run, prior)
        if loop.step_count == 0 and not len(load_trajectory_rows(run_directory)):
            cause = loop.fault or "it was interrupted"
            raise InputError(f"{run_directory}: nothing was recorded, because {cause}.")
        summary = DriveSummary(
            seconds=round(loop.run_time, 1),
            stop_reason=stop_reason,
            fault=loop.fault,
            policy_seconds=round(pilot.policy_seconds, 1),
            position_std=round(pilot.position_std, 3),
            unread_estimate=pilot.estimate_unread_tags(),
            unreached=pilot.unreached(),
            problems=pilot.get_problems(stop_reason),
            frame=frame,
            rejected_read_count=reader.rejected_count,
            has_returned=pilot.is_back,
        )
        title = run_directory.resolve().name
        save_tag_history(run_directory, pilot.get_prior().tags)
        return finalize_run(recorder, pilot.maps, summary, title, stock_inputs)


def check_robot(settings: RobotRunConfig, ros_arguments: Sequence[str] = ()) -> list[CheckResult]:
    """Load the prior and the pilot as a drive would, and then run the preflight checks."""
    zones = _load_zones(settings.run)
    _create_pilot(settings, load_configured_prior(settings.run), zones)
    with _connect_devices(settings, ros_arguments) as devices:
        return Preflight(devices.robot, devices.readers, devices.settings, zones).run()


def _load_zones(options: LiveRunOptions) -> list[Polygon]:
    mask_path = options.keep_out_mask
    mask_zones = [create_mask_zone(read_map(Path(mask_path)), mask_path)] if mask_path else []
    return [*options.keep_out, *mask_zones]


def _create_pilot(settings: RobotRunConfig, prior: Prior | None, zones: list[Polygon]) -> Pilot:
    options = settings.run
    return Pilot(
        settings.robot,
        options.pilot,
        prior=prior,
        keep_out=zones,
        boundary=options.boundary,
        return_to_start=options.return_to_start,
        fault_timeout=options.fault_timeout,
        assume_open=settings.lidar.zero_is_clear,
        target_read_fraction=options.target_read_fraction,
        localize=options.localize,
    )


@contextmanager
def _connect_devices(settings: RobotRunConfig, ros_arguments: Sequence[str]) -> Iterator[_Devices]:
    try:
        from roundsman.inventory.adapters.ros.node import RosNode
        from roundsman.inventory.adapters.ros.robot import RosRobot
        from roundsman.inventory.adapters.ros.status_publisher import StatusPublisher
        from roundsman.inventory.adapters.ros.topic_reader import TopicReader
    except ImportError as error:
        raise InputError(
            f"driving needs ROS 2, Jazzy or newer ({error}). Source its setup.bash, "
            "and install Roundsman in an environment made by `python3 -m venv --system-site-packages`."
        ) from None
    with closing(RosNode(ros_arguments)) as node:
        settings = settings.resolve_topics(node.resolve_topic)
        robot = RosRobot(node, settings)
        assignments = settings.reader.assignments
        ports = settings.configured_ports
        readers: list[TagReader] = []
        for assignment in assignments:
            if assignment.link.source == EXPORT_SOURCE:
                readers.append(NullTagReader())
            elif assignment.link.is_topic:
                readers.append(TopicReader(node, assignment.link))
            else:
                readers.append(LlrpReader(assignment.link, assignment.get_reader_ports(ports)))
        with closing(ReaderGroup(readers, create_port_mappers(assignments, ports))) as group:
            yield _Devices(node, robot, group, StatusPublisher(node, robot, settings.ros.map), settings)


def _list_uncompared_keys(run_directory: Path) -> tuple[str, ...]:
    """Release 0.3.0 saved no antenna heights, so its antennas cannot equal those resolved from frames now."""
    settings_path = run_directory / SETTINGS_FILE
    stored_robot = read_config_file(settings_path)["robot"] if settings_path.exists() else {}
    lacks_heights = any(
        "frame" in antenna and "z" not in antenna for antenna in stored_robot.get("antennas", ())
    )
    return (*KEYS_CHANGEABLE_ON_RESUME, "robot.antennas") if lacks_heights else KEYS_CHANGEABLE_ON_RESUME


def _require_ready(results: list[CheckResult]) -> None:
    for result in results:
        if not result.is_ready:
            raise InputError(
                f"the robot is not ready, because {result.message}. --dry-run lists every check."
            )


def _restore_recording(run_directory: Path, robot: "RosRobot") -> RunRecorder:
    """Fix the robot's run frame and open the recorder, continuing from the snapshot if there is one."""
    truncate_incomplete_rows(run_directory)
    snapshot = load_snapshot(run_directory)
    robot.pose_source.fix_run_frame(snapshot.frame_anchors if snapshot else None)
    return RunRecorder(run_directory, has_stamps=True, history=snapshot.history if snapshot else None)


def _create_frame_mismatch_error(run_directory: Path, frame: str) -> InputError:
    return InputError(
        f"{run_directory}: the robot's pose in {frame} does not match this run's map. "
        "If its odometry or localizer was restarted, choose another --out, "
        "and give both directories to `inventory count`."
    )


def _check_output_directory(output_directory: Path, settings: RobotRunConfig) -> None:
    """Raise `InputError` unless `output_directory` is empty, or holds a run that `settings` can resume."""
    if not (output_directory / SETTINGS_FILE).exists():
        check_directory_empty(output_directory)
        return
    if (output_directory / REPORT_FILE).exists() and (output_directory / SUMMARY_FILE).exists():
        summary = load_summary(output_directory)
        if summary.stop_reason in (StopReason.COMPLETE, StopReason.BLIND):
            raise InputError(f"--out {output_directory} holds a finished count. Choose another --out.")
        if summary.stop_reason == StopReason.TIME_LIMIT and summary.seconds >= settings.run.time_limit:
            raise InputError(
                f"--out {output_directory} holds a finished count, which reached its time limit. Choose "
                f"another --out, or set run.time_limit above {summary.seconds} to resume it."
            )
    create_or_resume_run_directory(
        output_directory, settings, KEYS_CHANGEABLE_ON_RESUME + KEYS_RESOLVED_BY_ROS
    )
