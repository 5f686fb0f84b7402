"""The result of system identification."""

from typing import NamedTuple

from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.speed.estimation.dynamics import VehicleModel
from roundsman.speed.estimation.gyro_calibration import GyroCalibration
from roundsman.speed.estimation.lap_dataset import VOLTAGE, LapDataset


class ModelFit(NamedTuple):
    """A vehicle model with its uncertainty, the laps that it was fitted to, and their motion."""

    model: VehicleModel
    model_errors: FloatArray
    """(error_count, PARAMETER_COUNT + 1): independent errors of one standard deviation in the model's
    parameters and, in the last column, in the voltage scale relative to its value."""
    gyro: GyroCalibration
    dataset: LapDataset
    lap_indices: list[int]  # of the dataset's laps among all laps
    frames: IntArray
    """(lap_count,): it increases where a vehicle without markers was localized again. On a symmetric track,
    the positions of two frames may differ by a shift from `find_symmetry_shifts`."""
    disturbances: FloatArray  # (3, interval_count); the voltage scale is 1 at the start
    disturbance_stds: FloatArray  # (2,): of the load and the coasting error
    markers: FloatArray  # (segment_count + 1,): the position at which each segment begins, then 1
    position: FloatArray  # (reading_count,), laps, unwrapped like `dataset.lap_numbers`
    is_located: BoolArray  # (reading_count,); false between the start of a run and its first landmark
    speed: FloatArray  # (reading_count,), laps/s

    @property
    def voltage_scale(self) -> float:
        """At the end of the last lap."""
        return float(self.disturbances[VOLTAGE, -1])
