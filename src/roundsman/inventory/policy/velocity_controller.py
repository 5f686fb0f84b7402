"""Velocity control by a direct or a residual policy."""

import math

import numpy as np

from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.grid import MapLayers
from roundsman.inventory.messages import ZERO_VELOCITY, Scan
from roundsman.inventory.policy.custom_policy import CustomPolicy
from roundsman.inventory.policy.observation import DECISION_PERIOD
from roundsman.inventory.policy.observer import Observer
from roundsman.inventory.policy.onnx_policy import Policy
from roundsman.inventory.robot import Robot

RESIDUAL_SCALE = 0.5
"""The largest residual, as a fraction of the velocity limit. Trained policy files depend on this value."""


class PolicyController:
    """Runs a policy as in training: on its own coarse maps, with one decision per `DECISION_PERIOD`.

    If `policy` is None, the controller is residual and a trainer sets `action` after each decision.
    `has_routes` applies only then.

    Attributes:
        is_residual: Whether actions are added to the planner's velocity instead of replacing it.
        observer: Holds the observation of the latest decision.
        action: The latest linear and angular action, each in [-1, 1].
        decision_count: The number of decisions since `reset`.
    """

    def __init__(self, robot: Robot, policy: Policy | CustomPolicy | None, has_routes: bool = False) -> None:
        self._robot = robot
        self._limits = robot.limits
        self._policy = policy
        self.is_residual = policy is None or bool(policy.description.get("guided"))
        self._has_routes = policy.has_routes if policy else has_routes
        self.reset()

    def reset(self) -> None:
        """Discard the maps and the policy's recurrent state."""
        self.action = (0.0, 0.0)
        self.decision_count = 0
        self.observer = Observer(self._robot, self._has_routes)
        self._new_tag_count = 0
        self._time_since_decision = math.inf
        if self._policy:
            self._policy.reset()

    def compute_velocity(
        self,
        pose: Pose2D,
        scan: Scan,
        new_tag_count: int,
        dt: float,
        planner_velocity: tuple[float, float] = ZERO_VELOCITY,
        pilot_maps: MapLayers | None = None,
    ) -> tuple[float, float]:
        """Advance by `dt` seconds, and return the linear and angular velocity in m/s and rad/s."""
        limits = self._limits
        planner_action = (planner_velocity[0] / limits.max_speed, planner_velocity[1] / limits.max_turn)
        self._new_tag_count += new_tag_count
        self._time_since_decision += dt
        if self._time_since_decision + dt / 2 >= DECISION_PERIOD:  # the step nearest to the period
            observed_action = planner_action if self.is_residual else self.action
            self.observer.update(pose, scan, observed_action, self._new_tag_count, pilot_maps)
            self._update_action()
        linear, angular = self.action
        if self.is_residual:
            linear = planner_action[0] + RESIDUAL_SCALE * linear
            angular = planner_action[1] + RESIDUAL_SCALE * angular
        return linear * limits.max_speed, angular * limits.max_turn

    def _update_action(self) -> None:
        self.decision_count += 1
        self._time_since_decision = 0.0
        self._new_tag_count = 0
        if self._policy:
            action = self._policy.compute_action(self.observer.observation)
            linear, angular = np.nan_to_num(action).clip(-1, 1).tolist()
            self.action = (linear, angular)
