"""Procedural shops, warehouses and offices of random size, layout and orientation. Lengths are in meters."""

import math
from typing import NamedTuple

import numpy as np

from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.stores.fixtures import SIDES, WALL_THICKNESS, Box, FixtureBuilder
from roundsman.inventory.sim.stores.perturbation import perturb_store
from roundsman.inventory.sim.stores.store import Store, transform_store
from roundsman.inventory.sim.stores.tag_placement import FloorGrid, populate_store
from roundsman.inventory.sim.stores.tags import sample_tags, select_stocked_tags


class ProceduralStoreConfig(NamedTuple):
    """Each `_range` holds the bounds of a uniform distribution."""

    retail_area_range: tuple[float, float] = (200.0, 800.0)  # m²
    warehouse_area_range: tuple[float, float] = (500.0, 2000.0)  # m²
    retail_tag_density_range: tuple[float, float] = (12.0, 28.0)  # tags per meter of stocked surface
    warehouse_tag_density_range: tuple[float, float] = (5.0, 14.0)  # tags per meter of stocked surface
    aspect_ratio_range: tuple[float, float] = (0.6, 1.7)
    clutter_radius_range: tuple[float, float] = (0.02, 0.15)  # m
    min_aisle_width: float = 0.9  # m
    max_origin_offset: float = 30.0  # m, in x and y
    resolution: float = 0.05  # m, of the grid on which reachability is computed


def build_procedural_store(
    scenario: ScenarioConfig,
    rng: np.random.Generator,
    config: ProceduralStoreConfig = ProceduralStoreConfig(),
) -> Store:
    """Return a random store of the type `scenario.store.name`: "retail", "warehouse" or "office"."""
    is_retail = scenario.store.name == "retail"
    is_warehouse = scenario.store.name == "warehouse"
    area_range = config.warehouse_area_range if is_warehouse else config.retail_area_range
    tag_density_range = config.retail_tag_density_range if is_retail else config.warehouse_tag_density_range
    area = scenario.store.area or rng.uniform(*area_range)
    width = math.sqrt(area * rng.uniform(*config.aspect_ratio_range))
    room = Box(0.0, 0.0, width, area / width)

    fixtures = FixtureBuilder(rng, scenario.store.tag_density * rng.uniform(*tag_density_range))
    fixtures.add_box(room)
    generator = _LayoutGenerator(fixtures, rng, config.min_aisle_width, scenario.store.overhangs)
    if is_retail:
        generator.add_retail_layout(room)
    elif is_warehouse:
        generator.add_warehouse_layout(room)
    else:
        generator.add_office_layout(room)
    for _ in range(round(scenario.store.clutter * area / 100)):
        x, y = rng.uniform(room[:2], room[2:]).tolist()
        fixtures.add_post(x, y, radius=rng.uniform(*config.clutter_radius_range))

    grid_shape = (int(room.height / config.resolution), int(room.width / config.resolution))
    floor_grid = FloorGrid(np.ones(grid_shape, np.bool_), config.resolution)
    tags = sample_tags(fixtures.tag_positions, scenario, rng)
    tags = select_stocked_tags(tags, scenario.store.stocked_fraction, rng)
    store = populate_store(fixtures.shapes, tags, floor_grid, scenario, rng)
    # The frame is sampled before the perturbation, so that it does not depend on `rearranged`.
    frame = (
        rng.uniform(-config.max_origin_offset, config.max_origin_offset),
        rng.uniform(-config.max_origin_offset, config.max_origin_offset),
        rng.uniform(-math.pi, math.pi),
    )
    return transform_store(perturb_store(store, floor_grid, scenario, rng), frame)


class _LayoutGenerator:
    """Adds a random floor plan to `fixtures`. A seed's store depends on the order of the random draws."""

    def __init__(
        self, fixtures: FixtureBuilder, rng: np.random.Generator, min_aisle_width: float, has_overhangs: bool
    ) -> None:
        self._fixtures = fixtures
        self._rng = rng
        self._min_aisle_width = min_aisle_width
        self._has_overhangs = has_overhangs

    def add_retail_layout(self, room: Box) -> None:
        """Add wall shelves, zones of shelf rows or displays, and usually a stockroom."""
        rng = self._rng
        if room.height > 11 and rng.random() < 0.8:
            room = self._add_stockroom(room, depth=rng.uniform(3.5, 5.5))
        interior = self._add_wall_shelves(
            room, depth=rng.uniform(0.4, 0.6), aisle_width=rng.uniform(1.0, 1.6)
        )
        for zone in self._split_into_zones(interior, max_length=11.0):
            if rng.random() < 0.55:
                aisle_width = max(self._min_aisle_width, rng.uniform(0.6, 1.8))
                depth = rng.uniform(0.7, 1.1)
                self._add_shelf_rows(zone, depth, aisle_width, is_along_x=rng.random() < 0.5)
            else:
                self._add_displays(zone)

    def add_warehouse_layout(self, room: Box) -> None:
        """Add wall shelves, zones of deep or shallow shelf rows or pallets, and often a stockroom."""
        rng = self._rng
        if room.height > 16 and rng.random() < 0.6:
            room = self._add_stockroom(room, depth=rng.uniform(4.0, 6.0))
        interior = self._add_wall_shelves(
            room, depth=rng.uniform(0.8, 1.1), aisle_width=rng.uniform(1.5, 3.0)
        )
        is_along_x = rng.random() < 0.5
        for zone in self._split_into_zones(interior, max_length=24.0):
            sample = rng.random()
            if sample < 0.65:
                depth = rng.uniform(1.6, 2.4)
                aisle_width = rng.uniform(1.5, 3.4)
                self._add_shelf_rows(zone, depth, aisle_width, is_along_x)
            elif sample < 0.8:
                depth = rng.uniform(0.8, 1.2)
                aisle_width = rng.uniform(self._min_aisle_width, 1.2)
                self._add_shelf_rows(zone, depth, aisle_width, is_along_x)
            else:
                self._add_pallets(zone)

    def add_office_layout(self, room: Box) -> None:
        """Add rooms and halls with stock along their walls, like those on the map of a building."""
        rng = self._rng
        min_x, min_y, max_x, max_y = room
        depth = 2 * WALL_THICKNESS
        for box, side in (
            (Box(min_x, min_y, min_x + depth, max_y), "E"),
            (Box(max_x - depth, min_y, max_x, max_y), "W"),
            (Box(min_x, min_y, max_x, min_y + depth), "N"),
            (Box(min_x, max_y - depth, max_x, max_y), "S"),
        ):
            self._fixtures.add_shelf(box, side)
        self._split_into_rooms(room, max_length=rng.uniform(5.0, 22.0), wall_thickness=depth)

    def _split_into_rooms(self, box: Box, max_length: float, wall_thickness: float) -> None:
        """Split `box` with walls, each with a doorway near one end, and furnish the rooms."""
        rng = self._rng
        if max(box.width, box.height) <= max_length:
            for _ in range(rng.poisson(box.width * box.height / 30)):
                x, y = rng.uniform(box[:2], box[2:]).tolist()
                half_width, half_height = rng.uniform(0.15, 0.6, 2).tolist()
                furniture = Box(x - half_width, y - half_height, x + half_width, y + half_height)
                if min(*np.subtract(furniture[:2], box[:2]), *np.subtract(box[2:], furniture[2:])) > 1.2:
                    self._fixtures.add_shelf(furniture, SIDES)
            return
        axis = int(box.height > box.width)  # that the wall is perpendicular to
        split = box[axis] + rng.uniform(0.3, 0.7) * (box[axis + 2] - box[axis])
        start, end = box[1 - axis], box[3 - axis]
        door_width = min(rng.uniform(self._min_aisle_width + 0.1, 2.2), (end - start) / 2)
        # Later walls keep away from the corners, so they do not block a doorway there.
        door_start = start + 0.3 if rng.random() < 0.5 else end - 0.3 - door_width
        for low, high in ((start, door_start), (door_start + door_width, end)):
            if high - low > wall_thickness:
                corners = np.array([(split, low), (split + wall_thickness, high)])[:, :: 1 - 2 * axis]
                self._fixtures.add_shelf(Box(*corners.ravel().tolist()), "SN" if axis else "EW")
        for field in (Box._fields[axis + 2], Box._fields[axis]):
            self._split_into_rooms(box._replace(**{field: split}), max_length, wall_thickness)

    def _add_stockroom(self, room: Box, depth: float) -> Box:
        """Partition off a stockroom of dead-end aisles at `room.max_y`, and return the rest of `room`."""
        rng = self._rng
        wall_y = room.max_y - depth
        max_x = room.max_x
        if rng.random() < 0.5:  # an L-shaped building
            max_x = room.min_x + room.width * rng.uniform(0.55, 0.8)
            self._fixtures.add_box(Box(max_x, wall_y, room.max_x, room.max_y))
        door_width = rng.uniform(self._min_aisle_width, 1.4)
        self._fixtures.add_partition(wall_y, room.min_x, max_x, door_width)
        shelf_zone = Box(room.min_x + 1.0, wall_y + WALL_THICKNESS + 1.2, max_x - 1.0, room.max_y)
        shelf_depth = rng.uniform(0.6, 0.9)
        aisle_width = rng.uniform(self._min_aisle_width, 1.3)
        self._add_shelf_rows(shelf_zone, shelf_depth, aisle_width, is_along_x=False)
        return room._replace(max_y=wall_y)

    def _add_wall_shelves(self, room: Box, depth: float, aisle_width: float) -> Box:
        """Line three walls with shelves and gaps, and return the area inside the perimeter aisle."""
        rng = self._rng
        min_x, min_y, max_x, max_y = room
        walls = (("E", min_y, max_y), ("W", min_y, max_y), ("N", min_x, max_x))
        for stocked_side, wall_start, wall_end in walls:
            start = wall_start + depth + rng.uniform(0.05, 1.0)
            while start < wall_end - depth - 1.5:
                end = min(start + rng.uniform(2.0, 9.0), wall_end - depth - 0.05)
                boxes = {
                    "E": Box(min_x, start, min_x + depth, end),
                    "W": Box(max_x - depth, start, max_x, end),
                    "N": Box(start, min_y, end, min_y + depth),
                }
                if rng.random() < 0.75:
                    self._fixtures.add_shelf(boxes[stocked_side], stocked_side)
                start = end + rng.choice([0.02, 0.4, 1.2])
        margin = depth + aisle_width
        return Box(min_x + margin, min_y + margin, max_x - margin, max_y - aisle_width)

    def _split_into_zones(self, box: Box, max_length: float) -> list[Box]:
        """Split `box` with cross aisles until no side exceeds `max_length` (binary space partitioning)."""
        if max(box.width, box.height) <= max_length:
            return [box] if min(box.width, box.height) > 1.0 else []
        split_fraction = self._rng.uniform(0.35, 0.65)
        half_aisle_width = self._rng.uniform(0.5, 1.0)
        if box.width > box.height:
            split_x = box.min_x + split_fraction * box.width
            first = box._replace(max_x=split_x - half_aisle_width)
            second = box._replace(min_x=split_x + half_aisle_width)
        else:
            split_y = box.min_y + split_fraction * box.height
            first = box._replace(max_y=split_y - half_aisle_width)
            second = box._replace(min_y=split_y + half_aisle_width)
        return self._split_into_zones(first, max_length) + self._split_into_zones(second, max_length)

    def _add_shelf_rows(self, zone: Box, depth: float, aisle_width: float, is_along_x: bool) -> None:
        """Fill `zone` with double-sided shelves. One aisle in eight is closed at its end."""
        zone_start, zone_end = (zone.min_y, zone.max_y) if is_along_x else (zone.min_x, zone.max_x)
        for start in np.arange(zone_start, zone_end - depth, depth + aisle_width):
            if is_along_x:
                self._fixtures.add_shelf(zone._replace(min_y=start, max_y=start + depth), "SN")
                end_wall = Box(zone.max_x - WALL_THICKNESS, start - aisle_width, zone.max_x, start)
            else:
                self._fixtures.add_shelf(zone._replace(min_x=start, max_x=start + depth), "EW")
                end_wall = Box(start - aisle_width, zone.max_y - WALL_THICKNESS, start, zone.max_y)
            if start > zone_start and self._rng.random() < 0.125:
                self._fixtures.add_box(end_wall)

    def _add_displays(self, zone: Box) -> None:
        """Fill `zone` with a grid of racks, tables, counters and posts."""
        rng = self._rng
        for x, y in _compute_grid_centers(zone, size=1.6, gap=rng.uniform(self._min_aisle_width, 1.4)):
            sample = rng.random()
            half_width, half_height = rng.permutation([rng.uniform(0.5, 0.77), rng.uniform(0.3, 0.45)])
            box = Box(x - half_width, y - half_height, x + half_width, y + half_height)
            if sample < 0.15 and self._has_overhangs:
                self._fixtures.add_hanging_rack(x, y, radius=rng.uniform(0.4, 0.8))
            elif sample < 0.4:
                self._fixtures.add_rack(x, y, radius=rng.uniform(0.4, 0.8))
            elif sample < 0.8:
                self._fixtures.add_table(box, self._has_overhangs)
            elif sample < 0.88:
                self._fixtures.add_box(box)
            elif sample < 0.94:
                self._fixtures.add_post(x, y, radius=0.2)

    def _add_pallets(self, zone: Box) -> None:
        """Fill `zone` with a sparse grid of pallets and posts."""
        for x, y in _compute_grid_centers(zone, size=1.2, gap=self._rng.uniform(1.0, 2.5)):
            sample = self._rng.random()
            if sample < 0.4:
                self._fixtures.add_shelf(Box(x - 0.6, y - 0.4, x + 0.6, y + 0.4), SIDES)
            elif sample < 0.5:
                self._fixtures.add_post(x, y, radius=0.15)


def _compute_grid_centers(zone: Box, size: float, gap: float) -> list[tuple[float, float]]:
    """Return the centers of the squares of side `size`, `gap` apart, that fit in `zone`."""
    x_values = np.arange(zone.min_x + size / 2, zone.max_x - size / 2, size + gap)
    y_values = np.arange(zone.min_y + size / 2, zone.max_y - size / 2, size + gap)
    return [(x, y) for x in x_values for y in y_values]
