"""Small run directories with exact tag positions, made without the simulator."""

import json
import math

import numpy as np

from roundsman.inventory.geometry.transforms import IDENTITY, transform_points
from roundsman.inventory.mapping.map_io import FREE, OCCUPIED, UNKNOWN, RosMap, write_map
from roundsman.inventory.rfid.sgtin import decode_sgtin, encode_sgtin_uri

HALL_LENGTH = 24.0  # m; the robot drives along y = 0, between shelves at y = -1 and 1
ZONES = """[zones]
"Sales floor" = [[-1, -2], [16, -2], [16, 2], [-1, 2]]
Stockroom = [[16, -2], [25, -2], [25, 2], [16, 2]]
"""
PANELS = (
    "shelf_heights = [1, 1.4]\nantennas = [{yaw = 1.571, beamwidth = 1.2}, {yaw = -1.571, beamwidth = 1.2}]"
)


def create_epc(product, serial=1):
    return encode_sgtin_uri(f"urn:epc:id:sgtin:0614141.{product:06}.{serial}")


def get_gtin(product):
    return decode_sgtin(create_epc(product))[0]


def create_shelved_stock():
    """Return the position of each EPC: product n has serial 1 at (n, 1) and serial 2 at (n, -1)."""
    return {
        create_epc(product, serial): (float(product), y)
        for product in range(1, int(HALL_LENGTH))
        for serial, y in ((1, 1.0), (2, -1.0))
    }


def write_run(directory, positions_by_epc, x_range=(0.0, HALL_LENGTH), frame=IDENTITY, **options):
    """Write a run along `x_range` that reads the tags within range, with its poses transformed by `frame`.

    `options` are `stop_reason`, and `boundary` of the settings.
    """
    directory.mkdir()
    boundary = f"boundary = {options['boundary']}" if "boundary" in options else ""
    (directory / "settings.toml").write_text(f"[robot]\n{PANELS}\n[run]\n{boundary}")
    summary = {"format": 1, "stop_reason": options.get("stop_reason", "complete"), "unreached": []}
    (directory / "summary.json").write_text(json.dumps(summary))
    write_map(directory / "map.yaml", _create_map(frame))

    xs = np.arange(*x_range, 0.1)
    points = transform_points(np.column_stack([xs, 0 * xs]), frame)
    lines = [f"{index / 5},{x},{y},{frame[2]}\n" for index, (x, y) in enumerate(points)]
    (directory / "trajectory.csv").write_text("t,x,y,yaw\n" + "".join(lines))

    rng = np.random.default_rng(0)
    lines = []
    for epc, (tag_x, tag_y) in positions_by_epc.items():
        distances = np.hypot(xs - tag_x, tag_y)
        off_axis_losses = 3 * (1 - abs(tag_y) / distances) / (1 - math.cos(0.6))
        rssi = -50 - 20 * np.log10(distances) - off_axis_losses + rng.normal(0, 1, len(xs))
        port = 1 if tag_y > 0 else 2
        lines += [f"{index / 5},{epc},{rssi[index]:.1f},{port}\n" for index in np.flatnonzero(rssi > -62)]
    (directory / "reads.csv").write_text("t,epc,rssi,antenna\n" + "".join(lines))
    return directory


def _create_map(frame):
    corners = transform_points(np.array([[-3, -3], [-3, 3], [27, -3], [27, 3]]), frame)
    origin = corners.min(axis=0).round(1)
    columns, rows = np.meshgrid(*(np.arange(0.05, size, 0.1) for size in np.ptp(corners, axis=0)))
    points = (columns + origin[0] - frame[0] + 1j * (rows + origin[1] - frame[1])) * np.exp(-1j * frame[2])
    depths = np.maximum(abs(points.imag), abs(points.real - HALL_LENGTH / 2) - HALL_LENGTH / 2)
    cells = np.select([depths < 0.9, depths < 1.05], [FREE, OCCUPIED], UNKNOWN).astype(np.int8)
    return RosMap(cells, 0.1, (*origin.tolist(), 0.0))
