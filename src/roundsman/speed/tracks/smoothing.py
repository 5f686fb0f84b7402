"""Gaussian smoothing that keeps the coordinate noise of a centerline out of its curvature."""

import math
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import irfft, next_fast_len, rfft

from roundsman.core.typing import FloatArray

MEDIAN_ABSOLUTE_NORMAL = 0.6745  # the median absolute value of a standard normal variable
# White noise of deviation s at spacing h, filtered with a Gaussian of width w, has a second derivative of
# deviation NOISE_GAIN * s * h**0.5 / w**2.5.
NOISE_GAIN = math.sqrt(3 / (8 * math.sqrt(math.pi)))
KERNEL_RADIUS = 5  # standard deviations


class SmoothingConfig(NamedTuple):
    window_size: int = 7  # points in each divided difference of the noise estimate
    max_window_count: int = 20_000  # more windows are subsampled
    # The deviation of the curvature's noise, as a fraction of the mean absolute curvature. A lower value
    # blurs the entries of curves, which makes lap times optimistic.
    curvature_tolerance: float = 0.12
    max_width_fraction: float = 0.02  # of the track's length
    width_iteration_count: int = 3  # fixed-point iterations, because the mean curvature depends on the width


def estimate_noise(
    knots: FloatArray, points: FloatArray, config: SmoothingConfig = SmoothingConfig()
) -> float:
    """Return the lateral standard deviation of `points` in meters. `knots` are their arc lengths.

    A high-order divided difference cancels smooth geometry at any spacing, and leaves the noise.
    """
    window_size = config.window_size
    if len(points) < window_size:
        return 0.0
    stride = 1 + len(points) // config.max_window_count
    knot_windows = sliding_window_view(knots, window_size)[::stride]
    point_windows = sliding_window_view(points @ (1, 1j), window_size)[::stride]
    knot_differences = knot_windows[:, :, None] - knot_windows[:, None]
    weights = 1 / (knot_differences + np.eye(window_size)).prod(axis=2)
    divided_differences = (weights * (point_windows - point_windows[:, :1])).sum(axis=1)
    residuals = np.abs(divided_differences) / np.linalg.norm(weights, axis=1)
    # Points that round onto one straight line, as along an axis, carry no information about the noise.
    residuals = residuals[residuals > 1e-12 * knots[-1]]
    return float(np.median(residuals)) / MEDIAN_ABSOLUTE_NORMAL if len(residuals) else 0.0


def select_filter_width(
    samples: FloatArray,
    noise: float,
    point_count: int,
    closed: bool,
    config: SmoothingConfig = SmoothingConfig(),
) -> float:
    """Return the Gaussian's width in samples that meets `config.curvature_tolerance`, or 0 if none is needed.

    `samples` are evenly spaced on a line through `point_count` points with a deviation of `noise` meters.
    """
    length = float(np.hypot(*np.diff(samples, axis=0).T).sum())
    point_spacing = length / point_count
    sample_spacing = length / len(samples)
    noise_scale = NOISE_GAIN * noise * math.sqrt(point_spacing) * length
    total_turn = math.pi
    for _ in range(config.width_iteration_count):
        width = (noise_scale / (config.curvature_tolerance * total_turn)) ** 0.4
        width = min(width, config.max_width_fraction * length)
        if width < point_spacing / 2:
            return 0.0
        heading = _compute_heading(_apply_gaussian(samples, width / sample_spacing, closed))
        total_turn = max(float(np.abs(np.diff(heading)).sum()), math.pi)
    return float(width / sample_spacing)


def smooth_samples(samples: FloatArray, width: float, closed: bool) -> tuple[FloatArray, FloatArray]:
    """Return the smoothed [sample, (x, y)] points and their headings. `width` is in samples.

    A Gaussian never overshoots in curvature, so the headings come from it. It shrinks curves, so the
    filtered residual is added back to the points (twicing).
    """
    filtered = _apply_gaussian(samples, width, closed)
    return 2 * filtered - _apply_gaussian(filtered, width, closed), _compute_heading(filtered)


def _apply_gaussian(samples: FloatArray, width: float, closed: bool) -> FloatArray:
    """Convolve by FFT, with periodic padding for a closed track and odd reflection for an open one."""
    radius = math.ceil(KERNEL_RADIUS * width)
    kernel = np.exp(-((np.arange(-radius, radius + 1) / width) ** 2) / 2)
    if closed:  # the last sample repeats the first
        padded = np.pad(samples[:-1], ((radius, radius + 1), (0, 0)), "wrap")
    else:
        padded = np.pad(samples, ((radius, radius), (0, 0)), "reflect", reflect_type="odd")
    size = next_fast_len(len(padded), real=True)
    spectrum = rfft(padded - samples[0], size, axis=0) * rfft(kernel / kernel.sum(), size)[:, None]
    return np.asarray(irfft(spectrum, size, axis=0)[2 * radius : len(padded)] + samples[0])


def _compute_heading(samples: FloatArray) -> FloatArray:
    dx, dy = np.gradient(samples, axis=0, edge_order=2).T
    return np.asarray(np.unwrap(np.arctan2(dy, dx)))
