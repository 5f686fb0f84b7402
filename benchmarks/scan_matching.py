"""The localizer on the real scans of a CARMEN log, with drift added to its corrected poses.

If kiss-icp is installed, it gets the same scans and odometry, at several voxel sizes.
"""

import argparse
import gzip
import importlib.util
import math
import statistics
import time
from functools import partial
from pathlib import Path

import numpy as np

from roundsman.inventory import Robot, Scan
from roundsman.inventory.geometry.transforms import compute_relative_pose, compute_rotation_matrix
from roundsman.inventory.localization.localizer import Localizer
from roundsman.inventory.sim.config import PoseNoiseConfig
from roundsman.inventory.sim.odometry import DriftingOdometry

RANGE_MAX = 50.0  # m
VOXEL_SIZES = (0.05, 0.1, 0.2, 0.4)  # m


def load_log(path):
    """Return the times, the corrected poses and the 180-degree scans of the FLASER lines."""
    with gzip.open(path, "rt") as file:
        lines = [line.split() for line in file if line.startswith("FLASER")]
    beam_count = int(lines[0][1])
    values = np.array([line[2 : 5 + beam_count] for line in lines], float)
    scans = [
        Scan(row[:beam_count].copy(), -math.pi / 2, math.pi / beam_count, 0.02, RANGE_MAX) for row in values
    ]
    return [float(line[-1]) for line in lines], list(map(tuple, values[:, beam_count:].tolist())), scans


def add_drift(poses, seed):
    odometry = DriftingOdometry(PoseNoiseConfig(), poses[0], seed)
    for pose in poses:
        odometry.update(pose, 0.0)
        yield odometry.pose


def run_localizer(times, poses, scans):
    localizer = Localizer(Robot().limits)
    return [localizer.update(*step) for step in zip(times, poses, scans, strict=True)]


def create_matrix(pose):
    matrix = np.eye(4)
    matrix[:2, :2] = compute_rotation_matrix(pose[2])
    matrix[:2, 3] = pose[:2]
    return matrix


def run_kiss_icp(voxel_size, times, poses, scans):
    """The odometry replaces its constant-velocity prediction."""
    from kiss_icp.config import KISSConfig
    from kiss_icp.kiss_icp import KissICP

    config = KISSConfig()
    config.data.deskew = False
    config.data.max_range = RANGE_MAX
    config.mapping.voxel_size = voxel_size
    config.registration.max_num_threads = 1
    config.adaptive_threshold.initial_threshold = 3 * voxel_size
    odometry = KissICP(config)
    odometry.last_pose = create_matrix(poses[0])
    for previous_pose, pose, scan in zip(poses[:1] + poses, poses, scans, strict=False):
        angles = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        points = scan.ranges[:, None] * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
        odometry.last_delta = create_matrix(compute_relative_pose(previous_pose, pose))
        odometry.register_frame(points, np.zeros(0))
        yield odometry.last_pose[:3, 3].copy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("log", type=Path, help="a gzipped CARMEN log")
    parser.add_argument("--count", type=int, default=4, help="seeds of the drift")
    parser.add_argument("--seed", type=int, default=100)
    arguments = parser.parse_args()
    times, poses, scans = load_log(arguments.log)
    run_localizer(times[:2], poses[:2], scans[:2])  # compiles the kernels
    methods = {"odometry alone": lambda times, poses, scans: poses, "Roundsman": run_localizer}
    if importlib.util.find_spec("kiss_icp"):
        methods |= {f"kiss-icp, {size} m voxels": partial(run_kiss_icp, size) for size in VOXEL_SIZES}
    for name, estimate_poses in methods.items():
        errors = []
        durations = []
        for seed in range(arguments.seed, arguments.seed + arguments.count):
            drifting_poses = list(add_drift(poses, seed))
            start_time = time.process_time()
            estimates = list(estimate_poses(times, drifting_poses, scans))
            durations.append((time.process_time() - start_time) / len(scans))
            errors.append(math.sqrt(((np.array(estimates) - poses)[:, :2] ** 2).sum(axis=1).mean()))
        print(
            f"{name}: {statistics.median(errors):.2f} m RMS (at most {max(errors):.2f}), "
            f"{statistics.median(durations) * 1000:.2f} ms a scan",
            flush=True,
        )


if __name__ == "__main__":
    main()
