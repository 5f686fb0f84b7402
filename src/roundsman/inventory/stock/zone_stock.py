"""Quantities by zone, and the products to bring from the stockroom to the sales floor."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.stock.misplacement import is_outside
from roundsman.inventory.stock.reconciliation import Product
from roundsman.inventory.stock.zones import NO_ZONE, Zones


class ZoneQuantity(NamedTuple):
    zone_index: int
    product: Product
    counted: int
    expected: int  # by the stock list's rows that name this zone


class RestockItem(NamedTuple):
    """A product that is in a stockroom and not on the sales floor."""

    product: Product
    quantity: int
    zone_index: int  # the stockroom that has most of it


def count_by_zone(products: Sequence[Product], zone_indices: IntArray, zones: Zones) -> list[ZoneQuantity]:
    """Return each product's quantity in each zone, sorted by zone, with `NO_ZONE` last."""
    tag_zones = zone_indices.tolist()
    listed_names = {item.zone for product in products for item in product.expected_items}
    indices_by_name = {name: zones.find_index(name) for name in listed_names}
    quantities = []
    for product in products:
        counted = Counter(map(tag_zones.__getitem__, product.tag_indices))
        expected: Counter[int] = Counter()
        for item in product.expected_items:
            if indices_by_name[item.zone] != NO_ZONE:
                expected[indices_by_name[item.zone]] += item.quantity
        for zone_index in counted.keys() | expected.keys():
            quantities.append(ZoneQuantity(zone_index, product, counted[zone_index], expected[zone_index]))
    return sorted(quantities, key=lambda quantity: (quantity.zone_index == NO_ZONE, quantity.zone_index))


def find_restock_items(
    products: Sequence[Product], positions: FloatArray, zone_indices: IntArray, zones: Zones
) -> list[RestockItem]:
    """Return the products with most of their tags in stockrooms, and none certainly elsewhere.

    A tag on a stockroom's wall may be located on either side, so one that is outside by less than its error
    counts as inside. A tag with no position may be on the sales floor.
    """
    stockrooms = shapely.union_all(zones.polygons[zones.stockroom_indices])
    is_inside = shapely.intersects_xy(stockrooms, positions[:, 0], positions[:, 1]).tolist()
    may_be_on_floor = (is_outside(positions, stockrooms) | np.isnan(positions[:, 0])).tolist()
    items = []
    for product in products:
        inside_indices = [index for index in product.tag_indices if is_inside[index]]
        is_mostly_inside = 2 * len(inside_indices) > len(product.tag_indices)
        if (
            product.gtin
            and is_mostly_inside
            and not any(may_be_on_floor[index] for index in product.tag_indices)
        ):
            zone_index, _ = Counter(zone_indices[inside_indices].tolist()).most_common(1)[0]
            items.append(RestockItem(product, len(product.tag_indices), zone_index))
    return sorted(items, key=lambda item: -item.quantity)
