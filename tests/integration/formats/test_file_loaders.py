"""Every loader of user files returns a result or raises an `InputError` that names the file."""

import os

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from roundsman.errors import InputError
from roundsman.inventory.mapping.map_io import read_map
from roundsman.inventory.pipelines.config import RobotRunConfig, SimulationConfig
from roundsman.inventory.stock.expected_stock import load_expected_stock
from roundsman.inventory.stock.read_table import load_reads
from roundsman.inventory.training.config import TrainingRunConfig
from roundsman.speed.pipelines.config import SpeedSettings
from roundsman.speed.pipelines.participants import ParticipantSet
from roundsman.speed.tracks.loader import load_track
from roundsman.speed.velocity_profile import compute_velocity_profile
from roundsman.storage.config_loader import load_config

EPC = "3074257BF7194E4000001A85"
MAP_IMAGE = b"P5 2 1 255 \0\x64"


def create_config_loader(model):
    return lambda path: load_config(model, {}, path, {})


def load_lap_time(path):
    seconds = compute_velocity_profile(load_track(path, True), 9, 9, 9).lap_time
    assert 0 < seconds < 1e12
    return seconds


SAMPLES = {
    "map.yaml": (read_map, "image: map.pgm\nresolution: 0.05\norigin: [1, -2.5, 0]\nnegate: 0\nmode: raw\n"),
    "scan.toml": (
        create_config_loader(SimulationConfig),
        'format = 1\n[store]\nname = "paper-simple"\n[robot]\nradius = 0.3\n[reader]\npanels = [1.5]\n',
    ),
    "train.toml": (
        create_config_loader(TrainingRunConfig),
        '[training]\nmethod = "ppo"\ndemonstrations = "junk"\n',
    ),
    "robot.toml": (
        create_config_loader(RobotRunConfig),
        '[robot]\nantennas = [{ port = 1 }]\n[reader]\nsource = "llrp://host:5084"\n[ros]\nscan = "/scan"\n',
    ),
    "vehicle.toml": (create_config_loader(SpeedSettings), "[vehicle]\ndelay = 0.1\n[run]\nreward = 2\n"),
    "track.toml": (
        load_lap_time,
        'pieces = ["kato-s64", { straight = 1.5, count = 2 }, { radius = 0.3, degrees = 90, turn = "left" }]',
    ),
    "track.csv": (load_lap_time, "# x_m,y_m\n0,0\n10,0.5\n20,8\n10,16\n0,10\n"),
    "reads.csv": (
        lambda path: load_reads(path, is_timed=True),
        f"time,epc,rssi,antenna,count\n2027-01-31T22:15:00.5+01:00,{EPC},-54.5,1,2\n12.5,{EPC},-60,2,1\n",
    ),
    "stock.csv": (
        load_expected_stock,
        f"gtin;epc;quantity;name;x;y\n614141000012;;2;Sock;1,5;2\n;{EPC};1;;;\n",
    ),
    "laps.csv": (
        lambda path: ParticipantSet([path]),
        "name,seconds,flipped,practice,group\nAda,0:12.4,no,no,person\nRun 1,10.42,,,learner\n",
    ),
}
INSERTIONS = [
    *"\n\r\t ,;\"'#=.:-+[]{}!&*/\\0159eE²٣é\0\ufeff",
    *["", "nan", "inf", "1e999", "9" * 5000, "true", "[]", "{}"],
]
EDITS = st.lists(
    st.tuples(st.integers(0, 120), st.integers(0, 6), st.sampled_from(INSERTIONS)), min_size=1, max_size=3
)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("file_name", SAMPLES)
@settings(max_examples=150)
@given(edits=EDITS)
def test_randomly_edited_file_loads_or_error_names_file(tmp_path_factory, file_name, edits):
    load_file, text = SAMPLES[file_name]
    for offset, deleted_count, insertion in edits:
        index = offset % (len(text) + 1)
        text = text[:index] + insertion + text[index + deleted_count :]
    path = tmp_path_factory.getbasetemp() / file_name
    path.write_text(text, encoding="utf-8", newline="")
    path.with_name("map.pgm").write_bytes(MAP_IMAGE)
    try:
        assert load_file(path) is not None
    except InputError as error:
        assert file_name in str(error)


@pytest.mark.parametrize("file_name", SAMPLES)
def test_windows_file_in_non_ascii_directory_loads(tmp_path, file_name):
    load_file, text = SAMPLES[file_name]
    directory = tmp_path / "Zoë's files"
    directory.mkdir()
    (directory / "map.pgm").write_bytes(MAP_IMAGE)
    (directory / file_name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_file(directory / file_name) is not None


@pytest.mark.parametrize("file_name", SAMPLES)
def test_file_above_size_limit_is_rejected(tmp_path, file_name):
    load_file, text = SAMPLES[file_name]
    path = tmp_path / file_name
    path.write_text(text)
    os.truncate(path, 2**30)
    with pytest.raises(InputError, match="larger than"):
        load_file(path)
