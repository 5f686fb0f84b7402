"""The pilot's state machine.

    LOCALIZING --> COVERING --> STOPPING --> DONE
                    |    ^
                    +----+--- REENTERING
                    +----+--- CHECKING_READER, then WAITING_FOR_READER if the check fails
                    +----+--- RETURNING, then PARKED until the count continues

The stall recovery can interrupt any state, which then continues.
"""

from roundsman.inventory.control.controller import MotionRequest
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.mapping.static_layer import Prior
from roundsman.inventory.messages import ZERO_VELOCITY, Velocity
from roundsman.inventory.navigation import diagnosis
from roundsman.inventory.navigation.components import Components
from roundsman.inventory.navigation.navigator import Navigator
from roundsman.inventory.navigation.perception import SensorFrame
from roundsman.inventory.navigation.pose_navigator import PoseNavigator
from roundsman.inventory.navigation.prior_localization import PriorLocalization
from roundsman.inventory.navigation.reader_check import ReaderCheck
from roundsman.inventory.planning.base import Goal, GoalKind
from roundsman.inventory.status import PilotState, StopReason


class StateMachine:
    def __init__(self, components: Components, prior: Prior | None) -> None:
        self._components = components
        self._has_prior_cells = False
        self._was_standing_by = False
        self._behavior: PriorLocalization | ReaderCheck | PoseNavigator | None = None
        self.state = PilotState.COVERING
        self.stop_reason: StopReason | None = None
        """Set on entering `STOPPING`, or `DONE` directly."""
        self.start_pose: Pose2D | None = None
        self.requested_velocity: Velocity = ZERO_VELOCITY
        if prior:
            localization = PriorLocalization(
                prior, components.limits.max_turn, components.config.prior_localization
            )
            self._enter(PilotState.LOCALIZING, localization)

    @property
    def has_returned(self) -> bool:
        behavior = self._behavior
        is_return = self.stop_reason is not None or self.state is PilotState.PARKED
        return is_return and isinstance(behavior, PoseNavigator) and behavior.has_arrived

    @property
    def goal(self) -> Goal | None:
        """The goal that the robot is driving to, if it is covering or returning."""
        navigators = self._get_navigators()
        return navigators[-1].goal if navigators and self.state is not PilotState.DONE else None

    def stand_by(self) -> None:
        """Record a step on which the robot was not driven. It may have been moved, so the next replans."""
        self._was_standing_by = True

    def park(self) -> None:
        if self.state is PilotState.COVERING and self.start_pose:
            self._enter(PilotState.RETURNING, self._navigate_to(self.start_pose))

    def unpark(self) -> None:
        if self.state in (PilotState.RETURNING, PilotState.PARKED):
            self._was_standing_by = True
            self._enter(PilotState.COVERING)

    def resume(self) -> None:
        """Continue to cover restored maps."""
        self._has_prior_cells = self._components.mapper.has_prior_cells()
        self._enter(PilotState.COVERING)

    def stop(self, reason: StopReason) -> None:
        """Enter `STOPPING`, unless the run is already ending."""
        if self.stop_reason is None:
            self.stop_reason = reason
            can_return = self._components.options.return_to_start and self.state is not PilotState.LOCALIZING
            target = self.start_pose if can_return else None
            self._enter(PilotState.STOPPING, self._navigate_to(target) if target else None)

    def abort(self, reason: StopReason) -> None:
        """Enter `DONE` at once."""
        self.stop_reason = reason
        self.state = PilotState.DONE

    def step(self, frame: SensorFrame) -> Velocity:
        """Return the velocity command for valid, mapped readings."""
        components = self._components
        self.start_pose = self.start_pose or frame.pose
        self._supervise(frame)
        recovery_request = components.stall_supervisor.step(
            frame, components.perception.localizer.is_constrained
        )
        points = components.collision_monitor.collect_obstacle_points(
            frame.maps, frame.pose, frame.scan, *frame.extra_scans, obstacles=frame.obstacles
        )
        frame = frame._replace(obstacle_points=points)
        if recovery_request is None:
            self._check_interruptions(frame)
        request = recovery_request or self._compute_request(frame)
        self.requested_velocity = request.velocity
        velocity = components.collision_monitor.filter_velocity(
            request.velocity, points, frame.dt, request.margin
        )
        if recovery_request is None:
            self._check_end_of_state(frame)
        else:
            self._follow_recovery(frame)
        return velocity

    def _enter(
        self, state: PilotState, behavior: PriorLocalization | ReaderCheck | PoseNavigator | None = None
    ) -> None:
        self.state = state
        self._behavior = behavior

    def _get_navigators(self) -> list[Navigator]:
        navigators = [self._components.coverage.navigator] if self._components.coverage else []
        return (
            [*navigators, self._behavior.navigator]
            if isinstance(self._behavior, PoseNavigator)
            else navigators
        )

    def _navigate_to(self, target: Pose2D) -> PoseNavigator:
        components = self._components
        return PoseNavigator(
            components.limits,
            components.start_coverage().navigator.costmap,
            target,
            components.config.pose_navigation,
        )

    def _check_reader(self, port: int, pose: Pose2D) -> None:
        components = self._components
        costmap = components.start_coverage().navigator.costmap
        check = ReaderCheck(
            components.reader.monitor, port, components.limits, costmap, pose, components.config.reader_check
        )
        self._enter(PilotState.CHECKING_READER, check)

    def _supervise(self, frame: SensorFrame) -> None:
        """Apply pose jumps and reader outages to the navigators, whatever the state."""
        components = self._components
        if self._was_standing_by:
            self._was_standing_by = False
            for navigator in self._get_navigators():
                navigator.stand_by(frame.maps, frame.pose)
        if frame.cleared_cells:
            for navigator in self._get_navigators():
                navigator.stand_by(frame.maps, frame.pose)
                navigator.reset_cells(frame.cleared_cells)
        if components.reader.update(frame) and components.coverage:
            components.coverage.navigator.retry_all_surfaces()
            components.completion_checker.reset()
        components.exit_detector.record(frame.pose, frame.new_tag_count)

    def _check_interruptions(self, frame: SensorFrame) -> None:
        """The transitions that depend on the readings."""
        components = self._components
        if self.state is PilotState.WAITING_FOR_READER and not components.reader.is_down:
            self._enter(PilotState.COVERING)
        if self.state is not PilotState.COVERING or not components.coverage:
            return
        if components.reader.is_down:
            self._enter(PilotState.WAITING_FOR_READER)
        elif (port := components.reader.monitor.find_suspect_port()) is not None:
            self._check_reader(port, frame.pose)
        elif not components.options.has_boundary:
            store_exit = components.exit_detector.detect_exit(frame.maps, frame.pose, frame.dt)
            if store_exit:
                self._enter(PilotState.REENTERING, self._navigate_to(store_exit.return_pose))

    def _compute_request(self, frame: SensorFrame) -> MotionRequest:
        components = self._components
        if self.state is PilotState.COVERING:
            return self._cover_store(frame)
        if self.state in (PilotState.CHECKING_READER, PilotState.REENTERING, PilotState.RETURNING):
            components.start_coverage().navigator.stand_by(frame.maps, frame.pose)
        return self._behavior.step(frame) if self._behavior else MotionRequest()

    def _cover_store(self, frame: SensorFrame) -> MotionRequest:
        """A passage that the robot sets out to inspect is sensed anew."""
        perception = self._components.perception
        coverage = self._components.start_coverage()
        previous_goal = coverage.navigator.goal
        request = coverage.step(frame, perception.speed_limiter.speed_scale)
        goal = coverage.navigator.goal
        if goal and goal is not previous_goal and goal.kind is GoalKind.NARROW_PASSAGE:
            perception.obstacle_layer.forget_cells(frame.maps, frame.pose, *goal.path[-1])
        return request

    def _check_end_of_state(self, frame: SensorFrame) -> None:
        """The transitions that follow from a state's own work."""
        components = self._components
        behavior = self._behavior
        is_finished = behavior is None or behavior.is_finished
        is_stopped = components.collision_monitor.is_stopped
        match self.state:
            case PilotState.LOCALIZING if (
                isinstance(behavior, PriorLocalization) and is_finished and is_stopped
            ):
                if behavior.merge_prior(components.mapper, components.belief, self.start_pose or frame.pose):
                    self.resume()
                else:
                    self.abort(StopReason.WRONG_PRIOR)
            case PilotState.COVERING:
                self._check_coverage(frame, components.start_coverage().navigator)
            case PilotState.CHECKING_READER if is_finished:
                self._enter(PilotState.COVERING)
            case PilotState.WAITING_FOR_READER if (
                components.reader.down_time >= components.options.fault_timeout
            ):
                self.stop(StopReason.READER_FAULT)
            case PilotState.REENTERING if is_finished:
                components.exit_detector.close_exit(frame.maps)
                self._enter(PilotState.COVERING)
            case PilotState.RETURNING if is_finished and is_stopped:
                self.state = PilotState.PARKED
            case PilotState.STOPPING if is_finished and is_stopped:
                self.state = PilotState.DONE

    def _check_coverage(self, frame: SensorFrame, navigator: Navigator) -> None:
        """Once the navigator has finished, rule out each reason why the count may be incomplete."""
        components = self._components
        checker = components.completion_checker
        if not navigator.selector.is_finished:
            return
        if self._has_prior_cells:  # explore what the lidar has not observed for itself
            self._has_prior_cells = False
            components.unobserved_prior_points = components.mapper.clear_prior_cells()
            navigator.retry_blocked_paths()
            return
        time_since_new_tag = components.perception.speed_limiter.time_since_new_tag
        if not (
            components.collision_monitor.is_stopped
            and checker.verify_completion(navigator, time_since_new_tag, frame.dt)
        ):
            return
        is_trapped = checker.is_trapped(navigator)
        if diagnosis.is_shut_off_by_contacts(components) and components.stall_recovery.shrink_barriers(
            frame.maps
        ):
            navigator.retry_all_surfaces()
            checker.reset()
        elif diagnosis.is_shut_off_by_passage(components):
            checker.retry_passages(navigator)
        elif not is_trapped and (port := components.reader.monitor.find_unverified_port()) is not None:
            self._check_reader(port, frame.pose)
        else:
            self.stop(diagnosis.find_stop_reason(components, is_trapped))
            if self._behavior is None:
                self.state = PilotState.DONE

    def _follow_recovery(self, frame: SensorFrame) -> None:
        for navigator in self._get_navigators():
            navigator.stand_by(frame.maps, frame.pose)
        if self._components.stall_recovery.has_failed:
            # A fault on the way back takes nothing from a finished count.
            is_covered = self.stop_reason in (StopReason.COMPLETE, StopReason.BLIND)
            self.abort(self.stop_reason if self.stop_reason and is_covered else StopReason.BASE_FAULT)
