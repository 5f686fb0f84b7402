"""Runs a `Pilot` in a simulated store, through the same interface as on a real robot."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.messages import Command, Read
from roundsman.inventory.navigation.pilot import Pilot
from roundsman.inventory.robot import MIN_PASSAGE_CLEARANCE
from roundsman.inventory.sim.config import RandomStream, ScenarioConfig
from roundsman.inventory.sim.depth_camera import DepthCamera
from roundsman.inventory.sim.faults import FaultInjector
from roundsman.inventory.sim.shapes import is_colliding
from roundsman.inventory.sim.stores.factory import build_store
from roundsman.inventory.sim.stores.fault_obstacles import add_fault_obstacles
from roundsman.inventory.sim.stores.store import Store
from roundsman.inventory.sim.world import create_world, get_true_pose

MAX_DOCKING_ERROR = 0.3  # m in x and y, and rad in yaw
MAX_DOCKING_ATTEMPTS = 50


class EpisodeStep(NamedTuple):
    """The inputs and outputs of one `Pilot.step` call."""

    t: float  # s
    pose: Pose2D  # the pilot's estimate
    reads: list[Read]
    requested_velocity: tuple[float, float]  # m/s and rad/s, before the collision monitor
    command: Command


class Episode:
    """One simulated run in the store of `seed`, with the scenario's faults.

    If `dock_pose` is given and a pose near it is free, the robot starts there.
    """

    def __init__(self, scenario: ScenarioConfig, seed: int, dock_pose: Pose2D | None = None) -> None:
        store = build_store(scenario, seed)
        if dock_pose is not None:
            start_pose = _sample_docked_pose(store, dock_pose, scenario.robot.radius, seed)
            store = store._replace(start_pose=start_pose)
        self.store, dark_fixture_centers = add_fault_obstacles(store, scenario, seed)
        self.world = create_world(scenario, self.store, seed)
        self._fault_injector = FaultInjector(scenario, self.world, dark_fixture_centers, seed)
        # Without overhangs, the camera would only repeat the lidar.
        has_camera = scenario.depth_camera.enabled and self.store.shapes.has_overhangs
        self._depth_camera = DepthCamera(scenario.depth_camera, seed) if has_camera else None
        self._state = self.world.state[0]
        self._is_readable = self.store.is_tag_readable
        self._readable_count = int(self._is_readable.sum())
        self._epcs = self.store.generate_epcs()
        self._ports = scenario.robot.ports

    @property
    def elapsed_time(self) -> float:
        """Simulated time in seconds."""
        return round(float(self._state["t"]), 3)

    @property
    def tags_read(self) -> int:
        return int(self._state["tags_read"])

    @property
    def tags_total(self) -> int:
        return len(self.store.tags)

    @property
    def tags_readable(self) -> int:
        """The number of tags that this robot can read. It may read some of the others by chance."""
        return self._readable_count

    @property
    def readable_tags_read(self) -> int:
        return int(np.isfinite(self.world.first_read_times[self._is_readable]).sum())

    @property
    def read_fraction(self) -> float:
        """The fraction of the readable tags that has been read."""
        return self.readable_tags_read / self.tags_readable

    @property
    def collisions(self) -> int:
        return int(self._state["collisions"])

    @property
    def t99(self) -> float | None:
        """The time in seconds at which 99% of the readable tags had been read, or None before then."""
        required_count = math.ceil(0.99 * self.tags_readable)
        if self.tags_read < required_count:
            return None
        t99 = float(np.sort(self.world.first_read_times[self._is_readable])[required_count - 1])
        return None if math.isnan(t99) else round(t99, 1)

    def get_reads(self) -> list[Read]:
        """Return the tag reads of the last step."""
        read_count = self._state["read_count"]
        if read_count == 0:
            return []
        sources = self.world.read_sources[:read_count].tolist()
        rssi_values = self.world.read_rssi[:read_count].round(1).tolist()
        return [
            Read(self._epcs[tag], rssi, self._ports[antenna])
            for (tag, antenna), rssi in zip(sources, rssi_values, strict=True)
        ]

    def get_obstacles(self) -> FloatArray | None:
        """Return the depth camera's points, shape (n, 2) in the robot's frame, or None without a camera."""
        if self._depth_camera is None:
            return None
        return self._depth_camera.measure_points(self.world.shapes, get_true_pose(self.world))

    def run(self, pilot: Pilot, rate: float, time_limit: float) -> Iterator[EpisodeStep]:
        """Step `pilot` at `rate` Hz until it is done or `elapsed_time` reaches `time_limit`."""
        while True:
            t = self.elapsed_time
            reads = self.get_reads()
            command = pilot.step(
                t,
                self._fault_injector.get_pose(),
                self._fault_injector.get_scan(),
                reads,
                self.get_obstacles(),
            )
            yield EpisodeStep(t, pilot.pose, reads, pilot.requested_velocity, command)
            if command.done or t >= time_limit:
                return
            self._fault_injector.apply_command(command.linear, command.angular, 1 / rate)


def _sample_docked_pose(store: Store, dock_pose: Pose2D, robot_radius: float, seed: int) -> Pose2D:
    """Return a collision-free pose near `dock_pose`, or the store's start pose if none is found."""
    rng = np.random.default_rng([seed, RandomStream.DOCKING])
    errors = rng.uniform(-MAX_DOCKING_ERROR, MAX_DOCKING_ERROR, (MAX_DOCKING_ATTEMPTS, 3))
    for x, y, yaw in (errors + dock_pose).tolist():
        if not is_colliding(store.shapes, x, y, robot_radius + MIN_PASSAGE_CLEARANCE):
            return x, y, yaw
    return store.start_pose
