"""Gaussian priors and bounds for the parameters of `VehicleModel`."""

from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.speed.estimation.dynamics import VehicleModel

DEAD_BAND_OFFSET = 22.0  # throttle; the prior mean is this far below the first lap's throttle
ANCHORED_STD_SCALE = 0.3  # on the priors' std, once they are centered on the previous fit
ANCHORED_INVARIANT_STD_SCALE = 0.05  # the same for time-invariant parameters


class ParameterPrior(NamedTuple):
    mean: float
    std: float  # of the parameter's logarithm if `is_logarithmic`
    lower_bound: float
    upper_bound: float
    is_logarithmic: bool = False  # the solver's variable is the parameter's logarithm
    is_time_invariant: bool = False  # wear and load do not change the parameter


class ModelPriors(NamedTuple):
    """One prior for each field of `VehicleModel` up to `roll_exponent`, in the same order and units.

    The means overestimate the motor's response and underestimate coasting, which are the safe errors.
    """

    top_speed: ParameterPrior = ParameterPrior(1.0, 50.0, 1e-4, 30.0, is_logarithmic=True)
    # The first lap's throttle replaces the mean and the upper bound.
    dead_band: ParameterPrior = ParameterPrior(0.0, 15.0, -100.0, 240.0)
    throttle_exponent: ParameterPrior = ParameterPrior(1.0, 0.15, 0.3, 3.0, is_logarithmic=True)
    throttle_nonlinearity: ParameterPrior = ParameterPrior(0.0, 0.2, -0.7, 0.9)
    response_rate: ParameterPrior = ParameterPrior(3.5, 0.7, 0.1, 25.0, is_logarithmic=True)
    response_rate_growth: ParameterPrior = ParameterPrior(0.0, 0.3, -0.45, 0.95)
    deceleration_ratio: ParameterPrior = ParameterPrior(0.7, 0.8, 0.03, 5.0, is_logarithmic=True)
    max_acceleration: ParameterPrior = ParameterPrior(8.0, 1.2, 0.1, 50.0, is_logarithmic=True)
    friction: ParameterPrior = ParameterPrior(0.3, 1.0, 0.005, 20.0, is_logarithmic=True)
    linear_drag: ParameterPrior = ParameterPrior(0.1, 0.7, 0.0, 10.0)
    quadratic_drag: ParameterPrior = ParameterPrior(0.05, 0.6, -10.0, 10.0)
    motor_lag: ParameterPrior = ParameterPrior(0.02, 0.04, 0.0, 0.5, is_time_invariant=True)
    command_delay: ParameterPrior = ParameterPrior(0.05, 0.04, 0.0, 0.4, is_time_invariant=True)
    roll_exponent: ParameterPrior = ParameterPrior(
        2.0, 0.1, 0.8, 4.0, is_logarithmic=True, is_time_invariant=True
    )


PARAMETER_COUNT = len(ModelPriors._fields)
TOP_SPEED = ModelPriors._fields.index("top_speed")
DEAD_BAND = ModelPriors._fields.index("dead_band")
RESPONSE_RATE = ModelPriors._fields.index("response_rate")
MAX_ACCELERATION = ModelPriors._fields.index("max_acceleration")
MOTOR_LAG = ModelPriors._fields.index("motor_lag")
COMMAND_DELAY = ModelPriors._fields.index("command_delay")
ROLL_EXPONENT = ModelPriors._fields.index("roll_exponent")


class ParameterSpace:
    """The solver's encoding of the parameters, with their priors and bounds in that encoding."""

    def __init__(self, priors: ModelPriors, startup_throttle: float) -> None:
        self._priors = priors
        self._is_logarithmic = np.array([prior.is_logarithmic for prior in priors])
        self.mean = self._encode_values([prior.mean for prior in priors])
        self.mean[DEAD_BAND] = startup_throttle - DEAD_BAND_OFFSET
        self.std = np.array([prior.std for prior in priors])
        self.lower_bounds = self._encode_values([prior.lower_bound for prior in priors])
        self.upper_bounds = self._encode_values([prior.upper_bound for prior in priors])
        self.upper_bounds[DEAD_BAND] = startup_throttle - 1
        self.max_steps = np.where(
            self._is_logarithmic, np.minimum(self.std, 0.5), self.std
        )  # in one iteration
        self.difference_steps = 1e-3 * self.max_steps

    def anchor_priors(self, parameters: FloatArray) -> None:
        """Center narrower priors on `parameters`, to retain the information of laps that are now omitted."""
        is_time_invariant = [prior.is_time_invariant for prior in self._priors]
        self.mean = parameters.copy()
        self.std = self.std * np.where(is_time_invariant, ANCHORED_INVARIANT_STD_SCALE, ANCHORED_STD_SCALE)

    def encode_model(self, model: VehicleModel) -> FloatArray:
        return np.clip(
            self._encode_values(list(model[:PARAMETER_COUNT])), self.lower_bounds, self.upper_bounds
        )

    def decode_model(self, parameters: FloatArray) -> VehicleModel:
        values = np.where(self._is_logarithmic, np.exp(parameters * self._is_logarithmic), parameters)
        return VehicleModel(*values.tolist())

    def decode_errors(self, parameters: FloatArray, covariance: FloatArray) -> FloatArray:
        """Return `ModelFit.model_errors` for the covariance of `parameters` and the log voltage scale."""
        slopes = np.append(
            np.where(self._is_logarithmic, np.exp(parameters * self._is_logarithmic), 1.0), 1.0
        )
        return np.asarray(np.linalg.cholesky(covariance).T * slopes)

    def _encode_values(self, values: list[float]) -> FloatArray:
        return np.where(self._is_logarithmic, np.log(np.maximum(values, 1e-9)), values)
