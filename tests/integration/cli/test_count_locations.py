"""`inventory count` with zones, earlier counts and several robots."""

import math

import pytest
from support.cli_runner import inventory_cli
from support.stock_files import read_csv, write_file
from support.stock_runs import ZONES, create_epc, create_shelved_stock, get_gtin, write_run

OTHER_FRAME = (7.0, -3.0, 0.8)
WEST = [[-1, -2], [12, -2], [12, 2], [-1, 2]]
EAST = [[12, -2], [25, -2], [25, 2], [12, 2]]


def write_stock_list(directory, header, rows):
    return write_file(directory, "\n".join([header, *(",".join(map(str, row)) for row in rows)]), "stock.csv")


def get_max_position_error(output_directory, positions):
    tags = read_csv(output_directory / "tags.csv")
    return max(math.dist(positions[tag["epc"]], (float(tag["x"]), float(tag["y"]))) for tag in tags)


def test_zones_give_quantities_moved_items_and_products_to_fetch(tmp_path):
    positions = create_shelved_stock()
    positions[create_epc(3)] = (20.0, 1.0)
    positions[create_epc(15)] = (16.1, 1.0)  # across the zone's edge by less than its error
    positions[create_epc(22)] = (5.0, 1.0)  # listed in both zones
    rows = [
        (get_gtin(product), 2, "sales FLOOR" if product <= 16 else "Stockroom") for product in range(1, 22)
    ]
    rows += [(get_gtin(22), 1, "Stockroom"), (get_gtin(22), 1, "Sales floor"), (get_gtin(23), 2, "Attic")]
    summary = inventory_cli.run_json(
        *("count", write_run(tmp_path / "run", positions), "--out", tmp_path / "out"),
        *(
            "--zones",
            write_file(tmp_path, ZONES),
            "--expected",
            write_stock_list(tmp_path, "gtin,qty,Zone", rows),
        ),
    )
    (moved,) = read_csv(tmp_path / "out/moved.csv")
    assert list(moved) == ["epc", "gtin", "name", "expected_zone", "zone", "x", "y"]
    assert list(moved.values())[:5] == [create_epc(3), get_gtin(3), "", "Sales floor", "Stockroom"]
    assert float(moved["x"]) == pytest.approx(20, abs=0.3)
    assert (summary["moved"], summary["missing"], sum(summary["zones"].values())) == (1, 0, 46)
    assert [problem["code"] for problem in summary["problems"]] == ["unknown_zones"]

    quantities = [row for row in read_csv(tmp_path / "out/zones.csv") if row["gtin"] == get_gtin(3)]
    quantities = [(row["zone"], row["counted"], row["expected"]) for row in quantities]
    assert quantities == [("Sales floor", "1", "2"), ("Stockroom", "1", "0")]
    restock_gtins = {row["gtin"] for row in read_csv(tmp_path / "out/restock.csv")} - {get_gtin(16)}
    assert restock_gtins == set(map(get_gtin, (17, 18, 19, 20, 21, 23)))


@pytest.mark.parametrize(("frame", "codes"), [((0, 0, 0), []), (OTHER_FRAME, ["frame_aligned"])])
def test_item_far_from_listed_position_is_moved_in_any_frame(tmp_path, frame, codes):
    positions = create_shelved_stock()
    stock_list = write_stock_list(tmp_path, "epc,x,y", [(epc, *point) for epc, point in positions.items()])
    positions |= {create_epc(3): (7.0, 1.0), create_epc(9): (10.0, 1.0)}
    run = write_run(tmp_path / "run", positions, frame=frame)
    summary = inventory_cli.run_json("count", run, "--expected", stock_list, "--out", tmp_path / "out")
    assert [row["epc"] for row in read_csv(tmp_path / "out/moved.csv")] == [create_epc(3)]
    assert [problem["code"] for problem in summary["problems"]] == codes


@pytest.mark.parametrize("outline_source", ["zones", "boundary"])
def test_tag_outside_the_store_hides_no_shortage(tmp_path, outline_source):
    positions = {create_epc(1): (3.0, 1.0), create_epc(1, 2): (14.5, 1.0), create_epc(2): (14.5, -1.0)}
    options = {"boundary": WEST} if outline_source == "boundary" else {}
    run = write_run(tmp_path / "run", positions, (0, 24 if outline_source == "zones" else 15), **options)
    zones = write_file(tmp_path, f"boundary = {WEST}\n[zones]" if outline_source == "zones" else "[zones]")
    stock_list = write_stock_list(
        tmp_path, "gtin,quantity,epc", [(get_gtin(1), 2, ""), ("", 1, create_epc(2))]
    )
    summary = inventory_cli.run_json(
        "count", run, "--zones", zones, "--expected", stock_list, "--out", tmp_path / "out"
    )
    assert (summary["tags"], summary["outside"], summary["missing"]) == (2, 1, 1)
    assert [row["epc"] for row in read_csv(tmp_path / "out/outside.csv")] == [create_epc(1, 2)]


def test_changes_accumulate_over_counts_in_the_first_frame(tmp_path):
    positions = create_shelved_stock()
    sold, hidden, moved, delivered = create_epc(2), create_epc(4), create_epc(6), create_epc(30)

    def count_changes(name, *previous_names, x_range=(0, 24), **options):
        run = write_run(tmp_path / f"run {name}", positions, x_range, **options)
        previous = [argument for each in previous_names for argument in ("--previous", tmp_path / each)]
        inventory_cli.run_in_process("count", run, *previous, "--out", tmp_path / name)
        rows = read_csv(tmp_path / name / "changes.csv") if previous else []
        return {row["epc"]: (row["change"], int(row["absences"])) for row in rows}

    count_changes("1")
    del positions[sold], positions[hidden]
    positions |= {moved: (11.0, 1.0), delivered: (8.0, 1.0)}
    assert count_changes("2", "1", frame=OTHER_FRAME) == {
        sold: ("not read", 1),
        hidden: ("not read", 1),
        moved: ("moved", 0),
        delivered: ("arrived", 0),
    }
    assert get_max_position_error(tmp_path / "2", positions) < 0.5
    invalid_changes = count_changes("invalid", "2", x_range=(0, 12), stop_reason="stuck")
    assert invalid_changes[sold] == ("not verified", 1)
    assert invalid_changes[create_epc(20)] == ("never got near", 0)
    positions[hidden] = (4.0, 1.0)
    assert count_changes("3", "invalid") == {sold: ("not read", 2), hidden: ("returned", 0)}
    assert count_changes("4", "3") == {sold: ("gone", 3)}
    assert count_changes("5", "4") == {}
    count_changes("alone")
    assert count_changes("6", "1", "alone") == {sold: ("not read", 2)}


@pytest.mark.parametrize(("stop_reason", "is_valid"), [("complete", True), ("stuck", False)])
def test_robots_that_share_a_store_give_all_positions_and_must_all_finish(tmp_path, stop_reason, is_valid):
    positions = create_shelved_stock()
    west = write_run(tmp_path / "west", positions, (0, 12), boundary=WEST)
    east = write_run(tmp_path / "east", positions, (12, 24), boundary=EAST, stop_reason=stop_reason)
    exit_code, stdout, _ = inventory_cli.run_in_process("count", west, east, "--out", tmp_path / "out")
    assert (exit_code == 0) == is_valid
    assert "46 tags" in stdout
    assert get_max_position_error(tmp_path / "out", positions) < 0.6


def test_run_after_an_odometry_reset_is_aligned_with_the_first(tmp_path):
    positions = create_shelved_stock()
    first = write_run(tmp_path / "first", positions, (0, 14), stop_reason="lost")
    second = write_run(tmp_path / "second", positions, frame=OTHER_FRAME)
    summary = inventory_cli.run_json("count", first, second, "--out", tmp_path / "out")
    assert [problem["code"] for problem in summary["problems"]] == ["partial_run", "frame_aligned"]
    assert get_max_position_error(tmp_path / "out", positions) < 0.6
