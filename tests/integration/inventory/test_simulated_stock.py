"""Tag localization, range calibration, bag replay and the stock page, on one simulated store."""

import json
import math
import re
from datetime import UTC, datetime

import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin
from scipy.spatial import KDTree
from support.bag_writer import write_simulated_bag
from support.cli_runner import inventory_cli
from support.multipath_radio import simulate_multipath_reads
from support.phase_radio import simulate_phases
from support.stock_files import read_csv, write_file

from roundsman.errors import InputError
from roundsman.inventory.mapping.map_io import OCCUPIED, read_map
from roundsman.inventory.pipelines.config import RobotRunConfig, SimulationConfig
from roundsman.inventory.pipelines.replay import replay_bag
from roundsman.inventory.pipelines.simulate import run_simulation
from roundsman.inventory.pipelines.stock_report import create_stock_report
from roundsman.inventory.recording.read_merger import collect_reads, collect_runs
from roundsman.inventory.recording.run_reader import load_trajectory
from roundsman.inventory.sim.stores.factory import build_store
from roundsman.inventory.stock.expected_stock import load_expected_stock
from roundsman.inventory.stock.range_calibration import calibrate_read_range
from roundsman.inventory.stock.read_table import load_reads
from roundsman.inventory.stock.stock_count import StockCount
from roundsman.inventory.stock.tag_localization import estimate_tag_positions
from roundsman.storage.csv_io import write_csv

CONFIG = SimulationConfig.model_validate(
    {"store": {"area": 150}, "reader": {"range_factor": 0.8}, "run": {"seed": 21}}
)
STORE = build_store(CONFIG, CONFIG.run.seed)
TRUE_POSITIONS = dict(zip(STORE.generate_epcs(), STORE.tags[:, :2], strict=True))
SECONDS_PER_DAY = 86_400
COUNT_TAG_PIXELS = """() => {
    const canvas = document.getElementById("map");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((red, index) => index % 4 === 0 && red < 30 && data[index + 1] > 100).length;
}"""


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stock") / "run"
    run_simulation(CONFIG, directory)
    return directory


def load_position_errors(directory):
    """Return the true error and the reported error of each tag that has a position."""
    tags = [tag for tag in read_csv(directory / "tags.csv") if tag["x"]]
    true_errors = [math.dist(TRUE_POSITIONS[tag["epc"]], (float(tag["x"]), float(tag["y"]))) for tag in tags]
    return np.array(true_errors), np.array([float(tag["error"]) for tag in tags])


def load_occupied_points(directory):
    occupancy_map = read_map(directory / "map.yaml")
    cells = np.argwhere(occupancy_map.cells == OCCUPIED)
    return cells[:, ::-1] * occupancy_map.resolution + occupancy_map.origin[:2]


def test_tag_positions_are_accurate_and_reported_errors_are_consistent(run_directory):
    true_errors, reported_errors = load_position_errors(run_directory)
    assert len(true_errors) >= 0.99 * STORE.is_tag_readable.sum()
    assert np.median(true_errors) < 0.4
    assert np.mean(true_errors < 2 * reported_errors) > 0.9
    assert np.mean(true_errors < reported_errors / 2) < 0.9


def test_phase_in_any_convention_improves_positions_unless_it_is_noise(run_directory, tmp_path):
    reads, trajectory, _ = collect_reads([run_directory], None)
    reads = reads.select_rows(reads.tag_indices % 4 == 0)
    true_positions = np.array([TRUE_POSITIONS[epc] for epc in reads.epcs])
    radians, megahertz = simulate_phases(reads, trajectory, true_positions, seed=0).T
    half_turns = np.random.default_rng(0).integers(2, size=len(radians)) * math.pi

    def get_median_error(phases, channels):
        epcs = np.array(reads.epcs)[reads.tag_indices]
        rows = zip(reads.t, epcs, reads.rssi, phases, channels, strict=True)
        write_csv(tmp_path / "export.csv", ("t", "EPC", "RSSI", "PhaseAngle", "Frequency"), rows)
        positions = estimate_tag_positions(load_reads(tmp_path / "export.csv", is_timed=True), trajectory)
        return np.median(np.hypot(*(positions[:, :2] - true_positions).T))

    rssi_error = get_median_error([""] * len(radians), megahertz)
    assert get_median_error(radians, megahertz) < 0.85 * rssi_error
    assert get_median_error(-np.degrees(radians + half_turns) % 360, 1000 * megahertz) < 0.9 * rssi_error
    assert get_median_error(0 * radians, megahertz) == rssi_error
    assert get_median_error(np.random.default_rng(0).permutation(radians), megahertz) == rssi_error


def test_tag_positions_under_multipath_radio_are_accurate(run_directory):
    trajectory = load_trajectory(run_directory)
    tag_indices, reads = simulate_multipath_reads(trajectory, STORE.tags[:, :2], 0)
    offsets = estimate_tag_positions(reads, trajectory)[:, :2] - STORE.tags[tag_indices, :2]
    assert np.median(np.linalg.norm(offsets, axis=1)) < 0.5


def test_calibrate_prints_true_read_range_as_settings(run_directory):
    _, stdout, _ = inventory_cli.run_in_process("calibrate", run_directory)
    assert stdout.startswith("[robot]\nread_range = ")
    assert float(stdout.split()[3]) == pytest.approx(2.4, rel=0.1)


def test_calibration_with_one_read_per_tag_is_rejected(run_directory):
    reads, trajectory, _ = collect_reads([run_directory], run_directory)
    _, first_rows = np.unique(reads.tag_indices, return_index=True)
    with pytest.raises(InputError, match="only once or twice"):
        calibrate_read_range(reads.select_rows(first_rows), trajectory, "run")


def test_unread_reason_of_partial_run_depends_on_listed_position(tmp_path):
    run_directory = tmp_path / "run"
    run_simulation(
        CONFIG.model_copy(update={"run": CONFIG.run.model_copy(update={"time_limit": 30})}), run_directory
    )
    path_tree = KDTree(load_trajectory(run_directory).timed_poses[:, 1:3])
    covered_x, covered_y = min(TRUE_POSITIONS.values(), key=lambda position: path_tree.query(position)[0])
    distant_x, distant_y = max(TRUE_POSITIONS.values(), key=lambda position: path_tree.query(position)[0])
    lines = [
        "gtin,quantity,x,y",
        f"04012345000009,1,{covered_x},{covered_y}",
        f"04012345000016,2,{distant_x},{distant_y}",
        "04012345000023,1,,",
    ]
    stock_list_path = write_file(tmp_path, "\n".join(lines))

    runs, _ = collect_runs([run_directory], None)
    stock = StockCount(runs, load_expected_stock(stock_list_path))
    reasons = [item.reason for product in stock.products for item in product.unread_items]
    assert reasons == ["not read", "never got near", "place unknown"]
    assert (stock.summarize().missing, stock.summarize().never_near) == (4, 2)

    # With the run's own problem, its time limit, the count is invalid.
    summary = create_stock_report([run_directory], stock_list_path, output_directory=tmp_path / "out")
    reasons = [row["why"] for row in read_csv(tmp_path / "out/unverified.csv")]
    assert reasons == ["not verified", "never got near", "not verified"]
    assert (summary["missing"], summary["unverified"], summary["never_near"]) == (0, 4, 2)


def test_replay_without_ros_recovers_map_and_tag_positions(run_directory, tmp_path):
    reads = write_simulated_bag(tmp_path / "bag", CONFIG.model_dump(), 120)
    exit_code, stdout, _ = inventory_cli.run_in_process(
        "replay", tmp_path / "bag", "--out", tmp_path / "out", "--json"
    )
    summary = json.loads(stdout)
    assert exit_code == 1  # the bag ends before the store is covered
    assert [problem["code"] for problem in summary["problems"]] == ["coverage_incomplete"]
    assert summary["reads"] == len(reads)
    assert summary["tags"] == len({epc for _, epc, _, _ in reads})
    assert summary["frame"] == "map"
    true_errors, reported_errors = load_position_errors(tmp_path / "out")
    # The others were read only from afar before the bag ended.
    is_located = reported_errors < np.median(reported_errors)
    assert np.median(true_errors[is_located]) < 0.4
    distances, _ = KDTree(load_occupied_points(run_directory)).query(load_occupied_points(tmp_path / "out"))
    assert np.quantile(distances, 0.98) < 0.15


def test_export_from_another_day_is_localized_only_with_clock_offset(tmp_path):
    reads = write_simulated_bag(tmp_path / "bag", CONFIG.model_dump(), 40, StoragePlugin.SQLITE3)
    lines = [
        f"{datetime.fromtimestamp(t + SECONDS_PER_DAY, UTC).isoformat()},{epc},{rssi}"
        for t, epc, rssi, _ in reads
    ]
    export_path = write_file(tmp_path, "\n".join(["Timestamp,EPC,RSSI", *lines]))
    config = RobotRunConfig.model_validate({"robot": {}, "reader": {"source": "export"}})
    replay_bag(tmp_path / "bag", config, tmp_path / "run")
    assert read_csv(tmp_path / "run/tags.csv") == []

    directories = {"run_directory": tmp_path / "run", "output_directory": tmp_path / "out"}
    with pytest.raises(InputError, match="none falls in the run"):
        create_stock_report([export_path], **directories)
    summary = create_stock_report([export_path], clock_offset=-SECONDS_PER_DAY, **directories)
    assert summary["reads"] == len(reads)
    true_errors, _ = load_position_errors(tmp_path / "out")
    assert np.mean(true_errors < 0.5) > 0.1  # in 40 s, the robot comes near only these


def test_replay_of_csv_file_is_rejected(tmp_path):
    error = inventory_cli.run_expecting_error("replay", write_file(tmp_path, "Timestamp,EPC,RSSI"))
    assert re.search(r"not a \w+ ROS 2 bag", error)


def test_stock_page_search_and_filter_select_product_in_table_and_map(run_directory, tmp_path, page):
    gtin = next(row["gtin"] for row in read_csv(run_directory / "products.csv")[5:] if row["counted"] == "12")
    stock_list_path = write_file(tmp_path, f"gtin,quantity,name\n{gtin},20,<img src=x> Blue scarf\n")
    expected_cells = [f"<img src=x> Blue scarf\n{gtin}", "12", "20", "8", "0"]
    create_stock_report([run_directory], stock_list_path, output_directory=tmp_path / "out")
    page.goto((tmp_path / "out/stock.html").as_uri())
    page.wait_for_function(COUNT_TAG_PIXELS)
    unfiltered_pixel_count = page.evaluate(COUNT_TAG_PIXELS)

    page.fill("#search", "scarf BLUE")
    assert page.locator("#products td").all_inner_texts() == expected_cells
    assert page.locator("#items tr").count() == 13
    assert page.evaluate("storeMap.items.length") == 12
    assert 0 < page.evaluate(COUNT_TAG_PIXELS) < unfiltered_pixel_count  # few tags have larger markers

    epc = STORE.generate_epcs()[70]
    page.fill("#search", epc.lower())
    assert page.locator("#items td small").first.inner_text() == epc

    page.fill("#search", "")
    page.select_option("#filter", label="Missing")
    assert page.locator("#products td").all_inner_texts() == expected_cells
