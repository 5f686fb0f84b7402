"""Loading a track by its built-in name or from a file."""

from pathlib import Path

from roundsman.errors import InputError
from roundsman.speed.tracks.track import Track

DATA_DIRECTORY = Path(__file__).parent / "data"
BUILTIN_TRACKS = {name: DATA_DIRECTORY / f"{name}.toml" for name in ("simple", "complex")}


def load_track(name: str | Path, closed: bool | None = None) -> Track:
    """Load a built-in track, a TOML file of pieces, or a CSV file of centerline points.

    `closed` states whether the track is a loop. With None, its ends must meet, or `InputError` is raised.
    """
    path = BUILTIN_TRACKS.get(str(name), Path(name))
    if not path.is_file():
        raise InputError(
            f"{name}: no such track or file. Expected {', '.join(BUILTIN_TRACKS)}, a TOML file or a CSV file."
        )
    # The readers are imported on demand, because Pydantic and SciPy are slow to import.
    if path.suffix.lower() == ".toml":
        from roundsman.speed.tracks.piece_format import load_piece_track

        return load_piece_track(path, closed)
    from roundsman.speed.tracks.centerline import load_centerline_track

    return load_centerline_track(path, closed)
