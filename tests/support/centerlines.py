"""Centerline points, and helpers that load them through a track file."""

import math

import numpy as np

from roundsman.speed.tracks.loader import load_track

ANGLES = np.linspace(0, math.tau, 120, endpoint=False)
ELLIPSE = np.column_stack([40 * np.cos(ANGLES), 15 * np.sin(ANGLES)]).round(4)
ELLIPSE_ROWS = [f"{x},{y}" for x, y in ELLIPSE]
ELLIPSE_CSV = "\n".join(ELLIPSE_ROWS)


def format_csv(*columns):
    return "\n".join(",".join(map(str, row)) for row in np.column_stack(columns))


def load_track_text(directory, text, suffix="csv", closed=None):
    """Write `text` to a file named "a track" in `directory`, and load it."""
    path = directory / f"a track.{suffix}"
    path.write_text(text, encoding="utf-8", newline="")
    return load_track(path, closed)
