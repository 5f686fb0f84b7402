import json
import math

import numpy as np
import pytest

from roundsman.errors import InputError
from roundsman.speed.adapters.log_reader import LogOptions, read_log

TIMES = 0.02 * np.arange(100)
YAW_RATES = 100 * np.sin(TIMES)


def write_table(directory, header, *columns):
    path = directory / "log.csv"
    np.savetxt(path, np.column_stack(columns), "%.9f", ",", header=header, comments="")
    return path


@pytest.mark.parametrize(
    ("header", "time_scale", "yaw_scale"),
    [
        ("t,yaw_rate", 1, 1),
        ("timestamp,gz", 1e3, 1),
        ("Time (s),Gyroscope z (rad/s)", 1, math.pi / 180),
        ("time_us,gyro_z_rad_s", 1e6, math.pi / 180),
        ("millis,Yaw rate [°/s]", 1e3, 1),
        ("time,gyro_z\nms,rad/s", 1e3, math.pi / 180),
        ("time,gyro_z\n[s],[deg/s]", 1, 1),
    ],
)
def test_units_follow_from_interval_and_heading(tmp_path, header, time_scale, yaw_scale):
    log = read_log(write_table(tmp_path, header, time_scale * TIMES, yaw_scale * YAW_RATES), LogOptions())
    assert log.t == pytest.approx(TIMES)
    assert log.yaw_rate == pytest.approx(YAW_RATES, abs=1e-6)
    assert (log.roll, log.throttle) == (None, None)


def test_json_vector_component_is_selected_by_key_path(tmp_path):
    samples = [{"t": 1e3 * t, "g": [1, 2, 16.4 * rate]} for t, rate in zip(TIMES, YAW_RATES, strict=True)]
    path = tmp_path / "log.json"
    path.write_text(json.dumps({"samples": samples, "notes": [{"text": "a"}, {"text": "b"}]}))
    log = read_log(path, LogOptions(yaw_rate="samples.g.2", yaw_scale=16.4))
    assert log.yaw_rate == pytest.approx(YAW_RATES)


def test_fast_log_is_averaged_to_reading_rate(tmp_path):
    path = write_table(tmp_path, "t,gz,roll", np.arange(1000), [0, 10] * 500, [1, 3] * 500)
    log = read_log(path, LogOptions())
    assert np.diff(log.t) == pytest.approx([0.02] * 49)
    assert (set(log.yaw_rate), set(log.roll)) == ({5}, {2})


@pytest.mark.parametrize(
    ("header", "columns", "message"),
    [
        ("t,speed", (TIMES, YAW_RATES), "--yaw-rate"),
        ("index,gz", (TIMES, YAW_RATES), "--time"),
        ("t,gz", (TIMES % 1, YAW_RATES), "row 52: the time goes back"),
        ("t,gz", (20 * TIMES, YAW_RATES), "advances by 0.4"),
        ("t,gz", (TIMES, 200 * YAW_RATES), "--yaw-scale"),
        ("t,gz", (TIMES[:10], YAW_RATES[:10]), "only 10 rows"),
    ],
)
def test_invalid_log_names_cause(tmp_path, header, columns, message):
    with pytest.raises(InputError, match=message):
        read_log(write_table(tmp_path, header, *columns), LogOptions())


def test_carriage_returns_end_lines_and_truncated_last_line_is_ignored(tmp_path):
    path = write_table(tmp_path, "t,gz", TIMES, YAW_RATES)
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r") + b"2.0")
    assert read_log(path, LogOptions()).t == pytest.approx(TIMES)
