"""The map of a track that is learned from the yaw rate. Positions are in laps from the start."""

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat
from scipy import ndimage

from roundsman.core.typing import FloatArray
from roundsman.speed.protocol import MAX_THROTTLE

SYMMETRY_SMOOTHING = 0.012  # laps, the standard deviation of a Gaussian filter that hides the map's errors
MIN_SYMMETRY_CORRELATION = 0.9


class TrackMap(BaseModel):
    """The curvature along one lap."""

    model_config = ConfigDict(allow_inf_nan=False)

    curvature: list[float] = Field(min_length=8, max_length=100_000)
    """Degrees per lap, positive to the left, by position bin. The bins divide the lap evenly."""
    reference_speed: PositiveFloat
    """Laps per second on the first lap. It sets the range of speeds that localization considers."""
    dead_band: float = Field(default=0.0, ge=0, le=MAX_THROTTLE)
    """A rough estimate of the throttle below which the vehicle does not move."""

    def compute_headings(self) -> FloatArray:
        """Return the heading in degrees at the bin edges, (bin_count + 1,), starting at 0."""
        return np.append(0.0, np.cumsum(self.curvature) / len(self.curvature))

    def compute_points(self) -> FloatArray:
        """Return x and y in laps at the bin edges, (bin_count + 1, 2). The lap starts at 0, along x.

        The gyro's errors are distributed along the lap, so that the last point equals the first.
        """
        turns = np.radians(self.curvature) / len(self.curvature)
        excess_turn = turns.sum() - 2 * np.pi * round(turns.sum() / (2 * np.pi))
        turns -= excess_turn * np.abs(turns) / max(np.abs(turns).sum(), 1e-9)
        steps = np.exp(1j * (np.cumsum(turns) - turns / 2)) / len(turns)
        points = np.append(0, np.cumsum(steps - steps.mean()))
        return np.column_stack([points.real, points.imag])


def find_symmetry_shifts(curvature: FloatArray) -> FloatArray:
    """Return the shifts in laps, beginning with 0, that map `curvature` approximately onto itself."""
    smoothed = ndimage.gaussian_filter1d(curvature, SYMMETRY_SMOOTHING * len(curvature), mode="wrap")
    correlation = np.fft.irfft(np.abs(np.fft.rfft(smoothed)) ** 2, len(curvature))
    is_peak = (correlation > np.roll(correlation, 1)) & (correlation >= np.roll(correlation, -1))
    is_peak[0] = True
    is_peak &= correlation >= MIN_SYMMETRY_CORRELATION * correlation[0]
    return np.flatnonzero(is_peak) / len(curvature)


def integrate_yaw_rate(t: FloatArray, yaw_rate: FloatArray) -> FloatArray:
    """Return the heading in degrees at each time, starting at 0, by the trapezoidal rule."""
    return np.append(0.0, np.cumsum(np.diff(t) * (yaw_rate[1:] + yaw_rate[:-1]) / 2))


def compute_curvature(position: FloatArray, heading: FloatArray, bin_count: int) -> FloatArray:
    """Return the curvature by position bin, from `heading` at positions that increase from 0 to 1."""
    return np.diff(np.interp(np.linspace(0, 1, bin_count + 1), position, heading)) * bin_count
