"""Keep-out zones and the store's boundary, drawn into the barrier layer."""

import math
from collections.abc import Sequence, Sized
from functools import cache

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from roundsman.core.typing import BoolArray, FloatArray
from roundsman.errors import InputError
from roundsman.inventory.mapping.barriers import draw_barrier
from roundsman.inventory.mapping.grid import KEEP_OUT_BARRIER, MapLayers

type Polygon = Sequence[Sequence[float]] | BaseGeometry
"""Three or more (x, y) vertices in meters, or a valid Shapely area."""

MAX_VERTEX_COUNT = 2000
_OUTLINE_SAMPLES_PER_CELL = 3


class KeepOut:
    """The forbidden area: inside any of `zones`, or outside `boundary`. Both are in the frame of the poses.

    An instance is false if it forbids nothing. Raises `InputError` for an invalid polygon.
    """

    def __init__(self, zones: Sequence[Polygon], boundary: Polygon | None = None) -> None:
        vertex_count = sum(len(polygon) for polygon in (*zones, boundary) if isinstance(polygon, Sized))
        if vertex_count > MAX_VERTEX_COUNT:
            raise InputError(
                f"keep_out and boundary have {vertex_count:,} corners; the limit is {MAX_VERTEX_COUNT:,}."
            )
        self._zones = shapely.union_all([_parse_polygon("keep_out", zone) for zone in zones])
        self._boundary = None if boundary is None else _parse_polygon("boundary", boundary)
        shapely.prepare([self._zones, self._boundary])
        self._get_outlines = cache(self._compute_outlines)  # a detailed mask takes tenths of a second

    def __bool__(self) -> bool:
        return self._boundary is not None or not self._zones.is_empty

    def contains(self, x: float | FloatArray, y: float | FloatArray) -> BoolArray:
        """Return whether each position (`x`, `y`) is forbidden."""
        is_forbidden = shapely.contains_xy(self._zones, x, y)
        if self._boundary is not None:
            is_forbidden = is_forbidden | ~shapely.contains_xy(self._boundary, x, y)
        return np.asarray(is_forbidden)

    def draw_outlines(self, maps: MapLayers) -> None:
        """Draw the outlines as barriers, offset by half a cell toward the allowed side."""
        resolution = maps.resolution
        row_count, column_count = maps.barriers.shape
        max_x = maps.origin_x + column_count * resolution
        max_y = maps.origin_y + row_count * resolution
        extent = shapely.box(maps.origin_x, maps.origin_y, max_x, max_y)
        outlines = shapely.intersection(self._get_outlines(resolution), extent)
        points = shapely.get_coordinates(shapely.segmentize(outlines, resolution / _OUTLINE_SAMPLES_PER_CELL))
        draw_barrier(maps, points, KEEP_OUT_BARRIER)

    def _compute_outlines(self, resolution: float) -> list[BaseGeometry]:
        areas = [self._zones.buffer(resolution / 2)]
        if self._boundary is not None:
            areas.append(self._boundary.buffer(-resolution / 2))
        return list(shapely.boundary(areas))


def _parse_polygon(parameter_name: str, vertices: Polygon) -> BaseGeometry:
    if isinstance(vertices, BaseGeometry):
        return vertices
    if len(vertices) < 3 or not all(len(vertex) == 2 and math.isfinite(sum(vertex)) for vertex in vertices):
        raise InputError(
            f"{parameter_name}: {vertices} is not a polygon. Give three or more corners, each as [x, y]."
        )
    return shapely.make_valid(shapely.Polygon(vertices))
