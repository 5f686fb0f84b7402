"""The `safe` method: a startup lap, an excitation lap, and then a speed profile that each lap refines."""

import copy
import math
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.speed.controllers.base import SpeedController
from roundsman.speed.controllers.model_based.config import LearnerConfig
from roundsman.speed.controllers.model_based.excitation import ExcitationController
from roundsman.speed.controllers.model_based.profile_fitter import Plan, ProfileFitter
from roundsman.speed.controllers.model_based.profile_tracker import ProfileTracker
from roundsman.speed.controllers.model_based.speed_limits import compute_envelopes
from roundsman.speed.controllers.model_based.speed_profile import SpeedProfile
from roundsman.speed.estimation.bias_estimator import BiasEstimator
from roundsman.speed.estimation.dynamics import POSITION, compute_steady_speed, compute_steady_throttle
from roundsman.speed.estimation.kalman_filter import VOLTAGE_SCALE, FilterState
from roundsman.speed.estimation.landmarks import compute_marker_times
from roundsman.speed.estimation.lap_dataset import (
    create_disturbances,
    create_lap_dataset,
    simulate_laps,
)
from roundsman.speed.estimation.lap_selection import select_laps
from roundsman.speed.estimation.state_estimator import StateEstimator
from roundsman.speed.estimation.track_localizer import wrap_position
from roundsman.speed.lap import Lap, LapStart
from roundsman.speed.protocol import READING_PERIOD, Handshake, Reading, VehicleError

CARRIED_COMMAND_COUNT = 24  # of the previous lap; they cover the longest command delay


class _LapEntry(NamedTuple):
    """A tracker's state at the first reading of a lap."""

    state: FilterState
    is_tracking_lost: bool
    has_voltage_step: bool  # in the lap before


class ModelBasedLearner(SpeedController):
    """Learns the fastest lap under `critical_roll`. A given `profile` is driven until it learns another."""

    def __init__(
        self,
        handshake: Handshake,
        profile: SpeedProfile | None = None,
        config: LearnerConfig = LearnerConfig(),
    ) -> None:
        super().__init__(handshake, config.common)
        self._config = config

        self._fitter = ProfileFitter(handshake, profile, config)

        # State of the control loop.
        self._tracker: ProfileTracker | None = None
        self._lap_entry: _LapEntry | None = None
        self._previous_commands: list[tuple[float, int]] = []  # time and throttle, at the end of the last lap
        self._entry_throttle = 0
        self._bias_estimator: BiasEstimator | None = None
        self._bias_offset = 0.0
        self._has_miscount = False  # in the last lap
        self._is_relocalized = False  # without markers, tracking has not been continuous since the first lap
        self._last_marker_time = 0.0
        self._last_straight_time = math.inf
        self._reading_count = 0  # of the lap, at the last call of `compute_throttle`
        self._use_profile_map()

    @property
    def config(self) -> LearnerConfig:
        return self._config

    @property
    def profile(self) -> SpeedProfile | None:
        """The current profile with the current gyro bias, and without coast tests."""
        plan = self._fitter.plan
        if plan is None:
            return None
        profile = plan.profile
        model = profile.model._replace(roll_bias=profile.model.roll_bias + self._bias_offset)
        return profile.model_copy(update={"model": model, "coast_test_positions": []})

    @property
    def marker_timeout(self) -> float:
        return self._tracker.marker_timeout if self._tracker else super().marker_timeout

    @property
    def expected_roll(self) -> float | None:
        return self._tracker.estimator.expected_roll if self._tracker else None

    def assign_segment(self, reading: Reading, throttle: int) -> int:
        """While the Kalman filter tracks the vehicle, its prediction replaces the histogram filter."""
        position = None
        if self._tracker and not self._tracker.estimator.is_tracking_lost:
            estimator = self._tracker.estimator
            position = estimator.position + estimator.speed * (reading.t - estimator.t)
        return self.virtual_markers.update(reading, throttle, position)

    def begin_lap(self, lap: Lap) -> None:
        self._lap = lap
        self._reading_count = 0
        self._lap_entry = None
        if lap.start == LapStart.FLYING:
            if self._tracker:
                estimator = self._tracker.estimator
                state = copy.deepcopy(estimator.state)
                state.mean[POSITION] = wrap_position(estimator.position)
                self._lap_entry = _LapEntry(state, estimator.is_tracking_lost, estimator.has_voltage_step)
                self._tracker.begin_lap()
            return
        self._is_relocalized = self.virtual_markers.track_map is not None
        self._tracker = None
        self._fitter.excitation = None  # it cannot start from rest
        self._previous_commands = []
        self._entry_throttle = 0 if lap.start == LapStart.STANDING else self.startup_ramp.throttle
        self._last_straight_time = math.inf
        profile = self._fitter.plan.profile if self._fitter.plan else None
        if profile and profile.straight_mask:
            self._bias_estimator = BiasEstimator(
                profile.model.roll_bias,
                profile.straight_mask,
                self._bias_offset,
                lap.rest_roll,
                self._config.bias_estimator,
            )

    def compute_throttle(self, reading: Reading) -> int:
        plan = self._fitter.plan  # read once, since another thread may replace it
        segments = self._lap.segment
        if self._reading_count == 0 or segments[-1] != segments[-2]:
            self._last_marker_time = reading.t
        first_skipped_index = self._reading_count
        self._reading_count = len(segments)
        if plan is None:
            return self._compute_throttle_without_model(reading)
        if self._tracker and self._tracker.profile is plan.profile:
            # The lap runner sends throttle 0 itself while the gyro is suspect.
            self._replay_readings(self._tracker, first_skipped_index)
        elif mean := self._get_entry_mean(plan):
            self._tracker = self._create_tracker(plan.profile, np.array(mean))
        elif self._tracker:
            self._use_profile_map(
                self.virtual_markers.position if self.virtual_markers.is_localized else None
            )
            self._tracker = None
        if not self.handshake.has_markers and (
            self._tracker is None or self._tracker.estimator.is_tracking_lost
        ):
            self._lock_to_localizer(plan.profile, reading)
        if self._tracker is None:
            return self._compute_startup_throttle(reading)
        return self._track_profile(self._tracker, reading)

    def end_lap(self, lap: Lap) -> None:
        super().end_lap(lap)
        lap.bias_offset = self._bias_offset
        # A miscount may have ended the last lap at another marker, which only a tracker can rule out.
        has_unverified_start = self._has_miscount and lap.start == LapStart.FLYING
        self._has_miscount = self.handshake.has_markers and not (lap.has_valid_markers or self._tracker)
        lap.marker_fault |= has_unverified_start
        if self._tracker:
            if not lap.flipped:
                self._replay_readings(self._tracker, self._reading_count)
                self._update_tracker(self._tracker, lap.get_reading(-1))
            estimator = self._tracker.estimator
            is_unlocalized = lap.marker_fault and not self.handshake.has_markers
            # More reliable than the base class's check.
            lap.marker_fault = estimator.has_marker_fault or is_unlocalized
            # A step on consecutive laps is a model error.
            is_repeated = self._lap_entry is not None and self._lap_entry.has_voltage_step
            lap.voltage_step = estimator.has_voltage_step and not is_repeated
            if lap.flipped:
                self._tracker = None
        carried = slice(-CARRIED_COMMAND_COUNT - 1, -1)  # the last reading has no command yet
        self._previous_commands = list(zip(lap.t[carried], lap.throttle[carried], strict=True))
        self._entry_throttle = lap.throttle[-2]

    def learn_from_laps(self, laps: list[Lap]) -> None:
        selection = select_laps(laps, self._config.lap_selection)
        self._fitter.update_plan(selection.laps, selection.rest_roll)

    def resume_from_laps(self, laps: list[Lap]) -> None:
        laps, rest_roll = select_laps(laps, self._config.lap_selection)
        self.restore_track_map(laps)
        if not laps:
            return
        self._fitter.resume_from_laps(laps, rest_roll)
        self._bias_offset = next((lap.bias_offset for lap in reversed(laps) if not lap.gyro_fault), 0.0)
        self._use_profile_map()

    def check_flips(self, laps: list[Lap]) -> None:
        recent_laps = laps[-self._config.flip_window :]
        flip_count = sum(lap.flipped for lap in recent_laps)
        if flip_count >= self._config.max_flip_count:
            raise VehicleError(
                f"repeated flips: the vehicle flipped {flip_count} times in {len(recent_laps)} laps. Check "
                f"the track, the gyro's mounting and critical_roll = {self.handshake.critical_roll:g}"
            )

    def estimate_progress(self, lap: Lap) -> FloatArray:
        if self._fitter.plan is None:
            return super().estimate_progress(lap)
        profile = self._fitter.plan.profile
        dataset = create_lap_dataset([lap], is_continuation=[False])
        distance = simulate_laps(
            profile.model, create_disturbances(dataset, profile.voltage_scale), dataset
        ).distance
        marker_distances = np.interp(compute_marker_times(dataset)[0][0], dataset.t, distance)
        return np.asarray(np.interp(distance, marker_distances, profile.markers))

    def _use_profile_map(self, position: float | None = None) -> None:
        """Localize on the profile's map from now on: from `position`, or else globally."""
        track_map = self._fitter.plan.profile.track_map if self._fitter.plan else None
        if track_map and not self.handshake.has_markers:
            self.virtual_markers.set_track_map(track_map, position)

    def _compute_throttle_without_model(self, reading: Reading) -> int:
        if self._tracker:  # learning has restarted
            self._hand_over_to_localizer(self._tracker.estimator.position % 1.0)
            self.startup_ramp = self._create_startup_ramp()
        self._tracker = None
        self._bias_estimator = None
        self._bias_offset = 0.0
        excitation = self._fitter.excitation
        if excitation is None:
            return self.startup_ramp.compute_throttle(reading)
        return self._compute_throttle_with_breakaway(excitation, reading)

    def _compute_startup_throttle(self, reading: Reading) -> int:
        """Drive with the startup ramp, which is safe at any voltage, until a curve has measured the speed."""
        if self._bias_estimator and self._bias_estimator.is_measuring_at_rest:
            self._bias_estimator.add_reading(reading.roll, None)
        return self.startup_ramp.compute_throttle(reading)

    def _hand_over_to_localizer(self, position: float | None) -> None:
        if self.virtual_markers.localizer:
            self.virtual_markers.localizer.reset_position(position)

    def _lock_to_localizer(self, profile: SpeedProfile, reading: Reading) -> None:
        """Start the Kalman filter from the histogram filter, once that is localized and in a curve."""
        config = self._config
        localizer = self.virtual_markers.localizer
        if localizer is None:  # the map was discarded while this profile was being fitted
            self._use_profile_map()
            return
        if not (localizer.is_localized and localizer.is_turning) or math.isinf(self._last_straight_time):
            self._last_straight_time = reading.t
        if reading.t - self._last_straight_time < config.lock_turning_duration:
            return
        if self.virtual_markers.track_map is not profile.track_map:
            self._use_profile_map(localizer.position)
            self._last_straight_time = reading.t
            return
        self._last_straight_time = math.inf
        throttles = self._lap.throttle[-CARRIED_COMMAND_COUNT - 1 : -1] or [self._entry_throttle]
        throttle = max(round(np.mean(throttles)), 1)
        voltage_scale = compute_steady_throttle(profile.model, localizer.speed) / throttle
        has_marker_fault = self._tracker is not None
        if self._tracker:  # the throttle has not been steady
            voltage_scale = self._tracker.estimator.voltage_scale
        mean = np.array([localizer.position, localizer.speed, voltage_scale, 0.0, 0.0])
        estimator = StateEstimator(
            profile.get_lap_model(), self.handshake, mean, throttle, config.state_estimator
        )
        estimator.reset_state(
            localizer.position, localizer.speed, voltage_scale, config.state_estimator.cold_position_std
        )
        estimator.has_marker_fault = has_marker_fault
        self._is_relocalized = True
        self._tracker = self._wrap_estimator(profile, estimator, is_cold_start=True)

    def _update_tracker(self, tracker: ProfileTracker, reading: Reading) -> None:
        was_lost = tracker.estimator.is_tracking_lost
        tracker.update(reading._replace(roll=reading.roll - self._bias_offset))
        if tracker.estimator.is_tracking_lost and not was_lost:
            self._hand_over_to_localizer(None)

    def _replay_readings(self, tracker: ProfileTracker, first_index: int) -> None:
        """Pass the lap's readings from `first_index`, except the newest, and their throttles to `tracker`."""
        lap = self._lap
        for index in range(first_index, len(lap.t) - 1):
            self._update_tracker(tracker, lap.get_reading(index))
            tracker.estimator.record_command(lap.t[index], lap.throttle[index])

    def _track_profile(self, tracker: ProfileTracker, reading: Reading) -> int:
        estimator = tracker.estimator
        bias_estimator = self._bias_estimator
        if bias_estimator:
            position = None if estimator.is_tracking_lost else estimator.position
            bias_estimator.add_reading(reading.roll, position)
            self._bias_offset = bias_estimator.bias_offset
        self._update_tracker(tracker, reading)
        if bias_estimator and bias_estimator.is_measuring_at_rest:
            throttle = 0
        else:
            throttle = self._compute_throttle_with_breakaway(tracker, reading)
        estimator.record_command(reading.t, throttle)
        return throttle

    def _compute_throttle_with_breakaway(
        self, controller: ProfileTracker | ExcitationController, reading: Reading
    ) -> int:
        """Add periodic pulses while a marker is overdue, since static friction may hold the vehicle."""
        config = self._config
        throttle = controller.compute_throttle(reading)
        overdue_time = reading.t - self._last_marker_time - controller.max_marker_interval
        if (
            overdue_time > 0
            and overdue_time % config.breakaway_pulse_period < config.breakaway_pulse_duration
        ):
            return max(throttle, controller.breakaway_throttle)
        return throttle

    def _get_entry_mean(self, plan: Plan) -> list[float] | None:
        """Return the filter's mean at the start of the lap, or None if only localization can supply it."""
        profile = plan.profile
        entry = self._lap_entry
        if (
            self._lap.start == LapStart.FLYING
            and plan.end_mean is not None
            and plan.end_time == self._lap.t[0]
        ):
            mean = plan.end_mean.copy()
            if entry and entry.has_voltage_step:  # the fit may have missed a step at the end of its data
                mean[VOLTAGE_SCALE] = max(mean[VOLTAGE_SCALE], entry.state.mean[VOLTAGE_SCALE])
            return list(mean)
        if entry:
            return list(entry.state.mean)
        if not self.handshake.has_markers:
            return None
        speed = max(compute_steady_speed(profile.model, self._entry_throttle * profile.voltage_scale), 0.0)
        return [0.5 * READING_PERIOD * speed, speed, profile.voltage_scale, 0.0, 0.0]

    def _create_tracker(self, profile: SpeedProfile, mean: FloatArray) -> ProfileTracker:
        """Create a tracker and replay the lap so far, since a new profile can arrive in mid-lap."""
        is_cold_start = self._lap.start != LapStart.FLYING
        estimator = StateEstimator(
            profile.get_lap_model(), self.handshake, mean, self._entry_throttle, self._config.state_estimator
        )
        if is_cold_start:
            estimator.start_voltage_search(self._entry_throttle)
        if self._lap_entry:
            estimator.inherit_state(*self._lap_entry)
        tracker = self._wrap_estimator(profile, estimator, is_cold_start)
        for t, throttle in self._previous_commands:
            estimator.record_command(t, throttle)
        self._use_profile_map(None if estimator.is_tracking_lost else float(mean[POSITION]) % 1.0)
        self._replay_readings(tracker, 0)
        return tracker

    def _wrap_estimator(
        self, profile: SpeedProfile, estimator: StateEstimator, is_cold_start: bool
    ) -> ProfileTracker:
        config = self._config
        is_ambiguous = self._is_relocalized and not self.handshake.has_markers
        return ProfileTracker(
            profile,
            compute_envelopes(profile, is_ambiguous, config.speed_limits),
            estimator,
            self.handshake.critical_roll,
            is_cold_start,
            config.profile_tracker,
            config.state_estimator.kalman_filter,
        )
