"""Store fixtures (walls, shelves, racks and tables) and the tag positions on them. Lengths are in meters."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.sim.shapes import CIRCLE_COLUMN_COUNT, OVERHANG, SEGMENT_COLUMN_COUNT, Shapes

# One-way RF losses of the materials.
WALL_LOSS = 6.0  # dB per crossed side
SHELF_FRONT_LOSS = 1.0  # dB
SHELF_BACK_LOSS = 15.0  # dB; a metal panel
RACK_LOSS = 6.0  # dB/m of hanging clothes
POST_LOSS = 30.0  # dB/m

WALL_THICKNESS = 0.1
TABLE_TOP_OVERHANG = 0.03  # beyond the centers of the legs
RACK_STAND_RADIUS = 0.04
MAX_TAG_DEPTH = 0.3  # behind the front of a shelf
EMPTY_FIXTURE_PROBABILITY = 0.08
SIDES = "SENW"  # of a box, counterclockwise from the side at `min_y`


class Box(NamedTuple):
    """An axis-aligned rectangle."""

    min_x: float
    min_y: float
    max_x: float
    max_y: float

    @property
    def width(self) -> float:
        return self.max_x - self.min_x

    @property
    def height(self) -> float:
        return self.max_y - self.min_y

    def get_side(self, side: str) -> tuple[tuple[float, float], tuple[float, float]]:
        """Return the start and the end of one of `SIDES`, ordered so that the interior is on the left."""
        min_x, min_y, max_x, max_y = self
        corners = ((min_x, min_y), (max_x, min_y), (max_x, max_y), (min_x, max_y))
        index = SIDES.index(side)
        return corners[index], corners[(index + 1) % 4]


class FixtureBuilder:
    """Accumulates fixtures. `tag_density` is the mean number of tags per meter of stocked surface."""

    def __init__(self, rng: np.random.Generator, tag_density: float = 0.0) -> None:
        self._rng = rng
        self._tag_density = tag_density
        self._segments: list[tuple[float, ...]] = []
        self._circles: list[tuple[float, ...]] = []
        self._tag_positions: list[FloatArray] = [np.empty((0, 2))]

    @property
    def shapes(self) -> Shapes:
        return Shapes(
            np.array(self._segments, np.float64).reshape(-1, SEGMENT_COLUMN_COUNT),
            np.array(self._circles, np.float64).reshape(-1, CIRCLE_COLUMN_COUNT),
        )

    @property
    def tag_positions(self) -> FloatArray:
        """Shape (tag_count, 2)."""
        return np.concatenate(self._tag_positions)

    def add_box(self, box: Box, loss: float = WALL_LOSS, is_opaque: bool = True) -> None:
        """Add the four sides of `box`, each with `loss` dB."""
        for side in SIDES:
            start, end = box.get_side(side)
            self._segments.append((*start, *end, loss, is_opaque))

    def add_post(
        self, x: float, y: float, radius: float, loss: float = POST_LOSS, is_opaque: bool = True
    ) -> None:
        """Add a cylinder with `loss` dB/m."""
        self._circles.append((x, y, radius, loss, is_opaque))

    def add_partition(self, y: float, min_x: float, max_x: float, door_width: float) -> None:
        """Add a wall along the x axis with a doorway at a random position."""
        door_x = self._rng.uniform(min_x + 0.8, max_x - 0.8 - door_width)
        self.add_box(Box(min_x, y, door_x, y + WALL_THICKNESS))
        self.add_box(Box(door_x + door_width, y, max_x, y + WALL_THICKNESS))

    def add_shelf(self, box: Box, stocked_sides: str) -> None:
        """Add a shelf with tags on `stocked_sides`. "EW" and "SN" have a back panel between the two sides."""
        self.add_box(box, SHELF_FRONT_LOSS)
        center_x, center_y = (box.min_x + box.max_x) / 2, (box.min_y + box.max_y) / 2
        if stocked_sides == "EW":
            self._segments.append((center_x, box.min_y, center_x, box.max_y, SHELF_BACK_LOSS, False))
        elif stocked_sides == "SN":
            self._segments.append((box.min_x, center_y, box.max_x, center_y, SHELF_BACK_LOSS, False))
        max_depth = min(MAX_TAG_DEPTH, 0.45 * min(box.width, box.height))
        for side in stocked_sides:
            start, end = box.get_side(side)
            length = math.dist(start, end)
            tangent = np.subtract(end, start) / length
            inward_normal = (-tangent[1], tangent[0])
            tag_count = self._sample_tag_count(length)
            offsets = np.sort(self._rng.uniform(0.02, length - 0.02, tag_count))
            depths = self._rng.uniform(0.02, max_depth, tag_count)
            self._tag_positions.append(start + np.outer(offsets, tangent) + np.outer(depths, inward_normal))

    def add_rack(self, x: float, y: float, radius: float, tag_count: int | None = None) -> None:
        """Add a round clothes rack with evenly spaced tags on its rim. The default `tag_count` is random."""
        self.add_post(x, y, radius, RACK_LOSS)
        if tag_count is None:
            tag_count = self._sample_tag_count(math.tau * radius)
        angles = self._rng.uniform(0, math.tau) + np.linspace(0, math.tau, tag_count, endpoint=False)
        self._tag_positions.append(
            np.column_stack([x + radius * np.cos(angles), y + radius * np.sin(angles)])
        )

    def add_hanging_rack(self, x: float, y: float, radius: float) -> None:
        """Add a round rail whose clothes end above the scan plane. The lidar sees only its stand."""
        self.add_rack(x, y, radius)
        self._circles[-1] = (x, y, radius, RACK_LOSS, OVERHANG)
        self.add_post(x, y, RACK_STAND_RADIUS)

    def add_table(self, box: Box, is_top_overhang: bool = False) -> None:
        """Add a table with tags on its top. The lidar sees only its legs.

        If `is_top_overhang`, the top blocks the robot. Otherwise the robot fits under it.
        """
        if is_top_overhang:
            top = Box(*np.add(box, np.array([-1, -1, 1, 1]) * TABLE_TOP_OVERHANG).tolist())
            for start, end in map(top.get_side, SIDES):
                self._segments.append((*start, *end, 0.0, OVERHANG))
        leg_radius = self._rng.uniform(0.015, 0.03)
        for x in (box.min_x, box.max_x):
            for y in (box.min_y, box.max_y):
                self.add_post(x, y, leg_radius)
        tag_count = self._sample_tag_count(box.width + box.height)
        self._tag_positions.append(self._rng.uniform(box[:2], box[2:], (tag_count, 2)))

    def _sample_tag_count(self, surface_length: float) -> int:
        if self._rng.random() < EMPTY_FIXTURE_PROBABILITY:
            return 0
        return int(self._rng.poisson(self._tag_density * self._rng.uniform(0.5, 1.5) * surface_length))
