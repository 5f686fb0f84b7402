"""Tests whether a tag is away from where it should be, by more than its position's error explains."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import shapely

from roundsman.core.typing import BoolArray, FloatArray, IntArray
from roundsman.inventory.rfid.sgtin import create_item_key
from roundsman.inventory.stock.expected_stock import ExpectedItem
from roundsman.inventory.stock.product_isolation import has_few_neighbors, select_excess_tags
from roundsman.inventory.stock.reconciliation import Product
from roundsman.inventory.stock.tag_table import TagTable
from roundsman.inventory.stock.zones import NO_ZONE, Zones


class MisplacementConfig(NamedTuple):
    """A distance is significant above a margin in meters plus a multiple of the RMS error."""

    position_margin: float = 1.9
    position_error_scale: float = 0.6
    region_margin: float = 0.7
    region_error_scale: float = 1.25


class MovedItem(NamedTuple):
    tag_index: int
    product: Product
    expected_items: list[ExpectedItem]  # the rows of the stock list that it could belong to


def is_displaced(
    positions: FloatArray, reference_positions: FloatArray, config: MisplacementConfig = MisplacementConfig()
) -> BoolArray:
    """Compare two arrays with rows of x, y and error. The result is false for a row of NaN."""
    distances = np.hypot(*(positions[:, :2] - reference_positions[:, :2]).T)
    errors = np.hypot(positions[:, 2], reference_positions[:, 2])
    return np.asarray(distances > config.position_margin + config.position_error_scale * errors)


def is_outside(
    positions: FloatArray,
    regions: shapely.Geometry | np.ndarray,
    config: MisplacementConfig = MisplacementConfig(),
) -> BoolArray:
    """Test rows of x, y and error against one region, or one for each. The result is false for NaN."""
    shapely.prepare(regions)
    x, y, errors = positions.T
    rows = np.flatnonzero(np.isfinite(x) & ~shapely.intersects_xy(regions, x, y))
    margins = config.region_margin + config.region_error_scale * errors[rows]
    outside_mask = np.zeros(len(positions), np.bool_)
    outside_mask[rows] = ~shapely.dwithin(
        regions[rows] if isinstance(regions, np.ndarray) else regions,
        shapely.points(positions[rows, :2]),
        margins,
    )
    return outside_mask


def find_moved_items(products: Sequence[Product], tags: TagTable, zones: Zones | None) -> list[MovedItem]:
    """Return the tags that fit none of their rows in the stock list.

    An item that is listed by EPC has that row. Any other has the rows that list its product by quantity.
    """
    items: list[ExpectedItem] = []
    first_rows = [0] * len(tags.epcs)
    row_counts = [0] * len(tags.epcs)
    for product in products:
        first_row = len(items)
        items += (item for item in product.expected_items if not item.epc)
        row_count = len(items) - first_row
        rows_by_key = {}
        for item in product.expected_items:
            if item.epc:
                rows_by_key[create_item_key(item.epc)] = len(items)
                items.append(item)
        for tag_index in product.tag_indices:
            own_row = rows_by_key.get(tags.keys[tag_index]) if rows_by_key else None
            first_rows[tag_index] = first_row if own_row is None else own_row
            row_counts[tag_index] = row_count if own_row is None else 1
    counts = np.array(row_counts, int)
    test_rows = partial(_test_rows, tags.positions, items, np.array(first_rows, int), counts, zones)
    is_moved = test_rows(MisplacementConfig())
    if zones:
        is_across_edge = test_rows(MisplacementConfig(region_margin=0.0, region_error_scale=0.0)) & ~is_moved
        is_across_edge[is_across_edge] = zones.locate_points(tags.positions[is_across_edge, :2]) != NO_ZONE
        if is_across_edge.any():
            is_in_zone = (counts > 0) & ~is_across_edge & ~is_moved
            is_moved |= _select_isolated_tags(products, tags.positions, is_across_edge, is_in_zone)
    moved_indices = set(np.flatnonzero(is_moved).tolist())
    return [
        MovedItem(index, product, items[first_rows[index] : first_rows[index] + row_counts[index]])
        for product in products
        if not moved_indices.isdisjoint(product.tag_indices)
        for index in product.tag_indices
        if index in moved_indices
    ]


def _select_isolated_tags(
    products: Sequence[Product], positions: FloatArray, is_across_edge: BoolArray, is_in_zone: BoolArray
) -> BoolArray:
    """Return the tags of `is_across_edge` that are apart from the other tags of their product.

    Their error could explain their distance from their zone, but not that from their product as well.
    """
    product_indices = np.full(len(positions), np.nan)
    for index, product in enumerate(products):
        if product.gtin and len(product.tag_indices) > 1:
            product_indices[product.tag_indices] = index
    points = np.column_stack([positions[:, :2], product_indices])
    is_testable = np.isfinite(points).all(axis=1)
    is_isolated = np.zeros(len(points), np.bool_)
    is_isolated[is_testable] = has_few_neighbors(points[is_testable], points[is_testable], max_count=1)
    return select_excess_tags(is_isolated, is_across_edge & is_testable, is_in_zone & is_testable)


def _test_rows(
    positions: FloatArray,
    items: Sequence[ExpectedItem],
    first_rows: IntArray,
    row_counts: IntArray,
    zones: Zones | None,
    config: MisplacementConfig,
) -> BoolArray:
    """Return whether each tag contradicts all of its `row_counts` items from `first_rows`, and has some."""
    listed_positions = np.array([(item.x, item.y, item.error) for item in items]).reshape(-1, 3)
    listed_zones = np.full(len(items), NO_ZONE)
    if zones:
        indices_by_name = {name: zones.find_index(name) for name in {item.zone for item in items}}
        listed_zones[:] = [indices_by_name[item.zone] for item in items]
        listed_zones[listed_positions[:, 2] > 0] = NO_ZONE  # an earlier count's estimate, which may be wrong
    is_moved = row_counts > 0
    tag_indices = np.flatnonzero(is_moved)
    rank = 0
    while len(tag_indices):
        rows = first_rows[tag_indices] + rank
        is_contradicted = is_displaced(positions[tag_indices], listed_positions[rows], config)
        if zones:
            has_zone = listed_zones[rows] != NO_ZONE
            polygons = zones.polygons[listed_zones[rows[has_zone]]]
            is_contradicted[has_zone] |= is_outside(positions[tag_indices[has_zone]], polygons, config)
        is_moved[tag_indices] = is_contradicted
        rank += 1
        tag_indices = tag_indices[is_contradicted & (row_counts[tag_indices] > rank)]
    return is_moved
