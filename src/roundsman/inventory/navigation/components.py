"""The components of a `Pilot`, and how they are connected."""

import math
from collections.abc import Callable, Iterable

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.control.collision_monitor import CollisionMonitor
from roundsman.inventory.control.stall_recovery import StallRecovery
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.messages import Read
from roundsman.inventory.navigation.completion import CompletionChecker
from roundsman.inventory.navigation.config import PilotConfig, RunOptions
from roundsman.inventory.navigation.coverage_behavior import CoverageBehavior
from roundsman.inventory.navigation.coverage_navigator import CoverageInputs
from roundsman.inventory.navigation.exit_detector import ExitDetector
from roundsman.inventory.navigation.navigator import Navigator
from roundsman.inventory.navigation.perception import Perception
from roundsman.inventory.navigation.reader_supervisor import ReaderSupervisor
from roundsman.inventory.navigation.stall_supervisor import StallSupervisor
from roundsman.inventory.planning.tag_belief import TagBelief
from roundsman.inventory.policy.arbiter import ControllerArbiter
from roundsman.inventory.policy.velocity_controller import PolicyController
from roundsman.inventory.rfid.reader_monitor import ReaderMonitor
from roundsman.inventory.robot import Robot

type NavigatorFactory = Callable[[CoverageInputs, TagBelief], Navigator]


class Components:
    """What the state machine acts on, and what a run is diagnosed from."""

    def __init__(
        self,
        robot: Robot,
        policy: PolicyController | None,
        options: RunOptions,
        navigator_factory: NavigatorFactory,
        config: PilotConfig,
    ) -> None:
        self._policy = policy
        self._navigator_factory = navigator_factory
        self.limits = robot.limits
        self.options = options
        self.config = config
        self.perception = Perception(robot, options.keep_out, config.perception)
        self.mapper = self.perception.mapper
        self.collision_monitor = CollisionMonitor(
            self.limits, config.coverage.navigator.controller.collision_monitor
        )
        self.stall_recovery = StallRecovery(self.limits, options.fault_timeout, config.stall_recovery)
        self.stall_supervisor = StallSupervisor(
            self.stall_recovery, self.perception.motion_monitor, self.collision_monitor
        )
        reader_monitor = ReaderMonitor(robot, config.reader_monitor)
        self.reader = ReaderSupervisor(reader_monitor, self.mapper, self.perception.read_statistics)
        unit_distance = self.mapper.stencil.reliable_read_distance
        self.belief = TagBelief(self.perception.read_statistics, unit_distance, config.belief)
        self.exit_detector = ExitDetector(config.exit_detector)
        self.completion_checker = CompletionChecker(config.completion)
        self.coverage: CoverageBehavior | None = None
        """None until `start_coverage`, because its costmap needs maps that are centered on the robot."""
        self.unobserved_prior_points: FloatArray = np.empty((0, 2))
        """Free space on the prior map that the lidar had not observed when the tour ended."""

    def replay_steps(self, steps: Iterable[tuple[float, Pose2D, list[Read]]]) -> Pose2D | None:
        """Restore the read history from recorded times, poses and reads. Return the first pose."""
        statistics = self.perception.read_statistics
        start_pose = None
        previous_time = math.inf
        for t, pose, reads in steps:
            dt = min(max(t - previous_time, 0.0), self.config.perception.max_dt)
            self.exit_detector.record(pose, statistics.record_reads(reads, *pose[:2]))
            self.reader.monitor.update(t, pose, reads, dt, statistics.is_repeating)
            self.reader.monitor.pop_uncovered_path()  # the saved maps already reflect past outages
            start_pose = start_pose or pose
            previous_time = t
        return start_pose

    def start_coverage(self) -> CoverageBehavior:
        """Return `coverage`, which is created on the first call."""
        if self.coverage is None:
            inputs = CoverageInputs(self.limits, self.mapper.maps, self.mapper.stencil, self.config.coverage)
            navigator = self._navigator_factory(inputs, self.belief)
            arbiter = ControllerArbiter(self.config.arbiter)
            self.coverage = CoverageBehavior(navigator, self._policy, arbiter)
        return self.coverage
