"""Scan-to-map matching: robust point-to-line Gauss-Newton, regularized by a motion prior."""

import math
from typing import NamedTuple

from roundsman.core.jit import inline_kernel, kernel
from roundsman.core.typing import FloatArray
from roundsman.inventory.geometry.transforms import Pose2D, transform_point_by_axis
from roundsman.inventory.localization.surfel_map import (
    SurfelMap,
    compute_feature_variance,
    find_nearest_surfel,
)

type _Vector = tuple[float, float, float]
type _NormalEquations = tuple[_Vector, _Vector, _Vector]
"""The diagonal (xx, yy, yaw-yaw) and off-diagonal (xy, x-yaw, y-yaw) of the Hessian, and the gradient."""


class ScanMatcherConfig(NamedTuple):
    """Distances are in meters."""

    max_iteration_count: int = 12
    min_step: float = 0.002  # a smaller step, of a point at `lever_arm`, ends the iteration
    lever_arm: float = 5.0
    max_match_distance: float = 0.3
    initial_kernel_width: float = 0.15  # of the Geman-McClure loss; halved at each iteration
    min_kernel_width: float = 0.05
    inlier_distance: float = 0.08
    landmark_weight: float = 0.2  # relative to a point on a line: a corner or a post has a width
    # Along a bare corridor, the normals' noise would pass for information. Only a surface whose normal has a
    # larger component than this along the scan's least constrained axis may move the pose along it.
    min_axis_component: float = 0.3
    max_corridor_ratio: float = 0.1  # of the information along that axis to that across it


class PosePrior(NamedTuple):
    pose: Pose2D
    position_std: float  # meters
    yaw_std: float  # radians


class Match(NamedTuple):
    pose: Pose2D
    inlier_count: int
    min_information: float  # m⁻², from the scan alone, along its least constrained axis
    map_position_std: float  # meters; the mean of the matched surfels


@kernel
def match_scan(
    surfel_map: SurfelMap,
    features: FloatArray,
    prior: PosePrior,
    max_created_at: float,
    config: ScanMatcherConfig,
) -> Match:
    """Return the pose near `prior` that best aligns `features` with the surfels up to `max_created_at`."""
    x, y, yaw = prior.pose
    robot_axis = _find_corridor_axis(features, config)
    kernel_width = config.initial_kernel_width
    inlier_count = 0
    min_information = 0.0
    position_std_sum = 0.0
    for _ in range(config.max_iteration_count):
        cos, sin = math.cos(yaw), math.sin(yaw)
        axis_x, axis_y = transform_point_by_axis(0.0, 0.0, cos, sin, robot_axis[0], robot_axis[1])
        equations = ((0.0, 0.0, 0.0), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0))
        inlier_count = 0
        position_std_sum = 0.0
        for row in range(len(features)):
            arm_x, arm_y = transform_point_by_axis(0.0, 0.0, cos, sin, features[row, 0], features[row, 1])
            normal = transform_point_by_axis(0.0, 0.0, cos, sin, features[row, 2], features[row, 3])
            max_distance = min(config.max_match_distance, 3 * kernel_width)
            index = find_nearest_surfel(
                surfel_map, (x + arm_x, y + arm_y), normal, max_distance, max_created_at
            )
            if index == 0:
                continue
            surfel = surfel_map.surfels[index]
            dx, dy = x + arm_x - surfel["x"], y + arm_y - surfel["y"]
            normal_x, normal_y = float(surfel["normal_x"]), float(surfel["normal_y"])
            is_landmark = normal_x == 0.0 and normal_y == 0.0
            residual = normal_x * dx + normal_y * dy
            squared_error = dx * dx + dy * dy if is_landmark else residual * residual
            stability = min(surfel["observation_count"] / surfel_map.config.stable_observation_count, 1.0)
            weight = (stability / (1.0 + squared_error / kernel_width**2)) ** 2
            weight /= compute_feature_variance(features[row, 4], surfel_map.config)
            if is_landmark:
                weight *= config.landmark_weight
                equations = _add_residual(equations, (1.0, 0.0, -arm_y), dx, weight)
                equations = _add_residual(equations, (0.0, 1.0, arm_x), dy, weight)
            else:
                torque = normal_y * arm_x - normal_x * arm_y
                axis_component = normal_x * axis_x + normal_y * axis_y
                if abs(axis_component) < config.min_axis_component:
                    normal_x -= axis_component * axis_x
                    normal_y -= axis_component * axis_y
                equations = _add_residual(equations, (normal_x, normal_y, torque), residual, weight)
            if squared_error < config.inlier_distance**2:
                inlier_count += 1
                position_std_sum += surfel["position_std"]
        min_information = _compute_eigenvalues(equations[0][0], equations[0][1], equations[1][0])[0]
        equations = _add_residual(equations, (1.0, 0.0, 0.0), x - prior.pose[0], prior.position_std**-2)
        equations = _add_residual(equations, (0.0, 1.0, 0.0), y - prior.pose[1], prior.position_std**-2)
        equations = _add_residual(equations, (0.0, 0.0, 1.0), yaw - prior.pose[2], prior.yaw_std**-2)
        step_x, step_y, step_yaw = _solve_normal_equations(equations)
        x, y, yaw = x - step_x, y - step_y, yaw - step_yaw
        step = math.sqrt(step_x**2 + step_y**2 + (config.lever_arm * step_yaw) ** 2)
        if step < config.min_step and kernel_width == config.min_kernel_width:
            break
        kernel_width = max(min(kernel_width, 4 * step), config.min_kernel_width)
    return Match((x, y, yaw), inlier_count, min_information, position_std_sum / max(inlier_count, 1))


@inline_kernel
def _find_corridor_axis(features: FloatArray, config: ScanMatcherConfig) -> tuple[float, float]:
    """Return the unit direction to which nearly all surfaces are parallel, or zeros if there is none."""
    xx = yy = xy = 0.0
    for row in range(len(features)):
        xx += features[row, 2] ** 2
        yy += features[row, 3] ** 2
        xy += features[row, 2] * features[row, 3]
    smaller, larger = _compute_eigenvalues(xx, yy, xy)
    if smaller > config.max_corridor_ratio * larger:
        return 0.0, 0.0
    normal_angle = 0.5 * math.atan2(2 * xy, xx - yy)
    return -math.sin(normal_angle), math.cos(normal_angle)


@inline_kernel
def _compute_eigenvalues(xx: float, yy: float, xy: float) -> tuple[float, float]:
    """Return the smaller and the larger eigenvalue of a symmetric 2 x 2 matrix."""
    half_difference = math.sqrt(0.25 * (xx - yy) ** 2 + xy * xy)
    return 0.5 * (xx + yy) - half_difference, 0.5 * (xx + yy) + half_difference


@inline_kernel
def _add_residual(
    equations: _NormalEquations, jacobian: _Vector, residual: float, weight: float
) -> _NormalEquations:
    (xx, yy, aa), (xy, xa, ya), (gradient_x, gradient_y, gradient_a) = equations
    x, y, a = jacobian
    error = weight * residual
    return (
        (xx + weight * x * x, yy + weight * y * y, aa + weight * a * a),
        (xy + weight * x * y, xa + weight * x * a, ya + weight * y * a),
        (gradient_x + error * x, gradient_y + error * y, gradient_a + error * a),
    )


@inline_kernel
def _solve_normal_equations(equations: _NormalEquations) -> _Vector:
    """Eliminate the yaw by its Schur complement. `numpy.linalg` would take seconds longer to compile."""
    (xx, yy, aa), (xy, xa, ya), (gradient_x, gradient_y, gradient_a) = equations
    xx, yy, xy = xx - xa * xa / aa, yy - ya * ya / aa, xy - xa * ya / aa
    gradient_x, gradient_y = gradient_x - xa * gradient_a / aa, gradient_y - ya * gradient_a / aa
    determinant = xx * yy - xy * xy
    x = (yy * gradient_x - xy * gradient_y) / determinant
    y = (xx * gradient_y - xy * gradient_x) / determinant
    return x, y, (gradient_a - xa * x - ya * y) / aa
