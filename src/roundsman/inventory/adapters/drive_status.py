"""What a drive shows of itself while it runs. Positions are in the frame of the pilot's maps."""

from typing import NamedTuple, Protocol

from pydantic import BaseModel, Field

from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.map_io import RosMap

PAUSED_STATE = "paused"
CHARGING_STATE = "charging"


class CheckResult(BaseModel, frozen=True):
    """`message` describes the component or its fault. The aliases are the keys of the `--json` output."""

    component: str = Field(serialization_alias="part")
    is_ready: bool = Field(serialization_alias="ok")
    message: str = Field(serialization_alias="says")


class MapView(NamedTuple):
    """`coverage` has the geometry of `occupancy`. Its cells are 100 if covered, else 0, or -1 if not free."""

    occupancy: RosMap
    coverage: RosMap
    tag_positions: FloatArray  # (n, 2); coarse
    passed_length: float  # m of surface that the antennas have passed
    expected_length: float  # m that they will pass, estimated from the known surfaces and the frontiers


class DriveStatus(NamedTuple):
    """An immutable snapshot, which another thread may read. Times are in seconds."""

    state: str  # a `PilotState`, `PAUSED_STATE` or `CHARGING_STATE`
    fault: str  # the condition that holds the robot still, or empty
    stop_reason: str  # empty until the run has ended
    run_time: float
    time_to_limit: float
    time_left: float | None  # a rough estimate
    tag_count: int
    battery_charge: float | None
    checks: list[CheckResult]
    stamp: float  # of the latest scan; NaN before the first
    pose: Pose2D
    pose_correction: Pose2D
    path: FloatArray  # (n, 2)
    map_view: MapView | None  # the same object until the next is built


class StatusObserver(Protocol):
    def publish_status(self, status: DriveStatus) -> None:
        """Called from the control loop, so it must not block."""
