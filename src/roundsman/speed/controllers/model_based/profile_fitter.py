"""The work between laps: system identification, and then the next lap's speed profile."""

from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.speed.controllers.model_based.config import LearnerConfig
from roundsman.speed.controllers.model_based.excitation import ExcitationController
from roundsman.speed.controllers.model_based.speed_limits import plan_speed_profile
from roundsman.speed.controllers.model_based.speed_profile import SpeedProfile
from roundsman.speed.estimation.bias_estimator import find_straights
from roundsman.speed.estimation.lap_dataset import LOAD
from roundsman.speed.estimation.lap_selection import (
    MIN_TRAINING_LAP_COUNT,
    count_training_laps,
)
from roundsman.speed.estimation.model_fit import ModelFit
from roundsman.speed.estimation.system_identification import identify_model
from roundsman.speed.estimation.track_localizer import wrap_position
from roundsman.speed.lap import Lap
from roundsman.speed.protocol import Handshake


class Plan(NamedTuple):
    """A profile and, if it was fitted, the time and the filter's mean at the end of the fit's last lap."""

    profile: SpeedProfile
    end_time: float | None = None
    end_mean: FloatArray | None = None


class ProfileFitter:
    """Turns laps into a `plan` or, with too few of them, an `excitation` lap."""

    def __init__(self, handshake: Handshake, profile: SpeedProfile | None, config: LearnerConfig) -> None:
        self._handshake = handshake
        self._config = config
        self._fit: ModelFit | None = None
        self.plan = Plan(profile) if profile else None
        self.excitation: ExcitationController | None = None

    def update_plan(self, laps: list[Lap], rest_roll: float) -> None:
        """Fit the model and plan the next profile or, with too few laps, prepare the excitation lap."""
        config = self._config
        if count_training_laps(laps) < MIN_TRAINING_LAP_COUNT:
            lap = next((lap for lap in reversed(laps) if lap.is_valid), None)
            self.excitation = ExcitationController(lap, rest_roll, config.excitation) if lap else None
            self._fit = None
            self.plan = None
            return
        if laps[-1].is_valid or self._fit is None:
            self._fit = identify_model(laps, self._fit, rest_roll, config.identification)
        fit = self._fit
        profile = plan_speed_profile(
            fit,
            find_straights(fit, config.bias_estimator),
            self._handshake,
            count_training_laps(laps),
            sum(lap.flipped for lap in laps[-config.flip_window :]),
            config.speed_limits,
        )
        position = wrap_position(float(fit.position[-1]))
        mean = np.array([position, fit.speed[-1], fit.voltage_scale, fit.disturbances[LOAD, -1], 0.0])
        self.plan = Plan(profile, laps[fit.lap_indices[-1]].t[-1], mean)

    def resume_from_laps(self, laps: list[Lap], rest_roll: float) -> None:
        """Repeat the fits of the first laps, and then skip to the latest laps."""
        identification = self._config.identification
        window_size = identification.first_lap_count + identification.recent_lap_count
        for lap_count in range(1, min(len(laps), window_size + 1)):
            self.update_plan(laps[:lap_count], rest_roll)
        training_lap_numbers = [number for number, lap in enumerate(laps[:-1], 1) if lap.is_valid]
        last_training_number = max(training_lap_numbers, default=0)
        if last_training_number > window_size:
            for _ in range(self._config.resume_fit_count):
                self.update_plan(laps[:last_training_number], rest_roll)
        self.update_plan(laps, rest_roll)
