"""Lidar odometry against a persistent surfel map, with relocalization and loop closure."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import IDENTITY, Pose2D
from roundsman.inventory.localization.jump_detector import JumpToleranceConfig, has_pose_jumped
from roundsman.inventory.localization.motion_model import MotionModel, MotionModelConfig, MotionPrediction
from roundsman.inventory.localization.scan_matcher import Match, PosePrior, ScanMatcherConfig, match_scan
from roundsman.inventory.localization.surfel_map import (
    SurfelMapConfig,
    create_surfel_map,
    insert_features,
    remove_recent_surfels,
)
from roundsman.inventory.robot import KinematicLimits


class ScanTrackerConfig(NamedTuple):
    """Distances are in meters, angles in radians and times in seconds."""

    surfel_map: SurfelMapConfig = SurfelMapConfig()
    matcher: ScanMatcherConfig = ScanMatcherConfig()
    motion_model: MotionModelConfig = MotionModelConfig()
    # A match that moves farther from its prior may have converged to the next aisle.
    max_match_shift: JumpToleranceConfig = JumpToleranceConfig(position_tolerance=0.5, yaw_tolerance=0.25)
    # A scan is added to the map after any of these.
    keyframe_distance: float = 0.15
    keyframe_angle: float = 0.2
    keyframe_period: float = 0.5
    min_information: float = 5000.0  # m⁻² in every direction, for a scan that determines the position
    mapping_variance: float = 0.0004  # m² that the position's variance grows per meter of new map
    unconstrained_drift: float = 0.01  # growth of its standard deviation per meter on the motion prior alone
    min_feature_count: int = 15  # for a scan to say anything about the pose
    # A scan's inlier fraction over the last one's. Below it, other yaws are tried, and it is not mapped.
    min_inlier_ratio: float = 0.7
    mismatch_timeout: float = 0.5  # of such scans, after which they are taken to show new surroundings
    max_lost_inlier_ratio: float = 0.35  # below it throughout, the pose is searched for
    retry_yaw_offsets: tuple[float, ...] = (-0.08, 0.08, -0.16, 0.16, -0.3, 0.3)
    min_inlier_gain: float = 1.25  # by which another hypothesis must beat the preferred one
    search_spacing: float = 0.35  # between the initial positions of a search
    search_yaw_offsets: tuple[float, ...] = (0.0, -0.05, 0.05)
    max_search_radius: float = 1.4
    search_std_count: float = 2.5  # the radius of a search for a loop closure, in standard deviations
    restore_search_radius: float = 0.35
    search_feature_count: int = 60
    loop_check_distance: float = 1.0  # between searches for a loop closure
    min_loop_length: float = 25.0
    min_loop_inlier_fraction: float = 0.6
    min_loop_error: float = 0.15  # a smaller one is absorbed by ordinary matching


class ScanTracker:
    """Estimates the pose in the frame of the first one, from scan features and the reported motion.

    Attributes:
        position_std: The position's standard deviation in meters, relative to the start.
        lost_poses: Where the scans stopped fitting the map, and no other pose was found.
        is_constrained: Whether the last scan determined the position in every direction.
        driven_distance: In meters.
    """

    def __init__(
        self, limits: KinematicLimits, pose: Pose2D, config: ScanTrackerConfig = ScanTrackerConfig()
    ) -> None:
        self._config = config
        self._motion_model = MotionModel(limits, config.motion_model)
        self._keyframe_pose = pose
        self._keyframe_age = math.inf
        self._inlier_fraction = 0.0
        self._mismatch_time = 0.0
        self._is_lost = False
        self._next_loop_check = config.min_loop_length
        self.surfel_map = create_surfel_map(config.surfel_map)
        self.pose = pose
        self.position_std = 0.0
        self.lost_poses: list[Pose2D] = []
        self.is_constrained = False
        self.driven_distance = 0.0

    def update(self, features: FloatArray, reported_motion: Pose2D, dt: float) -> None:
        """Advance `pose` by one scan, taken `dt` seconds after the last."""
        config = self._config
        match = self._match_prediction(features, self._motion_model.predict(self.pose, reported_motion, dt))
        self.is_constrained = match.min_information > config.min_information
        self._motion_model.update(self.pose, match.pose, dt, self.is_constrained)
        distance = math.dist(self.pose[:2], match.pose[:2])
        self.pose = match.pose
        if self.is_constrained:
            self.position_std = match.map_position_std
        else:
            self.position_std += config.unconstrained_drift * distance
        if not self._check_tracking(features, match, dt):
            return
        self._keyframe_age += dt
        keyframe_distance = math.dist(self.pose[:2], self._keyframe_pose[:2])
        has_moved = (
            keyframe_distance > config.keyframe_distance
            or abs(self.pose[2] - self._keyframe_pose[2]) > config.keyframe_angle
        )
        if has_moved and len(features) < config.min_feature_count:
            self._inlier_fraction = 0.0  # whatever comes into view next may be unmapped
        if has_moved or self._keyframe_age > config.keyframe_period:
            self.driven_distance += keyframe_distance
            self._close_loop(features)
            self._insert_keyframe(features)

    def restore_map(self, map_features: FloatArray, features: FloatArray, other_pose: Pose2D) -> None:
        """Add `map_features` to the map, and find where `features` fit it near `pose` or `other_pose`."""
        for _ in range(self._config.surfel_map.stable_observation_count):
            insert_features(self.surfel_map, map_features, IDENTITY, 0.0, 0.0)
        radius = self._config.restore_search_radius
        if not self._relocalize(features, self.pose, radius):
            self._relocalize(features, other_pose, radius)

    def _relocalize(self, features: FloatArray, center: Pose2D, radius: float) -> bool:
        match = self._search(features, center, radius, math.inf)
        if match:
            self.pose = self._keyframe_pose = match.pose
        return match is not None

    def _check_tracking(self, features: FloatArray, match: Match, dt: float) -> bool:
        """Return whether the scan may be mapped. One that contradicts the map is not, until the timeout."""
        config = self._config
        if len(features) < config.min_feature_count or math.isinf(self._keyframe_age):
            return True
        inlier_fraction = match.inlier_count / len(features)
        if inlier_fraction < config.min_inlier_ratio * self._inlier_fraction:
            # New surroundings come into view gradually. A robot that is moved loses its inliers at once.
            has_collapsed = inlier_fraction < config.max_lost_inlier_ratio * self._inlier_fraction
            self._is_lost = has_collapsed and (self._is_lost or self._mismatch_time == 0)
            self._mismatch_time += dt
            if self._mismatch_time < config.mismatch_timeout:
                return False
            if self._is_lost and not self._relocalize(features, self.pose, config.max_search_radius):
                self.lost_poses.append(self.pose)
        self._inlier_fraction = inlier_fraction
        self._mismatch_time = 0.0
        return True

    def _match(self, features: FloatArray, prior: PosePrior, max_created_at: float = math.inf) -> Match:
        """Return the match near `prior`, or else `prior` itself with no inliers."""
        config = self._config
        match = match_scan(self.surfel_map, features, prior, max_created_at, config.matcher)
        if has_pose_jumped(prior.pose, match.pose, 0.0, 0.0, config.max_match_shift):
            return Match(prior.pose, 0, 0.0, self.position_std)
        return match

    def _match_prediction(self, features: FloatArray, prediction: MotionPrediction) -> Match:
        """Prefer continuous motion to a jump, and try other yaws if the scan fits worse than the last."""
        config = self._config
        prior = prediction.extrapolated or prediction.reported
        match = self._match(features, prior)
        alternatives = [prediction.reported] if prediction.extrapolated else []
        if match.inlier_count < config.min_inlier_ratio * self._inlier_fraction * len(features):
            alternatives += [
                PosePrior((x, y, yaw + offset), abs(offset), abs(offset))
                for (x, y, yaw), _, _ in [prior, *alternatives]
                for offset in config.retry_yaw_offsets
            ]
        min_inlier_count = max(config.min_inlier_gain * match.inlier_count, config.min_feature_count)
        for alternative in alternatives:
            candidate = self._match(features, alternative)
            if candidate.inlier_count > min_inlier_count:
                match = candidate
                min_inlier_count = candidate.inlier_count
        return match

    def _insert_keyframe(self, features: FloatArray) -> None:
        config = self._config
        mean_range = float(features[:, 4].sum()) / max(len(features), 1)
        position_std = math.sqrt(self.position_std**2 + config.mapping_variance * mean_range)
        insert_features(self.surfel_map, features, self.pose, position_std, self.driven_distance)
        self._keyframe_pose = self.pose
        self._keyframe_age = 0.0

    def _close_loop(self, features: FloatArray) -> None:
        """If the scan fits an old part of the map at a nearby pose, move there and drop the duplicate."""
        config = self._config
        if self.driven_distance < self._next_loop_check:
            return
        self._next_loop_check = self.driven_distance + config.loop_check_distance
        max_created_at = self.driven_distance - config.min_loop_length
        local_match = self._match(features, PosePrior(self.pose, 1.0, 1.0), max_created_at)
        is_consistent = math.dist(local_match.pose[:2], self.pose[:2]) < config.min_loop_error
        if is_consistent and local_match.inlier_count > config.min_loop_inlier_fraction * len(features):
            return
        radius = min(config.search_std_count * self.position_std, config.max_search_radius)
        match = self._search(features, self.pose, radius, max_created_at)
        if match and math.dist(match.pose[:2], self.pose[:2]) > config.min_loop_error:
            remove_recent_surfels(self.surfel_map, max_created_at)
            self.pose = match.pose
            self.position_std = match.map_position_std

    def _search(
        self, features: FloatArray, center: Pose2D, radius: float, max_created_at: float
    ) -> Match | None:
        """Match from a grid of initial poses. Return the best match if it is good and unambiguous."""
        config = self._config
        sample = np.ascontiguousarray(features[:: len(features) // config.search_feature_count + 1])
        step_count = round(radius / config.search_spacing)
        offsets = [config.search_spacing * step for step in range(-step_count, step_count + 1)]
        x, y, yaw = center
        matches = [
            self._match(sample, PosePrior((x + dx, y + dy, yaw + yaw_offset), 1.0, 1.0), max_created_at)
            for dx, dy, yaw_offset in itertools.product(offsets, offsets, config.search_yaw_offsets)
            if math.hypot(dx, dy) <= radius + config.search_spacing / 2
        ]
        max_distance = radius + config.min_loop_error
        matches = [match for match in matches if math.dist(match.pose[:2], (x, y)) <= max_distance]
        if not matches:
            return None
        best = max(matches, key=lambda match: match.inlier_count)
        is_ambiguous = any(
            config.min_inlier_gain * match.inlier_count > best.inlier_count
            and math.dist(match.pose[:2], best.pose[:2]) > config.min_loop_error
            for match in matches
        )
        min_inlier_count = max(config.min_loop_inlier_fraction * len(sample), config.min_feature_count)
        if is_ambiguous or best.inlier_count < min_inlier_count:
            return None
        match = self._match(features, PosePrior(best.pose, 1.0, 1.0), max_created_at)
        return match if match.min_information > config.min_information else None
