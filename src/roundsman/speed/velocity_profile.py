"""The time-optimal velocity profile along a track, for known acceleration and speed limits."""

import io
import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import kernel
from roundsman.core.typing import FloatArray
from roundsman.speed.tracks.track import Track

MIN_CURVATURE = 1e-300  # 1/m; avoids a division by zero on straights


class Raceline(NamedTuple):
    """A track with a velocity profile."""

    track: Track
    speed: FloatArray  # [sample]: m/s

    @property
    def lap_time(self) -> float:
        return compute_travel_time(self.track.distance, self.speed)

    def to_csv(self, north_is_zero: bool = False) -> str:
        """Return the raceline in the CSV format of F1TENTH and TUM.

        Headings are measured from the x axis, in [0, 2π), as in F1TENTH's files. With `north_is_zero`, they
        are measured from the y axis, in [-π, π), as in TUM's.
        """
        track = self.track
        if north_is_zero:
            heading = (track.heading + math.pi / 2) % math.tau - math.pi
        else:
            heading = track.heading % math.tau
        step_acceleration = np.diff(self.speed**2) / (2 * np.diff(track.distance))
        acceleration = np.append(step_acceleration, step_acceleration[0] if track.closed else 0.0)
        table = np.column_stack(
            [track.distance, track.points, heading, track.curvature, self.speed, acceleration]
        )
        # Readers of this format skip three lines, and take the column names from the third.
        header = (
            "Roundsman raceline, format 1\n"
            f"lap time {self.lap_time:.3f} s\n"
            "s_m; x_m; y_m; psi_rad; kappa_radpm; vx_mps; ax_mps2"
        )
        text = io.StringIO()
        np.savetxt(text, table, fmt="%.7f", delimiter=";", header=header)
        return text.getvalue()


def compute_travel_time(distance: FloatArray, speed: FloatArray) -> float:
    """Return the seconds from the first sample to the last, at constant acceleration between samples."""
    return float(np.sum(2 * np.diff(distance) / (speed[1:] + speed[:-1])))


def compute_velocity_profile(
    track: Track, max_lateral_acceleration: float, max_longitudinal_acceleration: float, max_speed: float
) -> Raceline:
    """Return the fastest flying lap of a closed track, or the fastest rest-to-rest run of an open one.

    The accelerations, in m/s², are the semi-axes of a friction ellipse. `max_speed` is in m/s.
    """
    squared_speed = np.empty(len(track.distance))
    _solve_forward_backward(
        squared_speed,
        track.distance,
        track.curvature,
        track.closed,
        float(max_lateral_acceleration),
        float(max_longitudinal_acceleration),
        float(max_speed),
    )
    return Raceline(track, np.sqrt(squared_speed))


@kernel
def _solve_forward_backward(
    squared_speed: FloatArray,
    distance: FloatArray,
    curvature: FloatArray,
    closed: bool,
    max_lateral: float,
    max_longitudinal: float,
    max_speed: float,
) -> None:
    """Forward-backward integration: from the curvature limits, one pass accelerates and the other brakes.

    On a closed track, both passes start at the slowest sample, which is driven at its own limit.
    """
    last = len(distance) - 1
    slowest = 0
    for index in range(last + 1):
        cornering_limit = max_lateral / max(abs(curvature[index]), MIN_CURVATURE)
        squared_speed[index] = min(max_speed * max_speed, cornering_limit)
        if index < last and squared_speed[index] < squared_speed[slowest]:
            slowest = index
    if not closed:
        squared_speed[0] = 0.0
        squared_speed[last] = 0.0

    for direction in (1, -1):
        start = 0 if direction == 1 else last
        end = last - start
        index = slowest if closed else start
        for _ in range(last):
            if closed and index == end:  # wrap around: the two end samples are the same point
                squared_speed[start] = squared_speed[end]
                index = start
            next_index = index + direction
            lateral_fraction = squared_speed[index] * curvature[index] / max_lateral
            longitudinal_fraction = math.sqrt(max(1.0 - lateral_fraction**2, 0.0))
            step_length = abs(distance[next_index] - distance[index])
            increase = 2.0 * max_longitudinal * longitudinal_fraction * step_length
            squared_speed[next_index] = min(squared_speed[next_index], squared_speed[index] + increase)
            index = next_index
        if closed:
            squared_speed[0] = min(squared_speed[0], squared_speed[last])
            squared_speed[last] = squared_speed[0]
