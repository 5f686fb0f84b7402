"""Shows a running drive to its observers: the ROS topics, and the live page."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from roundsman.inventory.adapters.drive_status import CheckResult, DriveStatus, MapView, StatusObserver
from roundsman.inventory.navigation.pilot import Pilot
from roundsman.inventory.pipelines.map_view import create_map_view
from roundsman.inventory.pipelines.time_left import TimeLeftEstimator
from roundsman.inventory.stock.tag_tracker import TagTracker


class LoopState(NamedTuple):
    """The fields of `DriveStatus` that only the control loop knows."""

    state: str
    fault: str
    stop_reason: str
    run_time: float
    time_to_limit: float
    battery_charge: float | None
    stamp: float


class StatusReporter:
    """Builds map views on a thread, so that a large map does not delay a step."""

    def __init__(
        self,
        pilot: Pilot,
        observers: Sequence[StatusObserver] = (),
        check_components: Callable[[], list[CheckResult]] = list,
    ) -> None:
        self._pilot = pilot
        self._observers = observers
        self._check_components = check_components
        self._executor = ThreadPoolExecutor(1)
        self._pending_view: Future[MapView] | None = None
        self._map_view: MapView | None = None
        self._time_left_estimator = TimeLeftEstimator()
        self.tag_tracker = TagTracker(pilot.robot)

    def request_map_view(self) -> None:
        """Start to build a view for later reports, unless one is being built."""
        if self._observers and self._pending_view is None:
            tag_positions = self.tag_tracker.get_positions()
            self._pending_view = self._executor.submit(create_map_view, self._pilot.maps, tag_positions)

    def report_status(self, loop_state: LoopState) -> None:
        if self._pending_view and self._pending_view.done():
            self._map_view = self._pending_view.result()
            self._pending_view = None
        pilot = self._pilot
        status = DriveStatus(
            **loop_state._asdict(),
            time_left=self._estimate_time_left(loop_state),
            tag_count=len(self.tag_tracker),
            checks=self._check_components(),
            pose=pilot.pose,
            pose_correction=pilot.pose_correction,
            path=pilot.path.copy(),
            map_view=self._map_view,
        )
        for observer in self._observers:
            observer.publish_status(status)

    def _estimate_time_left(self, loop_state: LoopState) -> float | None:
        if loop_state.stop_reason:
            return 0.0
        view = self._map_view
        if view is None:
            return None
        time_left = self._time_left_estimator.update(
            loop_state.run_time, view.passed_length, view.expected_length
        )
        return None if time_left is None else min(time_left, loop_state.time_to_limit)

    def close(self) -> None:
        """Wait for the view that is being built. `report_status` may still be called."""
        self._executor.shutdown()
