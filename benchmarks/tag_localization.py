"""Accuracy of tag localization and of read range calibration, in held-out stores."""

import numpy as np
from store_runs import get_first_run, parse_arguments
from support.multipath_radio import simulate_multipath_reads
from support.phase_radio import simulate_phases

from roundsman.inventory.recording.read_merger import collect_reads
from roundsman.inventory.stock.range_calibration import calibrate_read_range
from roundsman.inventory.stock.tag_localization import estimate_tag_positions

RADIOS = ("The simulator's", "The simulator's, with phase", "Two-ray")


def compute_position_errors(reads, trajectory, true_positions):
    """Return a row of the true error and the reported error of each tag."""
    estimates = estimate_tag_positions(reads, trajectory)
    return np.column_stack([np.linalg.norm(estimates[:, :2] - true_positions, axis=1), estimates[:, 2]])


def evaluate_store(run):
    """Return the position errors under each of `RADIOS`, and the relative error of the calibrated range."""
    reads, trajectory, _ = collect_reads([run.directory], None)
    positions_by_epc = run.true_positions
    true_positions = run.store.tags[:, :2]
    tag_indices, two_ray_reads = simulate_multipath_reads(trajectory, true_positions, run.config.run.seed)
    read_positions = np.array([positions_by_epc[epc] for epc in reads.epcs])
    phases = simulate_phases(reads, trajectory, read_positions, run.config.run.seed)
    errors_by_radio = (
        compute_position_errors(reads, trajectory, read_positions),
        compute_position_errors(reads._replace(phases=phases), trajectory, read_positions),
        compute_position_errors(two_ray_reads, trajectory, true_positions[tag_indices]),
    )
    calibration = calibrate_read_range(reads, trajectory, run.directory.name)
    return errors_by_radio, calibration.read_range / run.config.true_robot.read_range - 1


def format_statistics(errors_by_store):
    true_errors, reported_errors = np.concatenate(errors_by_store).T
    worst_median = max(np.median(errors[:, 0]) for errors in errors_by_store)
    return (
        f"{np.median(true_errors):.2f} | {worst_median:.2f} | {np.quantile(true_errors, 0.9):.2f} | "
        f"{np.mean(true_errors < 2 * reported_errors):.0%}"
    )


def main():
    with parse_arguments(__doc__) as (cache_directory, setup_names, seeds):
        print("| Antennas | Radio | Median, m | Worst store | 90th percentile | Within twice the error |")
        calibration_lines = []
        for setup_name in setup_names:
            results = [evaluate_store(get_first_run(cache_directory, setup_name, seed)) for seed in seeds]
            position_errors, range_errors = zip(*results, strict=True)
            for radio, errors_by_store in zip(RADIOS, zip(*position_errors, strict=True), strict=True):
                print(f"| {setup_name} | {radio} | {format_statistics(errors_by_store)} |")
            formatted_errors = " ".join(f"{error:+.1%}" for error in sorted(range_errors))
            calibration_lines.append(f"Calibration, {setup_name}: {formatted_errors}")
        print("\n".join(calibration_lines))


if __name__ == "__main__":
    main()
