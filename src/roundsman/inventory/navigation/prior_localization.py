"""The first phase of a run with a prior map: scan the surroundings, and align the prior with them."""

import math
from typing import NamedTuple

from roundsman.inventory.control.controller import MotionRequest
from roundsman.inventory.geometry.transforms import Pose2D, compose_poses, invert_pose
from roundsman.inventory.localization.initial_alignment import InitialAlignmentConfig, align_to_prior_map
from roundsman.inventory.mapping.mapper import Mapper
from roundsman.inventory.mapping.static_layer import Prior
from roundsman.inventory.navigation.perception import SensorFrame
from roundsman.inventory.planning.tag_belief import TagBelief


class PriorLocalizationConfig(NamedTuple):
    alignment: InitialAlignmentConfig = InitialAlignmentConfig()
    scan_time: float = 1.0  # seconds, plus the time to turn through the lidar's blind angle
    max_blind_angle: float = math.pi / 2 + 0.1  # radians; with a wider one, the robot turns


class PriorLocalization:
    def __init__(
        self, prior: Prior, max_turn: float, config: PriorLocalizationConfig = PriorLocalizationConfig()
    ) -> None:
        self._prior = prior
        self._max_turn = max_turn
        self._config = config
        self._elapsed_time = 0.0
        self.is_finished = False
        """Whether enough has been scanned to call `merge_prior`."""

    def step(self, frame: SensorFrame) -> MotionRequest:
        self._elapsed_time += frame.dt
        blind_angle = math.tau - abs(frame.scan.angle_increment) * len(frame.scan.ranges)
        self.is_finished = self._elapsed_time >= self._config.scan_time + blind_angle / self._max_turn
        if self.is_finished or blind_angle <= self._config.max_blind_angle:
            return MotionRequest()
        return MotionRequest((0.0, self._max_turn))

    def merge_prior(self, mapper: Mapper, belief: TagBelief, start_pose: Pose2D) -> bool:
        """Align the prior and merge it into the maps and the belief. Return False if it does not fit."""
        origin = align_to_prior_map(self._prior, mapper.maps, start_pose, self._config.alignment)
        if origin is None or not mapper.merge_prior_map(self._prior, origin):
            return False
        belief.set_history(self._prior.tags.transform(compose_poses(origin, invert_pose(self._prior.origin))))
        return True
