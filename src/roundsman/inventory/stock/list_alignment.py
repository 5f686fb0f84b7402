"""Transforms the positions of a stock list, such as an earlier `tags.csv`, to the frame of a count."""

import math

import numpy as np

from roundsman.inventory.geometry.transforms import IDENTITY
from roundsman.inventory.rfid.sgtin import create_item_key
from roundsman.inventory.stock.expected_stock import ExpectedStock
from roundsman.inventory.stock.frame_registration import register_frames, transform_positions
from roundsman.inventory.stock.tag_table import TagTable, create_frame_problem
from roundsman.inventory.verdict import Problem

MIN_LISTED_ERROR = 0.7  # m; a list may give one position for a whole fixture
MIN_LISTED_FRACTION = 0.5  # of the located tags; fewer could be one fixture that has been moved


def align_expected_stock(stock: ExpectedStock, tags: TagTable) -> tuple[ExpectedStock, list[Problem]]:
    """Return `stock` in the frame of `tags`, or without positions if they fit no frame."""
    items = [item for item in stock.items if item.epc and math.isfinite(item.x)]
    if not items:
        return stock, []
    positions = tags.find_positions([create_item_key(item.epc) for item in items])
    if np.isfinite(positions[:, 0]).sum() < MIN_LISTED_FRACTION * np.isfinite(tags.positions[:, 0]).sum():
        return stock, []
    listed_positions = np.array([(item.x, item.y, max(item.error, MIN_LISTED_ERROR)) for item in items])
    frame = register_frames(listed_positions, positions)
    if frame == IDENTITY:
        return stock, []
    listed_positions = np.array([(item.x, item.y, item.error) for item in stock.items])
    points = transform_positions(listed_positions, frame) if frame else listed_positions * math.nan
    items = [item._replace(x=x, y=y) for item, (x, y, _) in zip(stock.items, points.tolist(), strict=True)]
    return stock._replace(items=items), [create_frame_problem(stock.column_usage.file, "this count", frame)]
