"""The highest throttle that meets the speed limits with given probabilities: chance-constrained control.

Each constraint is checked at the worst points of the state's confidence ellipsoid, by a forward simulation
that holds the throttle and then coasts.
"""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import allocating_kernel, inline_kernel, kernel
from roundsman.core.typing import FloatArray
from roundsman.speed.estimation.dynamics import (
    MOTOR_OFF,
    POSITION,
    SPEED,
    CommandHistory,
    Motion,
    VehicleModel,
    compute_coast_deceleration,
    compute_steady_speed,
    compute_target_speed,
    step_dynamics,
)
from roundsman.speed.estimation.kalman_filter import (
    COAST_ERROR,
    ESTIMATED_COUNT,
    LOAD,
    MEAN_ACCELERATION,
    VOLTAGE_SCALE,
    FilterState,
    KalmanFilterConfig,
    ProcessModel,
    compute_state_gradient,
    predict_state,
)
from roundsman.speed.protocol import READING_PERIOD

COAST_SCALES = (0.2, 0.4, 0.6, 0.8, 1.0)  # of the modeled deceleration, for which envelopes are tabulated
CRITICAL, FLIP = range(2)  # indices of the two roll limits in the envelopes


class PredictiveThrottleConfig(NamedTuple):
    """Margins are standard deviations."""

    hold_duration: float = 0.04  # s for which a throttle must be safe
    critical_sigmas: float = 1.5  # to critical_roll
    flip_sigmas: float = 3.8  # to flip_roll
    gap_sigmas: float = 1.5  # to flip_roll, if the throttle is held through a gap in the readings
    step_sigmas: float = 0.5  # to flip_roll, after an undetected voltage step
    # A throttle is replaced by 0 if its steady speed is below this fraction of the current speed, since
    # deceleration at a low throttle is the least accurate part of the model.
    min_steady_ratio: float = 0.5


class SpeedConstraint(NamedTuple):
    envelopes: FloatArray  # (2, len(COAST_SCALES), bin_count): laps/s from which coasting meets all limits
    scale: float  # multiplies the envelopes
    sigma_scale: float  # multiplies the margins
    margin_behind: float  # laps, added to the position's uncertainty
    gap_duration: float  # s
    max_throttle: int


class _Scenario(NamedTuple):
    motion: Motion
    voltage_scale: float
    load: float
    coast_scale: float
    margin_behind: float  # laps
    hold_duration: float  # s


@allocating_kernel
def compute_max_safe_throttle(
    current: FilterState,
    process: ProcessModel,
    commands: CommandHistory,
    t: float,
    constraint: SpeedConstraint,
    config: PredictiveThrottleConfig,
    filter_config: KalmanFilterConfig,
) -> int:
    """Return the highest throttle that satisfies `constraint`, or 0 to coast.

    `current` is the state at time `t`. The `commands` already sent act until this one takes effect.
    """
    vehicle = process.vehicle
    step_error = np.zeros((1, ESTIMATED_COUNT))
    for hypothesis in range(len(current.step_errors)):
        for index in range(LOAD):
            step_error[0, index] = max(step_error[0, index], current.step_errors[hypothesis, index])
    state = FilterState(current.mean.copy(), current.covariance.copy(), step_error, current.step_log_ratios)
    predict_state(state, process, commands, t, t + vehicle.command_delay, filter_config)
    mean, covariance = state.mean, state.covariance
    speed = max(mean[SPEED], 1e-4)

    # The relative error of the deceleration during a coast from this speed, by state.
    coast_gradient = np.empty(len(covariance))
    compute_state_gradient(process, 0.8 * speed, 0.0, 1.0, coast_gradient)
    deceleration = compute_coast_deceleration(vehicle, 0.8 * speed)
    for index in range(len(covariance)):
        coast_gradient[index] *= -1 / deceleration if index >= COAST_ERROR else 0.0
    gradient = np.empty(len(covariance))
    error = np.empty(len(covariance))

    throttle = constraint.max_throttle
    for case in range(8):
        kind, is_coast_case = divmod(case, 2)
        if kind == 2 and constraint.gap_duration <= config.hold_duration:
            continue
        sigmas = (
            constraint.sigma_scale
            * (config.critical_sigmas, config.flip_sigmas, config.gap_sigmas, config.step_sigmas)[kind]
        )
        hold_duration = constraint.gap_duration if kind == 2 else config.hold_duration
        envelopes = constraint.envelopes[min(kind, FLIP)]

        # The gradient of the speed after the hold or, for the coast, of its excess over the envelope.
        compute_state_gradient(process, speed, float(throttle), mean[VOLTAGE_SCALE], gradient)
        coast_slope = 0.0
        if is_coast_case:
            position_bin = math.floor((mean[POSITION] + speed * hold_duration) * envelopes.shape[1])
            column = envelopes[:, position_bin % envelopes.shape[1]]
            coast_slope = (column[-1] - column[-2]) / (COAST_SCALES[-1] - COAST_SCALES[-2])
        for index in range(len(gradient)):
            gradient[index] = hold_duration * gradient[index] - coast_slope * coast_gradient[index]
        gradient[SPEED] += 1.0
        gradient[POSITION] = is_coast_case * deceleration / speed
        variance = 1e-30
        for row in range(len(gradient)):
            error[row] = 0.0
            for index in range(len(gradient)):
                error[row] += covariance[row, index] * gradient[index]
            variance += error[row] * gradient[row]
        coast_scale = 1.0
        model_speed_error = 0.0
        for index in range(len(error)):
            error[index] *= sigmas / math.sqrt(variance)
            coast_scale += coast_gradient[index] * error[index]
            if index >= COAST_ERROR:
                model_speed_error += (gradient[index] + coast_slope * coast_gradient[index]) * error[index]
        if kind == 3:
            for index in range(LOAD):
                error[index] += step_error[0, index]

        position_error = error[POSITION] if is_coast_case or kind == 3 else 0.0
        margin_behind = constraint.margin_behind
        if not is_coast_case:
            margin_behind += position_error + sigmas * math.sqrt(covariance[POSITION, POSITION])
        scenario = _Scenario(
            (mean[POSITION] + position_error, max(mean[SPEED] + error[SPEED], 0.0), mean[MEAN_ACCELERATION]),
            mean[VOLTAGE_SCALE] + error[VOLTAGE_SCALE],
            mean[LOAD] + error[LOAD],
            min(max(coast_scale, COAST_SCALES[0]), 1.0),
            margin_behind,
            hold_duration,
        )
        throttle = _bisect_throttle(
            vehicle, scenario, envelopes, constraint.scale, throttle, model_speed_error
        )
        if throttle == 0:
            return 0
    if throttle == constraint.max_throttle:
        return throttle
    steady_speed = compute_steady_speed(vehicle, throttle * mean[VOLTAGE_SCALE])
    return throttle if steady_speed >= config.min_steady_ratio * speed else 0


@kernel
def _bisect_throttle(
    model: VehicleModel,
    scenario: _Scenario,
    envelopes: FloatArray,
    scale: float,
    max_throttle: int,
    model_speed_error: float,
) -> int:
    """`model_speed_error` is the speed that the model's errors add during a hold at `max_throttle`.

    It is taken as proportional to the distance of the steady speed from the current one.
    """
    speed = scenario.motion[SPEED]
    max_excess = max(compute_target_speed(model, max_throttle * scenario.voltage_scale) - speed, 0.2 * speed)
    safe_throttle = 0
    unsafe_throttle = max_throttle + 1
    throttle = max_throttle
    while unsafe_throttle - safe_throttle > 1:
        target_speed = compute_target_speed(model, throttle * scenario.voltage_scale) * (1 + scenario.load)
        speed_error = max(model_speed_error, 0.0) * min(
            max(target_speed - speed, 0.0) / (max_excess + 1e-9), 1.0
        )
        if _is_safe(model, scenario, envelopes, scale, target_speed, speed_error):
            safe_throttle = throttle
        else:
            unsafe_throttle = throttle
        throttle = (safe_throttle + unsafe_throttle) // 2
    return safe_throttle


@inline_kernel
def _is_safe(
    model: VehicleModel,
    scenario: _Scenario,
    envelopes: FloatArray,
    scale: float,
    target_speed: float,
    speed_error: float,
) -> bool:
    """Simulate the hold, and then coasting until the motor's force has decayed."""
    bin_count = envelopes.shape[1]
    coordinate = (scenario.coast_scale - COAST_SCALES[0]) / (COAST_SCALES[1] - COAST_SCALES[0])
    row = min(int(coordinate), len(COAST_SCALES) - 2)
    hold_step_count = max(round(scenario.hold_duration / READING_PERIOD), 1)
    dt = scenario.hold_duration / hold_step_count
    motion = scenario.motion
    for step in range(hold_step_count + int(2.0 * model.motor_lag / READING_PERIOD)):
        start_position = motion[POSITION]
        motion = step_dynamics(model, motion, target_speed if step < hold_step_count else MOTOR_OFF, dt, 1.0)
        if step == 0 and hold_step_count > 1:
            continue
        speed = (motion[SPEED] + speed_error * min((step + 1) / hold_step_count, 1.0)) / scale
        first_bin = math.floor((start_position - scenario.margin_behind) * bin_count)
        last_bin = math.floor(motion[POSITION] * bin_count)
        for position_bin in range(first_bin, min(last_bin, first_bin + bin_count) + 1):
            lower = envelopes[row, position_bin % bin_count]
            if speed > lower + (coordinate - row) * (envelopes[row + 1, position_bin % bin_count] - lower):
                return False
    return True
