"""Writes a run directory of any size, with synthetic reads along straight aisles, and a stock list for it."""

import json

import numpy as np

from roundsman.inventory.mapping.map_io import OCCUPIED, UNKNOWN, RosMap, write_map
from roundsman.inventory.rfid.sgtin import decode_sgtin
from roundsman.storage.csv_io import write_csv

AISLE_PITCH = 2.5  # m
AISLE_LENGTH = 60.0  # m
SHELF_OFFSET = 0.9  # m from the aisle's center line to the stock
SHELF_FACE_CELLS = 8  # from the aisle's center line
RESOLUTION = 0.1  # m
SPEED = 0.5  # m/s
TAGS_PER_METER = 50
TAGS_PER_PRODUCT = 5
SHORTFALL_PERIOD = 20  # every such product is listed with one item more than was read
EPC_PREFIX = 0x3034257BF4 << 56  # SGTIN-96 header and company prefix


def write_synthetic_run(run_directory, tag_count, read_count):
    """Create `run_directory`, with the files of a complete run and with `stock.csv`."""
    rng = np.random.default_rng(0)
    aisle_count = max(round(tag_count / TAGS_PER_METER / AISLE_LENGTH), 1)
    path_length = aisle_count * AISLE_LENGTH
    run_directory.mkdir()
    (run_directory / "settings.toml").write_text("format = 1")
    (run_directory / "summary.json").write_text(
        json.dumps({"format": 1, "stop_reason": "complete", "unreached": []})
    )
    write_map(run_directory / "map.yaml", create_map(aisle_count))

    t = np.arange(0, path_length / SPEED, 0.1)
    timed_poses = np.column_stack([t, *compute_poses(t * SPEED)])
    np.savetxt(run_directory / "trajectory.csv", timed_poses, "%.3f", ",", header="t,x,y,yaw", comments="")

    epcs = [f"{EPC_PREFIX | index // TAGS_PER_PRODUCT << 38 | index:024X}" for index in range(tag_count)]
    tag_distances = np.sort(rng.uniform(0, path_length - 0.1, tag_count))
    write_reads(run_directory / "reads.csv", epcs, tag_distances, read_count, t[-1] * SPEED, rng)
    write_stock_list(run_directory / "stock.csv", epcs, tag_distances)


def compute_poses(distances):
    """Return x, y and yaw at each of `distances` along a boustrophedon path through the aisles."""
    aisle_indices, aisle_distances = np.divmod(distances, AISLE_LENGTH)
    is_reversed = aisle_indices % 2
    x = np.where(is_reversed, AISLE_LENGTH - aisle_distances, aisle_distances)
    return x, AISLE_PITCH * (aisle_indices + 0.5), is_reversed * np.pi


def create_map(aisle_count):
    rows_per_aisle = round(AISLE_PITCH / RESOLUTION)
    cells = np.zeros((aisle_count * rows_per_aisle, round(AISLE_LENGTH / RESOLUTION)), np.int8)
    center_offsets = abs(np.arange(len(cells)) % rows_per_aisle - rows_per_aisle // 2)
    cells[center_offsets == SHELF_FACE_CELLS] = OCCUPIED
    cells[center_offsets > SHELF_FACE_CELLS] = UNKNOWN
    return RosMap(cells, RESOLUTION, (0.0, 0.0, 0.0))


def write_reads(path, epcs, tag_distances, read_count, max_distance, rng):
    tag_indices = np.arange(read_count) % len(epcs)
    robot_distances = (tag_distances[tag_indices] + rng.normal(0, 1.0, read_count)).clip(0, max_distance)
    offsets = robot_distances - tag_distances[tag_indices]
    rssi = -52 - 16 * np.log10(0.9 + offsets**2) + rng.normal(0, 3, read_count)
    rows = (
        (f"{robot_distances[index] / SPEED:.3f}", epcs[tag_indices[index]], f"{rssi[index]:.1f}", 1)
        for index in np.argsort(robot_distances)
    )
    write_csv(path, ("t", "epc", "rssi", "antenna"), rows)


def write_stock_list(path, epcs, tag_distances):
    xs, ys, _ = compute_poses(tag_distances[::TAGS_PER_PRODUCT])
    rows = []
    for index, epc in enumerate(epcs[::TAGS_PER_PRODUCT]):
        gtin, _ = decode_sgtin(epc)
        quantity = TAGS_PER_PRODUCT + (index % SHORTFALL_PERIOD == 0)
        rows.append(
            (gtin, quantity, f"Product {index}", xs[index].round(2), (ys[index] + SHELF_OFFSET).round(2))
        )
    write_csv(path, ("gtin", "quantity", "name", "x", "y"), rows)
