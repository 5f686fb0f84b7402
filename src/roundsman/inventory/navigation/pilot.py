"""The `Pilot`: sensor readings in, a safe velocity command out, in simulation and on a real robot alike."""

import math
import os
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.inventory.geometry.transforms import IDENTITY, Pose2D
from roundsman.inventory.localization.localizer import LocalizerState
from roundsman.inventory.mapping.grid import MapLayers
from roundsman.inventory.mapping.keepout import KeepOut, Polygon
from roundsman.inventory.mapping.map_export import create_ros_map
from roundsman.inventory.mapping.map_io import FREE, OCCUPIED
from roundsman.inventory.mapping.static_layer import Prior
from roundsman.inventory.messages import ZERO_VELOCITY, Command, Read, Scan, Velocity
from roundsman.inventory.navigation import diagnosis
from roundsman.inventory.navigation.components import Components, NavigatorFactory
from roundsman.inventory.navigation.config import PilotConfig, RunOptions
from roundsman.inventory.navigation.coverage_navigator import create_tour_navigator
from roundsman.inventory.navigation.perception import SensorFaultError, SensorFrame
from roundsman.inventory.navigation.state_machine import StateMachine
from roundsman.inventory.navigation.warmup import warm_up_kernels, warm_up_policy
from roundsman.inventory.planning.custom_selector import GoalChooser
from roundsman.inventory.planning.tag_belief import TagBeliefConfig, UnreadTags
from roundsman.inventory.planning.unreached_regions import UnreachedRegion
from roundsman.inventory.policy.custom_policy import ActionChooser, CustomPolicy
from roundsman.inventory.policy.onnx_policy import Policy
from roundsman.inventory.policy.velocity_controller import PolicyController
from roundsman.inventory.robot import Robot
from roundsman.inventory.status import PilotState, StopReason
from roundsman.inventory.verdict import Problem

type PolicySource = str | os.PathLike[str] | Policy | PolicyController | ActionChooser


class Pilot:
    """Drives a robot through an unknown store until every reachable surface is covered.

    Construction compiles or loads all kernels, so do it before the robot moves.

    Args:
        policy: "planner", the name of a shipped policy, an ONNX file, or an object with `compute_action`.
        goal_selector: An object with `select_goal`, whose goals are driven to before the planner's.
        prior: A map from an earlier run. The robot localizes itself on it, and then plans the whole tour.
        keep_out: Polygons that the robot stays out of, in the frame of the poses.
        boundary: A polygon that the robot stays inside. Without one, it detects that it has left the store.
        return_to_start: Whether the robot drives back before it is done.
        fault_timeout: Seconds after which a silent reader or a disabled base ends the count.
        assume_open: Whether every wide sector of missing lidar returns is taken for open space.
        target_read_fraction: Of the readable tags. The count ends once it estimates that it has read these.
        localize: Whether scan matching corrects the poses. Without it, they must be good to centimeters.
        unaided: Run `policy` without planner and collision monitor, and never finish. For simulators only.
        navigator_factory: Builds the navigator that covers the store.
    """

    def __init__(
        self,
        robot: Robot,
        policy: PolicySource = "planner",
        *,
        goal_selector: GoalChooser | None = None,
        prior: Prior | None = None,
        keep_out: Sequence[Polygon] = (),
        boundary: Polygon | None = None,
        return_to_start: bool = False,
        fault_timeout: float = 60.0,
        assume_open: bool = False,
        target_read_fraction: float = TagBeliefConfig().target_read_fraction,
        localize: bool = True,
        unaided: bool = False,
        navigator_factory: NavigatorFactory = create_tour_navigator,
        config: PilotConfig = PilotConfig(),
    ) -> None:
        controller = _create_policy_controller(robot, policy)
        if unaided and (controller is None or controller.is_residual or prior):
            raise InputError(
                "unaided needs a policy that drives alone, such as srrl. The planner, a guided policy and a "
                "prior all need the collision monitor."
            )
        if goal_selector is not None:
            navigator_factory = partial(create_tour_navigator, goal_chooser=goal_selector)
        if assume_open:
            mapper_config = config.perception.mapper.with_assume_open(True)
            config = config._replace(perception=config.perception._replace(mapper=mapper_config))
        if not 0.5 <= target_read_fraction < 1:
            raise InputError(f"target_read_fraction = {target_read_fraction} must be from 0.5 to below 1.")
        config = config._replace(belief=config.belief._replace(target_read_fraction=target_read_fraction))
        if not localize:
            localizer_config = config.perception.localizer._replace(is_enabled=False)
            config = config._replace(perception=config.perception._replace(localizer=localizer_config))
        options = RunOptions(
            KeepOut(keep_out, boundary), boundary is not None, return_to_start, fault_timeout
        )
        if controller:
            warm_up_policy(robot, controller)
        if not unaided:
            warm_up_kernels(robot, prior)
        self._components = Components(robot, controller, options, navigator_factory, config)
        self._state_machine = StateMachine(self._components, prior)
        self._unaided_policy = controller if unaided else None
        self._unaided_time = 0.0
        self.robot = robot
        self.config = config
        self.pose: Pose2D = (math.nan, math.nan, math.nan)
        """The estimated pose of the last step, in the frame of the poses less their drift and jumps."""
        self.requested_velocity: Velocity = ZERO_VELOCITY
        """The input of the collision monitor on the last step."""

    @property
    def state(self) -> PilotState:
        return self._state_machine.state

    @property
    def stop_reason(self) -> StopReason | None:
        """None until the pilot is done."""
        return self._state_machine.stop_reason if self.state is PilotState.DONE else None

    @property
    def is_localizing(self) -> bool:
        return self.state is PilotState.LOCALIZING

    @property
    def is_waiting(self) -> bool:
        """Whether the robot stands until its base or reader recovers, or `fault_timeout` has passed."""
        return self._components.stall_recovery.is_waiting or self.state is PilotState.WAITING_FOR_READER

    @property
    def is_back(self) -> bool:
        """Whether the robot has returned to its start."""
        return self._state_machine.has_returned

    @property
    def start_pose(self) -> Pose2D | None:
        """The pose of the first step, to which the robot returns."""
        return self._state_machine.start_pose

    @property
    def path(self) -> FloatArray:
        """The (n, 2) points of the path that the robot is following."""
        goal = self._state_machine.goal
        return np.empty((0, 2)) if goal is None else goal.path

    @property
    def maps(self) -> MapLayers:
        """The map layers, in the frame of the poses."""
        return self._components.mapper.maps

    @property
    def pose_correction(self) -> Pose2D:
        """The transform from the last reported pose to `pose`."""
        return self._components.perception.localizer.correction

    @property
    def localizer_state(self) -> LocalizerState:
        """The argument of `resume`."""
        return self._components.perception.localizer.get_state()

    @property
    def position_std(self) -> float:
        """The standard deviation of `pose` in meters, as a root mean square over the run."""
        return self._components.perception.localizer.position_std

    @property
    def tags(self) -> set[str]:
        """The EPCs read so far."""
        return set(self._components.perception.read_statistics.tag_indices)

    @property
    def tag_count(self) -> int:
        return len(self._components.perception.read_statistics.tag_indices)

    @property
    def policy_seconds(self) -> float:
        """For how long the policy has driven."""
        coverage = self._components.coverage
        return coverage.policy_time if coverage else self._unaided_time

    def step(
        self,
        t: float,
        pose: Sequence[float],
        scan: Scan,
        reads: Iterable[Read] = (),
        obstacles: ArrayLike | None = None,
        extra_scans: Iterable[Scan] = (),
    ) -> Command:
        """Return the next command. Call at 5 to 40 Hz, with `pose` as x, y, yaw and the new reads.

        Args:
            obstacles: x, y rows in the robot's frame: all that depth cameras and similar sensors see now.
                None means that there is no new data. Raises `InputError` for any other shape.
            extra_scans: Scans of further lidars at the height of the first. They map, but do not localize.
        """
        perception = self._components.perception
        frame = perception.read_sensors(t, pose, scan, reads, obstacles, extra_scans)
        self.pose = frame.pose
        if self.stop_reason:
            return Command(0.0, 0.0, True, self.stop_reason)
        try:
            perception.validate(frame)
            if self._unaided_policy:
                return self._step_unaided(self._unaided_policy, frame)
            frame = perception.update_maps(frame)
        except SensorFaultError as fault:
            return self._halt(fault, frame)
        velocity = self._state_machine.step(frame)
        self.requested_velocity = self._state_machine.requested_velocity
        return Command(*velocity, self.state is PilotState.DONE, self.stop_reason or self._describe_wait())

    def report_contact(self, bearing: float | None = None) -> None:
        """Call before `step` when a bumper closes. The robot stops, backs away and maps the obstacle.

        `bearing` is in radians in the robot's frame; by default, it is the direction of travel.
        """
        if bearing is not None and not math.isfinite(bearing):
            raise InputError(f"bearing must be finite or None; got {bearing}.")
        self._components.stall_supervisor.report_contact(bearing)

    def stand_by(self, t: float, pose: Sequence[float], scan: Scan, reads: Iterable[Read] = ()) -> None:
        """Call instead of `step` while the robot is paused, or driven by something else.

        The pilot only localizes. It records no coverage, and takes the standstill for no fault.
        """
        frame = self._components.perception.read_sensors(t, pose, scan, reads)
        self.pose = frame.pose
        self._track_braking(frame)
        self._state_machine.stand_by()

    def park(self) -> None:
        """Drive to the start, and stay there in the state `parked`. Applies only in the state `covering`."""
        self._state_machine.park()

    def unpark(self) -> None:
        """Continue the count after `park`."""
        self._state_machine.unpark()

    def end(self, reason: StopReason = StopReason.TIME_LIMIT) -> None:
        """Stop counting. The pilot is done once it has braked or, with `return_to_start`, has returned."""
        self._state_machine.stop(reason)

    def resume(
        self,
        maps: MapLayers | None,
        steps: Iterable[tuple[float, Pose2D, list[Read]]],
        localizer_state: LocalizerState = LocalizerState(),
    ) -> None:
        """Before any step, continue a count in the same frame. `steps` yields its times, poses and reads."""
        self._state_machine.start_pose = self._components.replay_steps(steps)
        if maps:
            self._components.perception.restore_maps(maps, localizer_state)
            self._state_machine.resume()

    def unreached(self) -> list[UnreachedRegion]:
        """Return the surfaces and openings that were observed but not covered. This reads the whole map."""
        return diagnosis.list_unreached_regions(self._components)

    def estimate_unread_tags(self) -> UnreadTags:
        """Return how many readable tags are likely to be unread on the surfaces passed so far, and where."""
        return self._components.belief.locate_unread_tags()

    def get_prior(self) -> Prior:
        """Return this run's map and the history of its tags, as the `prior` of the next run."""
        (cells, resolution, origin), _ = create_ros_map(self.maps)
        history = self._components.belief.get_history()
        return Prior(
            cells == FREE, cells == OCCUPIED, resolution, origin, self.start_pose or IDENTITY, history
        )

    def get_problems(self, stop_reason: StopReason | None = None) -> list[Problem]:
        """Return what went wrong. Give `stop_reason` if the run was ended before the pilot was done."""
        return diagnosis.diagnose_run(
            self._components, stop_reason or self.stop_reason or StopReason.TIME_LIMIT
        )

    def _step_unaided(self, policy: PolicyController, frame: SensorFrame) -> Command:
        self.requested_velocity = policy.compute_velocity(
            frame.pose, frame.scan, frame.new_tag_count, frame.dt
        )
        self._unaided_time += frame.dt
        return Command(*self.requested_velocity)

    def _track_braking(self, frame: SensorFrame) -> None:
        self.requested_velocity = ZERO_VELOCITY
        self._components.perception.motion_monitor.reset()
        self._components.collision_monitor.track_braking(frame.interval if frame.interval > 0 else 0.0)

    def _halt(self, fault: SensorFaultError, frame: SensorFrame) -> Command:
        self._track_braking(frame)
        if fault.stop_reason:
            self._state_machine.abort(fault.stop_reason)
        return Command(0.0, 0.0, fault.stop_reason is not None, str(fault))

    def _describe_wait(self) -> str:
        if self._components.stall_recovery.is_waiting:
            return "the base does not move"
        return "the reader is silent" if self.is_waiting else ""


def _create_policy_controller(robot: Robot, policy: PolicySource) -> PolicyController | None:
    if isinstance(policy, PolicyController):
        return policy
    if policy == "planner":
        return None
    if isinstance(policy, str | os.PathLike):
        return PolicyController(robot, Policy(policy))
    return PolicyController(robot, policy if isinstance(policy, Policy) else CustomPolicy(policy))
