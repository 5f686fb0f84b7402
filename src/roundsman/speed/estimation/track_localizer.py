"""Localization on a `TrackMap` from the yaw rate alone: a histogram filter over position and speed."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import kernel
from roundsman.core.typing import FloatArray
from roundsman.speed.estimation.track_map import TrackMap, compute_curvature


class TrackLocalizerConfig(NamedTuple):
    bin_count: int = 400
    speed_count: int = 28  # 0, and then geometrically spaced
    min_speed_ratio: float = 0.3  # of the map's reference speed
    max_speed_ratio: float = 12.0
    log_speed_std: float = 0.25  # of its random walk, after one second at a constant throttle
    turning_log_speed_std: float = 0.7  # the same in a curve, where the speed is measured
    motor_lag: float = 0.4  # s
    min_excess_throttle: float = 10.0  # added to the throttle above the dead band, before its logarithm
    throttle_gain: float = 0.7  # change of the log speed per change of that logarithm
    noise_fraction: float = 0.1  # standard deviation of the yaw rate, of its recent peak
    peak_time_constant: float = 20.0  # s
    min_noise_std: float = 3.0  # degrees/s
    relative_std: float = 0.2  # of the yaw rate
    start_std: float = 0.03  # laps, when the vehicle is put on the start
    window_radius: float = 0.24  # laps around the estimate that belong to its mode
    min_confidence: float = 0.999  # probability of the mode, at which it is accepted early
    min_turning_fraction: float = 0.4  # of a lap's turning, before a mode is accepted early
    max_turning_fraction: float = 1.1  # after which the best mode is accepted: the track is symmetric
    evidence_time_constant: float = 1.5  # s
    min_log_evidence: float = -1.5  # mean per reading, below which the position is lost


class TrackLocalizer:
    """Estimates `position` (laps, from 0 to 1) and `speed` (laps/s). It needs no model of the vehicle.

    Curves fix both. On a straight, the position is extrapolated from the speed in the last curve.
    """

    def __init__(self, track_map: TrackMap, config: TrackLocalizerConfig = TrackLocalizerConfig()) -> None:
        self._config = config
        heading = track_map.compute_headings()
        self._curvature = compute_curvature(np.linspace(0, 1, len(heading)), heading, config.bin_count)
        self._lap_turning = float(np.abs(self._curvature).mean())
        ratios = np.geomspace(config.min_speed_ratio, config.max_speed_ratio, config.speed_count - 1)
        self._speeds = np.append(0.0, track_map.reference_speed * ratios)
        self._log_speed_step = math.log(ratios[1] / ratios[0])
        self._dead_band = track_map.dead_band
        self._excess_throttle: float | None = None  # low-pass filtered
        self._bin_positions = (np.arange(config.bin_count) + 0.5) / config.bin_count
        self._belief = np.zeros((config.speed_count, config.bin_count))
        self._scratch = np.zeros_like(self._belief)
        self._peak_yaw_rate = float(np.quantile(np.abs(self._curvature), 0.9)) * track_map.reference_speed
        self.speed = 0.0
        self.is_turning = False
        self.reset_position(None)

    def reset_position(self, position: float | None) -> None:
        """Restart at `position` with any speed. None starts global localization."""
        self.is_localized = position is not None
        self.position = position or 0.0
        self._turning = 0.0
        self._log_evidence = 0.0
        offsets = wrap_position(self._bin_positions - self.position)
        self._belief[:] = np.exp(-0.5 * (offsets / self._config.start_std) ** 2) if self.is_localized else 1.0
        self._belief /= self._belief.sum()

    def update(self, dt: float, yaw_rate: float, throttle: int) -> None:
        """Advance by `dt` seconds to a reading of `yaw_rate`, in degrees/s without bias."""
        config = self._config
        self._peak_yaw_rate = max(
            self._peak_yaw_rate * math.exp(-dt / config.peak_time_constant), abs(yaw_rate)
        )
        yaw_rate_std = math.hypot(
            config.min_noise_std, config.noise_fraction * self._peak_yaw_rate, config.relative_std * yaw_rate
        )
        self.is_turning = is_turning = abs(yaw_rate) > 2 * yaw_rate_std
        transitions = self._compute_speed_transitions(dt, throttle, is_turning)
        evidence = _update_belief(
            self._belief,
            self._scratch,
            self._speeds,
            self._curvature,
            dt,
            transitions,
            yaw_rate,
            yaw_rate_std,
        )
        smoothing = min(dt / config.evidence_time_constant, 0.05)
        self._log_evidence += (math.log(evidence) - self._log_evidence) * smoothing
        if self._log_evidence < config.min_log_evidence:
            self.reset_position(None)
            return

        probabilities = self._belief.sum(axis=0)
        if not self.is_localized:
            self.position = float(self._bin_positions[probabilities.argmax()])
        offsets = wrap_position(self._bin_positions - self.position)
        is_in_mode = np.abs(offsets) < config.window_radius
        confidence = float(probabilities @ is_in_mode) + 1e-300
        self.position = (self.position + float((probabilities * offsets) @ is_in_mode) / confidence) % 1.0
        self.speed = float(self._speeds @ self._belief.sum(axis=1))
        if is_turning:
            self._turning += abs(yaw_rate) * dt / self._lap_turning
        is_confident = confidence > config.min_confidence and self._turning > config.min_turning_fraction
        self.is_localized = self.is_localized or is_confident or self._turning > config.max_turning_fraction
        if self.is_localized:  # so that the estimate cannot jump to the other half of a symmetric track
            self._belief *= is_in_mode / confidence

    def _compute_speed_transitions(self, dt: float, throttle: int, is_turning: bool) -> tuple[float, float]:
        """Return the probabilities of a step to the next higher speed and to the next lower one."""
        config = self._config
        target = max(throttle - self._dead_band, 0.0) + config.min_excess_throttle
        previous = self._excess_throttle or target
        self._excess_throttle = previous + (target - previous) * dt / (dt + config.motor_lag)
        drift = config.throttle_gain * math.log(self._excess_throttle / previous) / self._log_speed_step
        log_speed_std = config.turning_log_speed_std if is_turning else config.log_speed_std
        diffusion = min((log_speed_std / self._log_speed_step) ** 2 * dt / 2, 0.3)
        return diffusion + min(max(drift, 0.0), 0.4), diffusion + min(max(-drift, 0.0), 0.4)


def wrap_position[Position: (float, FloatArray)](offset: Position) -> Position:
    """Return the equivalent of `offset` between -0.5 and 0.5 laps."""
    return (offset + 0.5) % 1.0 - 0.5


@kernel
def _update_belief(
    belief: FloatArray,
    scratch: FloatArray,
    speeds: FloatArray,
    curvature: FloatArray,
    dt: float,
    transitions: tuple[float, float],
    yaw_rate: float,
    yaw_rate_std: float,
) -> float:
    """Move, diffuse, weigh and normalize `belief` (speed, position) in place. Return the evidence."""
    speed_count, bin_count = belief.shape
    for row in range(speed_count):
        shift = speeds[row] * dt * bin_count
        fraction = shift - math.floor(shift)
        source = -int(shift) % bin_count
        previous = belief[row, source - 1]
        for index in range(bin_count):
            current = belief[row, source]
            scratch[row, index] = current + fraction * (previous - current)
            previous = current
            source = source + 1 if source + 1 < bin_count else 0
    evidence = 1e-300
    inverse_scale = 0.5 / yaw_rate_std
    up, down = transitions
    for row in range(speed_count):
        slower, faster = scratch[max(row - 1, 0)], scratch[min(row + 1, speed_count - 1)]
        from_slower = up if row > 0 else down  # a step beyond either end stays in its row
        from_faster = down if row < speed_count - 1 else up
        for index in range(bin_count):
            prior = (1 - up - down) * scratch[row, index]
            prior += from_slower * slower[index] + from_faster * faster[index]
            # Student's t with three degrees of freedom. The floor avoids slow subnormal numbers.
            error = (yaw_rate - curvature[index] * speeds[row]) * inverse_scale
            belief[row, index] = prior / (1 + error * error) ** 2 + 1e-100
        evidence += belief[row].sum()
    for row in range(speed_count):
        for index in range(bin_count):
            belief[row, index] /= evidence
    return evidence
