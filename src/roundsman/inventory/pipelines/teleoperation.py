"""A simulated episode that a person drives, recorded as a demonstration."""

import secrets
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.mapping.mapper import Mapper
from roundsman.inventory.messages import Read
from roundsman.inventory.recording.demonstrations import (
    DEMONSTRATION_SUFFIX,
    Demonstration,
    DemonstrationMetadata,
    save_demonstration,
)
from roundsman.inventory.sim.config import FIRST_TRAINING_SEED, ScenarioConfig
from roundsman.inventory.sim.episode import Episode
from roundsman.inventory.sim.world import get_reported_pose, step_world


class TeleoperationConfig(NamedTuple):
    dt: float = 0.02  # s per step
    steps_per_scan: int = 5
    map_resolution: float = 0.2  # m per cell of the maps that are displayed


class _ScanRecord(NamedTuple):
    t: float
    pose: tuple[float, float, float]
    ranges: FloatArray


class TeleoperationSession:
    """An episode in a randomly seeded store, without a collision monitor.

    The clock starts with the first nonzero command. `name` and `view` are stored in the demonstration.
    """

    def __init__(
        self,
        scenario: ScenarioConfig,
        name: str,
        view: str,
        config: TeleoperationConfig = TeleoperationConfig(),
    ) -> None:
        self.scenario = scenario
        self.config = config
        self.seed = FIRST_TRAINING_SEED + secrets.randbelow(FIRST_TRAINING_SEED)
        self.episode = Episode(scenario.without_overhangs(), self.seed)
        self.mapper = Mapper(scenario.robot, config.map_resolution)
        self._name = name
        self._view = view
        self._scans: list[_ScanRecord] = []
        self._commands: list[tuple[float, float]] = []  # m/s and rad/s, for each step
        self._reads: list[tuple[int, Read]] = []  # each with the index of the next scan
        self._record_scan()

    @property
    def has_started(self) -> bool:
        return bool(self._commands)

    @property
    def is_done(self) -> bool:
        """Whether every tag is read or the time limit is reached."""
        episode = self.episode
        return episode.read_fraction == 1 or episode.elapsed_time >= self.scenario.time_limit

    def step(self, forward: float, turn: float) -> None:
        """Advance by `config.dt`. Both arguments are fractions of the robot's limits, from -1 to 1."""
        if not self.has_started and forward == 0 and turn == 0:
            return
        linear_velocity = forward * self.scenario.robot.max_speed
        angular_velocity = turn * self.scenario.robot.max_turn
        self._commands.append((linear_velocity, angular_velocity))
        step_world(self.episode.world, linear_velocity, angular_velocity, self.config.dt)
        self._reads += [(len(self._scans), read) for read in self.episode.get_reads()]
        if len(self._commands) % self.config.steps_per_scan == 0:
            self._record_scan()

    def save(self, directory: Path) -> None:
        """Write the demonstration into `directory`, in a file named after the seed."""
        directory.mkdir(parents=True, exist_ok=True)
        save_demonstration(directory / f"{self.seed}{DEMONSTRATION_SUFFIX}", self._build_demonstration())

    def _record_scan(self) -> None:
        pose = get_reported_pose(self.episode.world)
        scan = self.episode.world.lidar.scan
        self._scans.append(_ScanRecord(self.episode.elapsed_time, pose, scan.ranges.astype(np.float32)))
        self.mapper.update(pose, scan)

    def _build_demonstration(self) -> Demonstration:
        metadata = DemonstrationMetadata(
            name=self._name,
            view=self._view,
            store=Path(self.scenario.store.name).name,
            seed=self.seed,
            robot=self.scenario.robot,
            lidar=self.episode.world.lidar.scan[1:],
            tags_total=self.episode.tags_total,
            collisions=self.episode.collisions,
        )
        read_epcs = np.array([read.epc for _, read in self._reads], str)
        epcs, epc_indices = np.unique(read_epcs, return_inverse=True)
        read_rows = [
            (scan_index, epc_index, read.rssi, read.antenna)
            for (scan_index, read), epc_index in zip(self._reads, epc_indices, strict=True)
        ]
        return Demonstration(
            metadata=metadata,
            t=np.array([scan.t for scan in self._scans]),
            poses=np.array([scan.pose for scan in self._scans]),
            ranges=np.array([scan.ranges for scan in self._scans]),
            commands=self._compute_mean_commands(),
            reads=np.reshape(read_rows, (-1, 4)),
            epcs=epcs,
        )

    def _compute_mean_commands(self) -> FloatArray:
        """Return the (scan count, 2) mean command from each scan to the next; zero if no step followed."""
        steps_per_scan = self.config.steps_per_scan
        commands = np.array(self._commands)
        mean_commands = np.zeros((len(self._scans), 2))
        for scan_index, start in enumerate(range(0, len(commands), steps_per_scan)):
            mean_commands[scan_index] = commands[start : start + steps_per_scan].mean(axis=0)
        return mean_commands
