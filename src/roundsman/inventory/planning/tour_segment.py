"""The smoothed path along the first few meters of a tour."""

from typing import NamedTuple

import numpy as np

from roundsman.core.typing import FloatArray, IntArray
from roundsman.inventory.mapping.coverage_demand import CoverageDemand, get_coverage_distance
from roundsman.inventory.mapping.grid import world_to_cell
from roundsman.inventory.planning.path_smoother import (
    PathSmootherConfig,
    resample_path,
    smooth_path,
    truncate_at_sharp_turn,
)
from roundsman.inventory.planning.roadmap import Roadmap, find_node_path
from roundsman.inventory.planning.viewpoints import CoverageTargets, Viewpoints


class TourSegmentConfig(NamedTuple):
    smoother: PathSmootherConfig = PathSmootherConfig()
    horizon: float = 7.0  # meters; legs are added until the segment is this long
    max_length_factor: float = 1.5  # of the horizon
    min_point_count: int = 4


class Tour(NamedTuple):
    """`order` indexes `viewpoints`, in the order of their visits."""

    targets: CoverageTargets
    viewpoints: Viewpoints
    order: IntArray


def compute_path_length(points: FloatArray) -> float:
    return float(np.hypot(*np.diff(points, axis=0).T).sum())


def plan_tour_segment(
    roadmap: Roadmap,
    tour: Tour,
    position: tuple[float, float],
    first_leg: FloatArray,
    max_pass_distance: float,
    config: TourSegmentConfig,
) -> FloatArray | None:
    """Return the path from `position`, shape (N, 2), or None if it is too short to follow.

    `first_leg` is the roadmap path to the first viewpoint. `max_pass_distance` is in target read distances.
    """
    blocks = tour.viewpoints.blocks[tour.order]
    legs = [np.array([position]), first_leg]
    length = compute_path_length(first_leg)
    visit_count = 1
    while length < config.horizon and visit_count < len(blocks):
        leg = find_node_path(roadmap, blocks[visit_count - 1], blocks[visit_count])
        legs.append(leg[1:])
        length += compute_path_length(leg)
        visit_count += 1
    spacing = config.smoother.point_spacing
    all_points = resample_path(np.concatenate(legs), spacing)
    points = all_points[: round(config.max_length_factor * config.horizon / spacing)]
    if len(points) < len(all_points):
        visit_count -= 1  # the segment ends before its last viewpoint
    targets = _select_attracting_targets(roadmap, tour, points, visit_count, max_pass_distance)
    smooth_path(roadmap.costmap, points, targets, config.smoother)
    path = truncate_at_sharp_turn(points, config.smoother)
    return path if len(path) >= config.min_point_count else None


def _select_attracting_targets(
    roadmap: Roadmap, tour: Tour, points: FloatArray, visit_count: int, max_pass_distance: float
) -> CoverageTargets:
    """The targets near `points`. One that a later viewpoint will read counts as read from there already."""
    targets, viewpoints, order = tour
    is_assigned = viewpoints.assignments >= 0
    is_later = is_assigned & ~np.isin(viewpoints.assignments, order[:visit_count])
    later_distances = np.minimum(viewpoints.target_distances, targets.pass_distances)
    pass_distances = np.where(is_later, later_distances, targets.pass_distances)
    radius = max_pass_distance * get_coverage_distance(roadmap.costmap, CoverageDemand.UNDERCOVERED)
    min_cell = world_to_cell(roadmap.costmap.maps, *(points.min(0) - radius))
    max_cell = world_to_cell(roadmap.costmap.maps, *(points.max(0) + radius))
    is_near = ((targets.cells >= min_cell) & (targets.cells <= max_cell)).all(1)
    return targets._replace(pass_distances=pass_distances).select(is_near & is_assigned)
