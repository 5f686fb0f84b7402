"""Track geometry for display. A lap fraction is a position along the track, from 0 to 1."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from roundsman.core.typing import FloatArray
from roundsman.speed.controllers.base import SpeedController
from roundsman.speed.controllers.model_based.speed_profile import SpeedProfile
from roundsman.speed.estimation.track_map import TrackMap, compute_curvature, integrate_yaw_rate
from roundsman.speed.lap import Lap
from roundsman.speed.tracks.track import Track

SPEED_MAP_POINT_COUNT = 400
SPEED_FILTER_SIZE = 5  # readings in the median filter


class SpeedMap(NamedTuple):
    """The estimated speed along one lap."""

    points: FloatArray  # (n, 2)
    speeds: FloatArray  # (n - 1,), from each point to the next
    marker_points: FloatArray  # (segment_count, 2)
    speed_unit: str
    shape_note: str  # a sentence on the origin of `points`, unless that is a track file


class LearnedTrack(NamedTuple):
    track_map: TrackMap
    marker_fractions: FloatArray  # of each segment's start, and a final 1


def sample_outline(track: Track | TrackMap | None, lap_fractions: FloatArray) -> FloatArray:
    """Return the (n, 2) points at `lap_fractions`: in meters on a `Track`, or else in arbitrary units.

    An unknown track is a circle.
    """
    if isinstance(track, TrackMap):
        points = track.compute_points()
        bin_edges = np.linspace(0, 1, len(points))
        return np.column_stack([np.interp(lap_fractions, bin_edges, axis) for axis in points.T])
    if track is None:
        angles = math.tau * lap_fractions
        return np.column_stack([np.sin(angles), -np.cos(angles)])
    distances = lap_fractions * track.length
    return np.column_stack([np.interp(distances, track.distance, axis) for axis in track.points.T])


def get_marker_fractions(track: Track | None, segment_count: int) -> FloatArray | None:
    """Return the lap fraction of each marker, and a final 1, if `track` has `segment_count` markers."""
    if track is None or len(track.markers) != segment_count:
        return None
    return np.append(track.markers / track.length, 1.0)


def get_learned_track(controller: SpeedController) -> LearnedTrack | None:
    """Return the controller's map of the track, if it has one yet."""
    profile = controller.profile
    if isinstance(profile, SpeedProfile) and profile.track_map:
        return LearnedTrack(profile.track_map, np.array(profile.markers) / profile.markers[-1])
    if track_map := controller.virtual_markers.track_map:
        return LearnedTrack(track_map, np.linspace(0, 1, controller.segment_count + 1))
    return None


def compute_speed_map(lap: Lap, controller: SpeedController, track: Track | None) -> SpeedMap:
    """Differentiate the controller's estimate of the position at each reading of the valid `lap`.

    The map is `track` if that has the vehicle's markers. Otherwise it is the learned track or, for a vehicle
    that sends no yaw rate, a circle.
    """
    lap_fractions = controller.estimate_progress(lap)
    estimated_markers = lap_fractions[lap.marker_indices]
    marker_fractions = get_marker_fractions(track, lap.vehicle.segment_count)
    shape: Track | TrackMap | None = track
    if marker_fractions is None:
        learned_track = get_learned_track(controller)
        shape, marker_fractions = learned_track or (_map_lap(lap, lap_fractions), estimated_markers)
    lap_fractions = np.interp(lap_fractions, estimated_markers, marker_fractions)
    marker_count = lap.vehicle.segment_count or 1  # without markers, only the start
    return create_speed_map(shape, np.array(lap.t), lap_fractions, marker_fractions[:marker_count])


def create_speed_map(
    shape: Track | TrackMap | None, t: FloatArray, lap_fractions: FloatArray, marker_fractions: FloatArray
) -> SpeedMap:
    """Return the speed along `shape` of one lap that is at `lap_fractions` at the times `t`."""
    if isinstance(shape, Track):
        lap_length, speed_unit, shape_note = shape.length, "m/s", ""
    else:
        lap_length, speed_unit = 100.0, "% of a lap a second"
        shape_note = "This is the learned track." if shape else "The track's shape is not known."
    raw_speeds = lap_length * np.gradient(lap_fractions, t)
    speeds = ndimage.median_filter(raw_speeds, SPEED_FILTER_SIZE, mode="nearest")
    point_fractions = np.linspace(0, 1, SPEED_MAP_POINT_COUNT)
    return SpeedMap(
        points=sample_outline(shape, point_fractions),
        speeds=np.interp(point_fractions[:-1], np.maximum.accumulate(lap_fractions), speeds),
        marker_points=sample_outline(shape, marker_fractions),
        speed_unit=speed_unit,
        shape_note=shape_note,
    )


def _map_lap(lap: Lap, lap_fractions: FloatArray) -> TrackMap | None:
    """Return the map that one lap's yaw rate gives, for a controller that keeps none."""
    if not lap.yaw_rate:
        return None
    heading = integrate_yaw_rate(np.array(lap.t), np.array(lap.yaw_rate))
    curvature = compute_curvature(lap_fractions, heading, SPEED_MAP_POINT_COUNT)
    return TrackMap(curvature=curvature.tolist(), reference_speed=1 / lap.duration)
