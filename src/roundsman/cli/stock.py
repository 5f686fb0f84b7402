"""`roundsman inventory count`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from roundsman.cli.console import JsonOption, open_progress_bar, print_result
from roundsman.cli.options import (
    ClockOffsetOption,
    ExpectedStockOption,
    OutputDirectoryOption,
    ZonesOption,
    add_table_options,
)
from roundsman.core.process import pause_garbage_collector

if TYPE_CHECKING:
    from roundsman.inventory.stock.table_options import TableOptions

MAX_PRINTED_ZONE_COUNT = 12
PATH_LABELS = {"stock_report": "Stock", "workbook": "Workbook", "epcis": "EPCIS"}

app = typer.Typer()


@app.command()
@add_table_options()
def count(
    reads: Annotated[list[Path], Argument(help="Reader exports and run directories.")],
    expected: ExpectedStockOption = None,
    run: Annotated[Path | None, Option(help="The run during which the exports were recorded.")] = None,
    clock_offset: ClockOffsetOption = 0.0,
    zones: ZonesOption = None,
    previous: Annotated[
        list[Path] | None,
        Option(help="An earlier run or count to compare with. Repeat it for several, oldest first."),
    ] = None,
    has_workbook: Annotated[bool, Option("--xlsx", help="Also write stock.xlsx.")] = False,
    has_epcis: Annotated[bool, Option("--epcis", help="Also write epcis.jsonld, in GS1 EPCIS 2.0.")] = False,
    location: Annotated[str | None, Option(help="The store's GLN or URI, for --epcis.")] = None,
    out: OutputDirectoryOption = None,
    as_json: JsonOption = False,
    *,
    table_options: "TableOptions",
) -> None:
    """Turn reads into a stock report: products, positions, missing and moved items, and changes."""
    with pause_garbage_collector(), open_progress_bar():
        from roundsman.inventory.pipelines.stock_report import ExportOptions, create_stock_report

        export_options = ExportOptions(has_workbook, has_epcis, location)
        summary = create_stock_report(
            reads, expected, run, out, clock_offset, table_options, zones, previous or (), export_options
        )
    print_result(as_json, summary, *format_stock_summary(summary))
    exit_if_invalid(summary)


def exit_if_invalid(summary: dict[str, Any]) -> None:
    """Exit with status 1 unless `summary["valid"]` is true. Call it after printing the result."""
    if not summary["valid"]:
        raise typer.Exit(1)


def format_verdict(summary: dict[str, Any]) -> list[str]:
    """Return a line that states whether the count is valid, then a line for each problem."""
    verdict = "valid" if summary["valid"] else "NOT VALID: its stock figures cannot be trusted"
    return [f"The count is {verdict}.", *(f"- {problem['message']}" for problem in summary["problems"])]


def format_stock_summary(summary: dict[str, Any]) -> list[str]:
    """Return the terminal lines for `summary`: a serialized `StockSummary` with the key `stock_report`."""
    lines = [*format_verdict(summary), _format_totals(summary)]
    if "expected" in summary:
        lines.append(_format_reconciliation(summary))
    lines += _format_locations(summary)
    if "changes" in summary:
        changes = [f"{count:,} {key.replace('_', ' ')}" for key, count in summary["changes"].items() if count]
        lines.append(f"Since the previous count: {', '.join(changes) or 'no change'}.")
    lines += map(_format_column_usage, summary["columns"])
    lines += (f"{label}: {summary[key]}" for key, label in PATH_LABELS.items() if key in summary)
    return lines


def _format_locations(summary: dict[str, Any]) -> Iterator[str]:
    if summary.get("moved"):
        yield f"In the wrong place: {_format_count(summary['moved'], 'item')}."
    if summary.get("zones"):
        counts = [f"{name} {count:,}" for name, count in summary["zones"].items()]
        remainder = ", and more" if len(counts) > MAX_PRINTED_ZONE_COUNT else ""
        yield f"Tags by zone: {', '.join(counts[:MAX_PRINTED_ZONE_COUNT])}{remainder}."
    if "restock" in summary:
        yield f"In a stockroom and not on the sales floor: {_format_count(summary['restock'], 'product')}."
    if summary["outside"]:
        yield f"Outside the store, and not counted: {_format_count(summary['outside'], 'tag')}."


def _format_totals(summary: dict[str, Any]) -> str:
    tags = _format_count(summary["tags"], "tag")
    reads = _format_count(summary["reads"], "read")
    products = _format_count(summary["products"], "product")
    undecoded_tags = _format_count(summary["undecoded"], "tag")
    return f"{tags} in {reads}: {products}, and {undecoded_tags} with no GTIN."


def _format_reconciliation(summary: dict[str, Any]) -> str:
    if summary["valid"]:
        unread = f"{summary['missing']:,} are missing"
    else:
        unread = f"{summary['unverified']:,} are not verified"
    if summary["never_near"]:
        unread += f" (the robot never got near {summary['never_near']:,})"
    return f"Of {summary['expected']:,} expected, {unread}. Unexpected: {summary['unexpected']:,}."


def _format_column_usage(usage: dict[str, Any]) -> str:
    descriptions = [
        f"{column} from {' or '.join(map(repr, headings))}" for column, headings in usage["headings"].items()
    ]
    return f"Columns used in {usage['file']}: {', '.join(descriptions)}."


def _format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
