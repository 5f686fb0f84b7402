"""Renders stock.html. Its data is in columns, and partly binary, which keeps a large page small."""

import base64
import math
from collections.abc import Mapping

import numpy as np
import shapely
from PIL import Image

from roundsman.core.typing import FloatArray
from roundsman.inventory.mapping.map_io import FREE, OCCUPIED
from roundsman.inventory.reports.stock_tables import Table
from roundsman.inventory.stock.misplacement import MovedItem
from roundsman.inventory.stock.stock_count import StockCount
from roundsman.inventory.stock.store_outline import compute_map_hull
from roundsman.inventory.stock.tag_table import FramedTrajectory
from roundsman.inventory.stock.zones import STOCKROOM_PATTERN, Zones
from roundsman.reporting.html import encode_png_data_url, render_page

FREE_COLOR = (255, 255, 255)
OCCUPIED_COLOR = (91, 104, 117)
MIN_PATH_STRIDE = 3  # trajectory rows per drawn point
MAX_PATH_POINTS = 20_000
PAGE_TABLES = ("missing", "unverified", "moved", "restock", "changes", "outside")


def render_stock_page(stock: StockCount, tables: Mapping[str, Table], title: str) -> str:
    """Return the page of `stock`, whose CSV files have `tables`."""
    origin = stock.trajectories[0].path[0].round() if stock.trajectories else np.zeros(2)
    tag_indices = np.array([index for product in stock.products for index in product.tag_indices], int)
    page_tables = {name: tables[name] for name in PAGE_TABLES if name in tables}
    if not stock.is_valid and "unverified" in page_tables:
        del page_tables["missing"]
    data = {
        "origin": origin.tolist(),
        "products": tables["products"],
        "epcs": " ".join(tables["tags"]["epc"]),
        "positions": _encode_floats(stock.tags.positions[tag_indices] - (*origin, 0)),
        "tagZones": stock.zone_indices[tag_indices].tolist() if stock.zones else None,
        "tables": page_tables,
        "listedPositions": [_find_listed_position(stock, moved) for moved in stock.moved_items],
        "map": _serialize_map(stock.trajectories, origin) if stock.trajectories else None,
        "zones": _serialize_zones(stock.zones) if stock.zones else [],
        "boundary": _list_corners(stock.zones.boundary) if stock.zones and stock.zones.boundary else None,
        "stockroomPattern": STOCKROOM_PATTERN,
    }
    return render_page(
        "stock.html",
        title=title,
        summary=stock.summarize(),
        is_reconciled=stock.expected_stock is not None,
        data=data,
        settings="",
    )


def _encode_floats(values: FloatArray) -> str:
    return base64.b64encode(values.astype("<f4").tobytes()).decode()


def _find_listed_position(stock: StockCount, moved: MovedItem) -> tuple[float, float] | None:
    """Return the listed position nearest to the moved tag, if it has any."""
    position = stock.tags.positions[moved.tag_index, :2].tolist()
    points = [(round(item.x, 2), round(item.y, 2)) for item in moved.expected_items if math.isfinite(item.x)]
    return min(points, key=lambda point: math.dist(point, position), default=None)


def _list_corners(polygon: shapely.Geometry) -> list[list[float]]:
    corners: list[list[float]] = shapely.get_coordinates(polygon)[:-1].tolist()
    return corners


def _serialize_zones(zones: Zones) -> list[dict[str, object]]:
    return [
        {"name": name, "corners": _list_corners(polygon), "isStockroom": index in zones.stockroom_indices}
        for index, (name, polygon) in enumerate(zip(zones.names, zones.polygons, strict=True))
    ]


def _serialize_map(trajectories: list[FramedTrajectory], origin: FloatArray) -> dict[str, object]:
    """Return the runs' maps, the outline to fit in the view, and the yaw that is drawn horizontally."""
    hull = shapely.union_all([compute_map_hull(framed) for framed in trajectories]).convex_hull
    sides = np.diff(shapely.get_coordinates(shapely.oriented_envelope(hull)) @ (1, 1j))
    yaw = float(np.angle(max(sides, key=abs))) if len(sides) else 0.0
    return {
        "runs": [_serialize_run(framed, origin) for framed in trajectories],
        "hull": shapely.get_coordinates(hull).round(2).tolist(),
        "yaw": (yaw + math.pi / 2) % math.pi - math.pi / 2,
    }


def _serialize_run(framed: FramedTrajectory, origin: FloatArray) -> dict[str, object]:
    cells, resolution, map_origin = framed.trajectory.occupancy_map
    image = Image.fromarray(((cells == FREE) + 2 * (cells == OCCUPIED)).astype(np.uint8))
    image.putpalette((0, 0, 0, *FREE_COLOR, *OCCUPIED_COLOR))
    path = framed.path
    return {
        "frame": framed.frame,
        "origin": map_origin[:2],
        "resolution": resolution,
        "imageUrl": encode_png_data_url(image, transparency=0),  # its first row is at the origin
        "path": _encode_floats(path[:: MIN_PATH_STRIDE + len(path) // MAX_PATH_POINTS] - origin),
    }
