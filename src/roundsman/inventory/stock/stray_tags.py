"""Finds tags that were read through the store's outer wall.

RSSI cannot tell such a tag from a weak one on the wall's shelf, and the position prior puts both on that
shelf. But a weak tag of the store is nearly always beside well-read tags of its product.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import shapely

from roundsman.core.typing import BoolArray
from roundsman.inventory.stock.expected_stock import ExpectedItem
from roundsman.inventory.stock.product_isolation import has_few_neighbors, select_excess_tags
from roundsman.inventory.stock.tag_table import TagTable


class StrayTagConfig(NamedTuple):
    max_weak_read_fraction: float = 0.25  # of the median tag's read count
    perimeter_width: float = 2.0  # m inside the outline


def find_stray_tags(
    tags: TagTable,
    outline: shapely.Geometry,
    expected_items: Sequence[ExpectedItem],
    config: StrayTagConfig = StrayTagConfig(),
) -> BoolArray:
    """Return a mask of the isolated weak tags near `outline`, if the interior has far fewer such tags.

    The interior's rate gives the expected number of the store's own among them, such as misplaced items.
    """
    x, y, _ = tags.positions.T
    has_position = np.isfinite(x)
    median_read_count = np.median(tags.read_counts[has_position]) if has_position.any() else 0
    is_weak = has_position & (tags.read_counts < config.max_weak_read_fraction * median_read_count)
    if not is_weak.any():
        return np.asarray(is_weak)
    interior = shapely.buffer(outline, -config.perimeter_width, quad_segs=16)
    shapely.prepare(interior)
    is_interior = shapely.intersects_xy(interior, x, y)
    is_isolated = _find_isolated_tags(tags, is_weak, expected_items)
    return select_excess_tags(is_isolated, has_position & ~is_interior, is_interior)


def _find_isolated_tags(
    tags: TagTable, is_weak: BoolArray, expected_items: Sequence[ExpectedItem]
) -> BoolArray:
    """Return a mask of the weak tags with no well-read tag or listed position of their product nearby.

    A product with neither anywhere may be hard to read, so it counts only if `expected_items` lack it.
    """
    indices_by_gtin = {"": 0}
    product_indices = np.array(
        [indices_by_gtin.setdefault(gtin, len(indices_by_gtin)) for gtin, _ in tags.keys]
    )
    listed_points = np.array(
        [(item.x, item.y, indices_by_gtin.get(item.gtin, 0)) for item in expected_items]
    ).reshape(-1, 3)
    points = np.column_stack([tags.positions[:, :2], product_indices])
    anchors = np.vstack([points[~is_weak], listed_points])
    anchors = anchors[np.isfinite(anchors[:, 0])]
    is_testable = np.isin(product_indices, anchors[:, 2])
    if expected_items:
        is_testable |= ~np.isin(product_indices, listed_points[:, 2])
    rows = np.flatnonzero(is_weak & is_testable & (product_indices > 0))
    anchors = anchors[np.isin(anchors[:, 2], product_indices[rows])]
    is_isolated = np.zeros(len(points), np.bool_)
    is_isolated[rows] = has_few_neighbors(points[rows], anchors)
    return is_isolated
