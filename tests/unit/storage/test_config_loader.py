import pytest

from roundsman.errors import InputError
from roundsman.storage.config_loader import ConfigModel, load_config, read_config_file


class Position(ConfigModel):
    x: float = 0.0
    y: float = 0.0
    z: float = 0.0


class SampleConfig(ConfigModel):
    origin: Position = Position()
    points: tuple[Position, ...] = ()


def test_overrides_take_precedence_over_file_and_file_over_defaults(tmp_path):
    path = tmp_path / "settings.toml"
    path.write_text("[Origin]\nY = 2\nz = 2\n[other]\nkey = 1\n")
    defaults = {"origin": {"x": 1, "y": 1, "z": 1}}
    config = load_config(
        SampleConfig, defaults, path, {"origin": {"y": None, "z": 3}}, ignored_tables={"other"}
    )
    assert config.origin == Position(x=1, y=2, z=3)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("points = [{ w = 1 }]", "points.0.w is not a setting. Use one of x, y, z."),
        ("[origin]\nx = nan", "origin.x = nan is invalid."),
        ("format = 2", "format = 2, but this release reads 1. Upgrade Roundsman."),
    ],
)
def test_invalid_file_error_names_path_and_key(tmp_path, text, expected_message):
    path = tmp_path / "settings.toml"
    path.write_text(text)
    with pytest.raises(InputError) as error:
        load_config(SampleConfig, {}, path, {})
    assert str(error.value).startswith(f"{path}: {expected_message}")


def test_no_break_space_is_a_space_outside_strings(tmp_path):
    path = tmp_path / "settings.toml"
    path.write_text("\xa0x\xa0=\xa02  # it's\ny = ['a\xa0b',\xa0\"\\\"\xa0\"]", encoding="utf-8")
    assert read_config_file(path) == {"x": 2, "y": ["a\xa0b", '"\xa0']}
