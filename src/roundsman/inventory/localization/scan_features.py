"""Extraction of the points of a scan that can be matched: those on straight surfaces, and landmarks."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray
from roundsman.inventory.mapping.grid import HIT_OFFSET_SCALE, PRIOR_OCCUPIED, SHADOW, MapLayers, is_free
from roundsman.inventory.messages import MAX_RANGE_FRACTION, Scan, compute_beam_point, is_outside_footprint

FEATURE_COLUMN_COUNT = 5
"""x and y in the robot's frame; the unit normal toward the lidar, or zeros for a landmark; and the range."""

_BEAM_COLUMN_COUNT = 3  # x, y and range
_NORMAL_SIGMA = 1.5  # cells
_MIN_GRADIENT = 0.1  # per cell; lower where both sides of a thin obstacle are free
_MAP_FEATURE_RANGE = 15.0  # meters; a mapped surface is as uncertain as one that is observed from here


class ScanFeatureConfig(NamedTuple):
    """Distances are in meters."""

    max_beam_count: int = 1100  # a denser scan is decimated
    max_range: float = 30.0
    min_spacing: float = 0.1  # between features, so that a near wall does not outweigh the rest
    neighbor_distance: float = 0.15  # to the two points from which a normal is computed
    max_neighbor_distance: float = 1.2
    max_skipped_beam_count: int = 4  # consecutive beams without a return
    max_line_deviation: float = 0.035
    max_corner_distance: float = 0.3  # from a corner to both of its neighbors
    min_post_depth: float = 0.25  # from a thin object to the background on both sides


class ScanFeatureExtractor:
    def __init__(self, robot_radius: float, config: ScanFeatureConfig = ScanFeatureConfig()) -> None:
        self._robot_radius = robot_radius
        self._config = config
        self._beams = np.empty((config.max_beam_count, _BEAM_COLUMN_COUNT))
        self._features = np.empty((config.max_beam_count, FEATURE_COLUMN_COUNT))

    def extract_features(self, scan: Scan) -> FloatArray:
        """Return rows of `FEATURE_COLUMN_COUNT` values. The next call overwrites them."""
        count = _extract_features(scan, self._robot_radius, self._beams, self._features, self._config)
        return self._features[:count]


def extract_map_features(maps: MapLayers) -> FloatArray:
    """Return the observed surfaces of `maps` as features in the maps' frame, facing the free space."""
    rows, columns = np.nonzero((maps.occupancy > PRIOR_OCCUPIED) & (maps.occupancy < SHADOW))
    cells = np.column_stack([columns, rows]) + 0.5 + maps.hit_offset[rows, columns] / HIT_OFFSET_SCALE
    positions = cells * maps.resolution + (maps.origin_x, maps.origin_y)
    free_space = is_free(maps.occupancy).astype(np.float32)
    gradients = np.column_stack(
        [
            ndimage.gaussian_filter(free_space, _NORMAL_SIGMA, order)[rows, columns]
            for order in ((0, 1), (1, 0))
        ]
    )
    lengths = np.hypot(*gradients.T)
    has_normal = lengths > _MIN_GRADIENT
    normals = gradients[has_normal] / lengths[has_normal, None]
    return np.column_stack([positions[has_normal], normals, np.full(len(normals), _MAP_FEATURE_RANGE)])


@kernel
def _extract_features(
    scan: Scan, robot_radius: float, beams: FloatArray, features: FloatArray, config: ScanFeatureConfig
) -> int:
    stride = (len(scan.ranges) - 1) // len(beams) + 1
    beam_count = (len(scan.ranges) - 1) // stride + 1
    max_range = min(config.max_range, MAX_RANGE_FRACTION * scan.range_max)
    for index in range(beam_count):
        distance = scan.ranges[index * stride]
        beams[index, 2] = math.inf
        if distance < max_range and is_outside_footprint(scan, index * stride, distance, robot_radius):
            beams[index, 0], beams[index, 1] = compute_beam_point(scan, index * stride, distance)
            beams[index, 2] = distance
    count = 0
    for index in range(beam_count):
        x, y, distance = beams[index, 0], beams[index, 1], beams[index, 2]
        if distance == math.inf or (
            count > 0
            and (x - features[count - 1, 0]) ** 2 + (y - features[count - 1, 1]) ** 2 < config.min_spacing**2
        ):
            continue
        normal_x, normal_y = _compute_normal(beams, beam_count, index, config)
        if math.isnan(normal_x):
            continue
        sign = 1.0 if normal_x * (scan.x - x) + normal_y * (scan.y - y) > 0 else -1.0
        features[count, 0], features[count, 1] = x, y
        features[count, 2], features[count, 3] = sign * normal_x, sign * normal_y
        features[count, 4] = distance
        count += 1
    return count


@inline_kernel
def _compute_normal(
    beams: FloatArray, beam_count: int, index: int, config: ScanFeatureConfig
) -> tuple[float, float]:
    """Return a unit normal, zeros for a post or a corner, or NaN for a point that moves with the lidar."""
    before = _find_neighbor(beams, index, -1, -1, config)
    after = _find_neighbor(beams, index, 1, beam_count, config)
    background_range = beams[index, 2] + config.min_post_depth
    if (before < 0 or beams[before, 2] > background_range) and (
        after < 0 or beams[after, 2] > background_range
    ):
        is_at_scan_edge = min(index, beam_count - 1 - index) <= config.max_skipped_beam_count
        is_surrounded = (before >= 0) == (after >= 0)  # else it may end a wall that is seen at a low angle
        return (0.0, 0.0) if is_surrounded and not is_at_scan_edge else (math.nan, math.nan)
    if before < 0 or after < 0:
        return math.nan, math.nan
    before_x, before_y = beams[before, 0] - beams[index, 0], beams[before, 1] - beams[index, 1]
    after_x, after_y = beams[after, 0] - beams[index, 0], beams[after, 1] - beams[index, 1]
    extent = math.sqrt(max(before_x**2 + before_y**2, after_x**2 + after_y**2))
    length = math.sqrt((after_x - before_x) ** 2 + (after_y - before_y) ** 2)
    normal_x, normal_y = (before_y - after_y) / length, (after_x - before_x) / length
    deviation = abs(normal_x * after_x + normal_y * after_y)
    if deviation < config.max_line_deviation and extent < min(config.max_neighbor_distance, length):
        return normal_x, normal_y
    return (0.0, 0.0) if extent < config.max_corner_distance else (math.nan, math.nan)


@inline_kernel
def _find_neighbor(beams: FloatArray, index: int, step: int, stop: int, config: ScanFeatureConfig) -> int:
    """Return the first beam toward `stop` that ends `neighbor_distance` from beam `index`, or -1."""
    skipped_count = 0
    neighbor = index + step
    while neighbor != stop and skipped_count <= config.max_skipped_beam_count:
        if beams[neighbor, 2] == math.inf:
            skipped_count += 1
        else:
            skipped_count = 0
            dx, dy = beams[neighbor, 0] - beams[index, 0], beams[neighbor, 1] - beams[index, 1]
            if dx * dx + dy * dy >= config.neighbor_distance**2:
                return neighbor
        neighbor += step
    return -1
