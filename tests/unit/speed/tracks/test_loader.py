import math

import pytest

from roundsman.errors import InputError
from roundsman.speed.tracks.loader import BUILTIN_TRACKS, DATA_DIRECTORY, load_track


@pytest.mark.parametrize("name", ["simple", "complex"])
def test_builtin_track_closes_exactly(name):
    track = load_track(name)
    assert math.dist(track.points[0], track.points[-1]) < 1e-4
    assert track.heading[-1] == pytest.approx(math.tau)


def test_every_data_file_is_a_builtin_track():
    assert set(DATA_DIRECTORY.glob("*.toml")) == set(BUILTIN_TRACKS.values())


def test_unknown_track_error_lists_builtin_tracks():
    with pytest.raises(InputError, match=r"simpel: no such track.*simple, complex"):
        load_track("simpel")
