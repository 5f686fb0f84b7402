"""Converts `PointCloud2` messages to obstacle points on the floor plane."""

import math
from typing import Any, NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.adapters.base import SensorUnavailableError
from roundsman.inventory.adapters.ros.config import PointCloudConfig
from roundsman.inventory.adapters.ros.self_filter import SelfFilter

FLOAT_TYPES = {7: "f4", 8: "f8"}  # by `PointField.datatype`


class CloudFilterConfig(NamedTuple):
    max_point_count: int = 50_000  # a larger cloud is decimated
    floor_slope: float = 0.02  # rad by which a pitching robot or a mounting error may tilt the floor
    resolution: float = 0.05  # m; each cell keeps its point nearest to the robot
    self_padding: float = 0.02  # m; below the collision monitor's margin


def decode_points(message: Any, max_point_count: int) -> FloatArray:
    """Return up to `max_point_count` of the cloud's points, evenly spread, as an array of shape (3, n).

    Raises `ValueError` if the layout is invalid.
    """
    point_count = message.height * message.width
    if point_count == 0:
        return np.empty((3, 0))
    fields = {field.name: field for field in message.fields if field.datatype in FLOAT_TYPES}
    if not fields.keys() >= {"x", "y", "z"}:
        raise ValueError("it lacks a floating-point x, y or z field")
    stride = math.ceil(point_count / max_point_count)
    while math.gcd(stride, message.width) > 1 and message.height > 1:  # so that no column is skipped
        stride += 1
    byte_order = ">" if message.is_bigendian else "<"
    shape = (message.height, message.width)
    strides = (message.row_step, message.point_step)
    data = np.frombuffer(message.data, np.uint8)
    coordinates = [
        np.ndarray(shape, byte_order + FLOAT_TYPES[field.datatype], data, field.offset, strides).flat[
            ::stride
        ]
        for field in map(fields.__getitem__, "xyz")
    ]
    return np.array(coordinates, np.float64)


def thin_points(points: FloatArray, resolution: float, min_count: int = 1) -> FloatArray:
    """Return the point nearest to the origin in each cell that has `min_count` of the (n, 2) `points`."""
    points = points[np.argsort(points[:, 0] ** 2 + points[:, 1] ** 2)]
    cells = np.floor(points / resolution).astype(np.int64)
    _, indices, counts = np.unique((cells[:, 0] << 32) + cells[:, 1], return_index=True, return_counts=True)
    return points[indices[counts >= min_count]]


def extract_obstacles(
    message: Any,
    mount: FloatArray,
    settings: PointCloudConfig,
    self_filter: SelfFilter,
    config: CloudFilterConfig = CloudFilterConfig(),
) -> FloatArray:
    """Return the (n, 2) obstacles in the robot's frame. `mount` is the sensor's (4, 4) pose on the floor."""
    try:
        points = decode_points(message, config.max_point_count)
    except (TypeError, ValueError) as error:
        raise SensorUnavailableError(f"the point cloud on {settings.topic} is invalid: {error}") from None
    ranges = np.sqrt(np.einsum("ij,ij->j", points, points))
    is_in_range = (ranges > 0) & (ranges <= settings.max_range)  # some drivers report no return as zeros
    x, y, z = mount[:3, :3] @ points.compress(is_in_range, axis=1) + mount[:3, 3:]
    floor_height = settings.min_height + config.floor_slope * ranges[is_in_range]
    obstacles = np.column_stack([x, y]).compress((z > floor_height) & (z <= settings.max_height), axis=0)
    return thin_points(obstacles[~self_filter.contains(obstacles)], config.resolution, settings.min_points)
