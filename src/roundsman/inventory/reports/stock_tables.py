"""The tables of a `StockCount`, which become its CSV files and the sheets of its workbook."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.stock.expected_stock import ExpectedItem
from roundsman.inventory.stock.reconciliation import UnreadItem, UnreadReason
from roundsman.inventory.stock.stock_changes import Change
from roundsman.inventory.stock.stock_count import StockCount
from roundsman.inventory.stock.zone_stock import RestockItem, count_by_zone
from roundsman.inventory.stock.zones import Zones

type Table = dict[str, Sequence[Any]]
"""Cells by heading. A cell is text, a number, or None if it is empty."""

USER_TEXT_HEADINGS = frozenset({"name", "serial", "zone", "expected_zone", "previous_zone"})


def iter_tables(stock: StockCount) -> Iterator[tuple[str, Table]]:
    """Yield the name and the cells of each table that applies to `stock`."""
    yield "products", _list_products(stock)
    if stock.expected_stock:
        unread_table = _list_unread_items(stock)
        yield "missing", unread_table if stock.is_valid else dict.fromkeys(unread_table, ())
        if not stock.is_valid:
            yield "unverified", unread_table
    if stock.expected_stock or stock.zones:
        yield "moved", _list_moved_items(stock)
    if stock.zones:
        if stock.restock_items is not None:
            yield "restock", _list_restock_items(stock.restock_items, stock.zones)
        yield "zones", _list_zone_quantities(stock, stock.zones)
    if stock.changes is not None:
        yield "changes", _list_changes(stock, stock.changes)
    if stock.outside_tags.epcs:
        yield "outside", _list_outside_tags(stock)
    if stock.expected_stock and stock.expected_stock.skipped_rows:
        rows = ((skipped.row, skipped.name, skipped.reason) for skipped in stock.expected_stock.skipped_rows)
        yield "skipped_rows", _transpose_rows(("row", "name", "reason"), rows)
    yield "tags", _list_tags(stock)


def round_to_centimeters(meters: FloatArray) -> list[float | None]:
    """Return `meters` with two decimals, and with None for NaN. Equal values share one object."""
    values, indices = np.unique(meters.round(2) + 0.0, return_inverse=True)
    cells: list[float | None] = np.where(np.isnan(values), np.array(None), values)[indices].tolist()
    return cells


def get_unread_reason(item: UnreadItem, is_valid_count: bool) -> str:
    is_verified = is_valid_count or item.reason == UnreadReason.NOT_COVERED
    return (item.reason if is_verified else UnreadReason.NOT_VERIFIED).value


def _transpose_rows(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    columns = list(zip(*rows, strict=True)) or [()] * len(headings)
    return dict(zip(headings, columns, strict=True))


def _list_coordinates(positions: FloatArray, *headings: str) -> Table:
    return {heading: round_to_centimeters(positions[:, axis]) for axis, heading in enumerate(headings)}


def _list_zone_names(stock: StockCount, positions: FloatArray) -> list[str]:
    return stock.zones.get_names(stock.find_zone_indices(positions)) if stock.zones else [""] * len(positions)


def _list_expected_zones(stock: StockCount, items: Sequence[ExpectedItem | UnreadItem]) -> list[str]:
    """Return each item's listed zone, or else the zone of its listed position."""
    names = _list_zone_names(stock, np.array([(item.x, item.y) for item in items]).reshape(-1, 2))
    get_spelling = cache(stock.zones.get_spelling) if stock.zones else str
    return [get_spelling(item.zone) or name for item, name in zip(items, names, strict=True)]


def _list_products(stock: StockCount) -> Table:
    products = stock.products
    table: Table = {
        "gtin": [product.gtin for product in products],
        "name": [product.name for product in products],
        "counted": [len(product.tag_indices) for product in products],
    }
    if stock.expected_stock:
        unread_counts = [product.unread_count for product in products]
        table["expected"] = [product.expected_count for product in products]
        table["missing"] = unread_counts if stock.is_valid else [0] * len(products)
        table["unexpected"] = [product.unexpected_count for product in products]
        if not stock.is_valid:
            table["unverified"] = unread_counts
    return table


def _list_tags(stock: StockCount) -> Table:
    tags = stock.tags
    indices = [index for product in stock.products for index in product.tag_indices]
    products = [product for product in stock.products for _ in product.tag_indices]
    table: Table = {
        "epc": [tags.epcs[index] for index in indices],
        "gtin": [product.gtin for product in products],
        "serial": [gtin and serial for gtin, serial in map(tags.keys.__getitem__, indices)],
        "name": [product.name for product in products],
        **_list_coordinates(tags.positions[indices], "x", "y", "error"),
        "reads": tags.read_counts[indices].tolist(),
    }
    if stock.zones:
        table["zone"] = stock.zones.get_names(stock.zone_indices[indices])
    return table


def _list_outside_tags(stock: StockCount) -> Table:
    tags = stock.outside_tags
    names_by_gtin = {product.gtin: product.name for product in stock.products}
    return {
        "epc": tags.epcs,
        "gtin": [gtin for gtin, _ in tags.keys],
        "name": [names_by_gtin.get(gtin, "") for gtin, _ in tags.keys],
        **_list_coordinates(tags.positions, "x", "y", "error"),
        "reads": tags.read_counts.tolist(),
    }


def _list_unread_items(stock: StockCount) -> Table:
    pairs = [(product, item) for product in stock.products for item in product.unread_items]
    rows = ((product.gtin, product.name, item.epc, item.quantity) for product, item in pairs)
    table: Table = {
        **_transpose_rows(("gtin", "name", "epc", "quantity"), rows),
        **_list_coordinates(np.array([(item.x, item.y) for _, item in pairs]).reshape(-1, 2), "x", "y"),
        "why": [get_unread_reason(item, stock.is_valid) for _, item in pairs],
    }
    if stock.zones:
        table["zone"] = _list_expected_zones(stock, [item for _, item in pairs])
    return table


def _list_moved_items(stock: StockCount) -> Table:
    indices = [moved.tag_index for moved in stock.moved_items]
    items = list(dict.fromkeys(item for moved in stock.moved_items for item in moved.expected_items))
    zones_by_item = dict(zip(items, _list_expected_zones(stock, items), strict=True))

    def join_zone_names(expected_items: Sequence[ExpectedItem]) -> str:
        return "; ".join(dict.fromkeys(filter(None, map(zones_by_item.get, expected_items))))

    return {
        "epc": [stock.tags.epcs[index] for index in indices],
        "gtin": [moved.product.gtin for moved in stock.moved_items],
        "name": [moved.product.name for moved in stock.moved_items],
        "expected_zone": [join_zone_names(moved.expected_items) for moved in stock.moved_items],
        "zone": _list_zone_names(stock, stock.tags.positions[indices]),
        **_list_coordinates(stock.tags.positions[indices], "x", "y"),
    }


def _list_restock_items(items: Sequence[RestockItem], zones: Zones) -> Table:
    rows = (
        (item.product.gtin, item.product.name, item.quantity, zones.names[item.zone_index]) for item in items
    )
    return _transpose_rows(("gtin", "name", "quantity", "zone"), rows)


def _list_zone_quantities(stock: StockCount, zones: Zones) -> Table:
    names = [*zones.names, ""]
    rows = (
        (names[zone_index], product.gtin, product.name, counted, expected)
        for zone_index, product, counted, expected in count_by_zone(stock.products, stock.zone_indices, zones)
    )
    table = _transpose_rows(("zone", "gtin", "name", "counted", "expected"), rows)
    if not (stock.expected_stock and any(item.zone for item in stock.expected_stock.items)):
        del table["expected"]
    return table


def _list_changes(stock: StockCount, changes: Sequence[Change]) -> Table:
    names_by_gtin = {product.gtin: product.name for product in stock.products}
    rows = (
        (
            change.epc,
            change.gtin,
            names_by_gtin.get(change.gtin) or change.name,
            change.change_type.value,
            change.absence_count,
        )
        for change in changes
    )
    previous_positions = np.array([change.previous_position for change in changes]).reshape(-1, 3)
    positions = np.array([change.position for change in changes]).reshape(-1, 3)
    return {
        **_transpose_rows(("epc", "gtin", "name", "change", "absences"), rows),
        "previous_zone": _list_zone_names(stock, previous_positions),
        **_list_coordinates(previous_positions, "previous_x", "previous_y"),
        "zone": _list_zone_names(stock, positions),
        **_list_coordinates(positions, "x", "y"),
    }
