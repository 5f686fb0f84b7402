"""The states of the pilot and of the base, and the reasons for which a count stops."""

from enum import Enum, StrEnum, auto

from roundsman import errors


class PilotState(StrEnum):
    LOCALIZING = auto()  # matching the first scans to a prior map
    COVERING = auto()
    CHECKING_READER = auto()  # returning to tags that answered, because a port is silent
    WAITING_FOR_READER = auto()
    REENTERING = auto()  # returning into the store after leaving it
    RETURNING = auto()  # driving to the start, with the count unfinished
    PARKED = auto()
    STOPPING = auto()  # braking, or returning to the start
    DONE = auto()


class Motion(Enum):
    """How the robot responded to the recent commands."""

    UNDETERMINED = auto()  # too little motion was commanded
    TRANSLATING = auto()
    ROTATING = auto()
    STALLED = auto()


class StopReason(StrEnum):
    """The `stop_reason` of a run summary, and the `reason` of the pilot's last command."""

    COMPLETE = "complete"
    BLIND = "blind"
    STUCK = "stuck"
    WRONG_PRIOR = "wrong_prior"
    WRONG_FRAME = "wrong_frame"
    LOST = "lost"
    TIME_LIMIT = "time_limit"
    INTERRUPTED = errors.INTERRUPTED
    FAULT = "fault"
    READER_FAULT = "reader_fault"
    BASE_FAULT = "base_fault"
    LOW_BATTERY = "low_battery"
    END_OF_BAG = "end_of_bag"


_EXPLANATIONS = {
    StopReason.COMPLETE: "The robot covered every surface and opening that it could reach.",
    StopReason.BLIND: "The lidar had no returns along a wide opening, so the robot did not drive there.",
    StopReason.STUCK: "The robot is trapped: no passage is wide enough.",
    StopReason.WRONG_PRIOR: "The first scans do not match the prior map near the start pose.",
    StopReason.WRONG_FRAME: "The robot's pose does not match the map of the run that it was to resume.",
    StopReason.LOST: "The pose jumped too far for the keep-out zones to be enforced.",
    StopReason.TIME_LIMIT: "The time limit was reached before the count was finished.",
    StopReason.INTERRUPTED: "The count was interrupted before it was finished.",
    StopReason.FAULT: "A fault lasted longer than the robot is set to wait.",
    StopReason.READER_FAULT: "The reader, or one of its antennas, stopped reporting tags.",
    StopReason.BASE_FAULT: "The robot's base did not move as it was commanded.",
    StopReason.LOW_BATTERY: "The battery ran low, and was not charged in time.",
    StopReason.END_OF_BAG: "The recording ended.",
}


def explain_stop(stop_reason: StopReason, fault: str = "") -> str:
    """Return a sentence for the user. `fault` is the condition that was holding the robot still, if any."""
    explanation = _EXPLANATIONS[stop_reason]
    return f"{explanation} The robot was standing still because {fault}." if fault else explanation
