"""The TOML track format: a list of straight and curved pieces."""

import math
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import BeforeValidator, Field

from roundsman.errors import InputError
from roundsman.speed.tracks.track import Track, resolve_closed
from roundsman.storage.config_loader import ConfigModel, read_config_file, validate_model

MAX_SAMPLE_SPACING = 0.002  # m
MAX_TRACK_LENGTH = 2000.0  # m
MAX_END_GAP_FRACTION = 0.01  # of the length; sectional track flexes enough to close such a gap

SWITCH_PIECE = "lego-switch"
STRAIGHT_PIECES = {
    "lego-straight": 0.128,
    SWITCH_PIECE: 0.256,
    **{f"kato-s{millimeters}": millimeters / 1000 for millimeters in (248, 186, 124, 64, 62)},
}
"""The length of each piece, in meters."""
CURVED_PIECES = {
    "lego-curve": (0.320, 22.5),
    **{f"kato-r{millimeters}": (millimeters / 1000, 45.0) for millimeters in (249, 282, 315, 348)},
}
"""The radius in meters and the angle in degrees of each piece."""

Lowercase = BeforeValidator(lambda text: str(text).strip().lower())


class PieceEntry(ConfigModel):
    """One row of `pieces`: `count` equal pieces, given by name or by their dimensions."""

    piece: Annotated[str | None, Lowercase] = None
    straight: float | None = Field(default=None, ge=0.01)
    radius: float | None = Field(default=None, ge=0.01)
    degrees: float | None = Field(default=None, ge=0.1, le=360)
    turn: Annotated[Literal["left", "right"] | None, Lowercase] = None
    count: int = Field(default=1, ge=1, le=1000)
    switch: bool = False


class TrackSegment(NamedTuple):
    """Consecutive equal pieces, with a marker at the start of the first."""

    piece_length: float  # m
    curvature: float  # 1/m, positive to the left
    piece_count: int = 1
    is_switch: bool = False

    @property
    def length(self) -> float:
        return self.piece_length * self.piece_count


def load_piece_track(path: Path, closed: bool | None) -> Track:
    """Read a TOML track file. `closed` is as in `load_track`."""
    document = read_config_file(path)
    rows = document.pop("pieces", None)
    if document or not rows or not isinstance(rows, list):
        other_keys = f" Unexpected keys: {', '.join(document)}." if document else ""
        raise InputError(
            f'{path}: expected one non-empty list, pieces = [{{ piece = "lego-straight" }}, ...].{other_keys}'
        )
    segments = []
    for row_number, row in enumerate(rows, 1):
        location = f"{path}, row {row_number} of pieces"
        fields = row if isinstance(row, dict) else {"piece": row}
        segments.append(_create_segment(validate_model(PieceEntry, fields, location), location))
    length = sum(segment.length for segment in segments)
    if length > MAX_TRACK_LENGTH:
        raise InputError(
            f"{path}: the length of {length:,.0f} m exceeds the limit of {MAX_TRACK_LENGTH:,.0f} m. "
            "Lengths are in meters."
        )
    track = build_track(segments)
    end_gap = math.dist(track.points[0], track.points[-1])
    return track._replace(closed=resolve_closed(path, end_gap, MAX_END_GAP_FRACTION * track.length, closed))


def build_track(segments: list[TrackSegment]) -> Track:
    """Return a track from the origin along x. It is marked as closed, whether or not its ends meet."""
    segment_lengths = np.array([segment.length for segment in segments])
    step_counts = np.ceil(segment_lengths / MAX_SAMPLE_SPACING).astype(int)
    step_lengths = np.repeat(segment_lengths / step_counts, step_counts)
    step_curvatures = np.repeat([segment.curvature for segment in segments], step_counts)

    # Integrate by the midpoint rule, with points as complex numbers.
    heading = np.concatenate([[0], np.cumsum(step_curvatures * step_lengths)])
    displacements = step_lengths * np.exp(0.5j * (heading[1:] + heading[:-1]))
    points = np.concatenate([[0], np.cumsum(displacements)])

    # A sample between two pieces gets the curvature of the tighter one.
    curvature_before = np.append(step_curvatures[-1], step_curvatures)
    curvature_after = np.append(step_curvatures, step_curvatures[0])
    is_tighter_before = np.abs(curvature_before) > np.abs(curvature_after)

    piece_counts = [segment.piece_count for segment in segments]
    piece_lengths = np.repeat([segment.piece_length for segment in segments], piece_counts)
    is_switch = np.repeat([segment.is_switch for segment in segments], piece_counts)
    joints = np.cumsum(piece_lengths) - piece_lengths
    return Track(
        distance=np.concatenate([[0], np.cumsum(step_lengths)]),
        points=np.column_stack([points.real, points.imag]),
        heading=heading,
        curvature=np.where(is_tighter_before, curvature_before, curvature_after),
        closed=True,
        markers=np.cumsum(segment_lengths) - segment_lengths,
        joints=joints,
        switches=(joints + piece_lengths / 2)[is_switch],
    )


def _create_segment(entry: PieceEntry, location: str) -> TrackSegment:
    piece_length, radius = _get_piece_dimensions(entry, location)
    is_switch = entry.switch or entry.piece == SWITCH_PIECE
    if radius is None:
        if entry.turn:
            raise InputError(f"{location}: a straight has no turn. Remove turn, or use a curved piece.")
        return TrackSegment(piece_length, 0.0, entry.count, is_switch)
    if not entry.turn:
        raise InputError(f'{location}: a curve needs turn = "left" or "right".')
    sign = 1 if entry.turn == "left" else -1
    return TrackSegment(piece_length, sign / radius, entry.count, is_switch)


def _get_piece_dimensions(entry: PieceEntry, location: str) -> tuple[float, float | None]:
    """Return the length and the radius of one piece, in meters. A straight has no radius."""
    match entry.piece, entry.straight, entry.radius, entry.degrees:
        case str(name), None, None, None if name in STRAIGHT_PIECES:
            return STRAIGHT_PIECES[name], None
        case str(name), None, None, None if name in CURVED_PIECES:
            radius, degrees = CURVED_PIECES[name]
            return radius * math.radians(degrees), radius
        case str(name), None, None, None:
            names = ", ".join([*STRAIGHT_PIECES, *CURVED_PIECES])
            raise InputError(f"{location}: piece = {name!r} is unknown. Use one of {names}.")
        case None, float(length), None, None:
            return length, None
        case None, None, float(radius), float(degrees):
            return radius * math.radians(degrees), radius
    raise InputError(f"{location}: expected exactly one of piece, straight, or radius with degrees.")
