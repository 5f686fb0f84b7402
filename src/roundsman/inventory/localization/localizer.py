"""The `Localizer`: reported poses and scans in, a pose that is consistent with the maps out."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from roundsman.inventory.geometry.transforms import (
    IDENTITY,
    MAX_COORDINATE,
    Pose2D,
    compose_poses,
    compute_relative_pose,
    invert_pose,
    wrap_angle,
)
from roundsman.inventory.localization.frame_alignment import (
    FrameAligner,
    FrameAlignmentConfig,
)
from roundsman.inventory.localization.jump_detector import JumpToleranceConfig, has_pose_jumped
from roundsman.inventory.localization.scan_features import (
    ScanFeatureConfig,
    ScanFeatureExtractor,
    extract_map_features,
)
from roundsman.inventory.localization.scan_tracker import ScanTracker, ScanTrackerConfig
from roundsman.inventory.mapping.grid import MapLayers
from roundsman.inventory.messages import Scan, find_scan_fault
from roundsman.inventory.robot import KinematicLimits


class LocalizerConfig(NamedTuple):
    """Distances are in meters."""

    is_enabled: bool = True  # if not, the reported poses are used as they are
    features: ScanFeatureConfig = ScanFeatureConfig()
    tracker: ScanTrackerConfig = ScanTrackerConfig()
    alignment: FrameAlignmentConfig = FrameAlignmentConfig()
    # A reported pose that is farther than this from the estimate says nothing about the user's frame.
    max_disagreement: JumpToleranceConfig = JumpToleranceConfig(position_tolerance=1.0, yaw_tolerance=0.5)


class LocalizerState(NamedTuple):
    """What a resumed run continues with."""

    correction: Pose2D = IDENTITY
    lost_positions: Sequence[tuple[float, float]] = ()
    max_position_std: float = 0.0


class Localizer:
    """Corrects the reported poses by scan-to-map matching, whether they drift, jump or are accurate.

    Attributes:
        correction: Transforms the last reported pose to the estimated one.
        has_frame_conflict: Whether the reported pose jumped beyond `max_disagreement`, and is still there.
        max_position_std: The largest standard deviation of the position so far, in meters.
    """

    def __init__(self, limits: KinematicLimits, config: LocalizerConfig = LocalizerConfig()) -> None:
        self._limits = limits
        self._config = config
        self._extractor = ScanFeatureExtractor(limits.footprint.inscribed_radius, config.features)
        self._aligner = FrameAligner(limits, config.alignment)
        self._tracker: ScanTracker | None = None
        self._saved_maps: MapLayers | None = None
        self._reported_pose = IDENTITY
        self._time = math.nan
        self._variance_sum = 0.0
        self._scan_count = 0
        self._earlier_lost_positions: list[tuple[float, float]] = []
        self.correction = IDENTITY
        self.has_frame_conflict = False
        self.max_position_std = 0.0

    @property
    def is_constrained(self) -> bool:
        """Whether the last scan determined the position in every direction."""
        return self._tracker is not None and self._tracker.is_constrained

    @property
    def position_std(self) -> float:
        """The position's standard deviation in meters, as a root mean square over the run."""
        return math.sqrt(self._variance_sum / max(self._scan_count, 1))

    @property
    def lost_positions(self) -> list[tuple[float, float]]:
        """Where the scans stopped fitting the map, so that the reported motion had to be trusted."""
        poses = self._tracker.lost_poses if self._tracker else []
        return self._earlier_lost_positions + [
            compose_poses(self._aligner.transform, pose)[:2] for pose in poses
        ]

    def get_state(self) -> LocalizerState:
        return LocalizerState(self.correction, self.lost_positions, self.max_position_std)

    def resume(self, maps: MapLayers, state: LocalizerState) -> None:
        """Before any update, continue on `maps`, with the `state` that was saved with them."""
        self._saved_maps = maps
        self.correction = state.correction
        self._earlier_lost_positions = list(state.lost_positions)
        self.max_position_std = state.max_position_std

    def update(self, t: float, reported_pose: Pose2D, scan: Scan) -> Pose2D:
        """Return the estimated pose in the user's frame. Unusable readings get the last `correction`."""
        if not (math.hypot(*reported_pose) < MAX_COORDINATE and math.isfinite(t)):
            return reported_pose
        previous_reported_pose = self._reported_pose
        predicted_pose = compose_poses(self.correction, reported_pose)
        if find_scan_fault(scan):
            return predicted_pose
        dt = t - self._time if t > self._time else 0.0
        is_first_scan = math.isnan(self._time)
        self._time = t
        self._reported_pose = reported_pose
        limits = (self._limits.max_speed * dt, self._limits.max_turn * dt, self._config.max_disagreement)
        if not is_first_scan and has_pose_jumped(previous_reported_pose, reported_pose, *limits):
            self.has_frame_conflict = True
        if not self._config.is_enabled:
            return predicted_pose
        features = self._extractor.extract_features(scan)
        if self._tracker is None:
            self._tracker = ScanTracker(self._limits, predicted_pose, self._config.tracker)
            if self._saved_maps is not None:
                self._tracker.restore_map(extract_map_features(self._saved_maps), features, reported_pose)
            previous_reported_pose = reported_pose
        tracker = self._tracker
        reported_motion = compute_relative_pose(previous_reported_pose, reported_pose)
        tracker.update(features, reported_motion, dt)
        pose = compose_poses(self._aligner.transform, tracker.pose)
        is_far = has_pose_jumped(pose, reported_pose, 0.0, 0.0, self._config.max_disagreement)
        self.has_frame_conflict = self.has_frame_conflict and is_far
        if not is_far and self._saved_maps is None:
            self._aligner.follow_corrections(tracker.pose, reported_pose, reported_motion, dt)
        self._aligner.update(tracker.pose, reported_pose, tracker.driven_distance)
        self._scan_count += 1
        self._variance_sum += tracker.position_std**2
        self.max_position_std = max(self.max_position_std, tracker.position_std)
        x, y, yaw = compose_poses(self._aligner.transform, tracker.pose)
        self.correction = compose_poses((x, y, yaw), invert_pose(reported_pose))
        return x, y, wrap_angle(yaw)
