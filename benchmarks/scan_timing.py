"""Drives with a lidar that sweeps while the robot moves, through the scan source of `drive`."""

import statistics

import numpy as np
from support.bag_writer import create_scan_message, create_tf_message

from roundsman.inventory import Pilot
from roundsman.inventory.adapters.ros.config import HardwareConfig
from roundsman.inventory.adapters.ros.pose_source import PoseSource
from roundsman.inventory.adapters.ros.scan_source import ScanSource
from roundsman.inventory.pipelines.timing_calibration import TimingCalibration
from roundsman.inventory.sim.config import ScenarioConfig
from roundsman.inventory.sim.episode import Episode
from roundsman.inventory.sim.world import get_reported_pose, get_true_pose, step_world

SEEDS = range(7101, 7107)
SCENARIO = ScenarioConfig.model_validate({"store": {"area": 120, "overhangs": False}})
SECTOR_COUNT = 12  # parts of a sweep, each measured at its own time
ODOMETRY_STRIDE = 3  # sectors
DURATION = 120  # s
# The sweep's period, the stamp's delay after its start, and whether the last beam is measured first.
DRIVERS = {
    "As specified, 10 Hz": (0.1, 0.0, False),
    "LD19": (0.1, 0.1, True),
    "RPLIDAR, 5.5 Hz": (0.18, 0.0, True),
}


def run_count(seed, driver, is_deskewed):
    """Return the RMS pose error, the number of collisions, and the calibration's outcome."""
    period, delay, is_reversed = driver
    episode = Episode(SCENARIO, seed)
    world = episode.world
    lidar_table = {"mount": (0, 0, 0)} | ({} if is_deskewed else {"stamp_offset": 0})
    settings = HardwareConfig(robot=SCENARIO.robot, lidar=lidar_table)
    pose_source = PoseSource(settings.ros)
    scan_source = ScanSource("/scan", settings.lidar, settings.robot, pose_source)
    pilot = Pilot(settings.robot)
    ranges = np.empty(len(world.lidar.scan.ranges))
    sectors = np.array_split(np.arange(len(ranges)), SECTOR_COUNT)[:: -1 if is_reversed else 1]
    calibration = TimingCalibration(settings.robot)
    calibration_time = 0.0
    velocity = (0.0, 0.0)
    squared_errors = []
    for start in np.arange(0, DURATION, period):
        reads = []
        for index, beams in enumerate(sectors):
            step_world(world, *velocity, period / SECTOR_COUNT)
            reads += episode.get_reads()
            ranges[beams] = world.lidar.scan.ranges[beams]
            stamp = start + (index + 0.5) * period / SECTOR_COUNT
            if (index + 1) % ODOMETRY_STRIDE == 0:
                pose_source.on_transforms(
                    create_tf_message(stamp, "odom", "base_link", get_reported_pose(world)), 0
                )
            if index == SECTOR_COUNT // 2:
                true_position = get_true_pose(world)[:2]
        time_increment = period / len(ranges) if is_deskewed else 0.0
        scan = world.lidar.scan._replace(ranges=ranges)
        # Without deskewing, the pose is still taken half a sweep after the stamp.
        stamp = start + delay + (0.0 if is_deskewed else period / 2)
        scan_source.on_scan(create_scan_message(stamp, "laser", scan, time_increment), 0)
        reading = scan_source.get_reading()
        if not calibration.is_finished:
            calibration_time = start
            if velocity := calibration.compute_velocity(reading, scan_source.is_timing_known()):
                continue
            stamp_offset, is_estimate_reversed = scan_source.timing
            is_timing_right = abs(stamp_offset + delay) < 0.021 and is_estimate_reversed == is_reversed
        command = pilot.step(reading.stamp, reading.pose, reading.scan, reads)
        velocity = command[:2]
        squared_errors.append(np.sum((np.array(pilot.pose[:2]) - true_position) ** 2))
        if command.done:
            break
    return np.mean(squared_errors) ** 0.5, episode.collisions, calibration_time, is_timing_right


def main():
    print(
        "| Driver | Deskewed | Mean pose error, m | Worst, m | Collisions | Calibration, s | Timing right |"
    )
    print("|---" * 7 + "|")
    for name, driver in DRIVERS.items():
        for is_deskewed in (False, True):
            errors, collision_counts, calibration_times, outcomes = zip(
                *(run_count(seed, driver, is_deskewed) for seed in SEEDS), strict=True
            )
            calibration = f"{max(calibration_times):.0f} | {sum(outcomes)}" if is_deskewed else "|"
            print(
                f"| {name} | {'Yes' if is_deskewed else 'No'} | {statistics.mean(errors):.3f} "
                f"| {max(errors):.3f} | {sum(collision_counts)} | {calibration} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
