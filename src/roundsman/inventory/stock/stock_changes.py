"""What has changed since earlier counts: the items that arrived, moved or were not read."""

import math
from collections.abc import Iterable, Sequence
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import Pose2D
from roundsman.inventory.rfid.sgtin import ItemKey
from roundsman.inventory.stock.frame_registration import register_frames, transform_positions
from roundsman.inventory.stock.misplacement import is_displaced
from roundsman.inventory.stock.reconciliation import UnreadReason
from roundsman.inventory.stock.tag_table import (
    FramedTrajectory,
    TagTable,
    compute_covered_mask,
    is_store_covered,
)

GONE_ABSENCE_COUNT = 3  # consecutive valid counts without an item, at which it is gone

type Position = tuple[float, float, float]
"""x, y and RMS error in meters, or NaN."""

UNKNOWN_POSITION: Position = (math.nan, math.nan, math.nan)


class ChangeType(StrEnum):
    """The `change` column of `changes.csv`, in the order of its rows."""

    GONE = "gone"
    NOT_READ = UnreadReason.NOT_READ.value
    NOT_COVERED = UnreadReason.NOT_COVERED.value
    NOT_VERIFIED = UnreadReason.NOT_VERIFIED.value
    MOVED = "moved"
    RETURNED = "returned"
    ARRIVED = "arrived"


class KnownItem(NamedTuple):
    """An item that an earlier count read."""

    epc: str
    gtin: str
    name: str
    position: Position  # where it was last read
    absence_count: int = 0  # valid counts that have missed it since


class EarlierCount(NamedTuple):
    """The items that a count read, and those that it reported as absent but not yet gone."""

    name: str
    is_valid: bool
    items: dict[ItemKey, KnownItem]


class Change(NamedTuple):
    change_type: ChangeType
    epc: str
    gtin: str
    name: str  # from an earlier count
    absence_count: int
    previous_position: Position
    position: Position


def merge_earlier_counts(counts: Sequence[EarlierCount]) -> EarlierCount:
    """Return the last of `counts`, which are oldest first, with the absent items of all, in its frame."""
    history = counts[0]
    for count in counts[1:]:
        positions = stack_positions(history.items.values())
        later_positions = stack_positions(count.items.get(key) for key in history.items)
        frame = register_frames(positions, later_positions)
        items = {}
        for (key, item), position in zip(history.items.items(), _to_positions(positions, frame), strict=True):
            absence_count = item.absence_count + count.is_valid
            items[key] = item._replace(position=position, absence_count=absence_count)
        history = count._replace(items=items | count.items)
    return history


def register_with_history(tags: TagTable, history: EarlierCount) -> Pose2D | None:
    """Return the transform from the frame of `tags` to that of `history`, as `register_frames` does."""
    return register_frames(tags.positions, stack_positions(map(history.items.get, tags.keys)))


def find_changes(
    tags: TagTable, history: EarlierCount, trajectories: Sequence[FramedTrajectory], is_valid: bool
) -> list[Change]:
    """Compare `tags` with `history` in one frame.

    An absence counts only if this count `is_valid` and covered the item's last position.
    """
    known_items = list(map(history.items.get, tags.keys))
    is_moved = is_displaced(tags.positions, stack_positions(known_items))
    changes = []
    for index, (item, has_moved) in enumerate(zip(known_items, is_moved.tolist(), strict=True)):
        if item is None:
            item = KnownItem("", tags.keys[index][0], "", UNKNOWN_POSITION)
            change_type = ChangeType.ARRIVED
        elif has_moved or item.absence_count:
            change_type = ChangeType.MOVED if has_moved else ChangeType.RETURNED
        else:
            continue
        x, y, error = tags.positions[index].tolist()
        changes.append(
            Change(change_type, tags.epcs[index], item.gtin, item.name, 0, item.position, (x, y, error))
        )

    read_keys = set(tags.keys)
    absent_items = [item for key, item in history.items.items() if key not in read_keys]
    for item, is_covered in zip(absent_items, _check_coverage(absent_items, trajectories), strict=True):
        absence_count = item.absence_count + (is_valid and is_covered)
        if absence_count >= GONE_ABSENCE_COUNT:
            change_type = ChangeType.GONE
        elif not is_covered:
            change_type = ChangeType.NOT_COVERED
        else:
            change_type = ChangeType.NOT_READ if is_valid else ChangeType.NOT_VERIFIED
        changes.append(
            Change(
                change_type, item.epc, item.gtin, item.name, absence_count, item.position, UNKNOWN_POSITION
            )
        )
    ranks = {change_type: rank for rank, change_type in enumerate(ChangeType)}
    return sorted(changes, key=lambda change: (ranks[change.change_type], change.gtin))


def stack_positions(items: Iterable[KnownItem | None]) -> FloatArray:
    return np.array([item.position if item else UNKNOWN_POSITION for item in items]).reshape(-1, 3)


def discard_positions(history: EarlierCount) -> EarlierCount:
    items = {key: item._replace(position=UNKNOWN_POSITION) for key, item in history.items.items()}
    return history._replace(items=items)


def _to_positions(positions: FloatArray, frame: Pose2D | None) -> list[Position]:
    if frame is None:
        return [UNKNOWN_POSITION] * len(positions)
    return list(map(tuple, transform_positions(positions, frame).tolist()))


def _check_coverage(items: Sequence[KnownItem], trajectories: Sequence[FramedTrajectory]) -> list[bool]:
    """An item counts as covered unless its position and the trajectories show otherwise."""
    points = stack_positions(items)[:, :2]
    is_covered = np.ones(len(items), np.bool_)
    if trajectories and not is_store_covered(trajectories):
        has_position = np.isfinite(points[:, 0])
        is_covered[has_position] = compute_covered_mask(trajectories, points[has_position])
    return list(is_covered.tolist())
