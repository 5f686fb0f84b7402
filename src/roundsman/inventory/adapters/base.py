"""The interfaces through which the control loop uses a robot and its RFID reader.

Deadlines and arrival times are on the `time.monotonic` clock; stamps are on the robot's clock.
"""

import math
from collections.abc import Sequence
from enum import StrEnum, auto
from typing import ClassVar, NamedTuple, Protocol

from roundsman.core.typing import FloatArray
from roundsman.errors import RoundsmanError
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.localization.frame_anchors import FrameAnchors
from roundsman.inventory.messages import Read, Scan
from roundsman.inventory.status import StopReason


class DeviceUnavailableError(RoundsmanError):
    """A fault that may clear. The message is a clause that can follow "because".

    `stop_reason` ends the run if the fault lasts for the fault timeout.
    """

    stop_reason: ClassVar[StopReason] = StopReason.FAULT


class SensorUnavailableError(DeviceUnavailableError):
    """A scan, the odometry or a transform is missing, stale or invalid."""


class ReaderUnavailableError(DeviceUnavailableError):
    """The RFID reader is lost, or its messages are invalid."""

    stop_reason = StopReason.READER_FAULT


class BaseUnavailableError(DeviceUnavailableError):
    """Velocity commands do not reach the base."""

    stop_reason = StopReason.BASE_FAULT


class SensorReading(NamedTuple):
    """A scan, and the robot's pose in the run frame at `stamp`, the middle of the scan's sweep."""

    stamp: float
    pose: Pose2D
    scan: Scan
    received_at: float
    obstacles: FloatArray | None = None  # (n, 2) points of the point clouds, in the robot's frame
    extra_scans: Sequence[Scan] = ()  # of the other lidars


class BatteryReading(NamedTuple):
    charge: float  # fraction of the capacity
    is_discharging: bool  # False if the robot is on a charger, or does not report whether it is


class OperatorRequest(StrEnum):
    """Each value is the name of a service."""

    PAUSE = auto()
    RESUME = auto()
    STOP = auto()


class RobotInterface(Protocol):
    """A mobile base with a lidar and odometry."""

    def poll(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for a message, and process all that have arrived."""

    def check_sensors(self) -> float:
        """Return the time at which the sensor data becomes stale, or raise `SensorUnavailableError`."""

    def check_base(self) -> None:
        """Raise `BaseUnavailableError` while the base cannot execute commands, or must not move."""

    def find_base_failure(self) -> str | None:
        """Describe the failure that permanently prevents commands from reaching the base, if any."""

    def take_reading(self) -> SensorReading | None:
        """Return the latest scan once, and then None. Raise `SensorUnavailableError` if it is unusable."""

    def is_scan_timing_known(self) -> bool:
        """Return False while the robot must turn for the timing of a lidar to be estimated."""

    def send_velocity(self, velocity: tuple[float, float] | None, deadline: float) -> None:
        """Drive at `velocity` (m/s, rad/s), and stop at `deadline`. None keeps the previous velocity."""

    def release_base(self) -> None:
        """Stop the robot, and then publish no command until `send_velocity`, so that others can drive it."""

    def take_contacts(self) -> list[float | None]:
        """Return the bearing of each bumper pressed since the previous call, or None if it has none."""

    def get_battery(self) -> BatteryReading | None:
        """Return None if the charge is unknown."""

    def get_frame_anchors(self) -> FrameAnchors:
        """Return what a resumed run needs to recover the run frame."""


class TagReader(Protocol):
    """A source of RFID tag reads."""

    @property
    def pending_read_count(self) -> int:
        """The number of reads that `take_reads` would return."""

    @property
    def rejected_count(self) -> int:
        """The number of reads that could not be parsed."""

    def check_liveness(self) -> float:
        """Return the time from which the reader counts as lost, or raise `ReaderUnavailableError`."""

    def take_reads(self) -> list[Read]:
        """Return the reads that have arrived since the previous call."""

    def close(self) -> None: ...


class NullTagReader:
    """The `TagReader` of a run whose reads are exported by the reader's own software."""

    pending_read_count = 0
    rejected_count = 0

    def check_liveness(self) -> float:
        return math.inf

    def take_reads(self) -> list[Read]:
        return []

    def close(self) -> None:
        pass
