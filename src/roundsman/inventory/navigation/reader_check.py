"""The check of a silent reader port: return to tags that answered, and turn there."""

import math
from typing import NamedTuple

from roundsman.inventory.control.controller import MotionRequest
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.costmap import Costmap
from roundsman.inventory.navigation.perception import SensorFrame
from roundsman.inventory.navigation.pose_navigator import PoseNavigator, PoseNavigatorConfig
from roundsman.inventory.rfid.reader_monitor import ReaderMonitor
from roundsman.inventory.robot import KinematicLimits


class ReaderCheckConfig(NamedTuple):
    navigation: PoseNavigatorConfig = PoseNavigatorConfig()
    turn_rate: float = 1.0  # rad/s, for one full turn at each reference pose


class ReaderCheck:
    """Finishes at the first read on `port`, or confirms the outage after all reference poses stay silent."""

    def __init__(
        self,
        monitor: ReaderMonitor,
        port: int,
        limits: KinematicLimits,
        costmap: Costmap,
        pose: Pose2D,
        config: ReaderCheckConfig = ReaderCheckConfig(),
    ) -> None:
        self._monitor = monitor
        self._limits = limits
        self._config = config
        self._silence = monitor.get_silence(port)
        self._reference_poses = monitor.find_reference_poses(port, pose)
        self._elapsed_time = 0.0
        self._drive_to_next_pose(costmap)
        self.is_finished = False

    def step(self, frame: SensorFrame) -> MotionRequest:
        self._elapsed_time += frame.dt
        if self._monitor.get_silence(self._silence.port) is not self._silence:
            self.is_finished = True
        elif not self._drive.is_finished:
            return self._drive.step(frame)
        elif self._turned_angle < math.tau:
            turn_rate = min(self._config.turn_rate, self._limits.max_turn)
            self._turned_angle += turn_rate * frame.dt
            return MotionRequest((0.0, turn_rate))
        elif self._reference_poses:
            self._drive_to_next_pose(self._drive.navigator.costmap)
        else:
            self._confirm_outage()
        return MotionRequest()

    def _drive_to_next_pose(self, costmap: Costmap) -> None:
        self._drive = PoseNavigator(
            self._limits, costmap, self._reference_poses.pop(0), self._config.navigation
        )
        self._turned_angle = 0.0

    def _confirm_outage(self) -> None:
        """Every port that was silent throughout the check has failed it."""
        for port in self._monitor.ports:
            if self._monitor.get_silence(port).duration >= self._elapsed_time:
                self._monitor.confirm_outage(port)
        self.is_finished = True
