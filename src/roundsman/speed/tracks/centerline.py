"""A track from the points of a centerline, interpolated by a cubic spline."""

import itertools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.interpolate import CubicSpline

from roundsman.core.typing import FloatArray
from roundsman.errors import InputError
from roundsman.speed.tracks.centerline_csv import read_centerline_points
from roundsman.speed.tracks.smoothing import (
    SmoothingConfig,
    estimate_noise,
    select_filter_width,
    smooth_samples,
)
from roundsman.speed.tracks.track import Track, resolve_closed


class CenterlineConfig(NamedTuple):
    duplicate_distance: float = 0.02  # mean point spacings within which consecutive points are merged
    max_end_gap: float = 2.0  # median point spacings between the ends of a loop
    samples_per_spacing: int = 5  # spline samples per median point spacing
    min_sample_count: int = 500
    max_samples_per_point: int = 50  # in addition to `min_sample_count`
    cusp_angle: float = 2.5  # rad between consecutive samples, above which the path reverses
    peak_curvature_quantile: float = 0.98
    curve_threshold: float = 0.25  # fraction of the peak curvature above which a sample is in a curve
    max_segment_count: int = 60  # no segment is shorter than the track's length divided by this
    min_segment_count: int = 8  # sets the maximum segment length of a track with no more markers than this
    max_segment_length_ratio: float = 2.5  # otherwise, the maximum segment length over the minimum
    smoothing: SmoothingConfig = SmoothingConfig()


def load_centerline_track(
    path: Path, closed: bool | None, config: CenterlineConfig = CenterlineConfig()
) -> Track:
    """Read a CSV file of points in driving order. `closed` is as in `load_track`."""
    points = read_centerline_points(path)
    mean_spacing = float(_compute_spacings(points).mean()) if len(points) > 1 else 0.0
    min_spacing = config.duplicate_distance * mean_spacing
    points = _remove_duplicates(points, min_spacing)
    if len(points) < 2:
        raise InputError(f"{path}: a track needs at least two distinct points, one in each row.")

    end_gap = math.dist(points[0], points[-1])
    distinct_points = points[:-1] if end_gap <= min_spacing else points
    spacing = float(np.median(_compute_spacings(distinct_points)))
    closed = resolve_closed(path, end_gap, config.max_end_gap * spacing, closed)
    if closed:
        if len(distinct_points) < 3:
            raise InputError(
                f"{path}: a loop needs at least three distinct points. Add some, or pass --open."
            )
        points = np.vstack([distinct_points, points[0]])
    return _interpolate_track(path, points, spacing, closed, config)


def _remove_duplicates(points: FloatArray, min_spacing: float) -> FloatArray:
    """Drop each point that is within `min_spacing` of the last point that was kept."""
    kept = points[:1].tolist()
    for point in points.tolist():
        if math.dist(point, kept[-1]) > min_spacing:
            kept.append(point)
    return np.array(kept)


def _interpolate_track(
    path: Path, points: FloatArray, spacing: float, closed: bool, config: CenterlineConfig
) -> Track:
    """Sample a chord-length spline through `points`, and smooth it if the points are noisy."""
    knots = _compute_arc_lengths(points)
    spline = CubicSpline(knots, points, bc_type="periodic" if closed else "not-a-knot")
    step_count = max(round(config.samples_per_spacing * knots[-1] / spacing), config.min_sample_count)
    step_count = min(step_count, config.max_samples_per_point * len(points) + config.min_sample_count)
    parameters = np.linspace(0, knots[-1], step_count + 1)
    samples: FloatArray = spline(parameters)
    dx, dy = spline(parameters, 1).T
    heading: FloatArray = np.unwrap(np.arctan2(dy, dx))

    cusp_indices = np.flatnonzero(np.abs(np.diff(heading)) > config.cusp_angle)
    if len(cusp_indices):
        x, y = samples[cusp_indices[0]]
        raise InputError(
            f"{path}: the path reverses near x = {x:.4g}, y = {y:.4g}. Sort the rows in driving order."
        )

    noise = estimate_noise(knots, points, config.smoothing)
    filter_width = select_filter_width(samples, noise, len(points), closed, config.smoothing)
    if filter_width:
        samples, heading = smooth_samples(samples, filter_width, closed)
        curvature = np.gradient(heading, _compute_arc_lengths(samples))
    else:
        ddx, ddy = spline(parameters, 2).T
        curvature = (dx * ddy - dy * ddx) / np.maximum(np.hypot(dx, dy), 1e-9) ** 3
    distance = _compute_arc_lengths(samples)
    markers = _select_markers(distance, curvature, config)
    return Track(
        distance, samples, heading, curvature, closed, markers, joints=np.empty(0), switches=np.empty(0)
    )


def _select_markers(distance: FloatArray, curvature: FloatArray, config: CenterlineConfig) -> FloatArray:
    """Return marker distances: where curves begin and end, and evenly spaced within long segments."""
    length = distance[-1]
    peak_curvature = np.quantile(np.abs(curvature), config.peak_curvature_quantile)
    turn_directions = np.sign(curvature) * (np.abs(curvature) > config.curve_threshold * peak_curvature)
    min_segment_length = length / config.max_segment_count
    boundaries = [0.0]
    for transition in distance[np.flatnonzero(np.diff(turn_directions)) + 1]:
        if boundaries[-1] + min_segment_length <= transition <= length - min_segment_length:
            boundaries.append(transition)

    if len(boundaries) > config.min_segment_count:
        max_segment_length = config.max_segment_length_ratio * min_segment_length
    else:
        max_segment_length = length / config.min_segment_count
    markers = []
    for start, end in itertools.pairwise([*boundaries, length]):
        segment_count = math.ceil((end - start) / max_segment_length)
        markers.append(np.linspace(start, end, segment_count, endpoint=False))
    return np.concatenate(markers)


def _compute_spacings(points: FloatArray) -> FloatArray:
    return np.asarray(np.hypot(*np.diff(points, axis=0).T))


def _compute_arc_lengths(points: FloatArray) -> FloatArray:
    return np.concatenate([[0], np.cumsum(_compute_spacings(points))])
