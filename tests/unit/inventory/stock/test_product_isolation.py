"""Moved items and stray tags that only their distance from their product reveals."""

import math

import numpy as np
import pytest
import shapely

from roundsman.inventory.stock.expected_stock import ExpectedItem
from roundsman.inventory.stock.misplacement import find_moved_items
from roundsman.inventory.stock.reconciliation import group_by_product
from roundsman.inventory.stock.stray_tags import find_stray_tags
from roundsman.inventory.stock.tag_table import TagTable
from roundsman.inventory.stock.zones import Zones

ROOM = shapely.box(0, 0, 30, 30)
ZONES = Zones({"West": shapely.box(0, 0, 15, 30), "East": shapely.box(15, 0, 30, 30)})
TAG_COUNT = 1200
TAGS_PER_PRODUCT = 4


def create_tags(is_scattered):
    """Return the tags and their true positions. A tenth are weak, and product 0 is at (5, 5)."""
    rng = np.random.default_rng(0)
    centers = np.vstack([(5, 5), rng.uniform(0, 30, (TAG_COUNT - 1, 2))])
    points = centers if is_scattered else centers[np.arange(TAG_COUNT) // TAGS_PER_PRODUCT]
    keys = [(str(index // TAGS_PER_PRODUCT), str(index)) for index in range(TAG_COUNT)]
    positions = np.column_stack([points + rng.normal(0, 0.3, points.shape), np.ones(TAG_COUNT)])
    read_counts = np.where(np.arange(TAG_COUNT) % 10, 50, 2)
    return TagTable([serial for _, serial in keys], keys, positions, read_counts, np.zeros(TAG_COUNT)), points


@pytest.mark.parametrize(("is_scattered", "expected"), [(False, [0]), (True, [])])
def test_weak_tag_at_the_wall_and_apart_from_its_product_is_stray(is_scattered, expected):
    tags, _ = create_tags(is_scattered)
    tags.positions[:2, :2] = (29.9, 20), (29.9, 10)  # the second is well read
    assert np.flatnonzero(find_stray_tags(tags, ROOM, [])).tolist() == expected
    assert not find_stray_tags(tags, ROOM, [ExpectedItem("0", "", 1, "", 29.5, 20.0)]).any()


def test_tags_with_no_gtin_are_never_isolated():
    tags, _ = create_tags(is_scattered=False)
    tags = tags._replace(keys=[("", epc) for epc in tags.epcs])
    tags.positions[:, 0] = np.minimum(tags.positions[:, 0], 15.2)
    items = [ExpectedItem("", "", TAG_COUNT, "", math.nan, math.nan, zone="West")]
    assert not find_stray_tags(tags, ROOM, items).any()
    assert not find_moved_items(group_by_product(tags, items), tags, ZONES)


@pytest.mark.parametrize(("is_scattered", "expected"), [(False, [0]), (True, [])])
def test_tag_just_across_a_zone_edge_is_moved_if_apart_from_its_product(is_scattered, expected):
    tags, points = create_tags(is_scattered)
    tags.positions[0, :2] = (15.2, 20)
    names = ZONES.get_names(ZONES.locate_points(points))
    items = [
        ExpectedItem(gtin, "", 1, "", math.nan, math.nan, zone=name)
        for (gtin, _), name in zip(tags.keys, names, strict=True)
    ]
    moved_items = find_moved_items(group_by_product(tags, items), tags, ZONES)
    assert [moved.tag_index for moved in moved_items] == expected
