"""The problems of a run, with the messages that its verdict shows."""

from collections.abc import Sequence

from roundsman.inventory.localization.localizer import Localizer
from roundsman.inventory.planning.unreached_regions import UnreachedRegion
from roundsman.inventory.rfid.reader_monitor import ReaderMonitor
from roundsman.inventory.status import StopReason, explain_stop
from roundsman.inventory.verdict import Problem, ProblemCode

MAX_UNREACHED_FRACTION = 0.1
MAX_CROWDED_UNREACHED_FRACTION = 0.03
MAX_LISTED_POSITIONS = 5
# The estimated unread tags over the number that the target allows.
NOTABLE_UNREAD_RATIO = 2.0
INVALID_UNREAD_RATIO = 3.0
MIN_NOTABLE_UNREAD_COUNT = 3.0  # a smaller estimate rests on a few tags
MAX_POSITION_STD = 0.5  # meters


def diagnose_stop(
    stop_reason: StopReason,
    unreached_fraction: float,
    may_be_shut_off: bool = False,
    is_crowded: bool = False,
) -> list[Problem]:
    """`unreached_fraction` is that of the observed surfaces and frontiers, by length.

    `may_be_shut_off` is whether a contact or a blocked passage can have kept the robot from them.
    `is_crowded` makes that likely.
    """
    explanation = explain_stop(stop_reason)
    unreached = f"{unreached_fraction:.0%} of the observed surfaces and openings were not reached."
    if stop_reason == StopReason.READER_FAULT:
        return [Problem(code=ProblemCode.READER_FAULT, message=explanation)]
    if stop_reason == StopReason.BASE_FAULT:
        return [Problem(code=ProblemCode.BASE_FAULT, message=explanation)]
    if stop_reason not in (StopReason.COMPLETE, StopReason.BLIND, StopReason.END_OF_BAG):
        return [
            Problem(code=ProblemCode.COVERAGE_INCOMPLETE, message=f"Coverage was cut short. {explanation}")
        ]
    if unreached_fraction <= (MAX_CROWDED_UNREACHED_FRACTION if is_crowded else MAX_UNREACHED_FRACTION):
        return []
    if stop_reason == StopReason.COMPLETE and not may_be_shut_off:  # such as a street behind a window
        return [Problem(code=ProblemCode.UNREACHED_REGIONS, message=unreached)]
    return [Problem(code=ProblemCode.COVERAGE_INCOMPLETE, message=f"{explanation} {unreached}")]


def diagnose_reader(monitor: ReaderMonitor) -> list[Problem]:
    problems = []
    if outages := monitor.get_outages():
        longest = max(outages, key=lambda outage: outage.duration)
        problems.append(
            Problem(
                code=ProblemCode.READER_OUTAGE,
                message=f"{_name_port(monitor, longest.port)} was silent for {longest.duration:.0f} s "
                f"(outages: {len(outages)}). Surfaces passed meanwhile were counted as not covered.",
            )
        )
    if len(monitor.failed_ports) < len(monitor.ports):
        problems += [
            Problem(
                code=ProblemCode.ANTENNA_FAULT,
                message=f"{_name_port(monitor, port)} was silent for the last "
                f"{monitor.get_silence(port).duration:.0f} s, even at known tags. Check its cable.",
            )
            for port in monitor.failed_ports
        ]
    return problems


def diagnose_localization(localizer: Localizer) -> list[Problem]:
    if positions := localizer.lost_positions:
        message = (
            f"The scans stopped matching the map at {_format_positions(positions)}, so coverage and tag "
            "positions may be wrong from there on. The robot may have been moved, or its lidar covered."
        )
        return [Problem(code=ProblemCode.LOCALIZATION_LOST, message=message)]
    if localizer.max_position_std <= MAX_POSITION_STD:
        return []
    message = (
        f"The robot's position was uncertain by up to {localizer.max_position_std:.1f} m, after a long drive "
        "without landmarks. Tag positions and keep-out zones may be displaced by as much."
    )
    return [Problem(code=ProblemCode.LOCALIZATION_DOUBTFUL, message=message)]


def diagnose_remainder(fraction: float, tag_count: int, target_read_fraction: float) -> list[Problem]:
    """`fraction` is the estimate of unread tags at the end of a count that read `tag_count` tags."""
    unread_count = fraction * tag_count
    excess_ratio = fraction / (1 - target_read_fraction)
    if excess_ratio <= NOTABLE_UNREAD_RATIO or unread_count < MIN_NOTABLE_UNREAD_COUNT:
        return []
    message = (
        f"About {unread_count:.0f} readable tags ({fraction:.1%}) are estimated to be unread. "
        "Check the reader's power and the antennas' heights."
    )
    is_invalid = excess_ratio > INVALID_UNREAD_RATIO
    return [
        Problem(
            code=ProblemCode.COVERAGE_INCOMPLETE if is_invalid else ProblemCode.UNREAD_TAGS, message=message
        )
    ]


def diagnose_contacts(contacts: Sequence[Sequence[float]]) -> list[Problem]:
    if not contacts:
        return []
    message = (
        f"The robot touched an obstacle that the lidar does not see, at {_format_positions(contacts)}. "
        "Add a keep-out zone there."
    )
    return [Problem(code=ProblemCode.CONTACT, message=message)]


def diagnose_openings(openings: Sequence[UnreachedRegion]) -> list[Problem]:
    if not openings:
        return []
    positions = _format_positions([(opening.x, opening.y) for opening in openings])
    message = (
        f"The robot turned back at an open door or a surface without lidar returns, at {positions}. "
        "Any stock beyond was not counted."
    )
    return [Problem(code=ProblemCode.OPEN_EXIT, message=message)]


def _name_port(monitor: ReaderMonitor, port: int) -> str:
    return f"The antenna on port {port}" if len(monitor.ports) > 1 else "The reader"


def _format_positions(positions: Sequence[Sequence[float]]) -> str:
    listed = ", ".join(f"({x:.1f}, {y:.1f})" for x, y, *_ in positions[:MAX_LISTED_POSITIONS])
    omitted_count = len(positions) - MAX_LISTED_POSITIONS
    return f"{listed} and {omitted_count} more positions" if omitted_count > 0 else listed
