"""The radio channel between an antenna and a tag: path loss, antenna and tag patterns, and fading.

Powers are in dB relative to the activation threshold of the median tag.
"""

import math
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel
from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import wrap_angle
from roundsman.inventory.rfid.antenna import DIRECTIONAL_BEAMWIDTH
from roundsman.inventory.sim.config import ReaderConfig
from roundsman.inventory.sim.stores.store import TAG_AXIS, TAG_HEIGHT, TAG_SERIAL

ROUND_DURATION = 0.1  # s, of an inventory round
NEAR_FIELD_DISTANCE = 0.2  # m; the path gain is constant within it
WAVELENGTH = 0.33  # m
MAX_SPATIAL_FADING = 2.5  # standard deviations above the mean; reflections cannot add more
FADING_RESOLUTION = 0.02  # m per cell of the fading field
FADING_FIELD_SIZE = 256  # cells per side, after which the field repeats
NULL_GAIN = 0.15  # of a tag's dipole along its axis, over its maximum; reflections fill the null
MEDIAN_TAG_GAIN = NULL_GAIN + (1 - NULL_GAIN) * 0.75  # over random orientations

# The gain pattern of a directional antenna of `DIRECTIONAL_BEAMWIDTH`, in dB by off-axis angle.
PATTERN_ANGLES = np.radians([0.0, 15.0, 30.0, 45.0, 60.0, 90.0, 180.0])
PATTERN_GAINS = np.array([0.0, -0.6, -2.4, -5.2, -8.8, -16.4, -22.6])


class AntennaPose(NamedTuple):
    """In the world frame. `beamwidth` is 0 for an omnidirectional antenna."""

    x: float
    y: float
    yaw: float
    beamwidth: float
    z: float
    pitch: float


class Channel(NamedTuple):
    """Standard deviations are in dB."""

    read_range: float  # m
    is_planar: bool  # whether tags have no height and no orientation
    path_loss: float  # dB per decade of distance
    temporal_fading_std: float  # drawn in each round
    spatial_fading_std: float  # fixed for each antenna position
    power_at_read_range: float  # at which a passing antenna reads the median tag in a second, half the time
    rssi_slope: float  # dB of RSSI per dB of incident power; under 2, because a tag's chip saturates
    rssi_noise_std: float
    fading_field: FloatArray

    @property
    def max_power_gain(self) -> float:
        """The most dB that spatial fading and a tag's orientation can add."""
        if self.is_planar:
            return 0.0
        return MAX_SPATIAL_FADING * self.spatial_fading_std - 10 * math.log10(MEDIAN_TAG_GAIN)


def create_channel(config: ReaderConfig, read_range: float) -> Channel:
    is_planar = config.model == "planar"
    temporal_std, spatial_std = (2.0, 0.0) if is_planar else (0.6, config.fading)
    return Channel(
        read_range=read_range,
        is_planar=is_planar,
        path_loss=config.path_loss,
        temporal_fading_std=temporal_std,
        spatial_fading_std=spatial_std,
        power_at_read_range=math.hypot(temporal_std, spatial_std)
        * NormalDist().inv_cdf(1 - 0.5**ROUND_DURATION),
        rssi_slope=2.0 if is_planar else 0.9,
        rssi_noise_std=0.0 if is_planar else 0.5,
        fading_field=_create_fading_field(),
    )


@cache
def _create_fading_field() -> FloatArray:
    """Return a periodic standard normal field: a sum of plane waves of one wavelength, from all sides."""
    frequencies = np.fft.fftfreq(FADING_FIELD_SIZE, FADING_RESOLUTION)
    spectrum = np.abs(np.hypot(frequencies, frequencies[:, None]) * WAVELENGTH - 1) < 0.1
    noise = np.random.default_rng(0).standard_normal(spectrum.shape)
    field = np.fft.ifft2(np.fft.fft2(noise) * spectrum).real
    return np.asarray(np.minimum(field / field.std(), MAX_SPATIAL_FADING), np.float32)


@inline_kernel
def compute_antenna_gain(off_axis_angle: float, beamwidth: float) -> float:
    """Return the gain in dB, by linear interpolation of `PATTERN_GAINS` scaled to `beamwidth` (radians)."""
    angle = min(abs(wrap_angle(off_axis_angle)) * DIRECTIONAL_BEAMWIDTH / beamwidth, math.pi)
    upper = 1
    while PATTERN_ANGLES[upper] < angle:
        upper += 1
    lower = upper - 1
    fraction = (angle - PATTERN_ANGLES[lower]) / (PATTERN_ANGLES[upper] - PATTERN_ANGLES[lower])
    return float(PATTERN_GAINS[lower] + fraction * (PATTERN_GAINS[upper] - PATTERN_GAINS[lower]))


@inline_kernel
def compute_mean_gain(channel: Channel, antenna: AntennaPose, tags: FloatArray, tag: int) -> float:
    """Return the gain in dB toward row `tag` without fading, relative to that at the read range."""
    dx, dy = tags[tag, 0] - antenna.x, tags[tag, 1] - antenna.y
    dz = 0.0 if channel.is_planar else tags[tag, TAG_HEIGHT] - antenna.z
    squared_distance = max(dx * dx + dy * dy + dz * dz, NEAR_FIELD_DISTANCE**2)
    gain = channel.path_loss / 2 * math.log10(channel.read_range**2 / squared_distance)
    if channel.is_planar:
        off_axis_angle = math.atan2(dy, dx) - antenna.yaw if antenna.beamwidth else 0.0
    else:
        projection = dx * tags[tag, TAG_AXIS] + dy * tags[tag, TAG_AXIS + 1] + dz * tags[tag, TAG_AXIS + 2]
        tag_gain = 1.0 - (1.0 - NULL_GAIN) * projection**2 / squared_distance
        gain += 10.0 * math.log10(tag_gain / MEDIAN_TAG_GAIN)
        off_axis_angle = 0.0
        if antenna.beamwidth:
            forward = dx * math.cos(antenna.yaw) + dy * math.sin(antenna.yaw)
            axial_distance = forward * math.cos(antenna.pitch) - dz * math.sin(antenna.pitch)
            off_axis_angle = math.acos(min(max(axial_distance / math.sqrt(squared_distance), -1.0), 1.0))
    return gain + compute_antenna_gain(off_axis_angle, antenna.beamwidth) if antenna.beamwidth else gain


@inline_kernel
def get_spatial_fading(
    channel: Channel, antenna: AntennaPose, antenna_index: int, tags: FloatArray, tag: int
) -> float:
    """Return the fading in dB. Each pair of a tag and an antenna has its own offset into the field."""
    key = (int(tags[tag, TAG_SERIAL]) + 7919 * antenna_index) * 40503
    row = (math.floor(antenna.y / FADING_RESOLUTION) + (key >> 8)) & (FADING_FIELD_SIZE - 1)
    column = (math.floor(antenna.x / FADING_RESOLUTION) + key) & (FADING_FIELD_SIZE - 1)
    return float(channel.spatial_fading_std * channel.fading_field[row, column])
