"""The tuning values of the `safe` method."""

from typing import NamedTuple

from roundsman.speed.controllers.base import ControllerConfig
from roundsman.speed.controllers.model_based.excitation import ExcitationConfig
from roundsman.speed.controllers.model_based.profile_tracker import ProfileTrackerConfig
from roundsman.speed.controllers.model_based.speed_limits import SpeedLimitConfig
from roundsman.speed.estimation.bias_estimator import BiasEstimatorConfig
from roundsman.speed.estimation.lap_selection import LapSelectionConfig
from roundsman.speed.estimation.state_estimator import StateEstimatorConfig
from roundsman.speed.estimation.system_identification import IdentificationConfig


class LearnerConfig(NamedTuple):
    """Every tuning value of `ModelBasedLearner` and its components."""

    breakaway_pulse_duration: float = 0.3  # s
    breakaway_pulse_period: float = 2.0  # s
    lock_turning_duration: float = 0.3  # s in a curve, after which localization has measured the speed
    resume_fit_count: int = 5  # fits in which a resumed model converges to the latest laps
    flip_window: int = 8  # laps after a flip in which the margins are wider
    max_flip_count: int = 3  # within `flip_window`; wider margins have not helped, so the run ends

    common: ControllerConfig = ControllerConfig()
    excitation: ExcitationConfig = ExcitationConfig()
    lap_selection: LapSelectionConfig = LapSelectionConfig()
    identification: IdentificationConfig = IdentificationConfig()
    speed_limits: SpeedLimitConfig = SpeedLimitConfig()
    bias_estimator: BiasEstimatorConfig = BiasEstimatorConfig()
    state_estimator: StateEstimatorConfig = StateEstimatorConfig()
    profile_tracker: ProfileTrackerConfig = ProfileTrackerConfig()
