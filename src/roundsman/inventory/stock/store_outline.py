"""Finds the tags that are located outside the store, such as a neighbor's."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np
import shapely

from roundsman.core.typing import BoolArray
from roundsman.inventory.geometry.transforms import transform_points
from roundsman.inventory.mapping.map_io import UNKNOWN
from roundsman.inventory.rfid.sgtin import create_item_key
from roundsman.inventory.stock.expected_stock import ExpectedItem
from roundsman.inventory.stock.misplacement import MisplacementConfig, is_outside
from roundsman.inventory.stock.stray_tags import find_stray_tags
from roundsman.inventory.stock.tag_table import FramedTrajectory, TagTable
from roundsman.inventory.stock.zones import Zones


class StoreOutlineConfig(NamedTuple):
    max_stock_depth: float = 0.6  # m beyond the mapped surfaces or a run's boundary
    margins: MisplacementConfig = MisplacementConfig(region_margin=0.5, region_error_scale=0.5)
    min_path_fraction: float = 0.95  # of the robot's path, in zones that cover the store
    max_path_distance: float = 0.3  # m from a zone, at which the path is still in it
    max_path_point_count: int = 2000


def is_path_inside(
    region: shapely.Geometry,
    trajectories: Sequence[FramedTrajectory],
    config: StoreOutlineConfig = StoreOutlineConfig(),
) -> bool:
    """Return whether `region` contains nearly all positions that the robots visited."""
    if not trajectories:
        return False
    points = np.concatenate([framed.path for framed in trajectories])
    # Each square meter counts once, however long a robot stood in it.
    _, rows = np.unique(np.floor(points) @ (1, 1j), return_index=True)
    points = points[rows[:: 1 + len(rows) // config.max_path_point_count]]
    shapely.prepare(region)
    is_inside = shapely.dwithin(region, shapely.points(points), config.max_path_distance)
    return bool(is_inside.mean() >= config.min_path_fraction)


def find_outside_tags(
    tags: TagTable,
    trajectories: Sequence[FramedTrajectory],
    drawn_outline: shapely.Geometry | None,
    expected_items: Sequence[ExpectedItem],
    config: StoreOutlineConfig = StoreOutlineConfig(),
) -> BoolArray:
    """Test `tags` against `drawn_outline` or, without one, against the runs' own extents.

    An item that `expected_items` has by its EPC belongs to the store, wherever it is.
    """
    if not trajectories:
        return np.zeros(len(tags.epcs), np.bool_)
    if drawn_outline is not None:
        outline = region = drawn_outline
    else:
        outline = shapely.union_all([_compute_extent(framed) for framed in trajectories])
        region = outline.buffer(config.max_stock_depth)
    outside_mask = is_outside(tags.positions, region, config.margins)
    outside_mask |= find_stray_tags(tags, outline, expected_items)
    if outside_mask.any():
        listed_keys = {create_item_key(item.epc) for item in expected_items if item.epc}
        outside_mask[outside_mask] = [key not in listed_keys for key in compress(tags.keys, outside_mask)]
    return outside_mask


def get_drawn_outline(zones: Zones | None, covers_store: bool) -> shapely.Geometry | None:
    if zones and zones.boundary is not None:
        return zones.boundary
    return zones.outline if zones and covers_store else None


def _compute_extent(framed: FramedTrajectory) -> shapely.Geometry:
    boundary = framed.trajectory.boundary
    if boundary:
        return shapely.make_valid(shapely.Polygon(transform_points(np.array(boundary), framed.frame)))
    return compute_map_hull(framed)


def compute_map_hull(framed: FramedTrajectory) -> shapely.Geometry:
    """Return the convex hull of the run's observed cells, in the frame of the report."""
    trajectory, frame = framed
    cells, resolution, origin = trajectory.occupancy_map
    is_known = cells != UNKNOWN
    rows = np.flatnonzero(is_known.any(axis=1))
    first_columns = is_known.argmax(axis=1)[rows]
    end_columns = cells.shape[1] - is_known[:, ::-1].argmax(axis=1)[rows]
    row_ends = np.column_stack([np.concatenate([first_columns, end_columns]), np.tile(rows + 0.5, 2)])
    points = np.vstack([row_ends * resolution + origin[:2], np.tile(trajectory.timed_poses[0, 1:3], (2, 1))])
    return shapely.LineString(transform_points(points, frame)).convex_hull
