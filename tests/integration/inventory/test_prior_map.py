import json
import math

import numpy as np
import pytest
from support.cli_runner import inventory_cli
from support.reference_simulator import ReferenceSimulator, create_box_walls

from roundsman.errors import InputError
from roundsman.inventory import Pilot, Robot, load_prior
from roundsman.inventory.mapping import map_io

ROBOT = Robot()
SHELVES = [(2, 2, 8, 2.6), (2, 4.2, 8, 4.8), (10, 3, 11, 6)]
ROOM = create_box_walls(0, 0, 13, 7)


def create_walls(shelves):
    return ROOM + [wall for shelf in shelves for wall in create_box_walls(*shelf)]


def create_tag_positions(shelves):
    return [
        (x, y) for x0, y0, x1, y1 in shelves for x in np.linspace(x0, x1, 15) for y in (y0 - 0.01, y1 + 0.01)
    ]


def write_prior_map(directory, shelves, resolution=0.05):
    """Write a map with a rotated, shifted origin. Return its path and the pose (1, 1, 0) in its frame."""
    cells = np.full((round(7 / resolution) + 2, round(13 / resolution) + 2), map_io.OCCUPIED)
    cells[1:-1, 1:-1] = map_io.FREE
    for x0, y0, x1, y1 in np.round(np.array(shelves) / resolution).astype(int) + 1:
        cells[y0:y1, x0:x1] = map_io.OCCUPIED
    map_io.write_map(directory / "map.yaml", map_io.RosMap(cells, resolution, (40.0, -7.0, math.pi / 2)))
    return directory / "map.yaml", np.array([39.0 - resolution, -6.0 + resolution, math.pi / 2])


@pytest.mark.parametrize(
    ("resolution", "lidar"), [(0.05, {}), (0.2, {}), (0.05, {"field_of_view": math.radians(120)})]
)
def test_changed_store_with_start_error_is_fully_read(tmp_path, resolution, lidar):
    path, start = write_prior_map(tmp_path, SHELVES, resolution)
    shelves = [*SHELVES[:2], (10.5, 1, 11.5, 3)]
    tags = [tag for tag in create_tag_positions(shelves) if not 4.8 < tag[0] < 5.5] + [(12.99, 6), (6, 6.99)]
    walls = create_walls([*shelves, (5, 2.6, 5.3, 4.2)])
    simulator = ReferenceSimulator(ROBOT, walls, tags, frame=(-300.0, 80.0, 2.0), **lidar)
    pilot = Pilot(ROBOT, prior=load_prior(path, tuple(np.add(start, (0.5, -0.4, 0.3)))))
    assert simulator.run(pilot).reason == "complete"
    assert len(simulator.read_tag_indices) == len(tags)
    assert simulator.min_clearance > 0
    assert pilot.unreached() == []


def test_room_missing_from_prior_is_covered(tmp_path):
    path, start = write_prior_map(tmp_path, [*SHELVES[:2], (10, 0, 13, 7)])
    walls = create_walls([*SHELVES[:2], (10, 0, 10.1, 3), (10, 4, 10.1, 7)])
    simulator = ReferenceSimulator(ROBOT, walls, [(12.99, 0.5), (12.99, 6.5)])
    assert simulator.run(Pilot(ROBOT, prior=load_prior(path, tuple(start)))).reason == "complete"
    assert simulator.read_tag_indices == {0, 1}


def test_prior_of_other_store_stops_run_without_motion(tmp_path):
    path, start = write_prior_map(tmp_path, SHELVES)
    simulator = ReferenceSimulator(ROBOT, create_box_walls(-2, -1, 4, 9) + create_box_walls(2, 0, 2.5, 5))
    command = simulator.run(Pilot(ROBOT, prior=load_prior(path, tuple(start))))
    assert command == (0, 0, True, "wrong_prior")
    assert tuple(simulator.position) == (1, 1)


def test_prior_with_vanished_shelves_is_rejected(tmp_path):
    path, start = write_prior_map(tmp_path, SHELVES)
    pilot = Pilot(ROBOT, prior=load_prior(path, tuple(start)))
    assert ReferenceSimulator(ROBOT, ROOM).run(pilot).reason == "wrong_prior"


def test_closed_room_of_prior_is_reported_unreached(tmp_path):
    path, start = write_prior_map(tmp_path, [*SHELVES[:2], (10, 0, 10.1, 3), (10, 4, 10.1, 7)])
    pilot = Pilot(ROBOT, prior=load_prior(path, tuple(start)))
    assert ReferenceSimulator(ROBOT, create_walls([*SHELVES[:2], (10, 0, 10.1, 7)])).run(pilot).done
    [room] = pilot.unreached()
    assert (room.kind, room.x, room.y) == ("floor", pytest.approx(11.5, abs=0.3), pytest.approx(3.5, abs=0.3))


def test_unobserved_prior_free_space_is_not_entered(tmp_path):
    path, start = write_prior_map(tmp_path, SHELVES)
    simulator = ReferenceSimulator(ROBOT, create_walls([*SHELVES, (9, 0, 9.2, 7)]))

    def drop_returns_from_wall(scan):
        angles = simulator.yaw + scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
        return scan._replace(
            ranges=np.where(simulator.position[0] + scan.ranges * np.cos(angles) > 8.9, 0, scan.ranges)
        )

    assert simulator.run(
        Pilot(ROBOT, prior=load_prior(path, tuple(start))),
        scan_filter=drop_returns_from_wall,
        time_limit=2000,
    ).done
    assert simulator.min_clearance > 0


def test_invalid_prior_error_names_cause(tmp_path):
    with pytest.raises(InputError, match="no map there"):
        load_prior(tmp_path)
    path, _ = write_prior_map(tmp_path, SHELVES)
    with pytest.raises(InputError, match=r"trajectory\.csv.*--start"):
        load_prior(tmp_path)
    with pytest.raises(InputError, match="finite"):
        load_prior(path, (0, math.nan, 0))


def test_scan_command_with_prior_run_covers_rearranged_store(tmp_path):
    scan_arguments = ["scan", "retail", "--area", 200, "--seed"]
    inventory_cli.run_json(*scan_arguments, 7, "--out", tmp_path / "first")
    (tmp_path / "rearranged.toml").write_text("[store]\nrearranged = true\n")
    prior_options = ["--prior", tmp_path / "first", "--settings", tmp_path / "rearranged.toml"]
    run = inventory_cli.run_json(*scan_arguments, 7, *prior_options, "--out", tmp_path / "second")
    assert run["tags_total"] != json.loads((tmp_path / "first/summary.json").read_text())["tags_total"]
    assert (run["stop_reason"], run["collisions"]) == ("complete", 0)
    assert run["readable_tags_read"] >= 0.99 * run["tags_readable"]
    assert "does not match" in inventory_cli.run_expecting_error(
        *scan_arguments, 8, *prior_options, "--out", tmp_path / "third"
    )
    assert not (tmp_path / "third").exists()
    assert "--prior" in inventory_cli.run_expecting_error(*scan_arguments, 7, "--start", 0, -1, 0)
