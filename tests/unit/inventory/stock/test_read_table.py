import json
import math
import time
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.stock_files import SECOND_SHIRT_EPC, SHIRT_EPC, TID, write_file, write_workbook

from roundsman.errors import InputError
from roundsman.inventory.stock.read_table import load_reads
from roundsman.inventory.stock.table_options import TableOptions

SHIRT_EPCS = [SHIRT_EPC, SECOND_SHIRT_EPC]
ITEMTEST_EXPORT = f"""// 20/10/2025 14:40:07
// ReaderName=dock, AntennaIDs=3,4, InventoryMode=DualTarget, PowersInDbm=3=>17,4=>15
// Timestamp, EPC, TID, Antenna, RSSI, Frequency, Hostname, PhaseAngle, DopplerFrequency, CRHandle
2025-10-20T14:25:39.2458050-03:00;{SHIRT_EPC};;3;-53;918,75;dock;;;
2025-10-20T14:25:39.7458050-03:00;{SECOND_SHIRT_EPC};;4;-54,5;918,75;dock;;;
2025-10-20T14:25:40.2458050-03:00;{SHIRT_EPC};;3;-52;918,75;dock;;;
"""


def test_itemtest_export_gives_all_columns(tmp_path):
    reads = load_reads(write_file(tmp_path, ITEMTEST_EXPORT), is_timed=True)
    assert reads.epcs == SHIRT_EPCS
    assert reads.tag_indices.tolist() == [0, 1, 0]
    assert reads.ports.tolist() == [3, 4, 3]
    assert reads.rssi.tolist() == [-53, -54.5, -52]
    assert (reads.t - 1760981139.245805).tolist() == pytest.approx([0, 0.5, 1], abs=1e-5)


def test_concatenated_itemtest_exports_give_all_reads(tmp_path):
    assert len(load_reads(write_file(tmp_path, ITEMTEST_EXPORT * 2), is_timed=False).tag_indices) == 6


@given(
    expected=st.lists(
        st.tuples(st.sampled_from([*SHIRT_EPCS, TID]), st.integers(-160, -60).map(lambda halves: halves / 2)),
        min_size=1,
        max_size=9,
    ),
    delimiter=st.sampled_from(",;\t"),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    preamble=st.sampled_from(["", "\ufeff", "Tuesday, EPC list\n\n", "sep=;\n", ";;\n"]),
    convert_case=st.sampled_from([str.upper, str.lower]),
    header=st.sampled_from([("EPC", "RSSI"), (" Epc ", "RSSI (dBm)"), ('"Tag ID"', '"Peak_RSSI"')]),
)
def test_export_in_any_dialect_gives_same_reads(
    tmp_path_factory, expected, delimiter, newline, preamble, convert_case, header
):
    decimal_separator = "," if delimiter == ";" else "."
    rows = [(convert_case(epc), str(rssi).replace(".", decimal_separator)) for epc, rssi in expected]
    text = preamble + newline.join(delimiter.join(row) for row in [header, *rows])
    reads = load_reads(write_file(tmp_path_factory.getbasetemp(), text), is_timed=True)
    epcs = [reads.epcs[index] for index in reads.tag_indices]
    assert list(zip(epcs, reads.rssi, strict=True)) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column is headed epc"),
        (f"epc,rssi\n{TID},-54,5\n", "row 2: 3 values under 2 headings"),
        (f"epc,rssi\n\n{TID},high\n", "row 3: rssi = 'high'"),
        (f"epc\n{TID}\n{SHIRT_EPC[:20]}", "row 3: the last EPC is shorter"),
        (f"epc\n{TID}\n{SHIRT_EPC[:20]}\n\nTotal\n", "row 3: the last EPC is shorter"),
        pytest.param(
            "epc,rssi\n" + f"{TID},-54\n" * 1200 + f"{TID},high\n" * 9, "row 1202: rssi", id="third_batch"
        ),
        (f'epc,count\n{TID},"1,234"', "row 2: count = '1,234'"),
        ("epc,RSSI,rssi (dBm)", "more than one column is headed RSSI"),
        ("epc\n3.03426E+23\n", "row 2: EPC 3.03426E.23 has been rounded"),
        (f"epc\n{TID[:-1]}\n", "row 2: .* is not an EPC"),
        (f'epc,note\n{TID},"open\n{TID},\n', "Check its quotes"),
        (f"time,epc\n01/02/2027 10:00,{TID}\n", "row 2: .*--date-order"),
        (f"time,epc\n13/02/2027 10:00,{TID}\n02/13/2027 10:00,{TID}\n", "row 3: .*not valid"),
        (f"epc\n{TID}\n303425712345678000000000\n", "row 3: .*rounded by a spreadsheet"),
        (f"3.03E+23\n\n{TID}\n", "no column is headed epc"),
        (b"epc\n\x81\x8d\x8f\x90", "not UTF-8, UTF-16 or Windows-1252"),
    ],
)
def test_invalid_export_error_names_row_and_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load_reads(write_file(tmp_path, content), is_timed=True)


def test_workbook_with_epc_as_number_is_rejected(tmp_path):
    path = write_workbook(tmp_path / "reads.xlsx", {"Reads": [["EPC"], [3.03425712345678e23]]})
    with pytest.raises(InputError, match=r"row 2: .*rounded"):
        load_reads(path, is_timed=False)


@pytest.mark.parametrize(
    "template",
    [
        "{tid},{epc}",
        "2027-01-25 22:00:01 {epc} -52",
        '{{"data": {{"idHex": "{epc}", "TID": "{tid}"}}, "type": "SIMPLE"}}\n{{"type": "heartbeat"}}',
    ],
)
def test_headerless_log_gives_epcs_and_ignores_tids(tmp_path, template):
    text = "\n".join(template.format(epc=epc, tid=TID) for epc in SHIRT_EPCS)
    assert load_reads(write_file(tmp_path, text), is_timed=True).epcs == SHIRT_EPCS


@pytest.mark.parametrize(
    "template", ["25 Jan 2027 22:00:01,{}", "January 25, 2027 10:00:01 PM;{}", "25/01/2027 22:00:01 {}"]
)
def test_headerless_log_gives_timestamps(tmp_path, template):
    reads = load_reads(write_file(tmp_path, template.format(SHIRT_EPC)), is_timed=True)
    assert reads.t[0] == datetime(2027, 1, 25, 22, 0, 1).timestamp()


def test_two_epc_columns_require_epc_column_option(tmp_path):
    path = write_file(tmp_path, f"{SHIRT_EPC},{SECOND_SHIRT_EPC}\n")
    with pytest.raises(InputError, match=r"'1' and '2'.*--epc-column"):
        load_reads(path, is_timed=False)
    assert load_reads(path, is_timed=False, options=TableOptions(epc_column="2")).epcs == [SECOND_SHIRT_EPC]


@pytest.mark.parametrize(("header", "separator"), [("time", " "), ("date;time", ";")])
@pytest.mark.parametrize(
    ("timestamps", "date_order"),
    [
        (["01/02/2027 22:00:01", "13/02/2027 00:00"], None),
        (["2/1/27 10:00:01 PM", "2/13/27 12:00 AM"], None),
        (["01.02.2027 22:00:01"], "day-first"),
        (["2027/02/01 22:00:01"], None),
    ],
)
def test_date_order_follows_later_rows_or_option(tmp_path, header, separator, timestamps, date_order):
    rows = [f"{timestamp.replace(' ', separator, 1)};{SHIRT_EPC}\n" for timestamp in timestamps]
    path = write_file(tmp_path, "".join([f"{header};epc\n", *rows]))
    reads = load_reads(path, is_timed=True, options=TableOptions(date_order=date_order))
    assert reads.t[0] == datetime(2027, 2, 1, 22, 0, 1).timestamp()


@pytest.mark.parametrize(
    ("last_line", "row_count"), [(f"2.0,{SHIRT_EPC},-50,1", 2), (f"2.0,{SHIRT_EPC},-5", 1)]
)
def test_run_file_last_line_without_newline_is_kept_if_complete(tmp_path, last_line, row_count):
    write_file(tmp_path, "", "settings.toml")
    path = write_file(tmp_path, f"t,epc,rssi,antenna\n1.0,{SHIRT_EPC},-50,1\n{last_line}", "reads.csv")
    assert len(load_reads(path, is_timed=True).tag_indices) == row_count


@pytest.fixture
def central_european_time():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("central_european_time")
def test_serial_dates_are_local_times_across_daylight_saving_change(tmp_path):
    cells = ["46473,916678241", "", "46474.5"]
    path = write_file(tmp_path, "time;epc\n" + "".join(f"{cell};{SHIRT_EPC}\n" for cell in cells))
    expected = [
        datetime.fromisoformat("2027-03-27T22:00:01+01:00").timestamp(),
        math.nan,
        datetime.fromisoformat("2027-03-28T12:00:00+02:00").timestamp(),
    ]
    assert load_reads(path, is_timed=True).t == pytest.approx(expected, abs=1e-3, nan_ok=True)


@pytest.mark.parametrize(
    ("times", "file_name"),
    [
        pytest.param([46473.5, 46533.5], "export.csv", id="uptime_over_one_minute"),
        pytest.param([46473, 46474], "export.csv", id="whole_numbers"),
        pytest.param([46473.5, 46474.5], "reads.csv", id="run_file"),
    ],
)
def test_seconds_in_range_of_serial_dates_are_not_converted(tmp_path, times, file_name):
    write_file(tmp_path, "", "settings.toml")
    path = write_file(tmp_path, "t,epc\n" + "".join(f"{t},{SHIRT_EPC}\n" for t in times), file_name)
    assert load_reads(path, is_timed=True).t.tolist() == times


def test_truncated_json_log_error_names_line(tmp_path):
    line = json.dumps({"data": {"idHex": SHIRT_EPC}})
    with pytest.raises(InputError, match=r"invalid JSON.*line 2"):
        load_reads(write_file(tmp_path, f"{line}\n{line[:30]}"), is_timed=False)


def test_impinj_event_gives_hexadecimal_epc_and_rssi_in_dbm(tmp_path):
    event = {"epc": "MHQle_cZTkAAABqF", "antennaPort": 2, "peakRssiCdbm": -5450}
    text = json.dumps({"timestamp": "1970-01-02T00:00:00.500000000Z", "tagInventoryEvent": event})
    reads = load_reads(write_file(tmp_path, text), is_timed=True)
    assert (reads.epcs, reads.t[0], reads.rssi[0], reads.ports[0]) == ([SHIRT_EPC], 86400.5, -54.5, 2)


def write_impinj_log(directory, events, event_key="tagInventoryEvent"):
    return write_file(directory, "\n".join(json.dumps({event_key: event}) for event in events))


@pytest.mark.parametrize("event_key", ["tagInventoryEvent", "TagInventoryEvent", "payload.tagInventoryEvent"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        pytest.param("MHQle_cZTkAAABqF", SHIRT_EPC, id="url_safe_alphabet"),
        pytest.param("MHQle/cZTkAAABqF", SHIRT_EPC, id="standard_alphabet"),
        pytest.param("ASNFZw==", "01234567", id="padded"),
        pytest.param("ASNFZw", "01234567", id="unpadded"),
        pytest.param(SHIRT_EPC, SHIRT_EPC, id="already_hexadecimal"),
    ],
)
def test_impinj_epc_field_is_decoded(tmp_path, event_key, text, expected):
    assert load_reads(write_impinj_log(tmp_path, [{"epc": text}], event_key), is_timed=False).epcs == [
        expected
    ]


def test_impinj_epc_field_with_invalid_characters_is_rejected(tmp_path):
    path = write_impinj_log(tmp_path, [{"epc": "MHQle_cZTkAAABqF"}, {"epc": "MHQle_cZ????????"}])
    with pytest.raises(InputError, match=r"row 2: .*not base64"):
        load_reads(path, is_timed=False)


def test_impinj_log_keeps_events_with_either_epc_field(tmp_path):
    events = [
        {"epc": "MHQle_cZTkAAABqF"},
        {"epcHex": TID},
        {"epc": "MHQle_cZTkAAABqG", "epcHex": SECOND_SHIRT_EPC},
    ]
    assert load_reads(write_impinj_log(tmp_path, events), is_timed=False).epcs == [
        SHIRT_EPC,
        TID,
        SECOND_SHIRT_EPC,
    ]
