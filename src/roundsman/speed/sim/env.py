"""The Gymnasium environment `roundsman/Speed-v0`."""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.speed.controllers.q_learning import compute_segment_reward
from roundsman.speed.protocol import MAX_THROTTLE
from roundsman.speed.sim.config import VehicleConfig
from roundsman.speed.sim.vehicle import SimulatedVehicle, load_simulator_track
from roundsman.storage.config_loader import validate_model

READINGS_PER_STEP = 5
MIN_MEAN_SPEED = 0.1  # m/s; a slower lap is truncated
REWARD_EQUATION = 3
SCALAR_FEATURE_COUNT = 3


class SpeedEnv(gymnasium.Env[FloatArray, np.int64]):
    """One lap from rest, observed only through the vehicle protocol.

    The action is a throttle, held for `READINGS_PER_STEP` readings. The observation is the one-hot segment,
    then the roll over `flip_roll`, the time in the segment as t / (1 + t), and the last normalized throttle.
    The reward is the paper's Eq. 3 for each segment, minus 1 per second.
    """

    def __init__(self, track: str | Path = "simple", vehicle: dict[str, Any] | None = None) -> None:
        self._track = load_simulator_track(track)
        self._config = validate_model(VehicleConfig, vehicle or {}, "roundsman/Speed-v0")
        if not self._config.markers:
            raise InputError(
                "roundsman/Speed-v0: markers = false is invalid. The observation has the segment."
            )
        self._observation_size = len(self._track.markers) + SCALAR_FEATURE_COUNT
        self.action_space = spaces.Discrete(MAX_THROTTLE + 1)
        self.observation_space = spaces.Box(-1.0, 1.0, (self._observation_size,), np.float32)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[FloatArray, dict[str, Any]]:
        super().reset(seed=seed)
        self._vehicle = SimulatedVehicle(self._track, self._config, int(self.np_random.integers(2**63)))
        self._reading = self._vehicle.receive_reading()
        self._segment_start_time = 0.0
        self._segment_peak_roll = 0.0
        return self._get_observation(0), {}

    def step(self, action: np.int64) -> tuple[FloatArray, float, bool, bool, dict[str, Any]]:
        if not 0 <= action <= MAX_THROTTLE:
            raise InputError(f"action = {action} is out of range. Give a throttle from 0 to {MAX_THROTTLE}.")
        throttle = int(action)
        reward = 0.0
        is_success = False
        for _ in range(READINGS_PER_STEP):
            previous_segment = self._reading.segment
            reward -= self._vehicle.next_interval
            self._vehicle.send_throttle(throttle)
            reading = self._vehicle.receive_reading()
            self._reading = reading
            self._segment_peak_roll = max(self._segment_peak_roll, abs(reading.roll))
            if reading.flipped or reading.segment != previous_segment:
                reward += self._end_segment()
                is_success = reading.segment == 0 and not reading.flipped
            if is_success or reading.flipped:
                break
        terminated = is_success or reading.flipped
        truncated = not terminated and reading.t >= self._track.length / MIN_MEAN_SPEED
        info = {"is_success": is_success, "seconds": reading.t}
        return self._get_observation(throttle), reward, terminated, truncated, info

    def _end_segment(self) -> float:
        """Return the reward of the segment that the current reading ends, and start the next."""
        exceeds_critical_roll = self._segment_peak_roll > self._config.critical_roll
        self._segment_start_time = self._reading.t
        self._segment_peak_roll = 0.0
        return compute_segment_reward(REWARD_EQUATION, exceeds_critical_roll, self._reading.flipped)

    def _get_observation(self, throttle: int) -> FloatArray:
        reading = self._reading
        segment_time = reading.t - self._segment_start_time
        observation = np.zeros(self._observation_size, np.float32)
        observation[reading.segment] = 1
        observation[-SCALAR_FEATURE_COUNT:] = (
            np.clip(reading.roll / self._config.flip_roll, -1, 1),
            segment_time / (1 + segment_time),
            throttle / MAX_THROTTLE,
        )
        return observation
