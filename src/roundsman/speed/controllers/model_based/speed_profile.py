"""The learned speed profile, as stored in `profile.json`."""

from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, model_validator

from roundsman.speed.estimation.dynamics import VehicleModel
from roundsman.speed.estimation.kalman_filter import ProcessModel
from roundsman.speed.estimation.parameter_priors import PARAMETER_COUNT
from roundsman.speed.estimation.state_estimator import LapModel
from roundsman.speed.estimation.track_map import TrackMap
from roundsman.speed.estimation.turn_measurement import TurnModel
from roundsman.speed.protocol import MAX_THROTTLE, READING_PERIOD

Throttle = Annotated[int, Field(ge=0, le=MAX_THROTTLE)]
ModelError = Annotated[list[float], Field(min_length=PARAMETER_COUNT + 1, max_length=PARAMETER_COUNT + 1)]


class SpeedProfile(BaseModel):
    """Everything that `ProfileTracker` needs to drive a lap. The aliases are the stored JSON keys.

    Positions are in laps and speeds in laps per second. The bins of each list divide the lap evenly.
    """

    model_config = ConfigDict(allow_inf_nan=False, validate_by_name=True, serialize_by_alias=True)

    kind: Literal["course"] = "course"
    model: VehicleModel
    voltage_scale: PositiveFloat = Field(alias="supply")
    markers: list[float]
    """The position at which each segment begins, then 1."""
    speed_limits: list[PositiveFloat] = Field(alias="limits", min_length=1)
    """By position bin. From each limit, coasting is enough to meet the following ones."""
    roll_gains: list[float] = Field(alias="gains")
    """By position bin: degrees at the top speed, or 0 where the roll does not measure the speed."""
    straight_mask: list[bool] = Field(default=[], alias="straights")
    """By coarser position bin: whether the roll equals the bias at any speed."""
    gyro_noise_std: PositiveFloat = Field(alias="noise")
    gyro_lag: PositiveFloat
    max_throttle: Throttle = Field(alias="most_throttle")
    breakaway_throttle: Throttle = Field(alias="breakaway")
    """A throttle that has started the vehicle from rest."""
    uncertainty_scale: PositiveFloat = Field(alias="doubt")
    """Multiplies every margin for model error."""
    coast_test_positions: list[float] = Field(default=[], alias="probes")
    coast_test_duration: float = Field(default=0.0, alias="probe_seconds")

    # Profiles from releases up to 0.3 have none of the following.
    flip_limits: list[PositiveFloat] = []
    """Like `speed_limits`, for flip_roll."""
    model_errors: list[ModelError] = Field(default=[], max_length=PARAMETER_COUNT + 1)
    """See `ModelFit.model_errors`."""
    load_std: NonNegativeFloat = 0.012
    """Of the steady speed, relative to its value."""
    coast_error_std: NonNegativeFloat = 0.03
    """Of the coasting deceleration, relative to its value."""
    gap_duration: float = Field(default=READING_PERIOD, ge=0, le=1)
    """Seconds for which a throttle may be held because no reading arrives."""
    track_map: TrackMap | None = None
    """For a vehicle that sends its yaw rate."""
    yaw_noise_std: NonNegativeFloat = 0.0

    @model_validator(mode="after")
    def _check_flip_limits(self) -> Self:
        if self.flip_limits and len(self.flip_limits) != len(self.speed_limits):
            raise ValueError("limits and flip_limits differ in length")
        return self

    @property
    def sigma_scale(self) -> float:
        """Multiplies the margins. Without `model_errors`, `uncertainty_scale` widens the noise instead."""
        return self.uncertainty_scale if self.model_errors else 1.0

    def get_lap_model(self) -> LapModel:
        """Return the part of the profile that state estimation uses."""
        model = self.model
        noise_scale = 1.0 if self.model_errors else self.uncertainty_scale
        errors = np.array(self.model_errors).reshape(-1, PARAMETER_COUNT + 1)
        process = ProcessModel(model, errors, noise_scale * self.load_std, noise_scale * self.coast_error_std)
        roll_gains = np.array(self.roll_gains or [0.0])
        if self.track_map:
            curvature = np.array(self.track_map.curvature)
            typical_curvature = float(np.average(np.abs(curvature), weights=np.abs(curvature) + 1e-9))
            turn = TurnModel(curvature, 1.0, self.yaw_noise_std, self.gyro_lag, typical_curvature, True)
        else:
            gains = roll_gains / model.top_speed**model.roll_exponent
            turn = TurnModel(gains, model.roll_exponent, self.gyro_noise_std, self.gyro_lag, 0.0, False)
        return LapModel(process, turn, self.markers, roll_gains)
