import pytest

from roundsman.errors import InputError
from roundsman.inventory.pipelines.config import SimulationConfig
from roundsman.storage.config_loader import read_config_file, validate_model


def load_settings(directory, text):
    path = directory / "settings.toml"
    path.write_text(text, encoding="utf-8", newline="")
    return validate_model(SimulationConfig, read_config_file(path), path.name)


def test_settings_with_bom_crlf_capitals_and_quoted_numbers_load(tmp_path):
    settings = load_settings(tmp_path, "\ufeff# Ours\r\n\r\n[Robot]\r\nMax_Speed = '0.7'\r\n")
    assert settings.robot.max_speed == 0.7


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("[robot]\nradius = 0,3", "line 2"),
        ("[robot]\nradius = -1", "robot.radius = -1"),
        ("[robot]\nradius = nan", "robot.radius = nan"),
        ("[robot]\nraduis = 1", "robot.raduis is not a setting. Use one of radius"),
        ("[robot]\nradius = 1\nRadius = 2", "given twice"),
        ("[lidar]\nfield_of_view = 270", "lidar.field_of_view = 270"),
        ("[laser]", "laser is not a setting"),
        ("robot = 3", "robot = 3"),
        ("format = 2", "format = 2"),
    ],
)
def test_invalid_settings_error_names_file_and_cause(tmp_path, text, expected_message):
    with pytest.raises(InputError, match=rf"settings\.toml.*{expected_message}"):
        load_settings(tmp_path, text)
