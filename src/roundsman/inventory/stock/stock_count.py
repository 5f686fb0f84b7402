"""The result of a count: tag positions, reconciled products, zones, changes and the verdict."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.geometry.transforms import IDENTITY, compose_poses
from roundsman.inventory.rfid.shelf_heights import describe_unreadable_heights
from roundsman.inventory.stock.expected_stock import ExpectedStock
from roundsman.inventory.stock.frame_registration import transform_positions
from roundsman.inventory.stock.list_alignment import align_expected_stock
from roundsman.inventory.stock.misplacement import MovedItem, find_moved_items
from roundsman.inventory.stock.problems import (
    find_coverage_problems,
    find_placement_problems,
    find_stock_problems,
)
from roundsman.inventory.stock.reconciliation import UnreadReason, group_by_product, reconcile_products
from roundsman.inventory.stock.stock_changes import (
    Change,
    ChangeType,
    EarlierCount,
    discard_positions,
    find_changes,
    register_with_history,
)
from roundsman.inventory.stock.store_outline import find_outside_tags, get_drawn_outline, is_path_inside
from roundsman.inventory.stock.summary import ReconciledStockSummary, StockSummary
from roundsman.inventory.stock.tag_table import Run, create_frame_problem, merge_runs
from roundsman.inventory.stock.zone_stock import RestockItem, find_restock_items
from roundsman.inventory.stock.zones import NO_ZONE, Zones
from roundsman.inventory.verdict import Problem, ProblemCode, is_valid_count

MAX_ZONE_DISTANCE = 1.5  # m from a position to its zone, if the zones cover the store


class StockCount:
    """Localizes the tags of `runs`, groups them by product, and compares them with the other arguments.

    `problems` are those of the runs and of the reader's clock; those of the stock figures are appended.
    Positions are in the frame of `history`, or else of the first run. `tags` excludes `outside_tags`.
    """

    def __init__(
        self,
        runs: Sequence[Run],
        expected_stock: ExpectedStock | None = None,
        problems: Sequence[Problem] = (),
        zones: Zones | None = None,
        history: EarlierCount | None = None,
    ) -> None:
        self.zones = zones
        self.column_usages = [usage for run in runs for usage in run.reads.column_usages]
        self.tags, self.trajectories, frame_problems = merge_runs(runs)
        self.problems = [*problems, *frame_problems]
        if history:
            history = self._adopt_frame(history)
        if expected_stock:
            expected_stock, frame_problems = align_expected_stock(expected_stock, self.tags)
            self.problems += frame_problems
        self.expected_stock = expected_stock
        self._are_zones_complete = zones is not None and is_path_inside(zones.outline, self.trajectories)
        self._separate_outside_tags()
        self.zone_indices = self.find_zone_indices(self.tags.positions)

        self.products = group_by_product(self.tags, expected_stock.items if expected_stock else [])
        self.moved_items: list[MovedItem] = []
        if expected_stock:
            reconcile_products(self.products, self.tags, self.trajectories)
            if self.trajectories:
                self.moved_items = find_moved_items(self.products, self.tags, zones)
        self._add_stock_problems()
        self.is_valid = is_valid_count(self.problems)

        self.restock_items: list[RestockItem] | None = None
        # An invalid count may have missed the sales floor.
        if zones and zones.stockroom_indices and self.is_valid:
            self.restock_items = find_restock_items(
                self.products, self.tags.positions, self.zone_indices, zones
            )
        self.changes: list[Change] | None = None
        if history:
            self.changes = find_changes(self.tags, history, self.trajectories, self.is_valid)

    def find_zone_indices(self, positions: FloatArray) -> IntArray:
        """Return the zone of each row of `positions`, which begins with x and y."""
        if not self.zones:
            return np.full(len(positions), NO_ZONE)
        return self.zones.locate_points(positions[:, :2], MAX_ZONE_DISTANCE * self._are_zones_complete)

    def _adopt_frame(self, history: EarlierCount) -> EarlierCount:
        """Transform this count to the frame of `history`, in which the zones were drawn."""
        frame = register_with_history(self.tags, history)
        if frame != IDENTITY:
            self.problems.append(create_frame_problem("this count", history.name, frame))
        if frame is None:
            return discard_positions(history)
        self.tags = self.tags._replace(positions=transform_positions(self.tags.positions, frame))
        self.trajectories = [
            framed._replace(frame=compose_poses(frame, framed.frame)) for framed in self.trajectories
        ]
        return history

    def _separate_outside_tags(self) -> None:
        outline = get_drawn_outline(self.zones, self._are_zones_complete)
        expected_items = self.expected_stock.items if self.expected_stock else []
        is_outside = find_outside_tags(self.tags, self.trajectories, outline, expected_items)
        self.outside_tags = self.tags.select_rows(is_outside)
        if is_outside.any():
            self.tags = self.tags.select_rows(~is_outside)

    def _add_stock_problems(self) -> None:
        self.problems += [
            *find_coverage_problems(self.products, self.problems),
            *find_stock_problems(self.tags.epcs, self.products, self.expected_stock),
            *find_placement_problems(
                self.expected_stock,
                self.zones,
                len(self.tags.epcs),
                len(self.moved_items),
                len(self.outside_tags.epcs),
            ),
        ]
        messages = [describe_unreadable_heights(trajectory.robot) for trajectory, _ in self.trajectories]
        for message in dict.fromkeys(filter(None, messages)):
            self.problems.append(Problem(code=ProblemCode.UNREADABLE_HEIGHTS, message=message))

    def summarize(self) -> StockSummary:
        """Return the totals, as a `ReconciledStockSummary` if there is a stock list."""
        column_usages = list(self.column_usages)
        if self.expected_stock:
            column_usages.append(self.expected_stock.column_usage)
        summary = StockSummary(
            valid=self.is_valid,
            problems=self.problems,
            tags=len(self.tags.epcs),
            reads=int(self.tags.read_counts.sum() + self.outside_tags.read_counts.sum()),
            products=sum(1 for product in self.products if product.gtin and product.tag_indices),
            undecoded=sum(len(product.tag_indices) for product in self.products if not product.gtin),
            placed=int(np.isfinite(self.tags.positions[:, 0]).sum()),
            columns=column_usages,
            outside=len(self.outside_tags.epcs),
            zones=self._count_tags_by_zone(),
            restock=None if self.restock_items is None else len(self.restock_items),
            changes=self._count_changes(),
        )
        if not self.expected_stock:
            return summary
        unread_items = [item for product in self.products for item in product.unread_items]
        unread_count = sum(item.quantity for item in unread_items)
        return ReconciledStockSummary(
            **dict(summary),
            expected=sum(item.quantity for item in self.expected_stock.items),
            missing=unread_count if self.is_valid else 0,
            unverified=0 if self.is_valid else unread_count,
            never_near=sum(item.quantity for item in unread_items if item.reason == UnreadReason.NOT_COVERED),
            unexpected=sum(product.unexpected_count for product in self.products),
            skipped_rows=self.expected_stock.skipped_rows,
            moved=len(self.moved_items),
        )

    def _count_tags_by_zone(self) -> dict[str, int] | None:
        if not self.zones:
            return None
        counts = np.bincount(self.zone_indices[self.zone_indices != NO_ZONE], minlength=len(self.zones.names))
        return dict(zip(self.zones.names, counts.tolist(), strict=True))

    def _count_changes(self) -> dict[str, int] | None:
        if self.changes is None:
            return None
        counts = Counter(change.change_type for change in self.changes)
        return {change_type.replace(" ", "_"): counts[change_type] for change_type in ChangeType}
