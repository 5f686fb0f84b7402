"""A Schmidt-Kalman filter over position (laps), speed (laps/s), voltage scale and load.

The coasting error and the model's errors are consider states: they are not estimated, but they widen the
covariance. A sudden rise in voltage is not Gaussian, so a bank of hypotheses, one for each recent onset
time, is tested beside the filter by their likelihood ratios.
"""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import allocating_kernel, inline_kernel, kernel
from roundsman.core.typing import FloatArray
from roundsman.speed.estimation.dynamics import (
    MAX_TIME_STEP,
    POSITION,
    SPEED,
    CommandHistory,
    VehicleModel,
    compute_acceleration_gradient,
    compute_demanded_acceleration,
    compute_target_speed,
    step_dynamics,
)

VOLTAGE_SCALE, LOAD, COAST_ERROR, FIRST_MODEL_ERROR = range(2, 6)  # indices after POSITION and SPEED
ESTIMATED_COUNT = 4
MEAN_ACCELERATION = 4  # index in `FilterState.mean`; it is propagated, but has no covariance
MIN_VOLTAGE_SCALE = 0.3
ERROR_STEP = 0.02  # standard deviations, for the finite difference along a model error


class KalmanFilterConfig(NamedTuple):
    """Process noise is given as the standard deviation after one second."""

    speed_noise: float = 0.004  # of the speed
    acceleration_noise: float = 0.005  # s; speed per unit of acceleration
    position_noise: float = 0.003  # s; position per unit of speed
    voltage_noise: float = 0.001
    disturbance_time_constant: float = 3.0  # s, of the load and the coasting error
    innovation_gate: float = 3.0  # standard deviations at which an innovation is clipped

    step_fraction: float = 0.05  # of the voltage scale: the rise that is assumed possible at any time
    step_onset_interval: float = 0.1  # s between the onsets of two hypotheses
    step_hypothesis_count: int = 64
    step_reject_log_ratio: float = -3.0
    step_accept_log_ratio: float = 7.0
    step_size_variance: float = 0.25  # of a detected step, relative to its square


class ProcessModel(NamedTuple):
    vehicle: VehicleModel
    errors: FloatArray  # as `ModelFit.model_errors`
    load_std: float
    coast_error_std: float


class FilterState(NamedTuple):
    mean: FloatArray  # the ESTIMATED_COUNT states, and the acceleration
    covariance: FloatArray  # of all states. The consider states have unit variance
    step_errors: FloatArray
    """(hypothesis_count, ESTIMATED_COUNT): the true state minus `mean` if the hypothesis holds, or zeros."""
    step_log_ratios: FloatArray  # (hypothesis_count,)


def create_filter_state(
    process: ProcessModel, mean: FloatArray, stds: tuple[float, float, float], config: KalmanFilterConfig
) -> FilterState:
    """Return a state with independent errors of `stds` in position, speed and voltage scale."""
    variances = np.ones(FIRST_MODEL_ERROR + len(process.errors))
    variances[:ESTIMATED_COUNT] = np.square([*stds, process.load_std])
    count = config.step_hypothesis_count
    return FilterState(mean.copy(), np.diag(variances), np.zeros((count, ESTIMATED_COUNT)), np.zeros(count))


@inline_kernel
def perturb_model(model: VehicleModel, error: FloatArray) -> VehicleModel:
    """Return `model` plus `ERROR_STEP` times `error`, in the parameters of the acceleration."""
    return VehicleModel(
        model.top_speed + ERROR_STEP * error[0],
        model.dead_band + ERROR_STEP * error[1],
        model.throttle_exponent + ERROR_STEP * error[2],
        model.throttle_nonlinearity + ERROR_STEP * error[3],
        model.response_rate + ERROR_STEP * error[4],
        model.response_rate_growth + ERROR_STEP * error[5],
        model.deceleration_ratio + ERROR_STEP * error[6],
        model.max_acceleration + ERROR_STEP * error[7],
        model.friction + ERROR_STEP * error[8],
        model.linear_drag + ERROR_STEP * error[9],
        model.quadratic_drag + ERROR_STEP * error[10],
        model.motor_lag,
        model.command_delay,
        model.roll_exponent,
        model.roll_bias,
        model.max_drag_speed,
    )


@kernel
def compute_state_gradient(
    process: ProcessModel, speed: float, throttle: float, voltage_scale: float, gradient: FloatArray
) -> None:
    """Fill `gradient` with the derivatives of the acceleration by all states."""
    vehicle = process.vehicle
    effective_throttle = throttle * voltage_scale
    by_speed, by_voltage, by_load, by_coast = compute_acceleration_gradient(
        vehicle, speed, effective_throttle
    )
    gradient[POSITION] = 0.0
    gradient[SPEED] = by_speed
    gradient[VOLTAGE_SCALE] = by_voltage / voltage_scale
    gradient[LOAD] = by_load
    gradient[COAST_ERROR] = by_coast * process.coast_error_std
    target_speed = compute_target_speed(vehicle, effective_throttle)
    nominal = compute_demanded_acceleration(vehicle, speed, target_speed, MAX_TIME_STEP, 1.0)
    for index in range(len(process.errors)):
        error = process.errors[index]
        model = perturb_model(vehicle, error)
        target_speed = compute_target_speed(model, effective_throttle * (1 + ERROR_STEP * error[-1]))
        acceleration = compute_demanded_acceleration(model, speed, target_speed, MAX_TIME_STEP, 1.0)
        gradient[FIRST_MODEL_ERROR + index] = (acceleration - nominal) / ERROR_STEP


@allocating_kernel
def predict_state(
    state: FilterState,
    process: ProcessModel,
    commands: CommandHistory,
    start_time: float,
    end_time: float,
    config: KalmanFilterConfig,
) -> None:
    """The time update, in place, under the delayed `commands`."""
    mean, covariance, step_errors, _ = state
    vehicle = process.vehicle
    gradient = np.empty(len(covariance))
    t = start_time
    index = 0
    while t < end_time:
        while index + 1 < len(commands.times) and commands.times[index + 1] + vehicle.command_delay <= t:
            index += 1
        next_time = min(end_time, t + MAX_TIME_STEP)
        if index + 1 < len(commands.times):
            next_time = min(next_time, commands.times[index + 1] + vehicle.command_delay)
        dt = next_time - t
        t = next_time

        throttle = commands.throttles[index]
        compute_state_gradient(process, mean[SPEED], throttle, mean[VOLTAGE_SCALE], gradient)
        target_speed = compute_target_speed(vehicle, throttle * mean[VOLTAGE_SCALE]) * (1 + mean[LOAD])
        motion = (mean[POSITION], mean[SPEED], mean[MEAN_ACCELERATION])
        mean[POSITION], mean[SPEED], mean[MEAN_ACCELERATION] = step_dynamics(
            vehicle, motion, target_speed, dt, 1.0
        )
        if mean[SPEED] == 0:  # friction holds the vehicle, whatever the errors
            gradient[:] = 0.0
            gradient[SPEED] = -0.5 / MAX_TIME_STEP
        decay = math.exp(-dt / config.disturbance_time_constant)
        mean[LOAD] *= decay

        _multiply_by_jacobian(step_errors, gradient, dt, decay)
        _multiply_by_jacobian(covariance, gradient, dt, decay)
        _multiply_by_jacobian(covariance.T, gradient, dt, decay)
        speed_noise = math.hypot(
            config.speed_noise * mean[SPEED], config.acceleration_noise * mean[MEAN_ACCELERATION]
        )
        covariance[POSITION, POSITION] += dt * (config.position_noise * mean[SPEED]) ** 2
        covariance[SPEED, SPEED] += dt * speed_noise**2
        covariance[VOLTAGE_SCALE, VOLTAGE_SCALE] += dt * config.voltage_noise**2
        covariance[LOAD, LOAD] += (1 - decay**2) * process.load_std**2
        covariance[COAST_ERROR, COAST_ERROR] += 1 - decay**2


@inline_kernel
def _multiply_by_jacobian(matrix: FloatArray, gradient: FloatArray, dt: float, decay: float) -> None:
    """Propagate each row of `matrix` as an error of the first states."""
    for row in range(matrix.shape[0]):
        speed_change = 0.0
        for column in range(matrix.shape[1]):
            speed_change += dt * gradient[column] * matrix[row, column]
        matrix[row, POSITION] += dt * (matrix[row, SPEED] + speed_change / 2)
        matrix[row, SPEED] += speed_change
        for column in range(LOAD, min(FIRST_MODEL_ERROR, matrix.shape[1])):
            matrix[row, column] *= decay


@allocating_kernel
def update_state(
    state: FilterState, index: int, score: float, precision: float, config: KalmanFilterConfig
) -> bool:
    """The measurement update for the state `index`, in place. Return whether a voltage step is detected.

    For a direct measurement, `precision` is 1 over the innovation's variance, and `score` is the innovation
    times `precision`. In general they are the derivatives of the log evidence by that state's mean.
    """
    mean, covariance, step_errors, log_ratios = state
    cross_covariance = covariance[index].copy()
    accepted = -1
    for hypothesis in range(len(log_ratios)):
        expected = step_errors[hypothesis, index]  # the mean innovation under this hypothesis
        test_precision = precision
        if precision <= 0:
            # The measurement is a bound. It explains a hypothesis up to the shift of the mean, and no more.
            test_precision = 1 / cross_covariance[index] if score > 0 else 0.0
            expected = min(expected, score * cross_covariance[index]) if score > 0 else expected
        log_ratios[hypothesis] += expected * (score - 0.5 * expected * test_precision)
        is_rejected = log_ratios[hypothesis] < config.step_reject_log_ratio
        for row in range(ESTIMATED_COUNT):
            remaining_error = step_errors[hypothesis, row] - cross_covariance[row] * expected * test_precision
            step_errors[hypothesis, row] = 0.0 if is_rejected else remaining_error
        if log_ratios[hypothesis] > (config.step_accept_log_ratio if accepted < 0 else log_ratios[accepted]):
            accepted = hypothesis

    # An outlier corrects the disturbances only up to the gate: wheel slip is not a low voltage.
    gate = config.innovation_gate * math.sqrt(precision if precision > 0 else 1 / cross_covariance[index])
    for row in range(len(covariance)):
        if row < ESTIMATED_COUNT:
            mean[row] += cross_covariance[row] * (score if row <= SPEED else min(max(score, -gate), gate))
        for column in range(len(covariance)):
            if min(row, column) < ESTIMATED_COUNT:
                covariance[row, column] -= cross_covariance[row] * cross_covariance[column] * precision
    if accepted >= 0:
        for row in range(ESTIMATED_COUNT):
            mean[row] += step_errors[accepted, row]
            for column in range(ESTIMATED_COUNT):
                step_product = step_errors[accepted, row] * step_errors[accepted, column]
                covariance[row, column] += config.step_size_variance * step_product
        step_errors[:] = 0.0
        log_ratios[:] = 0.0
    mean[SPEED] = max(mean[SPEED], 0.0)
    mean[VOLTAGE_SCALE] = max(mean[VOLTAGE_SCALE], MIN_VOLTAGE_SCALE)
    mean[LOAD] = min(max(mean[LOAD], -0.5), 0.5)
    return accepted >= 0
