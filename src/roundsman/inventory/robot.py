"""The robot model: a round or polygonal differential drive with RFID antennas."""

import math
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import ConfigDict, Field
from pydantic.dataclasses import dataclass

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.footprint import Footprint, create_disk_footprint, create_polygon_footprint

MIN_READ_RANGE = 0.3  # meters
MAX_READ_RANGE = 15.0  # meters
MIN_RADIUS = 0.05  # meters
MAX_RADIUS = 1.5  # meters

REACTION_TIME = 0.35
"""Maximum seconds from an event to the motors' response: one step at 5 Hz, plus sensor and motor latency."""

MIN_PASSAGE_CLEARANCE = 0.15
"""Clearance in meters on each side of the robot in the narrowest passage that the Pilot must traverse."""

_STRICT_VALIDATION = ConfigDict(extra="forbid", allow_inf_nan=False)

type Height = Annotated[float, Field(ge=0, le=12)]


class KinematicLimits(NamedTuple):
    """The robot's shape and its velocity and acceleration limits, in a form that kernels accept."""

    radius: float  # m; of the disk that paths are planned for, which is `Robot.half_width`
    max_speed: float  # m/s
    max_turn: float  # rad/s
    max_accel: float  # m/s^2
    max_turn_accel: float  # rad/s^2
    footprint: Footprint


@dataclass(frozen=True, config=_STRICT_VALIDATION)
class Antenna:
    """An antenna's mounting pose in the robot's frame, in meters and radians.

    `beamwidth` is the half-power beamwidth from the data sheet; 0 means omnidirectional. `port` is the
    reader's port number, by default the antenna's 1-based index in `Robot.antennas`. If `frame` names a ROS
    frame, its transform replaces `x`, `y`, `z`, `yaw` and `pitch`. `z` is the height above the floor, and a
    positive `pitch` points down, as in ROS.
    """

    x: float = Field(default=0.0, ge=-1.5, le=1.5)
    y: float = Field(default=0.0, ge=-1.5, le=1.5)
    yaw: float = Field(default=0.0, ge=-6.29, le=6.29)
    beamwidth: float = Field(default=0.0, ge=0, le=3.15)
    port: int | None = Field(default=None, ge=1, le=255)
    frame: str | None = None
    z: float = Field(default=1.2, ge=0, le=6)
    pitch: float = Field(default=0.0, ge=-1.58, le=1.58)


@dataclass(frozen=True, config=_STRICT_VALIDATION)
class Robot:
    """The robot's size, kinematic limits and RFID hardware, in meters, seconds and radians.

    `read_range` is the distance on an antenna's axis at which a typical tag in line of sight is read within
    one second with probability 0.5. Empty `antennas` means one omnidirectional antenna at the center.

    `footprint` is the outline of a robot that is not round: (x, y) corners about the turning point, with x
    forward. It sets `radius` to that of the circumscribed circle.
    `shelf_heights` are those of the lowest and the highest stock.
    """

    radius: float = Field(default=0.25, ge=MIN_RADIUS, le=MAX_RADIUS)
    max_speed: float = Field(default=0.5, gt=0, le=5)
    max_turn: float = Field(default=1.5, gt=0, le=20)
    max_accel: float = Field(default=1.0, gt=0)
    max_turn_accel: float = Field(default=4.0, gt=0)
    read_range: float = Field(default=3.0, ge=MIN_READ_RANGE, le=MAX_READ_RANGE)
    antennas: tuple[Antenna, ...] = Field(default=(), max_length=8)
    footprint: tuple[tuple[float, float], ...] | None = Field(default=None, min_length=3, max_length=64)
    shelf_heights: tuple[Height, Height] = (0.2, 2.4)

    def __post_init__(self) -> None:
        if len(set(self.ports)) < len(self.ports):
            raise ValueError(f"Two antennas share one port (ports={self.ports}). Give each a distinct port")
        if self.footprint:
            outline = create_polygon_footprint(self.footprint)
            if outline.inscribed_radius < MIN_RADIUS or outline.circumscribed_radius > MAX_RADIUS:
                raise ValueError(
                    f"footprint must surround the turning point (0, 0) at a distance of {MIN_RADIUS} to "
                    f"{MAX_RADIUS} m. Give its corners in meters from the middle of the drive axle"
                )
            object.__setattr__(self, "radius", outline.circumscribed_radius)

    @property
    def half_width(self) -> float:
        """The largest sideways distance from the turning point, which decides the passages that fit."""
        return max(abs(y) for _, y in self.footprint) if self.footprint else self.radius

    @property
    def ports(self) -> list[int]:
        """The reader's port number for each antenna."""
        return [antenna.port or number for number, antenna in enumerate(self._effective_antennas, start=1)]

    @property
    def antenna_mounts(self) -> FloatArray:
        """A new array of shape (antenna count, 4), with the columns x, y, yaw and beamwidth."""
        rows = [
            (antenna.x, antenna.y, antenna.yaw, antenna.beamwidth) for antenna in self._effective_antennas
        ]
        return np.array(rows, np.float64)

    @property
    def antenna_elevations(self) -> FloatArray:
        """A new array of shape (antenna count, 2), with the columns z and pitch."""
        return np.array([(antenna.z, antenna.pitch) for antenna in self._effective_antennas], np.float64)

    @property
    def limits(self) -> KinematicLimits:
        outline = (
            create_polygon_footprint(self.footprint) if self.footprint else create_disk_footprint(self.radius)
        )
        return KinematicLimits(
            self.half_width, self.max_speed, self.max_turn, self.max_accel, self.max_turn_accel, outline
        )

    @property
    def _effective_antennas(self) -> tuple[Antenna, ...]:
        return self.antennas or (Antenna(),)


@inline_kernel
def limit_change(value: float, target: float, max_change: float) -> float:
    """Return `value` moved toward `target` by at most `max_change`."""
    return min(max(target, value - max_change), value + max_change)


def compute_full_turn_time(limits: KinematicLimits) -> float:
    """Return the seconds that a full turn in place takes, from rest to rest."""
    return math.tau / limits.max_turn + limits.max_turn / limits.max_turn_accel
