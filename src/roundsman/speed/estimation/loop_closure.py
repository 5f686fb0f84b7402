"""Detection of the first lap without markers.

A lap has been driven when the heading repeats as a function of distance, offset by whole turns, and dead
reckoning returns to its origin. The second condition rejects half of a symmetric track. Distance is unknown,
so it is taken as the integral of the throttle above a dead band, which is searched together with the length.
"""

import math
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import kernel
from roundsman.core.typing import FloatArray
from roundsman.speed.estimation.track_map import TrackMap, compute_curvature, integrate_yaw_rate
from roundsman.speed.protocol import READING_PERIOD


class LoopClosureConfig(NamedTuple):
    """Angles are in degrees, and distances are fractions of the lap."""

    first_turn_angle: float = 10.0
    min_lap_turning: float = 320.0  # sum of the absolute heading changes
    motor_lag: float = 0.4  # s
    # Of the throttle at the first turn, over the dead band.
    excess_throttles: tuple[float, ...] = (4, 6, 8, 10, 13, 16, 20, 25, 31, 40, 55, 80, 130, 255)
    prior_excess_throttle: float = 20.0
    prior_log_std: float = 1.5
    sample_count: int = 600  # of the heading, over the distance driven
    min_overlap: float = 0.25  # driven a second time after the first turn
    heading_std: float = 6.0  # of the difference between the two passes
    turn_std: float = 15.0  # of the lap's heading change from whole turns
    gap_std: float = 0.05  # between the ends of the lap
    max_cost: float = 9.0
    bin_count: int = 400  # of the map


class LoopClosure(NamedTuple):
    track_map: TrackMap
    position: FloatArray  # (reading_count,), laps from the first reading


def find_loop_closure(
    t: FloatArray, yaw_rate: FloatArray, throttle: FloatArray, config: LoopClosureConfig = LoopClosureConfig()
) -> LoopClosure | None:
    """Return the map if the readings cover one lap and repeat its first turn. `yaw_rate` has no bias."""
    heading = integrate_yaw_rate(t, yaw_rate)
    if np.abs(np.diff(heading[::10])).sum() < config.min_lap_turning:
        return None
    first_turn_index = int(np.argmax(np.abs(heading) > config.first_turn_angle))
    smoothing = READING_PERIOD / config.motor_lag
    # Importing scipy.signal for this filter would add half a second to each command.
    lagged_values = accumulate(throttle.tolist(), lambda lagged, value: lagged + smoothing * (value - lagged))
    lagged_throttle = np.fromiter(lagged_values, np.float64)

    best_cost = config.max_cost
    best_position = None
    best_dead_band = 0.0
    for excess_throttle in config.excess_throttles:
        dead_band = max(lagged_throttle[first_turn_index] - excess_throttle, 0.0)
        distance = np.cumsum(np.diff(t, prepend=t[0]) * np.maximum(lagged_throttle - dead_band, 1e-3))
        spacing = distance[-1] / (config.sample_count - 1)
        headings = np.interp(np.arange(config.sample_count) * spacing, distance, heading)
        first_turn_sample = int(distance[first_turn_index] / spacing)
        period, cost = _search_period(headings, first_turn_sample, config)
        cost += (math.log(excess_throttle / config.prior_excess_throttle) / config.prior_log_std) ** 2
        if cost < best_cost:
            best_cost = cost
            best_dead_band = dead_band
            best_position = distance / (period * spacing)
    if best_position is None:
        return None
    start_time, end_time = np.interp(best_position[first_turn_index] + np.arange(2), best_position, t)
    track_map = TrackMap(
        curvature=compute_curvature(best_position, heading, config.bin_count).round(2).tolist(),
        reference_speed=1 / (end_time - start_time),
        dead_band=best_dead_band,
    )
    return LoopClosure(track_map, best_position)


@kernel
def _search_period(headings: FloatArray, first_turn: int, config: LoopClosureConfig) -> tuple[int, float]:
    """Return the best lap length in samples and its cost, which is infinite without `min_overlap`."""
    sample_count = len(headings)
    best_period = 1
    best_cost = math.inf
    x = y = turning = 0.0
    for period in range(1, sample_count - first_turn - 1):
        x += math.cos(math.radians(headings[period]))
        y += math.sin(math.radians(headings[period]))
        turning += abs(headings[period] - headings[period - 1])
        cost = (math.hypot(x, y) / period / config.gap_std) ** 2
        if turning < config.min_lap_turning or cost > config.max_cost:
            continue
        overlap_count = sample_count - period
        mean = mean_square = 0.0
        for index in range(overlap_count):
            difference = headings[index + period] - headings[index]
            mean += difference / overlap_count
            mean_square += difference**2 / overlap_count
        cost += (mean_square - mean**2) / config.heading_std**2
        cost += ((mean - 360 * round(mean / 360)) / config.turn_std) ** 2
        if cost < best_cost:
            best_period = period
            best_cost = cost
    has_overlap = sample_count - best_period - first_turn >= config.min_overlap * best_period
    return best_period, best_cost if has_overlap else math.inf
