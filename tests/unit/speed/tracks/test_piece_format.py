import math

import pytest
from support.centerlines import load_track_text

from roundsman.errors import InputError


def test_named_pieces_have_manufacturer_dimensions(tmp_path):
    half_oval = '{ piece = "Kato-S248", count = 2 }, { piece = "kato-r282", count = 4, turn = "Right" },'
    track = load_track_text(tmp_path, f"pieces = [{half_oval}{half_oval}]", "toml")
    assert track.length == pytest.approx(4 * 0.248 + math.tau * 0.282)
    assert track.markers[:3] == pytest.approx([0, 0.496, 0.496 + math.pi * 0.282])
    assert track.curvature.min() == pytest.approx(-1 / 0.282)


def test_integer_dimensions_are_accepted(tmp_path):
    half_oval = '{ straight = 2 }, { radius = 1, degrees = 180, turn = "left" },'
    track = load_track_text(tmp_path, f"pieces = [{half_oval}{half_oval}]", "toml")
    assert track.length == pytest.approx(4 + math.tau)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ('{ piece = "lego-bend" }', "lego-curve"),
        ('{ piece = "lego-curve" }', "needs turn"),
        ('{ straight = 1, turn = "left" }', "no turn"),
        ("{ straight = -1 }", "straight = -1"),
        ('{ radius = 1, turn = "left" }', "radius with degrees"),
        ('{ piece = "lego-straight", straight = 1 }', "exactly one of"),
        ("{ straight = 1, cuont = 2 }", "cuont is not a setting"),
    ],
)
def test_invalid_piece_error_names_row_and_cause(tmp_path, entry, cause):
    with pytest.raises(InputError, match=rf"a track\.toml, row 2 of pieces.*{cause}"):
        load_track_text(tmp_path, f'pieces = ["lego-straight", {entry}]', "toml")
