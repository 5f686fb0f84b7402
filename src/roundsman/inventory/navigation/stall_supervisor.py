"""Connects the motion monitor to the stall recovery."""

from roundsman.inventory.control.collision_monitor import CollisionMonitor
from roundsman.inventory.control.controller import MotionRequest
from roundsman.inventory.control.stall_recovery import StallRecovery
from roundsman.inventory.localization.motion_monitor import MotionMonitor
from roundsman.inventory.navigation.perception import SensorFrame
from roundsman.inventory.status import Motion


class StallSupervisor:
    def __init__(
        self, recovery: StallRecovery, motion_monitor: MotionMonitor, collision_monitor: CollisionMonitor
    ) -> None:
        self.recovery = recovery
        self._motion_monitor = motion_monitor
        self._collision_monitor = collision_monitor
        self._contact_bearings: list[float | None] = []

    def report_contact(self, bearing: float | None) -> None:
        """Record a bumper contact, which the next step reacts to."""
        self._contact_bearings.append(bearing)

    def step(self, frame: SensorFrame, is_pose_precise: bool) -> MotionRequest | None:
        """Return the recovery's request, or None if the robot moves as commanded."""
        recovery = self.recovery
        velocity = self._collision_monitor.velocity
        motion = self._motion_monitor.update(frame.t, frame.pose, is_pose_precise, velocity, frame.dt)
        if self._contact_bearings:
            recovery.handle_contact(frame.pose, self._contact_bearings[0], velocity[0])
            self._contact_bearings.clear()
            self._motion_monitor.reset()
            self._collision_monitor.reset()  # the obstacle has stopped the robot
            return MotionRequest()
        was_active = recovery.is_active
        recovery.update(motion, frame.maps, frame.pose, velocity[0], frame.dt)
        if recovery.is_active != was_active:
            self._motion_monitor.reset()
        if not recovery.is_active:
            return None
        if motion is Motion.STALLED:
            recovery.restart_attempt(frame.pose)
            self._collision_monitor.reset()  # the robot is at rest, so the command need not ramp down
            return MotionRequest()
        return MotionRequest(recovery.compute_velocity())
