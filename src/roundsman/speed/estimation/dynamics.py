"""The longitudinal vehicle model and its integration. Positions are in laps, speeds in laps per second.

The model must be accurate only near the speeds that are driven: feedback and the roll gain map absorb the
remaining error.
"""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray
from roundsman.speed.protocol import MAX_THROTTLE

type Motion = tuple[float, float, float]
"""Position, speed and acceleration."""

POSITION, SPEED, ACCELERATION = range(3)
MOTOR_OFF = -math.inf  # the target speed at throttle 0
MAX_TIME_STEP = 0.03  # s, of the integration
COMMAND_HISTORY_LENGTH = 48  # covers the longest command delay


class VehicleModel(NamedTuple):
    """Parameters of the vehicle. `profile.json` stores them as a list, so their order is fixed."""

    top_speed: float  # laps/s
    dead_band: float  # the throttle below which the vehicle does not move
    throttle_exponent: float  # of the normalized throttle, in the steady speed
    throttle_nonlinearity: float  # quadratic correction of the steady speed
    response_rate: float  # 1/s, at which the speed converges to the steady speed
    response_rate_growth: float  # relative increase of `response_rate` with speed
    deceleration_ratio: float  # multiplies `response_rate` above the steady speed
    max_acceleration: float  # top speeds per second
    friction: float  # constant coasting deceleration, in top speeds per second
    linear_drag: float  # 1/s
    quadratic_drag: float  # 1/s at the top speed
    motor_lag: float  # s, time constant of the motor's force
    command_delay: float  # s, from a reading to the effect of its command
    roll_exponent: float  # of the speed, in the roll
    roll_bias: float = 0.0  # degrees, read at rest on level track
    max_drag_speed: float = 1e9  # laps/s; coasting was not measured above it, so the drag stops growing


class CommandHistory(NamedTuple):
    """The most recent commands, oldest first. Both arrays have the shape (COMMAND_HISTORY_LENGTH,)."""

    times: FloatArray
    throttles: FloatArray


def create_command_history(initial_throttle: int) -> CommandHistory:
    """Return a history in which `initial_throttle` has always been commanded."""
    return CommandHistory(
        times=np.full(COMMAND_HISTORY_LENGTH, -math.inf),
        throttles=np.full(COMMAND_HISTORY_LENGTH, float(initial_throttle)),
    )


def append_command(commands: CommandHistory, t: float, throttle: int) -> None:
    """Add a command in place, and drop the oldest."""
    times, throttles = commands
    times[:-1] = times[1:]
    times[-1] = t
    throttles[:-1] = throttles[1:]
    throttles[-1] = throttle


def compute_roll_factor[Speed: (float, FloatArray)](model: VehicleModel, speed: Speed) -> Speed:
    """Return the roll at `speed` as a fraction of the roll at the top speed."""
    roll_factor: Speed = (speed / model.top_speed) ** model.roll_exponent
    return roll_factor


@kernel
def compute_steady_speed(model: VehicleModel, effective_throttle: float) -> float:
    """Return the steady speed for a throttle times the voltage scale. It is negative in the dead band."""
    fraction = (effective_throttle - model.dead_band) / (MAX_THROTTLE - model.dead_band)
    if fraction <= 0.0:
        return model.top_speed * fraction
    correction = 1.0 + model.throttle_nonlinearity * (1.0 - fraction)
    return float(model.top_speed * fraction**model.throttle_exponent * correction)


def compute_steady_throttle(model: VehicleModel, speed: float) -> float:
    """Return the lowest throttle times voltage scale whose steady speed is `speed`."""
    throttles = np.arange(2.0 * MAX_THROTTLE)
    speeds = np.maximum.accumulate([compute_steady_speed(model, throttle) for throttle in throttles])
    return float(np.interp(speed, speeds, throttles))


@kernel
def compute_target_speed(model: VehicleModel, effective_throttle: float) -> float:
    """Return the steady speed, or `MOTOR_OFF` for throttle 0."""
    return compute_steady_speed(model, effective_throttle) if effective_throttle > 0.0 else MOTOR_OFF


@kernel
def compute_coast_deceleration(model: VehicleModel, speed: float) -> float:
    """Return the deceleration with the motor off, as a positive number of laps/s²."""
    speed = min(speed, model.max_drag_speed)
    drag_rate = model.linear_drag + model.quadratic_drag / model.top_speed * speed
    friction = model.friction * model.top_speed
    return max(
        friction + speed * drag_rate, 0.5 * friction
    )  # a saturating drag has a negative quadratic term


@inline_kernel
def compute_demanded_acceleration(
    model: VehicleModel, speed: float, target_speed: float, dt: float, coast_scale: float
) -> float:
    """Return the acceleration before the motor lag. The motor cannot brake, so coasting is the minimum."""
    coast_acceleration = -coast_scale * compute_coast_deceleration(model, speed)
    if target_speed <= 0.0:
        return coast_acceleration
    rate_slope = model.response_rate_growth / model.top_speed
    rate = model.response_rate * (1.0 - model.response_rate_growth + rate_slope * (target_speed + speed))
    if target_speed <= speed:
        rate *= model.deceleration_ratio
    acceleration = (target_speed - speed) * min(rate, 0.5 / dt)  # the bound keeps the Euler step stable
    traction_limit = model.max_acceleration * model.top_speed
    # Smooth saturation. It is negligible below 5% of the limit, where the square roots are skipped.
    if acceleration > 0.05 * traction_limit:
        acceleration /= math.sqrt(math.sqrt(1.0 + (acceleration / traction_limit) ** 4))
    return max(coast_acceleration, acceleration)


@inline_kernel
def compute_acceleration_gradient(
    model: VehicleModel, speed: float, effective_throttle: float
) -> tuple[float, float, float, float]:
    """Return the acceleration's derivatives by the speed and by the relative voltage, load and coasting."""
    step = 1e-3
    dt = MAX_TIME_STEP
    target_speed = compute_target_speed(model, effective_throttle)
    raised_speed = compute_target_speed(model, effective_throttle * (1 + step))
    speed_step = step * model.top_speed
    nominal = compute_demanded_acceleration(model, speed, target_speed, dt, 1.0)
    return (
        (compute_demanded_acceleration(model, speed + speed_step, target_speed, dt, 1.0) - nominal)
        / speed_step,
        (compute_demanded_acceleration(model, speed, raised_speed, dt, 1.0) - nominal) / step,
        (compute_demanded_acceleration(model, speed, target_speed * (1 + step), dt, 1.0) - nominal) / step,
        (compute_demanded_acceleration(model, speed, target_speed, dt, 1 + step) - nominal) / step,
    )


@kernel
def step_dynamics(
    model: VehicleModel, motion: Motion, target_speed: float, dt: float, coast_scale: float
) -> Motion:
    """Advance `motion` by `dt` seconds: an Euler step for the speed, a trapezoidal one for the position."""
    position, speed, acceleration = motion
    demanded_acceleration = compute_demanded_acceleration(model, speed, target_speed, dt, coast_scale)
    acceleration += (demanded_acceleration - acceleration) * (dt / (dt + model.motor_lag))
    next_speed = max(speed + acceleration * dt, 0.0)
    next_position = position + 0.5 * (speed + next_speed) * dt
    return next_position, next_speed, acceleration if next_speed > 0.0 else 0.0


@inline_kernel
def predict_motion(
    model: VehicleModel,
    motion: Motion,
    voltage_scale: float,
    commands: CommandHistory,
    start_time: float,
    end_time: float,
) -> Motion:
    """Integrate `motion` from `start_time` to `end_time` under the delayed `commands`."""
    t = start_time
    command_count = len(commands.times)
    for index in range(command_count):
        command_end_time = end_time
        if index + 1 < command_count:
            command_end_time = min(end_time, commands.times[index + 1] + model.command_delay)
        while t < command_end_time:
            dt = min(command_end_time - t, MAX_TIME_STEP)
            target_speed = compute_target_speed(model, commands.throttles[index] * voltage_scale)
            motion = step_dynamics(model, motion, target_speed, dt, 1.0)
            t = command_end_time if dt < MAX_TIME_STEP else t + dt
    return motion
