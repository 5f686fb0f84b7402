"""The problems of a count that follow from its reads and its stock list."""

from collections.abc import Iterator, Sequence

from roundsman.inventory.stock.expected_stock import ExpectedStock
from roundsman.inventory.stock.reconciliation import Product
from roundsman.inventory.stock.zones import NO_ZONE, Zones
from roundsman.inventory.verdict import Problem, ProblemCode, is_valid_count

SKIPPED_ROWS_FILE = "skipped_rows.csv"
MAX_LISTED_ROWS = 10
MAX_UNREAD_FRACTION = 0.1
MIN_MISMATCH_COUNT = 20  # tags
COVERAGE_GAP_CODES = frozenset(
    {ProblemCode.UNREACHED_REGIONS, ProblemCode.OPEN_EXIT, ProblemCode.PARTIAL_RUN}
)


def find_stock_problems(
    epcs: Sequence[str], products: Sequence[Product], expected_stock: ExpectedStock | None
) -> Iterator[Problem]:
    """Yield the problems of `products`, whose `tag_indices` index `epcs`."""
    if not epcs:
        yield Problem(
            code=ProblemCode.NO_TAGS,
            message="No tag was read. Check the reader, its antennas and the source of the reads.",
        )
    if expected_stock is None:
        return
    undecoded_epcs = {
        epcs[index] for product in products if not product.gtin for index in product.tag_indices
    }
    undecoded_epcs -= {item.epc for item in expected_stock.items}
    if 2 * len(undecoded_epcs) > len(epcs) and any(not item.epc for item in expected_stock.items):
        yield Problem(
            code=ProblemCode.UNDECODABLE_EPCS,
            message=f"{len(undecoded_epcs):,} of {len(epcs):,} EPCs, such as {min(undecoded_epcs)}, are not "
            "SGTINs, so they cannot be matched to a list of GTINs. Give a list with an epc column.",
        )
    if expected_stock.skipped_rows:
        yield Problem(code=ProblemCode.SKIPPED_ROWS, message=_describe_skipped_rows(expected_stock))


def find_coverage_problems(products: Sequence[Product], run_problems: Sequence[Problem]) -> Iterator[Problem]:
    """Yield a problem if much of the expected stock is unread and an area was left uncovered."""
    expected_count = sum(product.expected_count for product in products)
    unread_count = sum(item.quantity for product in products for item in product.unread_items)
    has_gap = any(problem.code in COVERAGE_GAP_CODES for problem in run_problems)
    if has_gap and is_valid_count(run_problems) and unread_count > MAX_UNREAD_FRACTION * expected_count:
        yield Problem(
            code=ProblemCode.COVERAGE_INCOMPLETE,
            message=f"{unread_count:,} of {expected_count:,} expected items were not read, and they may "
            "be in an area that the robot did not cover.",
        )


def find_placement_problems(
    expected_stock: ExpectedStock | None,
    zones: Zones | None,
    tag_count: int,
    moved_count: int,
    outside_count: int,
) -> Iterator[Problem]:
    """Yield the signs that the zones or the listed positions do not belong to this count."""
    if zones and expected_stock:
        listed_names = {item.zone for item in expected_stock.items if item.zone}
        if names := sorted(name for name in listed_names if zones.find_index(name) == NO_ZONE):
            examples = ", ".join(repr(name[:60]) for name in names[:MAX_LISTED_ROWS])
            yield Problem(
                code=ProblemCode.UNKNOWN_ZONES,
                message=f"{expected_stock.column_usage.file} names zones that are not in the zones file, so "
                f"their items were not checked against a zone: {examples}.",
            )
    total_count = tag_count + outside_count
    for count, description in (
        (moved_count, "away from where they are listed"),
        (outside_count, "outside the store"),
    ):
        if count >= MIN_MISMATCH_COUNT and 2 * count > total_count:
            yield Problem(
                code=ProblemCode.FRAME_MISMATCH,
                message=f"{count:,} of {total_count:,} tags are {description}. Check that the zones and the "
                "listed positions are in this count's frame, or give --previous a count in theirs.",
            )


def _describe_skipped_rows(expected_stock: ExpectedStock) -> str:
    descriptions = []
    for skipped_row in expected_stock.skipped_rows[:MAX_LISTED_ROWS]:
        name = f", {skipped_row.name[:60]!r}" if skipped_row.name else ""
        descriptions.append(f"row {skipped_row.row}{name} ({skipped_row.reason})")
    row_count = len(expected_stock.skipped_rows)
    file_name = expected_stock.column_usage.file
    subject = f"1 row of {file_name} was" if row_count == 1 else f"{row_count:,} rows of {file_name} were"
    remainder = f" {SKIPPED_ROWS_FILE} lists all of them." if row_count > MAX_LISTED_ROWS else ""
    return f"{subject} left out: {'; '.join(descriptions)}.{remainder}"
