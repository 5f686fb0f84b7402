"""Laps concatenated into arrays, and the rollout of a vehicle model over their throttles."""

from typing import NamedTuple

import numpy as np

from roundsman.core.jit import allocating_kernel, inline_kernel
from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.speed.estimation.dynamics import (
    MAX_TIME_STEP,
    POSITION,
    SPEED,
    Motion,
    VehicleModel,
    compute_acceleration_gradient,
    compute_target_speed,
    step_dynamics,
)
from roundsman.speed.lap import Lap, LapStart

RUN_SEPARATION = 1.0  # s on the dataset's clock between two runs
# The disturbances are constant in each interval. With few laps, an imprecise onset of a voltage step would be
# mistaken for the track's geometry.
MAX_INTERVAL_COUNT = 72
MIN_INTERVALS_PER_LAP = 8
MIN_LAP_TURNING = 180.0  # degrees; with less, the yaw rate is not being measured
VOLTAGE, LOAD, COAST = range(3)  # rows of a disturbance array


class LapDataset(NamedTuple):
    """Valid laps on one increasing clock. A run is a sequence of laps that directly follow each other."""

    t: FloatArray  # (reading_count,), s
    throttle: IntArray  # (reading_count,)
    roll: FloatArray  # (reading_count,), degrees, less each lap's `bias_offset`
    yaw_rate: FloatArray  # (reading_count,), degrees/s; empty unless every lap has it
    lap_starts: IntArray  # (lap_count + 1,): the index of each lap's first reading, then `reading_count`
    marker_indices: IntArray  # (lap_count, segment_count + 1): the first reading after each marker
    interval_starts: IntArray  # (lap_count * intervals_per_lap + 1,), like `lap_starts`
    is_continuation: BoolArray  # (lap_count,): the lap is not the first of its run
    is_standing_start: BoolArray  # (lap_count,)

    @property
    def lap_count(self) -> int:
        return len(self.is_continuation)

    @property
    def intervals_per_lap(self) -> int:
        return (len(self.interval_starts) - 1) // self.lap_count

    @property
    def has_yaw_rate(self) -> bool:
        return len(self.yaw_rate) > 0

    @property
    def lap_numbers(self) -> IntArray:
        """The unwrapped position at which each lap begins. Runs are two laps apart."""
        return np.asarray(np.arange(self.lap_count) + 2 * np.cumsum(~self.is_continuation))

    @property
    def run_slices(self) -> list[slice]:
        starts = self.lap_starts[:-1][~self.is_continuation].tolist()
        return [slice(start, end) for start, end in zip(starts, [*starts[1:], len(self.t)], strict=True)]

    def find_lap_indices(self, times: FloatArray) -> IntArray:
        """Return the index of the lap at each time."""
        return np.asarray(np.searchsorted(self.t[self.lap_starts[1:-1]], times, "right"))


class Rollout(NamedTuple):
    """The simulated motion over a `LapDataset`, by reading."""

    distance: FloatArray  # laps, accumulated over the dataset
    speed: FloatArray  # laps/s
    throttle: FloatArray  # in effect, times the voltage scale


def create_lap_dataset(laps: list[Lap], is_continuation: list[bool]) -> LapDataset:
    """Concatenate `laps`. `is_continuation` has one entry for each lap."""
    # A lap's last reading is also the first of the lap that continues it.
    is_continued = [*is_continuation[1:], False]
    counts = [len(lap.t) - is_shared for lap, is_shared in zip(laps, is_continued, strict=True)]
    lap_starts = np.cumsum([0, *counts])
    durations = [lap.t[-1] - lap.t[0] for lap in laps] + RUN_SEPARATION * ~np.array(is_continued)
    time_offsets = np.cumsum(durations) - durations

    def concatenate_columns(columns: list[FloatArray]) -> FloatArray:
        return np.concatenate([column[:count] for column, count in zip(columns, counts, strict=True)])

    times = [np.subtract(lap.t, lap.t[0]) + offset for lap, offset in zip(laps, time_offsets, strict=True)]
    # The command for a lap's last reading belongs to the next lap, so the previous one is repeated.
    throttles = [np.array([*lap.throttle[:-1], lap.throttle[-2]]) for lap in laps]
    has_yaw_rate = all(
        lap.yaw_rate and np.abs(lap.yaw_rate).mean() * lap.duration > MIN_LAP_TURNING for lap in laps
    )
    intervals_per_lap = max(MAX_INTERVAL_COUNT // len(laps), MIN_INTERVALS_PER_LAP)
    interval_count = len(laps) * intervals_per_lap
    interval_starts = np.interp(
        np.arange(interval_count + 1) / intervals_per_lap, range(len(laps) + 1), lap_starts
    )
    return LapDataset(
        t=concatenate_columns(times),
        throttle=concatenate_columns(throttles).astype(np.int64),
        roll=concatenate_columns([np.subtract(lap.roll, lap.bias_offset) for lap in laps]),
        yaw_rate=concatenate_columns([np.array(lap.yaw_rate) for lap in laps])
        if has_yaw_rate
        else np.empty(0),
        lap_starts=lap_starts,
        marker_indices=np.array([lap.marker_indices for lap in laps]) + lap_starts[:-1, None],
        interval_starts=interval_starts.astype(np.int64),
        is_continuation=np.array(is_continuation),
        is_standing_start=np.array([lap.start == LapStart.STANDING for lap in laps]),
    )


def create_disturbances(dataset: LapDataset, voltage_scale: float) -> FloatArray:
    """Return a constant voltage scale, and no relative error of the steady speed or of coasting."""
    disturbances = np.zeros((3, len(dataset.interval_starts) - 1))
    disturbances[VOLTAGE] = voltage_scale
    return disturbances


@allocating_kernel
def simulate_laps(model: VehicleModel, disturbances: FloatArray, dataset: LapDataset) -> Rollout:
    """Roll `model` out, open loop, over the recorded throttles. `disturbances` is (3, interval_count)."""
    t = dataset.t
    rollout = Rollout(np.empty(len(t)), np.empty(len(t)), np.empty(len(t)))
    motion: Motion = (0.0, 0.0, 0.0)
    command_index = 0
    intervals_per_lap = disturbances.shape[1] // len(dataset.is_continuation)
    throttle = -1.0
    target_speed = 0.0
    for interval in range(disturbances.shape[1]):
        voltage_scale, load, coast_error = disturbances[:, interval]
        start = dataset.interval_starts[interval]
        lap_index = interval // intervals_per_lap
        time = t[max(start - 1, 0)]
        if interval % intervals_per_lap == 0 and not dataset.is_continuation[lap_index]:
            entry_speed = 0.0
            if not dataset.is_standing_start[lap_index]:
                entry_speed = _estimate_entry_speed(model, voltage_scale, dataset, lap_index)
            motion = (motion[POSITION], entry_speed, 0.0)
            command_index = start
            time = t[start]
        for index in range(start, dataset.interval_starts[interval + 1]):
            while time < t[index]:
                while t[command_index + 1] + model.command_delay <= time:
                    command_index += 1
                if dataset.throttle[command_index] * voltage_scale != throttle:
                    throttle = dataset.throttle[command_index] * voltage_scale
                    target_speed = compute_target_speed(model, throttle)
                end_time = min(t[index], time + MAX_TIME_STEP, t[command_index + 1] + model.command_delay)
                motion = step_dynamics(
                    model, motion, target_speed * (1 + load), end_time - time, 1 + coast_error
                )
                time = end_time
            rollout.distance[index] = motion[POSITION]
            rollout.speed[index] = motion[SPEED]
            rollout.throttle[index] = max(throttle, 0.0)
    return rollout


@inline_kernel
def _estimate_entry_speed(
    model: VehicleModel, voltage_scale: float, dataset: LapDataset, lap_index: int
) -> float:
    """Return the speed at the end of the lap, since the missing lap before it is assumed to be similar."""
    motion: Motion = (0.0, 0.0, 0.0)
    for index in range(dataset.lap_starts[lap_index], dataset.lap_starts[lap_index + 1] - 1):
        target_speed = compute_target_speed(model, dataset.throttle[index] * voltage_scale)
        motion = step_dynamics(model, motion, target_speed, dataset.t[index + 1] - dataset.t[index], 1.0)
    return motion[SPEED]


@allocating_kernel
def compute_disturbance_jacobian(
    model: VehicleModel, dataset: LapDataset, rollout: Rollout, starts: FloatArray, ends: FloatArray
) -> FloatArray:
    """Return the derivatives (3, interval_count, span_count) of distances by the disturbances.

    Each distance is driven between the fractional reading indices `starts` and `ends`. The derivative by
    the voltage is relative to its value.
    """
    t = dataset.t
    decays = np.zeros(len(t))
    forcings = np.zeros((3, len(t)))
    for index in range(1, len(t)):
        dt = t[index] - t[index - 1]
        if dt < RUN_SEPARATION - 1e-6 and rollout.speed[index] > 0:
            speed = 0.5 * (rollout.speed[index - 1] + rollout.speed[index])
            by_speed, by_voltage, by_load, by_coast = compute_acceleration_gradient(
                model, speed, rollout.throttle[index]
            )
            decays[index] = 1 / (1 - dt * min(by_speed, 0.0))
            forcings[VOLTAGE, index] = dt * by_voltage
            forcings[LOAD, index] = dt * by_load
            forcings[COAST, index] = dt * by_coast

    interval_count = len(dataset.interval_starts) - 1
    jacobian = np.zeros((3, interval_count, len(starts)))
    response = np.zeros(len(t) + 1)
    for row in range(3):
        for interval in range(interval_count):
            first = max(dataset.interval_starts[interval], 1)
            end = dataset.interval_starts[interval + 1]
            response[first - 1] = 0.0
            speed_change = 0.0
            last = first - 1
            while last + 1 < len(t) and (last + 1 < end or abs(speed_change) > 1e-3 * abs(response[last])):
                last += 1
                speed_change = decays[last] * (speed_change + (forcings[row, last] if last < end else 0.0))
                response[last] = response[last - 1] + speed_change * (t[last] - t[last - 1])
            for span in range(len(starts)):
                if ends[span] > first - 1 and starts[span] < last:
                    jacobian[row, interval, span] = _interpolate(
                        response, min(ends[span], last)
                    ) - _interpolate(response, max(starts[span], first - 1))
    return jacobian


@inline_kernel
def _interpolate(values: FloatArray, index: float) -> float:
    lower = int(index)
    return float(values[lower] + (index - lower) * (values[lower + 1] - values[lower]))
