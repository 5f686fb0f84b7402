"""Tracking of the vehicle: markers and the turn signal update the Kalman filter, or show that it is lost."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.speed.estimation.dynamics import (
    POSITION,
    SPEED,
    append_command,
    compute_roll_factor,
    create_command_history,
)
from roundsman.speed.estimation.kalman_filter import (
    VOLTAGE_SCALE,
    FilterState,
    KalmanFilterConfig,
    ProcessModel,
    create_filter_state,
    predict_state,
    update_state,
)
from roundsman.speed.estimation.turn_measurement import (
    MIN_CURVE_GAIN_FRACTION,
    TurnMeasurementConfig,
    TurnModel,
    update_from_turn_signal,
)
from roundsman.speed.estimation.voltage_search import VoltageSearch, VoltageSearchConfig
from roundsman.speed.protocol import READING_PERIOD, Handshake, Reading


class StateEstimatorConfig(NamedTuple):
    initial_time_std: float = 0.012  # s; times the speed, it is the initial position error
    initial_speed_std: float = 0.02  # of the speed
    initial_voltage_std: float = 0.002  # of the voltage scale
    post_step_voltage_std: float = 0.015  # added on the lap after a voltage step

    search_margin: float = 1.02  # on the voltage search's result, which breakaway friction lowers
    cold_speed_std: float = 0.1  # of the speed, after the voltage search or global localization
    cold_voltage_std: float = 0.03  # of the voltage scale, the same
    cold_position_std: float = 0.01  # laps, after global localization

    marker_sigmas: float = 4.0  # of the position, by which a marker may disagree
    marker_length_tolerance: float = 0.18  # of the segment's length, added
    marker_time_tolerance: float = 0.07  # s, added
    max_early_fraction: float = 0.7  # of the segment's length, by which a marker may be early
    max_unexplained_duration: float = (
        0.3  # s of unexplained yaw rate, net of explained, until tracking is lost
    )
    overdue_sigmas: float = 8.0  # of the position, by which a curve may be overdue
    progress_window: float = 0.25  # s in a curve, over which the position must advance by
    min_progress_fraction: float = 0.3  # this fraction of the distance that the speed implies
    max_repeat_count: int = 2  # equal readings after which the gyro is ignored: it may be frozen

    stall_roll_fraction: float = 0.35  # of critical_roll; with less since the last marker, it may be stalled
    motion_yaw_rate: float = 15.0  # degrees/s; without markers, a higher one rules out a stall
    stall_voltage_decay: float = 0.015  # 1/s; lowering the voltage estimate raises the throttle
    min_stall_voltage_ratio: float = 0.88  # of the voltage scale when tracking was lost

    kalman_filter: KalmanFilterConfig = KalmanFilterConfig()
    turn_measurement: TurnMeasurementConfig = TurnMeasurementConfig()
    voltage_search: VoltageSearchConfig = VoltageSearchConfig()


class LapModel(NamedTuple):
    """What has been learned of the vehicle, the track and the gyro."""

    process: ProcessModel
    turn: TurnModel
    markers: list[float]  # the position at which each segment begins, then 1
    roll_gains: FloatArray  # by position bin: degrees at the top speed, or 0 where the roll is uninformative


class StateEstimator:
    """Tracks the vehicle. The position is in laps, and is not wrapped."""

    def __init__(
        self,
        lap_model: LapModel,
        handshake: Handshake,
        mean: FloatArray,
        entry_throttle: int,
        config: StateEstimatorConfig = StateEstimatorConfig(),
    ) -> None:
        """`mean`, as in `FilterState`, is the state at the first reading."""
        self.lap_model = lap_model
        self._handshake = handshake
        self._config = config
        # Laps between two signs of motion: markers or, without them, curves.
        self.max_segment_length = float(np.diff(lap_model.markers).max())
        if not handshake.has_markers:
            self.max_segment_length = max(self.max_segment_length, _find_longest_straight(lap_model.turn))
        speed = max(float(mean[SPEED]), 1e-4)
        stds = (config.initial_time_std * speed, config.initial_speed_std * speed, config.initial_voltage_std)
        self.state = create_filter_state(lap_model.process, mean, stds, config.kalman_filter)
        self.commands = create_command_history(entry_throttle)
        self.voltage_search: VoltageSearch | None = None

        self.is_tracking_lost = False  # the markers or the yaw rate currently disagree with the estimate
        self.is_unexplained = False  # the last yaw rate disagrees
        self.has_marker_fault = False  # tracking was lost at some time in this lap
        self.has_voltage_step = False  # in this lap
        self.marker_count = 0
        self._last_reading: Reading | None = None
        self._lap_number = 0  # of the last marker
        self._repeat_count = 0
        self._unexplained_duration = 0.0
        self._backward_correction = 0.0
        self._segment_peak_roll = 0.0
        self._min_voltage_scale = 0.0
        self._pre_step_voltage_scale = 0.0
        self._progress_start: tuple[float, float] | None = None  # the time and the position
        self._last_turn_position = self.position
        self._step_onset_count = 0

    @property
    def t(self) -> float:
        """The time of the last reading, in seconds."""
        return self._last_reading.t if self._last_reading else 0.0

    @property
    def position(self) -> float:
        return float(self.state.mean[POSITION])

    @property
    def speed(self) -> float:
        return float(self.state.mean[SPEED])

    @property
    def voltage_scale(self) -> float:
        return float(self.state.mean[VOLTAGE_SCALE])

    @property
    def position_std(self) -> float:
        return math.sqrt(self.state.covariance[POSITION, POSITION])

    @property
    def marker_overrun(self) -> float:
        """The distance in laps by which the estimate is past a marker that has not been reported."""
        if self._last_reading is None or not self._handshake.has_markers:
            return 0.0
        return max(self.position - self._get_marker(self._last_reading.segment + 1), 0.0)

    @property
    def expected_roll(self) -> float | None:
        """The absolute roll at the estimated state in degrees, or None if the position is unknown."""
        if self.is_tracking_lost or self.voltage_search:
            return None
        gains = self.lap_model.roll_gains
        gain = gains[math.floor(self.position * len(gains)) % len(gains)]
        return float(gain * compute_roll_factor(self.lap_model.process.vehicle, self.speed))

    def start_voltage_search(self, entry_throttle: int) -> None:
        """Let `VoltageSearch` supply the state up to the first marker, after a cold start."""
        vehicle = self.lap_model.process.vehicle
        marker = self.lap_model.markers[1]
        self.voltage_search = VoltageSearch(
            vehicle, self.voltage_scale, entry_throttle, marker, self._config.voltage_search
        )

    def reset_state(self, position: float, speed: float, voltage_scale: float, position_std: float) -> None:
        """Restart from a rough estimate, and resume tracking."""
        config = self._config
        stds = (
            position_std + 1e-5,
            config.cold_speed_std * speed + 1e-5,
            config.cold_voltage_std * voltage_scale,
        )
        mean = np.array([position, speed, voltage_scale, 0.0, 0.0])
        self.state = create_filter_state(self.lap_model.process, mean, stds, config.kalman_filter)
        self.is_tracking_lost = False
        self._unexplained_duration = 0.0

    def inherit_state(self, previous: FilterState, is_tracking_lost: bool, has_voltage_step: bool) -> None:
        """Take over the open voltage step hypotheses and the faults of an estimator with an older model."""
        self.state.step_errors[:] = previous.step_errors
        self.state.step_log_ratios[:] = previous.step_log_ratios
        if has_voltage_step:
            self.state.covariance[VOLTAGE_SCALE, VOLTAGE_SCALE] += self._config.post_step_voltage_std**2
        if is_tracking_lost:
            self._set_tracking_lost()
        self.begin_lap()

    def begin_lap(self) -> None:
        self.has_marker_fault = self.is_tracking_lost and not self._handshake.has_markers
        self.has_voltage_step = False

    def record_command(self, t: float, throttle: int) -> None:
        """Record the throttle that was sent for the reading at time `t`."""
        append_command(self.commands, t, throttle)

    def update(self, reading: Reading) -> None:
        """Advance the estimate to `reading`, from whose roll any bias offset has been subtracted."""
        previous = self._last_reading
        if previous and reading.t == previous.t:  # it ended one lap and begins the next
            return
        self._last_reading = reading
        if self.voltage_search:
            self._advance_voltage_search(self.voltage_search, previous or reading, reading)
        elif previous:
            if not self.has_voltage_step:
                self._pre_step_voltage_scale = self.voltage_scale
            self._advance_filter(previous, reading)
            if self.has_voltage_step and not self.is_tracking_lost:
                # A step is a rise. After a false one, its variance must not turn wheel slip into a fall.
                self.state.mean[VOLTAGE_SCALE] = max(self.voltage_scale, self._pre_step_voltage_scale)

    def _get_marker(self, index: int) -> float:
        return self._lap_number + self.lap_model.markers[index]

    def _advance_voltage_search(self, search: VoltageSearch, previous: Reading, reading: Reading) -> None:
        """Take the state from `search`, and initialize the Kalman filter with it at the first marker."""
        voltage_scale, (position, speed, acceleration) = search.advance_candidates(
            self.commands, previous.t, reading.t
        )
        self.state.mean[:] = position, speed, voltage_scale, 0.0, acceleration
        if reading.segment != previous.segment:
            voltage_scale *= self._config.search_margin
            self.reset_state(self.lap_model.markers[1], speed, voltage_scale, READING_PERIOD * speed)
            self.voltage_search = None
            self._update_from_marker(previous, reading)

    def _advance_filter(self, previous: Reading, reading: Reading) -> None:
        config = self._config
        dt = reading.t - previous.t
        self._add_step_hypothesis(previous.t)
        predict_state(
            self.state, self.lap_model.process, self.commands, previous.t, reading.t, config.kalman_filter
        )
        if self._handshake.has_markers:
            if reading.segment != previous.segment:
                self._segment_peak_roll = 0.0
                self._update_from_marker(previous, reading)
            self._check_next_marker(reading.segment)
        else:
            self.marker_count += reading.segment != previous.segment
            if abs(reading.yaw_rate or 0.0) > config.motion_yaw_rate:
                self._last_turn_position = self.position

        roll = abs(reading.roll - self.lap_model.process.vehicle.roll_bias)
        self._segment_peak_roll = max(self._segment_peak_roll, roll)
        is_repeated = reading.roll == previous.roll and reading.yaw_rate == previous.yaw_rate
        self._repeat_count = self._repeat_count + 1 if is_repeated else 0
        turn = self.lap_model.turn
        signal = reading.yaw_rate if turn.is_yaw_rate else roll
        self.is_unexplained = False
        if self.is_tracking_lost:
            self._decay_voltage_if_stalled(dt)
        elif signal is not None and self._repeat_count <= config.max_repeat_count:
            position, position_std = self.position, self.position_std
            has_step, self.is_unexplained = update_from_turn_signal(
                self.state,
                turn,
                signal,
                previous.yaw_rate or 0.0,
                dt,
                config.turn_measurement,
                config.kalman_filter,
            )
            self.has_voltage_step |= has_step
            change = min(dt, 2 * READING_PERIOD) * (1 if self.is_unexplained else -1)
            self._unexplained_duration = max(self._unexplained_duration + change, 0.0)
            # While a curve is overdue, each update moves the estimate back.
            self._backward_correction = max(self._backward_correction + position - self.position, 0.0) * (
                self.position_std >= position_std
            )
            max_backward_correction = (
                config.overdue_sigmas * position_std + config.marker_time_tolerance * self.speed
            )
            if (
                self._unexplained_duration > config.max_unexplained_duration
                or self._backward_correction > max_backward_correction
                or (turn.is_yaw_rate and not self._check_progress(reading.t, signal))
            ):
                self._set_tracking_lost()

    def _check_progress(self, t: float, yaw_rate: float) -> bool:
        """Return False if the vehicle turns while the estimate is held at one feature of the map."""
        config = self._config
        turn = self.lap_model.turn
        is_turning = abs(yaw_rate) > 0.5 * turn.typical_gain * self.speed + 4 * turn.noise_std
        if not is_turning or self._progress_start is None:
            self._progress_start = (t, self.position) if is_turning else None
            return True
        start_time, start_position = self._progress_start
        if t - start_time < config.progress_window:
            return True
        self._progress_start = None
        return self.position - start_position >= config.min_progress_fraction * self.speed * (t - start_time)

    def _add_step_hypothesis(self, t: float) -> None:
        """Replace the oldest hypothesis with a rise at `t`, at most once in `step_onset_interval`."""
        config = self._config.kalman_filter
        onset_count = int(t / config.step_onset_interval)
        if onset_count != self._step_onset_count:
            self._step_onset_count = onset_count
            index = onset_count % config.step_hypothesis_count
            self.state.step_errors[index] = (0.0, 0.0, config.step_fraction * self.voltage_scale, 0.0)
            self.state.step_log_ratios[index] = 0.0

    def _check_next_marker(self, segment: int) -> None:
        """Use the fact that the marker at the end of `segment` has not been reported."""
        distance = self._get_marker(segment + 1) - self.position
        if -distance > self._compute_marker_tolerance(segment):
            self._set_tracking_lost()
        step_errors = self.state.step_errors
        step_errors[step_errors[:, POSITION] > max(distance, 0.0) + 2 * self.position_std] = 0.0

    def _update_from_marker(self, previous: Reading, reading: Reading) -> None:
        """Measure the position. The crossing time is uniformly distributed between the two readings."""
        segment_count = self._handshake.segment_count
        self.marker_count += 1
        self._backward_correction = 0.0
        marker = self._get_marker(reading.segment or segment_count)
        step_distance = self.speed * (reading.t - previous.t)
        innovation = marker + step_distance / 2 - self.position
        # Slightly more than the uniform distribution's variance, to allow for the marker's own error.
        variance = (step_distance**2 + (0.5 * READING_PERIOD * self.speed) ** 2) / 12 + 1e-10

        late_tolerance = self._compute_marker_tolerance(previous.segment) + step_distance / 2
        segment_length = marker - self._get_marker(previous.segment)
        early_tolerance = min(
            late_tolerance, self._config.max_early_fraction * segment_length + step_distance
        )
        is_next_segment = reading.segment == (previous.segment + 1) % segment_count
        if not (is_next_segment and -late_tolerance <= innovation <= early_tolerance):
            self._set_tracking_lost()
        elif previous.segment == 0 and not self.has_marker_fault:
            self.is_tracking_lost = False  # the start marker is unambiguous, and the first segment agrees
            self._unexplained_duration = 0.0
        self._lap_number += reading.segment == 0

        mean, covariance, step_errors, _ = self.state
        if self.is_tracking_lost:
            mean[POSITION] += innovation
            covariance[POSITION, :] = covariance[:, POSITION] = step_errors[:, POSITION] = 0.0
            covariance[POSITION, POSITION] = variance
        else:
            precision = 1 / (covariance[POSITION, POSITION] + variance)
            config = self._config.kalman_filter
            self.has_voltage_step |= update_state(
                self.state, POSITION, innovation * precision, precision, config
            )

    def _decay_voltage_if_stalled(self, dt: float) -> None:
        """Lower the voltage estimate while neither a marker nor a curve shows that the vehicle moves."""
        config = self._config
        if self._handshake.has_markers:
            is_roll_low = self._segment_peak_roll < config.stall_roll_fraction * self._handshake.critical_roll
            is_stalled = is_roll_low and self.marker_overrun > self.max_segment_length
        else:
            is_stalled = self.position - self._last_turn_position > self.max_segment_length
        if is_stalled:
            voltage_scale = self.voltage_scale * (1 - config.stall_voltage_decay * dt)
            self.state.mean[VOLTAGE_SCALE] = max(voltage_scale, self._min_voltage_scale)

    def _compute_marker_tolerance(self, segment: int) -> float:
        """Return the largest plausible position error at the end of `segment`, in laps."""
        config = self._config
        length = self.lap_model.markers[segment + 1] - self.lap_model.markers[segment]
        tolerance = config.marker_length_tolerance * length + config.marker_time_tolerance * self.speed
        return tolerance + min(config.marker_sigmas * self.position_std, length)

    def _set_tracking_lost(self) -> None:
        if not self.is_tracking_lost:
            self._min_voltage_scale = self._config.min_stall_voltage_ratio * self.voltage_scale
        self.is_tracking_lost = True
        self._progress_start = None
        self._backward_correction = 0.0
        self.has_marker_fault = True


def _find_longest_straight(turn: TurnModel) -> float:
    """Return the longest distance in laps over which the turn signal does not measure the speed."""
    (curve_bins,) = np.nonzero(np.abs(turn.gains) >= MIN_CURVE_GAIN_FRACTION * turn.typical_gain)
    return float(np.diff(curve_bins, append=curve_bins[0] + len(turn.gains)).max() / len(turn.gains))
