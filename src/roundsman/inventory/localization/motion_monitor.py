"""Detection of commanded motion that does not happen. The localizer has already removed any wheel slip."""

import math
from collections import deque
from typing import NamedTuple

from roundsman.inventory.geometry.transforms import Pose2D, compose_poses, wrap_angle
from roundsman.inventory.robot import REACTION_TIME
from roundsman.inventory.status import Motion


class MotionMonitorConfig(NamedTuple):
    """Times are in seconds, distances in meters and angles in radians."""

    sample_period: float = 0.095
    check_period: float = 0.19
    history_duration: float = 6.0
    min_window: float = 0.75
    window_distance: float = 0.1  # commanded
    noisy_window_distance: float = 0.3  # where the scans do not determine the position
    window_angle: float = 0.3
    min_motion_fraction: float = 0.35  # of the commanded motion


class _Sample(NamedTuple):
    t: float
    pose: Pose2D
    commanded_pose: Pose2D  # the integral of the commands


class MotionMonitor:
    """Compares each short window of commands with the motion that the poses show."""

    def __init__(self, config: MotionMonitorConfig = MotionMonitorConfig()) -> None:
        self._config = config
        self._samples: deque[_Sample] = deque()
        self._commanded_pose: Pose2D = (0.0, 0.0, 0.0)
        self._next_check_time = -math.inf

    def reset(self) -> None:
        """Discard the history, after a gap in the readings or a jump in the pose."""
        self._samples.clear()

    def update(
        self, t: float, pose: Pose2D, is_pose_precise: bool, velocity: tuple[float, float], dt: float
    ) -> Motion:
        """Classify the recent motion, given the last `dt` seconds' command `velocity`.

        The result is `Motion.UNDETERMINED` between checks.
        """
        config = self._config
        samples = self._samples
        self._commanded_pose = compose_poses(self._commanded_pose, (velocity[0] * dt, 0.0, velocity[1] * dt))
        if samples and t - samples[-1].t < config.sample_period:
            return Motion.UNDETERMINED
        samples.append(_Sample(t, pose, self._commanded_pose))
        while t - samples[0].t > config.history_duration:
            samples.popleft()
        if t < self._next_check_time:
            return Motion.UNDETERMINED
        self._next_check_time = t + config.check_period
        window_distance = config.window_distance if is_pose_precise else config.noisy_window_distance
        motion = self._classify_motion(list(samples), window_distance)
        if motion is Motion.STALLED:
            self.reset()
        return motion

    def _classify_motion(self, samples: list[_Sample], window_distance: float) -> Motion:
        """Check the shortest window that contains enough commanded translation or rotation."""
        config = self._config
        current = samples[-1]
        # Commands more recent than the reaction time may not have been executed yet.
        executed = next((sample for sample in samples[::-1] if current.t - sample.t >= REACTION_TIME), None)
        if executed is None:
            return Motion.UNDETERMINED
        for index in reversed(range(len(samples))):
            reference = samples[index]
            if current.t - reference.t < config.min_window:
                continue
            distance = math.dist(reference.commanded_pose[:2], executed.commanded_pose[:2])
            angle = abs(executed.commanded_pose[2] - reference.commanded_pose[2])
            if distance >= window_distance:
                moved = max(math.dist(reference.pose[:2], sample.pose[:2]) for sample in samples[index:])
                return Motion.STALLED if moved < config.min_motion_fraction * distance else Motion.TRANSLATING
            if angle >= config.window_angle:
                turned = max(
                    abs(wrap_angle(sample.pose[2] - reference.pose[2])) for sample in samples[index:]
                )
                is_stalled = turned < config.min_motion_fraction * min(angle, math.pi)
                return Motion.STALLED if is_stalled else Motion.ROTATING
        return Motion.UNDETERMINED
