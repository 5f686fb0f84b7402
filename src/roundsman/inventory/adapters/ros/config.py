"""The tables of robot.toml that describe the hardware. docs/robot.md explains each key."""

from collections.abc import Callable
from typing import Self

from pydantic import Field, model_validator

from roundsman.inventory.adapters.reader_config import ReaderConfig, Topic
from roundsman.inventory.robot import Robot
from roundsman.storage.config_loader import ConfigModel

MAX_STAMP_OFFSET = 0.3  # s
ROS_TOPIC_KEYS = ("scan", "odometry", "command", "map", "tf", "tf_static", "keep_out_mask")


class RosConfig(ConfigModel):
    """The `[ros]` table: topics and frames. As in tf2, the transforms are outside the node's namespace."""

    scan: Topic = "scan"
    odometry: Topic = "odom"
    command: Topic = "cmd_vel"
    stamped: bool | None = None
    map: Topic = "~/map"
    tf: Topic = "/tf"
    tf_static: Topic = "/tf_static"
    keep_out_mask: Topic | None = None
    frame: str | None = None
    base_frame: str | None = None


class LidarGeometryConfig(ConfigModel):
    """`mount` (x, y, yaw on the base) and `upside_down` override the transform tree.

    `stamp_offset` and `reversed` are estimated unless they are set.
    """

    mount: tuple[float, float, float] | None = None
    upside_down: bool = False
    stamp_offset: float | None = Field(default=None, ge=-MAX_STAMP_OFFSET, le=MAX_STAMP_OFFSET)  # s
    reversed: bool | None = None


class MappingLidarConfig(LidarGeometryConfig):
    """The `[lidar]` table: the lidar on `ros.scan`, which localizes the robot."""

    zero_is_clear: bool = False


class ExtraLidarConfig(LidarGeometryConfig):
    topic: Topic


class PointCloudConfig(ConfigModel):
    """Distances are in meters, and heights are above the floor."""

    topic: Topic
    min_height: float = Field(default=0.05, ge=0, le=5)
    max_height: float = Field(default=2.0, gt=0, le=10)
    max_range: float = Field(default=3.0, ge=0.5, le=20)
    min_points: int = Field(default=1, ge=1, le=1000)  # in a cell, for it to be an obstacle
    timeout: float = Field(default=0.5, ge=0.05, le=2)  # s

    @model_validator(mode="after")
    def _check_height_band(self) -> Self:
        if self.min_height >= self.max_height:
            raise ValueError("min_height must be below max_height")
        return self


class SwitchConfig(ConfigModel):
    """A topic whose boolean `field` is true while the switch is pressed, or false with `inverted`."""

    topic: Topic
    field: str = Field(default="data", pattern=r"^[a-z]\w*$")
    inverted: bool = False
    timeout: float | None = Field(default=None, ge=0.05, le=60)  # s without a message


class BumperConfig(SwitchConfig):
    bearing: float | None = Field(default=None, ge=-6.29, le=6.29)  # rad; None is the direction of travel


class SensorsConfig(ConfigModel):
    """The `[sensors]` table: what protects the robot, besides the mapping lidar."""

    lidars: tuple[ExtraLidarConfig, ...] = Field(default=(), max_length=8)
    point_clouds: tuple[PointCloudConfig, ...] = Field(default=(), max_length=8)
    bumpers: tuple[BumperConfig, ...] = Field(default=(), max_length=16)
    emergency_stops: tuple[SwitchConfig, ...] = Field(default=(), max_length=16)


class BatteryConfig(ConfigModel):
    """The `[battery]` table. Charges are fractions of the capacity."""

    topic: Topic | None = None
    reserve: float = Field(default=0.15, ge=0, le=1)
    resume_charge: float = Field(default=0.9, gt=0, le=1)
    resume_on_charger: bool = False
    charge_timeout: float = Field(default=21_600.0, ge=0, le=604_800)  # s

    @model_validator(mode="after")
    def _check_charge_order(self) -> Self:
        if self.resume_charge <= self.reserve:
            raise ValueError("resume_charge must be above reserve")
        return self


class HardwareConfig(ConfigModel):
    robot: Robot
    ros: RosConfig = RosConfig()
    lidar: MappingLidarConfig = MappingLidarConfig()
    sensors: SensorsConfig = SensorsConfig()
    battery: BatteryConfig = BatteryConfig()
    reader: ReaderConfig = ReaderConfig()

    @property
    def configured_ports(self) -> list[int]:
        """The ports of the listed antennas. With none listed, every connected port is used."""
        return self.robot.ports if self.robot.antennas else []

    @model_validator(mode="after")
    def _check_each_reader_has_an_antenna(self) -> Self:
        for assignment in self.reader.assignments:
            if self.configured_ports and not assignment.get_reader_ports(self.configured_ports):
                raise ValueError(
                    f"no antenna under [robot] has a port of the reader {assignment.link.source}, "
                    f"whose first is port {assignment.port_offset + 1}"
                )
        return self

    def resolve_topics(self, resolve_name: Callable[[str], str]) -> Self:
        """Return a copy in which `resolve_name` has replaced every topic name."""

        def resolve_keys[Table: ConfigModel](table: Table, *keys: str) -> Table:
            names = {key: getattr(table, key) for key in keys}
            return table.model_copy(update={key: resolve_name(name) for key, name in names.items() if name})

        reader, *additional_readers = (
            resolve_keys(link, "source") if link.is_topic else link
            for link in (self.reader, *self.reader.additional)
        )
        sensors = {key: tuple(resolve_keys(row, "topic") for row in rows) for key, rows in self.sensors}
        tables = {
            "ros": resolve_keys(self.ros, *ROS_TOPIC_KEYS),
            "sensors": self.sensors.model_copy(update=sensors),
            "battery": resolve_keys(self.battery, "topic"),
            "reader": reader.model_copy(update={"additional": tuple(additional_readers)}),
        }
        return self.model_copy(update=tables)
