"""Clock offset estimation for an export, under the multipath radio."""

import math
import re

import numpy as np
import pytest
from support.multipath_radio import simulate_multipath_reads

from roundsman.errors import InputError
from roundsman.inventory.mapping.map_io import FREE, RosMap, write_map
from roundsman.inventory.recording.read_merger import collect_reads
from roundsman.inventory.recording.run_reader import load_trajectory
from roundsman.inventory.stock.tag_localization import estimate_tag_positions

START_STAMP = 1.8e9
SPEED = 0.4  # m/s
TOUR = [(0, 0), (11, 0), (11, 4), (2, 4), (2, 0), (6, 0), (6, 8), (0, 8)]
OTHER_TOUR = [(0, 0), (0, 8), (9, 8), (9, 0), (4, 0), (4, 4), (12, 4), (12, 8)]
STRAIGHT_PASS = [(0, 0), (40, 0)]


class RecordedRun:
    """A finished run along `waypoints`, and its reads of 100 tags beside the path."""

    def __init__(self, directory, waypoints):
        corners = np.array(waypoints) @ (1, 1j)
        corner_times = np.cumsum([0, *np.abs(np.diff(corners))]) / SPEED
        t = np.arange(0, corner_times[-1], 0.1)
        path = np.interp(t, corner_times, corners)
        yaw = np.angle(np.gradient(path))
        self.directory = directory
        directory.mkdir()
        rows = np.column_stack([t, path.real, path.imag, yaw, t + START_STAMP])
        np.savetxt(directory / "trajectory.csv", rows, "%.3f", ",", header="t,x,y,yaw,stamp", comments="")
        (directory / "summary.json").write_text('{"format": 1, "stop_reason": "complete", "unreached": []}')
        (directory / "settings.toml").write_text("format = 1\n[robot]\n")
        write_map(directory / "map.yaml", RosMap(np.full((100, 250), FREE), 0.2, (-5.0, -5.0, 0.0)))
        rng = np.random.default_rng(3)
        indices = rng.integers(len(t), size=100)
        tags = path[indices] + 1j * np.exp(1j * yaw[indices]) * rng.choice([-1.0, 1.0], 100)
        _, self.reads = simulate_multipath_reads(
            load_trajectory(directory), np.column_stack([tags.real, tags.imag]), 3
        )

    def write_export(self, path, offsets):
        """Write one copy of the reads for each of `offsets`, the seconds by which the clock is slow."""
        rows = [
            f"{tag_index:024X},{START_STAMP + t - offset:.3f},{rssi}"
            for offset in offsets
            for tag_index, t, rssi in zip(self.reads.tag_indices, self.reads.t, self.reads.rssi, strict=True)
        ]
        path.write_text("\n".join(["epc,timestamp,rssi", *rows]))
        return path


@pytest.fixture
def tour(tmp_path):
    return RecordedRun(tmp_path / "run", TOUR)


@pytest.fixture
def export_path(tmp_path):
    return tmp_path / "export.csv"


@pytest.mark.parametrize(("offset", "clock_offset"), [(1.5, 0), (8 * 3600 + 37, 0), (1e9 - 20, 1e9)])
def test_export_with_clock_offset_is_corrected(tour, export_path, offset, clock_offset):
    reads, trajectory, (problem,) = collect_reads(
        [tour.write_export(export_path, [offset])], tour.directory, clock_offset
    )
    assert problem.code == "clock_offset_corrected"
    assert float(re.search(r"offset of (\S+) s", problem.message)[1]) == pytest.approx(offset, abs=0.45)
    assert len(reads.t) == len(tour.reads.t)
    assert np.median(np.abs(reads.t - tour.reads.t)) < 0.45
    assert trajectory.position_error == 0


@pytest.mark.parametrize(
    ("waypoints", "offsets", "clock_offset"),
    [(TOUR, [86_400, 3600, 0], 0), (STRAIGHT_PASS, [0], 0), (STRAIGHT_PASS, [20], 20)],
)
def test_export_with_correct_clock_has_no_problem(tmp_path, export_path, waypoints, offsets, clock_offset):
    run = RecordedRun(tmp_path / "run", waypoints)
    reads, trajectory, problems = collect_reads(
        [run.write_export(export_path, offsets)], run.directory, clock_offset
    )
    assert (problems, trajectory.position_error) == ([], 0)
    np.testing.assert_allclose(reads.t, run.reads.t, atol=0.01)


def test_unknown_offset_increases_error_of_every_position(tmp_path, export_path):
    run = RecordedRun(tmp_path / "run", STRAIGHT_PASS)
    reads, trajectory, (problem,) = collect_reads([run.write_export(export_path, [20])], run.directory)
    assert problem.code == "clock_offset_unknown"
    assert len(reads.epcs) == len(run.reads.epcs)
    assert np.nanmin(estimate_tag_positions(reads, trajectory)[:, 2]) == pytest.approx(20 * SPEED, rel=0.1)


def test_export_of_same_tour_on_another_day_is_rejected(tour, export_path):
    with pytest.raises(InputError, match="none falls in the run"):
        collect_reads([tour.write_export(export_path, [86_400])], tour.directory)


def test_export_of_another_tour_has_unknown_offset(tour, tmp_path, export_path):
    other_run = RecordedRun(tmp_path / "other", OTHER_TOUR)
    _, trajectory, (problem,) = collect_reads([other_run.write_export(export_path, [0])], tour.directory)
    assert problem.code == "clock_offset_unknown"
    assert trajectory.position_error == pytest.approx(math.hypot(11, 8), abs=0.1)


def test_export_that_stops_abruptly_during_the_run_is_a_reader_fault(tour, export_path):
    is_early = tour.reads.t < 60
    tour.reads = tour.reads.select_rows(is_early)
    final_rows = [f"{index:024X},{START_STAMP + 60:.3f},-60" for index in range(1000, 1010)]
    export_path.write_text("\n".join([tour.write_export(export_path, [0]).read_text(), *final_rows]))
    problems = collect_reads([export_path], tour.directory).problems
    assert [problem.code for problem in problems] == ["reader_fault"]
