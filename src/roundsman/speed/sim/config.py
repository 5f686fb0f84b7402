"""Parameters of the simulated vehicle: the `[vehicle]` table of a settings file."""

from typing import Literal, Self

from pydantic import Field, model_validator

from roundsman.storage.config_loader import ConfigModel

# The defaults of `kind = "slot_car"` that differ from the train's.
SLOT_CAR_DEFAULTS = {
    "top_speed": 4.5,
    "dead_band": 30.0,
    "motor_lag": 0.3,
    "friction": 2.0,
    "drag": 1.5,
    "critical_roll": 45.0,
    "flip_roll": 55.0,
    "slip": 15.0,
    "vibration": 4.0,
    "sample_jitter": 0.008,
    "gap_rate": 0.05,
    "lap_variation": 0.02,
}


class VehicleConfig(ConfigModel):
    """Motor, roll, gyro and battery of `SimulatedVehicle`. Angles are in degrees."""

    kind: Literal["train", "slot_car"] = "train"  # selects the defaults of the other keys
    markers: bool = True  # False: the vehicle has no marker sensor
    yaw_sensor: bool = True  # False: readings have no yaw rate
    top_speed: float = Field(default=1.3, gt=0, le=20)  # m/s
    dead_band: float = Field(default=45.0, ge=0, le=200)  # throttle
    motor_lag: float = Field(default=0.4, ge=0.05, le=10)  # s
    friction: float = Field(default=0.6, gt=0, le=20)  # m/s² of coasting deceleration
    drag: float = Field(default=0.4, ge=0, le=10)  # m/s² more for each m/s
    lean: float = Field(default=1.0, gt=0, le=10)  # roll per degree of apparent tilt
    joint_roughness: float = Field(default=0.2, ge=0)  # standard deviation of roll per m/s
    switch_roughness: float = Field(default=4.5, ge=0)  # roll per m/s
    gyro_noise: float = Field(default=0.1, ge=0)  # standard deviation
    gyro_bias: float = 0.2
    gyro_lag: float = Field(default=0.02, ge=0, le=1)  # s
    delay: float = Field(default=0.04, ge=0, le=0.25)  # s from a command to its effect
    sag: float = Field(default=0.005, ge=0, le=0.5)  # fraction of the voltage lost per minute of driving
    critical_roll: float = Field(default=6.0, gt=0, lt=90)
    flip_roll: float = Field(default=7.0, gt=0, le=90)
    gyro_resolution: float = Field(default=0.01, ge=0.001, le=10)
    gyro_freeze_time: float | None = Field(default=None, ge=0)  # s
    gyro_frozen_roll: float | None = Field(default=None, ge=-360, le=360)  # None: the roll at the freeze
    voltage_scale: float = Field(default=1.0, ge=0.1, le=2)  # at the start, relative to a full battery
    voltage_step: float = Field(default=0.0, ge=-0.9, le=1)  # relative change at `voltage_step_time`
    voltage_step_time: float = Field(default=0.0, ge=0)  # s
    vibration: float = Field(default=0.0, ge=0, le=20)  # standard deviation of the measured roll per m/s
    yaw_noise: float = Field(default=0.1, ge=0, le=100)  # degrees/s, standard deviation at rest
    yaw_bias: float = Field(default=0.3, ge=-100, le=100)  # degrees/s
    yaw_scale_error: float = Field(default=0.01, ge=-0.5, le=0.5)  # relative
    slip: float = Field(default=0.0, ge=0, le=45)  # slip angle per g of lateral acceleration
    sample_jitter: float = Field(default=0.0, ge=0, le=0.015)  # s, standard deviation of a reading's interval
    gap_rate: float = Field(default=0.0, ge=0, le=5)  # WiFi gaps per second
    lap_variation: float = Field(default=0.0, ge=0, le=0.1)  # relative standard deviation of the steady speed

    @model_validator(mode="before")
    @classmethod
    def _apply_kind_defaults(cls, values: object) -> object:
        if isinstance(values, dict) and values.get("kind") == "slot_car":
            return SLOT_CAR_DEFAULTS | values
        return values

    @model_validator(mode="after")
    def _check_sensors(self) -> Self:
        if not self.markers and not self.yaw_sensor:
            raise ValueError("markers = false requires yaw_sensor = true")
        return self


# These may differ between the sessions of one run, as a real vehicle's battery and faults do.
SESSION_CONFIG_KEYS = frozenset(
    f"vehicle.{name}"
    for name in ("gyro_freeze_time", "gyro_frozen_roll", "voltage_scale", "voltage_step", "voltage_step_time")
)
