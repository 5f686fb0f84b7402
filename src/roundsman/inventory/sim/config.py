"""The configuration of a simulated store and robot. The field names are the keys of a settings file."""

import math
from dataclasses import replace
from enum import IntEnum
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from roundsman.inventory.rfid.antenna import DIRECTIONAL_BEAMWIDTH
from roundsman.inventory.robot import MAX_READ_RANGE, MIN_READ_RANGE, Robot
from roundsman.storage.config_loader import ConfigModel

PAPER_STORES = ("paper-simple", "paper-complex", "paper-varied")
PROCEDURAL_STORES = ("retail", "warehouse", "office")
PAPER_DEFAULTS: dict[str, dict[str, Any]] = {
    "robot": {"max_speed": 1.0, "max_turn": 1.5, "read_range": 2.0},
    "reader": {"model": "planar"},
    "pose_noise": {"distance_drift": 0.0, "heading_drift": 0.0},
}
PAPER_TIME_LIMIT = 600.0  # s
DEFAULT_TIME_LIMIT = 3600.0  # s
FIRST_TRAINING_SEED = 2**32
"""Training uses only store seeds from this one up, so the stores of smaller seeds are held out."""


class RandomStream(IntEnum):
    """Independent random streams of an episode. Each is seeded with `[seed, stream]`."""

    WORLD = 1
    MAP_ORIGIN = 2
    PEDESTRIANS = 3
    DOCKING = 4
    FAULT_OBSTACLES = 5
    ODOMETRY = 20
    DEPTH_CAMERA = 30


class StoreConfig(ConfigModel):
    """The `[store]` table."""

    name: str = "retail"  # one of PAPER_STORES or PROCEDURAL_STORES, or the path of a ROS map
    racks: int = Field(default=2, ge=1, le=1000)  # in a paper store
    see_through: bool = False  # whether the obstacles of paper-complex are transparent to the lidar
    area: float | None = Field(default=None, ge=60, le=20_000)  # m², of a procedural store; None for random
    swap_free_and_unknown: bool = False  # in a ROS map
    people: int = Field(default=0, ge=0, le=200)
    rearranged: bool = False  # whether to perturb the store, as between two runs
    # The remaining keys do not apply to the paper's stores.
    changed_tags: float = Field(default=0.0, ge=0, le=1)  # fraction sold, moved or new, as between two runs
    stocked_fraction: float = Field(default=1.0, gt=0, le=1)  # of the usual stock, in patches
    tag_density: float = Field(default=1.0, gt=0, le=20)  # a factor on the usual number of tags per meter
    clutter: float = Field(default=0.0, ge=0, le=50)  # small obstacles per 100 m² of a procedural store
    overhangs: bool = True  # whether a shop has table tops and clothes above the scan plane
    dead_tags: float = Field(default=0.003, ge=0, le=0.5)  # fraction that never answers


class LidarConfig(ConfigModel):
    """The `[lidar]` table."""

    beams: int = Field(default=360, ge=1, le=20_000)
    field_of_view: float = Field(default=math.tau, gt=0, le=6.29)  # rad
    range: float = Field(default=15.0, ge=1, le=200)  # m
    noise: float = Field(default=0.01, ge=0, le=0.5)  # standard deviation, m
    dropout: float = Field(default=0.002, ge=0, le=1)  # probability per beam
    x: float = Field(default=0.0, ge=-1.5, le=1.5)  # m, in the robot frame
    y: float = Field(default=0.0, ge=-1.5, le=1.5)


class DepthCameraConfig(ConfigModel):
    """The `[depth_camera]` table."""

    enabled: bool = True
    columns: int = Field(default=96, ge=1, le=2000)
    field_of_view: float = Field(default=1.52, gt=0, le=6.29)  # rad
    min_range: float = Field(default=0.3, ge=0, le=2)  # m
    range: float = Field(default=3.0, ge=1, le=20)  # m
    noise: float = Field(default=0.01, ge=0, le=0.5)  # standard deviation, m


class Outage(ConfigModel):
    """An interval of simulated time, in seconds, during which a device fails."""

    start: float = Field(ge=0)
    duration: float = Field(default=1e6, gt=0)

    def is_active(self, t: float) -> bool:
        return self.start <= t < self.start + self.duration


class ReaderOutage(Outage):
    """An outage of one antenna port, or of all ports if `port` is None."""

    port: int | None = Field(default=None, ge=1, le=255)


class FaultConfig(ConfigModel):
    """The `[faults]` table. `Episode` injects these faults; the Gymnasium environments do not."""

    missing_return: Literal["inf", "nan", "zero", "range_max"] | None = None  # range of a beam with no return
    dark_fixtures: int = Field(default=0, ge=0, le=50)  # obstacles that absorb lidar beams
    glass_length: float = Field(default=0.0, ge=0, le=20)  # m, of a pane that is transparent to the lidar
    wheel_slip: bool = False  # whether odometry advances during a collision
    door_width: float = Field(default=0.0, ge=0, le=20)  # m, of an open door in an outer wall
    exterior_posts: int = Field(default=0, ge=0, le=2000)  # outside that door
    scan_outages: tuple[Outage, ...] = ()
    base_outages: tuple[Outage, ...] = ()
    reader_outages: tuple[ReaderOutage, ...] = ()


class PoseNoiseConfig(ConfigModel):
    """The `[pose_noise]` table. `Episode` adds the drift; the Gymnasium environments do not."""

    position: float = Field(default=0.015, ge=0, le=0.5)  # m; the standard deviation of a bounded error
    heading: float = Field(default=0.004, ge=0, le=0.5)  # rad
    distance_drift: float = Field(default=0.02, ge=0, le=0.5)  # m per m driven
    heading_drift: float = Field(default=0.0175, ge=0, le=0.5)  # rad per m driven
    loop_closure: float = Field(default=0.0, ge=0, le=20)  # m of drift at which it is removed; 0 for never

    @property
    def has_drift(self) -> bool:
        return self.distance_drift > 0 or self.heading_drift > 0


class ReaderConfig(ConfigModel):
    """The `[reader]` table."""

    rate: float = Field(default=150.0, ge=1, le=2000)  # maximum reads per second
    model: Literal["multipath", "planar"] = "multipath"
    path_loss: float = Field(default=20.0, ge=10, le=40)  # dB of incident power per decade of distance
    fading: float = Field(default=3.0, ge=0, le=8)  # dB; the standard deviation in space, with "multipath"
    session: int = Field(default=0, ge=0, le=3)  # of Gen2
    report_once: bool = False
    range_factor: float = Field(default=1.0, ge=0.1, le=10)  # true read range over `robot.read_range`
    panels: tuple[float, ...] = Field(default=(), max_length=8, exclude=True)  # directional antennas' yaws


class RewardSettings(ConfigModel):
    """The `[reward]` table. The defaults are those of the SRRL paper."""

    tag: float = 0.01  # per newly read tag
    collision: float = -0.1
    step: float = -0.0001
    success: float = 1.0  # once, on the step that completes the task
    max_tag_total: float | None = Field(default=None, gt=0)  # in a larger store, each tag is worth less


class ScenarioConfig(ConfigModel):
    """The tables of a settings file that describe a simulation."""

    store: StoreConfig = StoreConfig()
    robot: Robot = Robot()
    lidar: LidarConfig = LidarConfig()
    depth_camera: DepthCameraConfig = DepthCameraConfig()
    pose_noise: PoseNoiseConfig = PoseNoiseConfig()
    reader: ReaderConfig = ReaderConfig()
    faults: FaultConfig = FaultConfig()
    reward: RewardSettings = RewardSettings()

    @model_validator(mode="before")
    @classmethod
    def _apply_paper_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        store = values.get("store", {})
        store_name = store.get("name") if isinstance(store, dict) else getattr(store, "name", None)
        if store_name not in PAPER_STORES:
            return values
        return values | {
            table: defaults | values.get(table, {})
            for table, defaults in PAPER_DEFAULTS.items()
            if isinstance(values.get(table, {}), dict)
        }

    @model_validator(mode="before")
    @classmethod
    def _expand_panels_to_antennas(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Use `reader.panels` as `robot.antennas`, unless those are configured."""
        reader = values.get("reader")
        robot = values.get("robot", {})
        panel_yaws = reader.get("panels") if isinstance(reader, dict) else None
        if panel_yaws and isinstance(panel_yaws, list | tuple) and isinstance(robot, dict):
            antennas = [{"yaw": yaw, "beamwidth": DIRECTIONAL_BEAMWIDTH} for yaw in panel_yaws]
            return values | {"robot": robot | {"antennas": robot.get("antennas") or antennas}}
        return values

    def without_overhangs(self) -> Self:
        """Return the scenario for a driver that has only the lidar."""
        return self.model_copy(update={"store": self.store.model_copy(update={"overhangs": False})})

    @property
    def true_robot(self) -> Robot:
        """The simulated robot: `robot` with its read range scaled by `reader.range_factor`."""
        true_range = self.robot.read_range * self.reader.range_factor
        return replace(self.robot, read_range=min(max(true_range, MIN_READ_RANGE), MAX_READ_RANGE))

    @property
    def is_paper_store(self) -> bool:
        return self.store.name in PAPER_STORES

    @property
    def time_limit(self) -> float:
        """The maximum duration in seconds of an episode that has no planner to end it."""
        return PAPER_TIME_LIMIT if self.is_paper_store else DEFAULT_TIME_LIMIT
