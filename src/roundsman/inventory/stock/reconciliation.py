"""Groups tags by product, and compares each product with the expected stock."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from roundsman.inventory.rfid.sgtin import create_item_key
from roundsman.inventory.stock.expected_stock import ExpectedItem
from roundsman.inventory.stock.tag_table import (
    FramedTrajectory,
    TagTable,
    compute_covered_mask,
    is_store_covered,
)


class UnreadReason(StrEnum):
    """The `why` column of `missing.csv` and `unverified.csv`."""

    NOT_READ = "not read"  # the item's position was covered
    NOT_COVERED = "never got near"
    POSITION_UNKNOWN = "place unknown"
    NOT_VERIFIED = "not verified"  # the count is invalid


class UnreadItem(NamedTuple):
    """The unread part of one `ExpectedItem`, with its listed position in meters, or NaN."""

    epc: str
    quantity: int
    x: float
    y: float
    reason: UnreadReason
    zone: str  # as listed


@dataclass(slots=True)
class Product:
    """The tags and the expected items of one GTIN. Tags with no GTIN form a product with an empty `gtin`."""

    gtin: str
    name: str
    tag_indices: list[int]
    expected_items: list[ExpectedItem]
    unread_items: list[UnreadItem] = field(default_factory=list)
    unexpected_count: int = 0

    @property
    def expected_count(self) -> int:
        return sum(item.quantity for item in self.expected_items)

    @property
    def unread_count(self) -> int:
        return sum(item.quantity for item in self.unread_items)


type _ReasonsByPosition = dict[tuple[float, float], UnreadReason]


def group_by_product(tags: TagTable, expected_items: Sequence[ExpectedItem]) -> list[Product]:
    """Return the products of `tags` and `expected_items`, sorted by GTIN and not yet reconciled."""
    items_by_gtin = defaultdict(list)
    for item in expected_items:
        items_by_gtin[item.gtin].append(item)

    listed_gtins = {item.epc: item.gtin for item in expected_items if item.epc}
    tags_by_gtin = defaultdict(list)
    for tag_index, (gtin, serial) in enumerate(tags.keys):
        tags_by_gtin[gtin or listed_gtins.get(serial, "")].append(tag_index)

    products = []
    for gtin in sorted(items_by_gtin.keys() | tags_by_gtin.keys()):
        items = items_by_gtin[gtin]
        name = next((item.name for item in items if item.name), "") if gtin else ""
        products.append(Product(gtin, name, tags_by_gtin[gtin], items))
    return products


def reconcile_products(
    products: Sequence[Product], tags: TagTable, trajectories: Sequence[FramedTrajectory]
) -> None:
    """Set the `unread_items` and the `unexpected_count` of each product."""
    has_listed_epcs = any(item.epc for product in products for item in product.expected_items)
    read_keys = set(tags.keys) if has_listed_epcs else set()
    short_products = []
    for product in products:
        unread_epcs = set()
        surplus = len(product.tag_indices)
        for item in product.expected_items:
            if item.epc and create_item_key(item.epc) not in read_keys:
                unread_epcs.add(item.epc)
            else:
                surplus -= item.quantity
        # A list of GTINs does not apply to other tags, such as a pallet's.
        product.unexpected_count = max(surplus, 0) if product.gtin or has_listed_epcs else 0
        if unread_epcs or surplus < 0:
            short_products.append((product, unread_epcs, max(-surplus, 0)))

    candidates = [
        item
        for product, unread_epcs, _ in short_products
        for item in product.expected_items
        if not item.epc or item.epc in unread_epcs
    ]
    reasons = _classify_listed_positions(candidates, trajectories)
    is_coverage_complete = bool(trajectories) and (
        all(trajectory.is_coverage_complete for trajectory, _ in trajectories)
        or is_store_covered(trajectories)
    )
    for product, unread_epcs, shortfall in short_products:
        # An item with no listed position is assumed to be beside the other tags of its product.
        has_localized_tag = product.gtin and np.isfinite(tags.positions[product.tag_indices, 0]).any()
        is_covered = is_coverage_complete or has_localized_tag
        default_reason = UnreadReason.NOT_READ if is_covered else UnreadReason.POSITION_UNKNOWN
        product.unread_items = _list_unread_items(product, unread_epcs, shortfall, reasons, default_reason)


def _classify_listed_positions(
    items: Sequence[ExpectedItem], trajectories: Sequence[FramedTrajectory]
) -> _ReasonsByPosition:
    """Return the reason that applies to an unread item at each listed position."""
    positions = [(item.x, item.y) for item in items if math.isfinite(item.x)]
    if not positions or not trajectories:
        return {}
    covered_mask = compute_covered_mask(trajectories, np.array(positions))
    return {
        position: UnreadReason.NOT_READ if is_covered else UnreadReason.NOT_COVERED
        for position, is_covered in zip(positions, covered_mask, strict=True)
    }


def _list_unread_items(
    product: Product,
    unread_epcs: set[str],
    shortfall: int,
    reasons: _ReasonsByPosition,
    default_reason: UnreadReason,
) -> list[UnreadItem]:
    """Return the items of `unread_epcs`, and `shortfall` units of the items listed by quantity."""

    def get_reason(item: ExpectedItem) -> UnreadReason:
        return reasons.get((item.x, item.y), default_reason)

    unread_items = []
    # The shortfall is assigned to the positions that were not covered first.
    items = sorted(product.expected_items, key=lambda item: get_reason(item) != UnreadReason.NOT_READ)
    for item in reversed(items):
        quantity = int(item.epc in unread_epcs) if item.epc else min(shortfall, item.quantity)
        if quantity:
            shortfall -= 0 if item.epc else quantity
            unread_items.append(UnreadItem(item.epc, quantity, item.x, item.y, get_reason(item), item.zone))
    return unread_items[::-1]
