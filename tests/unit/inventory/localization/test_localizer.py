import math
from itertools import pairwise

import numpy as np
import pytest
from support.mapping import ROBOT, build_mapper, simulate_scan
from support.reference_simulator import create_box_walls

from roundsman.inventory.geometry.transforms import IDENTITY, compose_poses, invert_pose, wrap_angle
from roundsman.inventory.localization.localizer import Localizer, LocalizerConfig, LocalizerState
from roundsman.inventory.navigation.problems import diagnose_localization
from roundsman.inventory.sim.config import PoseNoiseConfig
from roundsman.inventory.sim.odometry import DriftingOdometry

DT = 0.2
STEP_LENGTH = 0.1
STEP_ANGLE = 0.25
SHOP = create_box_walls(-1, -1, 11, 7) + create_box_walls(2, 2, 8, 4) + create_box_walls(4, -1, 5, -0.7)
SHOP_LOOP = [(0, 0), (10, 0), (10, 6), (0, 6), (0, 0)]


def create_trajectory(waypoints):
    """Return poses along straight lines, with turns in place between them."""
    poses = [(*map(float, waypoints[0]), 0.0)]
    for start, end in pairwise(waypoints):
        yaw = poses[-1][2]
        turn = wrap_angle(math.atan2(end[1] - start[1], end[0] - start[0]) - yaw)
        for angle in np.linspace(yaw, yaw + turn, math.ceil(abs(turn) / STEP_ANGLE) + 1)[1:].tolist():
            poses.append((*poses[-1][:2], angle))
        for x, y in np.linspace(start, end, round(math.dist(start, end) / STEP_LENGTH) + 1)[1:].tolist():
            poses.append((x, y, yaw + turn))
    return poses


def add_drift(poses, seed=0, **settings):
    odometry = DriftingOdometry(PoseNoiseConfig(**settings), poses[0], seed)
    return [odometry.update(pose, 0.0) or odometry.pose for pose in poses]


def run_localizer(walls, poses, reported_poses, localizer=None, dropout=0.0):
    """Return the localizer, and its position error at each step."""
    localizer = localizer or Localizer(ROBOT.limits)
    rng = np.random.default_rng(0)
    errors = []
    for index, (pose, reported_pose) in enumerate(zip(poses, reported_poses, strict=True)):
        scan = simulate_scan(walls, pose, 360)
        ranges = np.where(rng.random(360) < dropout, math.inf, scan.ranges + rng.normal(0, 0.015, 360))
        estimate = localizer.update(index * DT, reported_pose, scan._replace(ranges=ranges))
        errors.append(math.dist(estimate[:2], pose[:2]))
    return localizer, np.array(errors)


@pytest.mark.parametrize(
    ("settings", "dropout"),
    [
        ({}, 0.0),
        ({"distance_drift": 0.05, "heading_drift": 0.05}, 0.25),
        ({"distance_drift": 0.005, "heading_drift": 0.003}, 0.0),
        ({"loop_closure": 0.7}, 0.0),
        ({"loop_closure": 2.0}, 0.0),
    ],
)
def test_drift_and_loop_closures_are_removed(settings, dropout):
    poses = create_trajectory(SHOP_LOOP + SHOP_LOOP[1:3])
    reported_poses = add_drift(poses, **settings)
    localizer, errors = run_localizer(SHOP, poses, reported_poses, dropout=dropout)
    assert errors.max() < 0.1
    assert compose_poses(localizer.correction, reported_poses[-1])[:2] == pytest.approx((10, 6), abs=0.1)
    assert diagnose_localization(localizer) == []


def test_disabled_localizer_returns_reported_poses():
    poses = create_trajectory(SHOP_LOOP[:2])
    reported_poses = add_drift(poses)
    localizer = Localizer(ROBOT.limits, LocalizerConfig(is_enabled=False))
    errors = run_localizer(SHOP, poses, reported_poses, localizer)[1]
    assert errors[-1] == math.dist(reported_poses[-1][:2], poses[-1][:2])


def test_wheel_slip_does_not_move_the_pose():
    poses = create_trajectory([(0, 0), (4, 0)])
    blocked_poses = poses[:20] + [poses[19]] * (len(poses) - 20)
    assert run_localizer(SHOP, blocked_poses, poses)[1].max() < 0.03


@pytest.mark.parametrize(("correction_count", "max_error"), [(1, 0.05), (10, 0.15)])
def test_early_corrections_of_wrong_initial_pose_are_adopted(correction_count, max_error):
    poses = create_trajectory(SHOP_LOOP[:2])
    remaining_fractions = np.clip(1 - np.arange(len(poses)) // 3 / correction_count, 0, 1).tolist()
    reported_poses = [
        compose_poses((0.3 * fraction, 0.4 * fraction, 0.1 * fraction), pose)
        for fraction, pose in zip(remaining_fractions, poses, strict=True)
    ]
    errors = run_localizer(SHOP, poses, reported_poses)[1]
    assert errors[0] == pytest.approx(0.5)
    assert errors[3 * correction_count :].max() < max_error


def test_noise_on_drifting_odometry_is_no_correction():
    poses = create_trajectory(SHOP_LOOP[:3])
    noise = np.random.default_rng(1).normal(0, (0.025, 0.025, 0.005), (len(poses), 3))
    noise[0] = 0
    reported_poses = list(map(tuple, (add_drift(poses) + noise).tolist()))
    assert run_localizer(SHOP, poses, reported_poses)[1].max() < 0.05


def test_bounded_pose_error_is_averaged_out():
    poses = create_trajectory(SHOP_LOOP + SHOP_LOOP[1:])
    reported_poses = [
        (x + 0.03 * math.sin(index / 5), y + 0.15 * math.exp(-index / 20), yaw + 0.01 * math.cos(index / 7))
        for index, (x, y, yaw) in enumerate(poses)
    ]
    assert run_localizer(SHOP, poses, reported_poses)[1][-50:].max() < 0.05


@pytest.mark.parametrize(("jump", "has_conflict"), [(0.7, False), (3.0, True)])
def test_late_jump_of_reported_pose_is_ignored(jump, has_conflict):
    poses = create_trajectory(SHOP_LOOP[:3])
    reported_poses = poses[:-5] + [compose_poses((jump, 0.0, 0.0), pose) for pose in poses[-5:]]
    localizer, errors = run_localizer(SHOP, poses, reported_poses)
    assert errors.max() < 0.05
    assert localizer.has_frame_conflict == has_conflict


def test_bare_corridor_is_driven_on_calibrated_odometry_and_reported():
    walls = create_box_walls(-1, -1, 120, 1)
    poses = create_trajectory([(0, 0), (90, 0)])
    localizer, errors = run_localizer(walls, poses, add_drift(poses))
    assert errors.max() < 0.6 * 0.02 * 90
    assert errors.max() < 2.5 * localizer.max_position_std
    assert [problem.code for problem in diagnose_localization(localizer)] == ["localization_doubtful"]


def test_large_loop_of_bare_corridors_is_closed():
    walls = create_box_walls(-1, -1, 51, 7) + create_box_walls(1, 1, 49, 5)
    poses = create_trajectory([(0, 0), (50, 0), (50, 6), (0, 6), (0, 0), (3, 0)])
    slipping_poses = [(x + 0.02 * min(max(x - 15, 0), 25) * (y == 0), y, yaw) for x, y, yaw in poses[:501]]
    reported_poses = slipping_poses + [(x + 0.5, y, yaw) for x, y, yaw in poses[501:]]
    errors = run_localizer(walls, poses, reported_poses)[1]
    assert errors.max() > 0.4
    assert errors[-10:].max() < 0.05


def test_identical_aisles_are_not_taken_for_a_loop():
    racks = [wall for x in np.arange(1.0, 20, 1.7) for wall in create_box_walls(x, 1, x + 0.5, 6)]
    walls = create_box_walls(-1, -1, 22, 6) + racks
    aisles = [[(x, 0), (x, 5), (x, 0)] for x in np.arange(2.1, 12, 1.7)]
    poses = create_trajectory([(0, 0), *(point for aisle in aisles for point in aisle)])
    assert run_localizer(walls, poses, add_drift(poses))[1].max() < 0.1


@pytest.mark.parametrize(
    ("displacement", "codes"), [((0.6, 0.5, 0.0), []), ((4, 6, 2), ["localization_lost"])]
)
def test_carried_robot_is_relocalized_or_reported(displacement, codes):
    reported_poses = create_trajectory([(0, 0), (3, 0)])
    reported_poses += [reported_poses[-1]] * 10
    poses = reported_poses[:-10] + [tuple(np.add(reported_poses[-1], displacement).tolist())] * 10
    localizer, errors = run_localizer(SHOP, poses, reported_poses)
    assert [problem.code for problem in diagnose_localization(localizer)] == codes
    assert (errors[-1] < 0.05) == (not codes)


@pytest.mark.parametrize("odometry_frame", [(5.0, -3.0, 1.0), IDENTITY])
def test_resume_continues_on_saved_maps(odometry_frame):
    """With `IDENTITY`, a loop closure has made the saved correction obsolete."""
    poses = create_trajectory(SHOP_LOOP[:3])
    localizer = Localizer(ROBOT.limits)
    localizer.resume(
        build_mapper(SHOP, poses[::20]).maps, LocalizerState(invert_pose((5.1, -3.1, 1.03)), [(1.0, 2.0)])
    )
    reported_poses = [compose_poses(odometry_frame, pose) for pose in poses]
    assert run_localizer(SHOP, poses, reported_poses, localizer)[1].max() < 0.08
    assert [problem.code for problem in diagnose_localization(localizer)] == ["localization_lost"]
