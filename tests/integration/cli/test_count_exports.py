"""The workbook and the EPCIS document of `inventory count`."""

import json
import os
import zipfile
from datetime import UTC, datetime

import pytest
from python_calamine import CalamineWorkbook
from support.cli_runner import inventory_cli
from support.stock_files import SGTIN_198_EPC, SHIRT_EPC, SOCK_EPC, SOCK_GTIN, TID, write_file
from support.stock_runs import ZONES, create_epc, write_run


def test_workbook_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    stock_list = write_file(tmp_path, f"gtin,quantity,name\n{SOCK_GTIN},3,=1+1 <Café>", "stock.csv")
    summary = inventory_cli.run_json(
        "count", write_file(tmp_path, SOCK_EPC), "--expected", stock_list, "--xlsx", "--out", tmp_path / "out"
    )
    workbook = CalamineWorkbook.from_path(summary["workbook"])
    assert workbook.sheet_names == ["summary", "products", "missing", "moved", "tags"]
    assert ["missing", 2] in workbook.get_sheet_by_name("summary", load_merged_cells=False).to_python()
    assert workbook.get_sheet_by_name("products", load_merged_cells=False).to_python()[1] == [
        SOCK_GTIN,
        "=1+1 <Café>",
        1,
        3,
        2,
        0,
    ]
    with zipfile.ZipFile(summary["workbook"]) as archive:
        assert b"<f>" not in archive.read("xl/worksheets/sheet2.xml")


def test_epcis_document_has_an_event_for_each_zone(tmp_path):
    positions = {SHIRT_EPC: (3, 1), SGTIN_198_EPC: (4, 1), TID: (5, 1), create_epc(7): (20, 1)}
    run = write_run(tmp_path / "run", positions)
    end_time = datetime(2027, 1, 5, 23, 30, tzinfo=UTC)
    os.utime(run / "reads.csv", (end_time.timestamp(),) * 2)
    options = ("--zones", write_file(tmp_path, ZONES), "--epcis", "--location", "0614141000012")
    inventory_cli.run_json("count", run, *options, "--out", tmp_path / "out")
    document = json.loads((tmp_path / "out/epcis.jsonld").read_text())
    assert document.keys() == {"@context", "type", "schemaVersion", "creationDate", "epcisBody"}
    assert (document["type"], document["schemaVersion"]) == ("EPCISDocument", "2.0")
    floor_event, stockroom_event = document["epcisBody"]["eventList"]
    assert floor_event["epcList"] == [
        "urn:epc:id:sgtin:0614141.812345.6789",
        "urn:epc:id:sgtin:0614141.712345.32a%2Fb",
        f"urn:epc:raw:96.x{TID}",
    ]
    event_time = stockroom_event.pop("eventTime")
    assert datetime.fromisoformat(event_time) == end_time
    assert stockroom_event == {
        "type": "ObjectEvent",
        "eventTimeZoneOffset": event_time[-6:],
        "action": "OBSERVE",
        "bizStep": "cycle_counting",
        "disposition": "sellable_not_accessible",
        "readPoint": {"id": "https://id.gs1.org/414/0614141000012"},
        "bizLocation": {"id": "https://id.gs1.org/414/0614141000012"},
        "roundsman:countValid": True,
        "roundsman:zone": "Stockroom",
        "epcList": ["urn:epc:id:sgtin:0614141.000007.1"],
    }


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--epcis", "--location", "0614141000013"), "check digit"),
        (("--location", "0614141000012"), "Give --epcis"),
        (("--previous", "absent"), "no tags.csv"),
    ],
)
def test_invalid_option_creates_no_output(tmp_path, options, message):
    arguments = ("count", write_file(tmp_path, SHIRT_EPC), *options, "--out", tmp_path / "out")
    assert message in inventory_cli.run_expecting_error(*arguments)
    assert not (tmp_path / "out").exists()
