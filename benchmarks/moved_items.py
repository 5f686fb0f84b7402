"""Detection of moved items and of neighbors' tags, in held-out stores that are counted on two nights."""

import math
from collections import defaultdict
from itertools import product

import numpy as np
import shapely
from store_runs import get_first_run, get_room_corners, get_second_run, parse_arguments

from roundsman.inventory.recording.earlier_count import load_earlier_count
from roundsman.inventory.recording.read_merger import collect_runs
from roundsman.inventory.rfid.sgtin import decode_sgtin
from roundsman.inventory.sim.stores.store import ITEM_REFERENCE_SHIFT, TAGS_PER_PRODUCT
from roundsman.inventory.stock.expected_stock import ExpectedItem, ExpectedStock
from roundsman.inventory.stock.stock_changes import ChangeType
from roundsman.inventory.stock.stock_count import StockCount
from roundsman.inventory.stock.summary import ColumnUsage
from roundsman.inventory.stock.zones import Zones

MIN_MOVE_DISTANCE = 4.0  # m
ZONE_SIZE = 6.0  # m
SHIFTED_TAG_PERIOD = 10  # every such tag is listed exactly `MIN_MOVE_DISTANCE` from where it is


def create_grid_zones(corners):
    """Divide the room into rectangles of about `ZONE_SIZE`, which cut through its fixtures."""
    sides = corners[[1, 3]] - corners[0]
    counts = np.maximum(np.linalg.norm(sides, axis=1) / ZONE_SIZE, 1).round().astype(int)
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    cells = product(*map(range, counts))
    return Zones(
        {str(cell): shapely.Polygon(corners[0] + (square + cell) / counts @ sides) for cell in cells}
    )


def create_stock_list(items):
    return ExpectedStock(items, [], ColumnUsage(file="list", headings={}))


def list_by_position(positions):
    return create_stock_list(
        [ExpectedItem(decode_sgtin(epc)[0], epc, 1, "", *point) for epc, point in positions.items()]
    )


def get_zone_names(zones, positions):
    names = zones.get_names(zones.locate_points(np.array(list(positions.values())), ZONE_SIZE))
    return dict(zip(positions, names, strict=True))


def get_moved_epcs(stock):
    return {stock.tags.epcs[moved.tag_index] for moved in stock.moved_items}


def count_outcomes(reported_epcs, moved_epcs, static_epcs):
    """Return the true positives, the positives, the false positives and the negatives."""
    return (
        len(reported_epcs & moved_epcs),
        len(moved_epcs),
        len(reported_epcs & static_epcs),
        len(static_epcs),
    )


def evaluate_moves(first, second, runs):
    """Yield the name and the outcomes of each kind of reference. A moved tag that is not read is missed."""
    before, after = first.true_positions, second.true_positions
    distances = {epc: math.dist(before[epc], after[epc]) for epc in before.keys() & after.keys()}
    moved = {epc for epc, distance in distances.items() if distance >= MIN_MOVE_DISTANCE}
    static = {epc for epc, distance in distances.items() if distance == 0}
    yield "(Read at all)", count_outcomes(moved.intersection(runs[0].reads.epcs), moved, static)
    stock = StockCount(runs, list_by_position(before), history=load_earlier_count(first.directory))
    yield "Listed positions", count_outcomes(get_moved_epcs(stock), moved, static)
    reported = {change.epc for change in stock.changes if change.change_type == ChangeType.MOVED}
    yield "The previous count", count_outcomes(reported, moved, static)

    zones = create_grid_zones(get_room_corners(first.store))
    zones_before, zones_after = get_zone_names(zones, before), get_zone_names(zones, after)
    items = [
        item._replace(x=math.nan, y=math.nan, zone=zones_before[item.epc])
        for item in list_by_position(before).items
    ]
    reported = get_moved_epcs(StockCount(runs, create_stock_list(items), zones=zones))
    rezoned = {epc for epc in moved if zones_before[epc] != zones_after[epc]}
    yield "Listed zones", count_outcomes(reported, rezoned, static)

    shifted = sorted(static)[::SHIFTED_TAG_PERIOD]
    angles = np.random.default_rng(0).uniform(0, math.tau, len(shifted))
    offsets = MIN_MOVE_DISTANCE * np.column_stack([np.cos(angles), np.sin(angles)])
    listed = after | {epc: after[epc] + offset for epc, offset in zip(shifted, offsets, strict=True)}
    reported = get_moved_epcs(StockCount(runs, list_by_position(listed)))
    yield "Listed positions, exactly 4 m", count_outcomes(reported, set(shifted), static.difference(shifted))


def evaluate_neighbors(second, run):
    """Return the outcomes for the tags read through the walls, against a list of quantities.

    Along the walls, each `TAGS_PER_PRODUCT` of the neighbors' tags get the GTIN of a product of the store.
    """
    positions, neighbors = second.true_positions, second.neighbor_epcs
    own_epcs = sorted(positions.keys() - neighbors)
    center = get_room_corners(second.store).mean(axis=0)
    ordered = sorted(neighbors, key=lambda epc: math.atan2(*(positions[epc] - center)))
    templates = np.random.default_rng(0).choice(own_epcs, len(ordered))
    serial_mask = 2**ITEM_REFERENCE_SHIFT - 1
    new_epcs = {}
    for index, epc in enumerate(ordered):
        product_bits = int(templates[index // TAGS_PER_PRODUCT], 16) & ~serial_mask
        new_epcs[epc] = f"{product_bits | int(epc, 16) & serial_mask:024X}"
    reads = run.reads._replace(epcs=[new_epcs.get(epc, epc) for epc in run.reads.epcs])
    items = [ExpectedItem(decode_sgtin(epc)[0], "", 1, "", math.nan, math.nan) for epc in own_epcs]
    stock = StockCount([run._replace(reads=reads)], create_stock_list(items))
    read_neighbors = set(new_epcs.values()).intersection(reads.epcs)
    return count_outcomes(set(stock.outside_tags.epcs), read_neighbors, set(own_epcs))


def evaluate_store(cache_directory, setup_name, seed):
    first, second = (
        get_run(cache_directory, setup_name, seed) for get_run in (get_first_run, get_second_run)
    )
    runs, _ = collect_runs([second.directory], None)
    yield from evaluate_moves(first, second, runs)
    yield "Neighbors' tags", evaluate_neighbors(second, runs[0])
    reads = runs[0].reads
    is_own = ~np.isin(reads.epcs, list(second.neighbor_epcs))
    run = runs[0]._replace(reads=reads.select_rows(is_own[reads.tag_indices]))
    yield "No neighbors", evaluate_neighbors(second, run)


def main():
    with parse_arguments(__doc__) as (cache_directory, setup_names, seeds):
        print("| Antennas | Against | Items | Found | Worst store | False alarms | Worst store |")
        for setup_name in setup_names:
            outcomes = defaultdict(list)
            for seed in seeds:
                for name, counts in evaluate_store(cache_directory, setup_name, seed):
                    outcomes[name].append(counts)
            for name, counts in outcomes.items():
                found, positives, false_alarms, negatives = np.transpose(counts)
                if not positives.any():
                    print(
                        f"{setup_name}, {name}: {false_alarms.sum()} false alarms in {negatives.sum():,} tags"
                    )
                    continue
                print(
                    f"| {setup_name} | {name} | {positives.sum():,} | {found.sum() / positives.sum():.1%} | "
                    f"{min(found / positives):.1%} | {false_alarms.sum() / negatives.sum():.2%} | "
                    f"{max(false_alarms / negatives):.2%} |"
                )


if __name__ == "__main__":
    main()
