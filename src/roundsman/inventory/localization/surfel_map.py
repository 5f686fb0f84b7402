"""The localizer's own map: surface elements (surfels), each with a mean position and a normal."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray, IntArray, RecordArray
from roundsman.inventory.geometry.transforms import Pose2D, transform_point_by_axis
from roundsman.inventory.mapping.grid import allocate_grid

SURFEL_SPACING = 0.12  # meters per cell of the index
_INDEX_SIZE = 4096  # cells per side; the index wraps around, so it never has to grow
_CAPACITY = 2**20  # surfels; beyond it, the oldest are replaced
_MIN_NORMAL_AGREEMENT = 0.75  # cosine; keeps the two sides of a thin shelf apart

SURFEL_DTYPE = np.dtype(
    [
        ("x", np.float64),
        ("y", np.float64),
        ("normal_x", np.float32),  # zeros for a landmark
        ("normal_y", np.float32),
        ("weight", np.float32),  # the sum of its observations' inverse variances; 0 for an unused entry
        ("observation_count", np.float32),
        ("position_std", np.float32),  # meters; that of the pose from which it was first observed
        ("created_at", np.float32),  # the distance that the robot had driven then, in meters
    ]
)


class SurfelMapConfig(NamedTuple):
    range_noise: float = 0.02  # meters; the standard deviation of a near feature
    bearing_noise: float = 0.003  # radians
    merge_distance: float = 0.1  # meters
    max_observation_count: int = 40  # a surfel then stays fixed, so that the map cannot creep
    stable_observation_count: int = 4  # with fewer, it may be a passing person


class SurfelMap(NamedTuple):
    cells: IntArray  # [row, column] modulo the size: an index into `surfels`, or 0
    surfels: RecordArray  # entry 0 is unused
    insertion_count: IntArray  # one element
    config: SurfelMapConfig


def create_surfel_map(config: SurfelMapConfig = SurfelMapConfig()) -> SurfelMap:
    """Return an empty map. The operating system allocates its memory page by page, on first use."""
    cells = allocate_grid((_INDEX_SIZE, _INDEX_SIZE), np.int32)
    return SurfelMap(cells, allocate_grid((_CAPACITY,), SURFEL_DTYPE), np.zeros(1, np.int64), config)


def remove_recent_surfels(surfel_map: SurfelMap, min_created_at: float) -> None:
    """Remove the surfels that were created after the robot had driven `min_created_at` meters."""
    surfels = surfel_map.surfels[: surfel_map.insertion_count[0] + 1]
    surfels["weight"][surfels["created_at"] > min_created_at] = 0.0


@inline_kernel
def compute_feature_variance(distance: float, config: SurfelMapConfig) -> float:
    """Return the variance in m² of a feature that is `distance` meters from the lidar."""
    return config.range_noise**2 + (config.bearing_noise * distance) ** 2


@inline_kernel
def _get_index_coordinate(coordinate: float) -> int:
    return math.floor(coordinate / SURFEL_SPACING)


@inline_kernel
def find_nearest_surfel(
    surfel_map: SurfelMap,
    point: tuple[float, float],
    normal: tuple[float, float],
    max_distance: float,
    max_created_at: float,
) -> int:
    """Return the index of the nearest surfel of the same kind and orientation, or 0 if there is none."""
    x, y = point
    is_landmark = normal[0] == 0.0 and normal[1] == 0.0
    nearest_index = 0
    min_squared_distance = max_distance**2
    columns = range(_get_index_coordinate(x - max_distance), _get_index_coordinate(x + max_distance) + 1)
    for row in range(_get_index_coordinate(y - max_distance), _get_index_coordinate(y + max_distance) + 1):
        for column in columns:
            index = surfel_map.cells[
                np.uint64(row & (_INDEX_SIZE - 1)), np.uint64(column & (_INDEX_SIZE - 1))
            ]
            if index == 0:
                continue
            surfel = surfel_map.surfels[index]
            squared_distance = (surfel["x"] - x) ** 2 + (surfel["y"] - y) ** 2
            if squared_distance >= min_squared_distance:
                continue
            if is_landmark:
                is_compatible = surfel["normal_x"] == 0.0 and surfel["normal_y"] == 0.0
            else:
                agreement = surfel["normal_x"] * normal[0] + surfel["normal_y"] * normal[1]
                is_compatible = agreement > _MIN_NORMAL_AGREEMENT
            if is_compatible and surfel["weight"] > 0 and surfel["created_at"] <= max_created_at:
                nearest_index = index
                min_squared_distance = squared_distance
    return nearest_index


@kernel
def insert_features(
    surfel_map: SurfelMap, features: FloatArray, pose: Pose2D, position_std: float, driven_distance: float
) -> None:
    """Merge each feature, observed from `pose`, into the nearest surfel, or make it a new one."""
    config = surfel_map.config
    cos, sin = math.cos(pose[2]), math.sin(pose[2])
    for row in range(len(features)):
        x, y = transform_point_by_axis(pose[0], pose[1], cos, sin, features[row, 0], features[row, 1])
        normal = transform_point_by_axis(0.0, 0.0, cos, sin, features[row, 2], features[row, 3])
        index = find_nearest_surfel(surfel_map, (x, y), normal, config.merge_distance, math.inf)
        if index == 0:
            index = _allocate_surfel(surfel_map, x, y, position_std, driven_distance)
        surfel = surfel_map.surfels[index]
        if index == 0 or surfel["observation_count"] >= config.max_observation_count:
            continue
        weight = 1.0 / compute_feature_variance(features[row, 4], config)
        surfel["weight"] += weight
        surfel["observation_count"] += 1
        gain = weight / surfel["weight"] if surfel["observation_count"] > 1 else 1.0
        surfel["x"] += gain * (x - surfel["x"])
        surfel["y"] += gain * (y - surfel["y"])
        normal_x = surfel["normal_x"] + gain * (normal[0] - surfel["normal_x"])
        normal_y = surfel["normal_y"] + gain * (normal[1] - surfel["normal_y"])
        length = max(math.sqrt(normal_x**2 + normal_y**2), 1e-9)
        surfel["normal_x"], surfel["normal_y"] = normal_x / length, normal_y / length


@inline_kernel
def _allocate_surfel(
    surfel_map: SurfelMap, x: float, y: float, position_std: float, driven_distance: float
) -> int:
    """Return the index of an empty surfel in the cell of (`x`, `y`), or 0 if a stable one occupies it."""
    row = _get_index_coordinate(y) & (_INDEX_SIZE - 1)
    column = _get_index_coordinate(x) & (_INDEX_SIZE - 1)
    index = int(surfel_map.cells[row, column])
    occupant = surfel_map.surfels[index]
    if index == 0 or abs(occupant["x"] - x) + abs(occupant["y"] - y) > 4 * SURFEL_SPACING:
        index = 1 + surfel_map.insertion_count[0] % (_CAPACITY - 1)
        surfel_map.insertion_count[0] += 1
        surfel_map.cells[row, column] = index
    elif (
        occupant["weight"] > 0 and occupant["observation_count"] >= surfel_map.config.stable_observation_count
    ):
        return 0
    surfel = surfel_map.surfels[index]
    surfel["weight"] = 0.0
    surfel["observation_count"] = 0.0
    surfel["position_std"] = position_std
    surfel["created_at"] = driven_distance
    return index
